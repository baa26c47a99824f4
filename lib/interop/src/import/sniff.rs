//! Tells an input's format from its first bytes.

use std::io::{Cursor, Read};

use anyhow::{Context, Result, bail, ensure};
use flate2::read::MultiGzDecoder;
use perfpipe_formats::decode_text;

use super::lines::{clean, is_comment};
use super::{folded, script};

/// Lines of data that are enough to judge by.
const LINES: usize = 16;
const LONGEST_HEAD: usize = 16 << 20;

pub(super) const UNRECOGNISED: &str = "not a perf.data file, `perf script` text, folded stacks or \
                                       a pprof profile; make one with `perf record`, or save text \
                                       as UTF-8";

pub(super) enum Format {
    Script(script::Dialect),
    Folded,
    /// Bytes that are no text. Only decoding them tells whether they are pprof's.
    Binary,
}

/// The format, and the input from its start, with gzip undone and text as UTF-8.
pub(super) fn sniff(input: Box<dyn Read>) -> Result<(Format, Box<dyn Read>)> {
    let mut head = Head::read(input).context("cannot read it")?;
    if head.is_gzip() {
        head = Head::read(Box::new(MultiGzDecoder::new(head.rewind())))
            .context("its gzip data is cut or damaged; copy it again")?;
        ensure!(!head.bytes.starts_with(b"PERFILE2"), "this perf.data is gzipped; gunzip it");
    }
    Ok((head.format()?, head.rewind()))
}

struct Head {
    bytes: Vec<u8>,
    rest: Box<dyn Read>,
    is_whole: bool,
}

impl Head {
    fn read(rest: Box<dyn Read>) -> Result<Self> {
        let rest = Box::new(decode_text(rest));
        let mut head = Self { bytes: Vec::new(), rest, is_whole: false };
        while !head.is_whole && head.bytes.len() < LONGEST_HEAD && head.lines().count() < LINES {
            let wanted = head.bytes.len().max(4096);
            let added = head.rest.by_ref().take(wanted as u64).read_to_end(&mut head.bytes)?;
            head.is_whole = added < wanted;
            if head.is_gzip() {
                break;
            }
        }
        Ok(head)
    }

    fn is_gzip(&self) -> bool {
        self.bytes.starts_with(b"\x1f\x8b")
    }

    fn rewind(self) -> Box<dyn Read> {
        Box::new(Cursor::new(self.bytes).chain(self.rest))
    }

    /// The whole lines that are neither empty nor comments.
    fn lines(&self) -> impl Iterator<Item = &[u8]> {
        let lines = self.bytes.split_inclusive(|&byte| byte == b'\n');
        let lines = lines.filter(|line| self.is_whole || line.ends_with(b"\n")).map(clean);
        lines.filter(|line| !line.is_empty() && !is_comment(line))
    }

    fn format(&self) -> Result<Format> {
        const TABLES: [&[u8]; 5] =
            [b"\xff\xff\xff\xff", b"PAR1", b"ARROW1", b"{\"event\"", b"event,"];
        let starts = |magic: &[u8]| clean(&self.bytes).starts_with(magic);
        let is_table = TABLES.into_iter().any(starts) || starts(b"event\t");
        ensure!(!is_table, "this is a table already; give it to `psym` or `pagg`");
        let is_control = |byte: &&u8| byte.is_ascii_control() && !byte.is_ascii_whitespace();
        if self.bytes.iter().take(32).filter(is_control).count() > 1 {
            return Ok(Format::Binary);
        }
        let lines: Vec<&[u8]> = self.lines().collect();
        ensure!(
            !self.bytes.trim_ascii_end().contains(&b'\r') || self.bytes.contains(&b'\n'),
            "its lines end in carriage returns alone; save it with LF or CRLF line ends"
        );
        let stacks = lines.iter().filter(|line| folded::is_stack(line)).count();
        Ok(match script::Dialect::of(&lines) {
            Some(dialect) if dialect.is_certain || stacks < lines.len() => Format::Script(dialect),
            _ if stacks * 2 >= lines.len().saturating_sub(1) && stacks > 0 => Format::Folded,
            // `perf script --header` of a recording without samples has only comments.
            _ if lines.is_empty() && self.is_whole => Format::Folded,
            // One very deep stack can fill the head.
            _ if lines.is_empty() && self.bytes.contains(&b';') => Format::Folded,
            _ if lines.iter().all(|line| line.contains(&b';')) && !lines.is_empty() => {
                bail!("no line ends in a space and a count, as folded stacks do: `main;work 12`")
            }
            _ => bail!(UNRECOGNISED),
        })
    }
}
