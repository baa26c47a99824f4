//! Reads the formats of other profilers as tables of samples.

mod batch;
mod bcc;
mod bpf_frame;
mod bpftrace;
mod count;
mod cpuprofile;
mod dtrace;
mod folded;
mod frames;
mod head;
mod importer;
mod json;
mod labels;
mod layout;
mod line_input;
mod lines;
mod pmcstat;
mod pprof;
mod printed_stack;
mod protobuf;
mod script;
mod speedscope;
mod units;
mod unsupported;

use std::fs::File;
use std::io::{Cursor, Read};

use anyhow::{Result, bail, ensure};
use perfpipe_formats::{Signature, is_header};
use perfpipe_table::RecordBatch;
use perfpipe_table::metadata::Metadata;

use self::head::{Head, Stream};
use self::importer::OpenInput;
pub use self::importer::{Importer, Reading};
pub use self::layout::Layout;
use self::lines::clean;

/// Every format that `pimport` reads besides perf.data. The first that recognizes an input gets it.
pub const IMPORTERS: &[Importer] = &[
    cpuprofile::IMPORTER,
    speedscope::IMPORTER,
    pprof::IMPORTER,
    pmcstat::IMPORTER,
    bpftrace::IMPORTER,
    dtrace::IMPORTER,
    bcc::IMPORTER,
    script::IMPORTER,
    folded::IMPORTER,
];

/// The bytes of an input that [`foreign_format`] should get, if it has that many.
pub const HEAD_BYTES: usize = 64 << 10;

/// The format of an input that starts with these bytes, if it is another profiler's. `None` for
/// a table in any of perfpipe's own formats, for perf.data, and for what nothing here knows.
pub fn foreign_format(start: &[u8]) -> Option<&'static Importer> {
    let head = Head::of(start, start.len() < HEAD_BYTES);
    if start.is_empty() || Signature::of(&head.bytes).is_some() {
        return None;
    }
    let importer = importer_of(&head).ok();
    if importer.is_none_or(|it| it.yields_to_tables) && is_text_table(&head) {
        return None;
    }
    // The comments of `perf script --header -I` can fill the head on a large host.
    let has_only_comments = head.bytes.starts_with(b"#") && head.lines().next().is_none();
    importer.or(has_only_comments.then_some(&script::IMPORTER))
}

/// Whether it is JSONL, or has the header of CSV or TSV. The rows of TSV can pass for folded stacks,
/// and a frame can be named like a column, so only a line that no importer would read is a header.
fn is_text_table(head: &Head) -> bool {
    let is_object = |line: &[u8]| {
        let rest = line.trim_ascii_start().strip_prefix(b"{");
        rest.is_some_and(|it| it.trim_ascii_start().starts_with(b"\""))
    };
    let above_samples = head.lines().take(20).take_while(|line| !script::is_sample(line));
    !head.is_binary()
        && (is_object(clean(&head.bytes))
            || above_samples.filter(|line| !folded::is_stack(line)).any(is_header))
}

fn importer_of(head: &Head) -> Result<&'static Importer> {
    const TABLES: [&[u8]; 6] =
        [b"\xff\xff\xff\xff", b"PAR1", b"ARROW1", b"{\"event\"", b"event,", b"event\t"];
    let is_table = TABLES.iter().any(|start| clean(&head.bytes).starts_with(start));
    ensure!(!is_table, "this is a table already; give it to `psym` or `pagg`");
    ensure!(
        head.is_binary()
            || !head.bytes.trim_ascii_end().contains(&b'\r')
            || head.bytes.contains(&b'\n'),
        "its lines end in carriage returns alone; save it with LF or CRLF line ends"
    );
    if let Some(importer) =
        [&unsupported::IMPORTER].into_iter().chain(IMPORTERS).find(|it| (it.recognizes)(head))
    {
        return Ok(importer);
    }
    if !head.is_binary()
        && head.lines().next().is_some()
        && head.lines().all(|line| line.contains(&b';'))
    {
        bail!("no line ends in a space and a count, as folded stacks do: `main;work 12`");
    }
    bail!(
        "not a perf.data file, nor another format that `pimport --help` lists; make one with \
         `perf record`, or save text as UTF-8"
    )
}

/// An open input in one of the formats of [`IMPORTERS`].
pub struct Foreign {
    name: String,
    input: Box<dyn OpenInput>,
}

impl Foreign {
    /// Takes over a file or a pipe from which `head` has been read. `name` is for warnings.
    pub fn open(name: String, head: Vec<u8>, rest: File, reading: Reading) -> Result<Self> {
        let is_live = !rest.metadata()?.is_file();
        let stream = Stream::open(Box::new(Cursor::new(head).chain(rest)), is_live)?;
        let open = importer_of(&stream.head)?.open;
        Ok(Self { name, input: open(stream, reading)? })
    }

    /// A batch without rows that has its columns, apart from those of stacks.
    pub fn columns(&self) -> RecordBatch {
        self.input.columns()
    }

    /// What it says about its recording.
    pub fn metadata(&self) -> Metadata {
        self.input.metadata()
    }

    /// The least [`Reading::decimal_places`] that its counts need.
    pub fn decimal_places(&self) -> u32 {
        self.input.decimal_places()
    }

    /// Gives `emit` the rows, in at least one batch. Lines that cannot be read are an error, after
    /// all the others have been given.
    pub fn import(
        self,
        reading: Reading,
        mut emit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        self.input.import(&self.name, reading, &mut emit)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::GzEncoder;

    use super::*;

    fn format(start: impl AsRef<[u8]>) -> Option<&'static str> {
        foreign_format(start.as_ref()).map(|it| it.name)
    }

    fn gzip(bytes: &[u8]) -> Vec<u8> {
        let mut encoder = GzEncoder::new(Vec::new(), Default::default());
        encoder.write_all(bytes).unwrap();
        encoder.finish().unwrap()
    }

    #[test]
    fn foreign_formats_are_recognized_even_with_frames_named_like_columns() {
        for folded in ["main;time;count 5\n", "{main};f 1\n", "My title\nmain;line 2\na 1\n"] {
            assert_eq!(format(folded), Some("folded stacks"), "{folded}");
        }
        let script = "app 7 1.000000: 5 cycles:\n\t401000 f(int, file, line, int) (/app)\n";
        assert_eq!(format(script), Some("perf script"));
        assert_eq!(format("# a comment\n".repeat(HEAD_BYTES)), Some("perf script"));
        let pprof = b"\x0a\x04\x08\x01\x10\x02\x32\x00";
        assert_eq!([format(pprof), format(gzip(pprof))], [Some("pprof"); 2]);
    }

    #[test]
    fn the_start_of_compressed_or_utf16_text_is_enough() {
        let text: String = (0..5000).map(|line| format!("main;f{line} 1\n")).collect();
        assert_eq!(format(&gzip(text.as_bytes())[..2000]), Some("folded stacks"));
        let wide = "\u{feff}a;b 1\n".encode_utf16().flat_map(u16::to_le_bytes);
        assert_eq!(format(Vec::from_iter(wide)), Some("folded stacks"));
    }

    #[test]
    fn tables_are_not_foreign_even_if_their_rows_end_in_numbers() {
        let starts: [&[u8]; 9] = [
            b"",
            b"\xff\xff\xff\xff\x08\0\0\0",
            b"PAR1\x15\x04\x15\x10",
            b"PERFILE2h\0\0\0\0\0\0\0",
            b"\x28\xb5\x2f\xfd\x04\x00\x01",
            b"{\"sym\": \"a 1.000000: b\"}\n",
            b"sym,period\na,3\n",
            b"sym\tperiod\na\t3\nb\t4\n",
            b"Run 12\n\nSym; Period\na; 3\nb; 4\n",
        ];
        assert_eq!(starts.map(format), [None; 9]);
    }
}
