//! Reads `perf.data`: in file and pipe mode, compressed or not, and as a `--threads` folder.

mod coverage;
mod header;
pub(crate) mod metadata;
mod names;
pub(crate) mod simpleperf;
mod stream;
mod tracing;
mod user_kind;

use std::fs::{self, File};
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use perfpipe_binary::{Bytes, Mapper, open_regular};

use self::header::OpenedFile;
use self::metadata::Metadata;
use self::stream::RecordStream;
use crate::cursor::Cursor;
use crate::events::Events;
use crate::record::Header;
use crate::sorter::Sorter;

/// An open recording. It gives its records in time order, a [`Round`] at a time.
pub struct PerfData {
    metadata: Metadata,
    streams: Vec<RecordStream>,
    /// Those of the streams. Records are still read after their stream has ended.
    mappers: Vec<Mapper>,
    sorter: Sorter<Bytes>,
    /// The time of the newest record of the previous round. A round ends when every ring has been
    /// emptied once, so no record after this round can be older than that.
    previous_round: u64,
    /// Set when a round has been read and not yet given out: the time up to which no record is
    /// still to come.
    complete_until: Option<u64>,
    status: fs::Metadata,
    is_truncated: bool,
}

/// The records up to a time, of which none can still be to come.
pub struct Round<'a> {
    /// The events so far. A recording in pipe mode can add more in a later round.
    pub events: &'a Events,
    pub complete_until: u64,
    sorter: &'a mut Sorter<Bytes>,
}

impl Round<'_> {
    /// The next record, with its header.
    #[inline]
    pub fn next_record(&mut self) -> Option<&[u8]> {
        self.sorter.pop()
    }
}

impl PerfData {
    /// The bytes at the start of an input that tell whether it is a recording.
    pub const HEAD: u64 = header::PIPE_HEADER;

    /// Whether an input that starts so is a recording, of any age and byte order.
    pub fn is_head(head: &[u8]) -> bool {
        [b"PERFILE2", b"2ELIFREP", b"PERFFILE"].iter().any(|magic| head.starts_with(*magic))
    }

    /// Reads as far as the events are described. `head` is the first [`Self::HEAD`] bytes of the
    /// input, and `path` is `None` for standard input. Unless the recording is in pipe mode,
    /// `make_seekable` is asked for a file that holds `head` and then `rest`.
    pub fn open(
        path: Option<&Path>,
        head: Vec<u8>,
        rest: File,
        make_seekable: impl FnOnce(&[u8], File) -> Result<File>,
    ) -> Result<Self> {
        let opened = header::open(head, rest, make_seekable)?;
        if !opened.metadata.is_folder {
            return Self::start(opened, Vec::new());
        }
        let path =
            path.context("this is the header of a `--threads` recording; name its folder")?;
        Self::start(opened, thread_files(path)?)
    }

    /// Like [`Self::open`], for the folder that `perf record --threads` writes.
    pub fn open_folder(folder: &Path) -> Result<Self> {
        let path = folder.join("data");
        let open = || {
            let (mut file, mut head) = (open_regular(&path)?, Vec::new());
            file.by_ref().take(Self::HEAD).read_to_end(&mut head).context("cannot read it")?;
            ensure!(!head.is_empty(), "the file is empty");
            header::open(head, file, |_, file| Ok(file))
        };
        let opened =
            open().context("expected a `perf record --threads` folder with a file `data`")?;
        Self::start(opened, thread_files(&path)?)
    }

    fn start(opened: OpenedFile, mut streams: Vec<RecordStream>) -> Result<Self> {
        let OpenedFile { mut metadata, stream, status, is_truncated } = opened;
        let missing = metadata.is_folder && streams.is_empty();
        ensure!(!missing, "its samples are in `data.N` files, which are not beside it");
        // The features, which say that it is a folder, are missing when perf was killed.
        metadata.is_folder = !streams.is_empty();
        streams.push(stream);
        let mut data = Self {
            metadata,
            mappers: streams.iter().map(|stream| stream.mapper.clone()).collect(),
            streams,
            sorter: Sorter::default(),
            previous_round: 0,
            complete_until: None,
            status,
            is_truncated,
        };
        data.read_round()?;
        ensure!(
            !data.metadata.events.list.is_empty(),
            "it was truncated before its events; record it again"
        );
        data.metadata.finish_names();
        Ok(data)
    }

    pub fn metadata(&self) -> &Metadata {
        &self.metadata
    }

    /// The type and the dates of the file or pipe that it is read from.
    pub fn file_status(&self) -> &fs::Metadata {
        &self.status
    }

    /// Whether its samples have call chains of any kind.
    pub fn has_stacks(&self) -> bool {
        self.metadata.events.have_call_chains() || self.metadata.events.has_off_cpu()
    }

    /// Reads on to the end of the next round. `None` after the last.
    pub fn next_round(&mut self) -> Result<Option<Round<'_>>> {
        if self.complete_until.is_none() && !self.streams.is_empty() {
            self.read_round()?;
        }
        Ok(self.complete_until.take().map(|complete_until| {
            self.sorter.release(complete_until);
            Round { events: &self.metadata.events, complete_until, sorter: &mut self.sorter }
        }))
    }

    /// The time of the newest record so far.
    pub fn latest_time(&self) -> u64 {
        self.sorter.latest()
    }

    /// Whether the recording ended before it should have. Ask after the last round.
    pub fn is_truncated(&self) -> bool {
        // The part that a mapped file has lost reads as zeros, and may have held unread records.
        self.is_truncated || self.mappers.iter().any(Mapper::has_shrunk)
    }

    /// Reads until more records are known to be complete. The files of a folder have no rounds
    /// in common, so they are read to their ends.
    fn read_round(&mut self) -> Result<()> {
        let endian = self.metadata.events.endian;
        let has_rounds = !self.metadata.is_folder;
        while let Some(stream) = self.streams.last_mut() {
            let found = match stream.next(endian) {
                // Whatever a killed perf left after its last complete record is ignored.
                Err(_) if self.is_truncated => None,
                found => found?,
            };
            let Some(found) = found else {
                self.is_truncated |= stream.is_truncated();
                self.metadata.read_tracing_data(&stream.tracing_data);
                self.streams.pop();
                continue;
            };
            match found.header.kind {
                ..user_kind::ATTR => {
                    let time = self.metadata.events.time(found.header, found.record());
                    self.sorter.push(time, found.chunk, found.bytes);
                }
                user_kind::FINISHED_ROUND if has_rounds => {
                    self.metadata.read_tracing_data(&std::mem::take(&mut stream.tracing_data));
                    self.complete_until =
                        Some(std::mem::replace(&mut self.previous_round, self.sorter.latest()));
                    return Ok(());
                }
                _ => {
                    let body = Cursor::new(&found.record()[Header::SIZE..], endian);
                    let read = self.metadata.read_record(found.header, body);
                    ensure!(
                        read.is_some() || found.header.kind != user_kind::ATTR,
                        "the description of an event is damaged; record it again"
                    );
                }
            }
        }
        self.complete_until = Some(u64::MAX);
        Ok(())
    }
}

/// The `data.N` files beside the header of a `--threads` recording.
fn thread_files(header: &Path) -> Result<Vec<RecordStream>> {
    let folder = header.parent().filter(|folder| !folder.as_os_str().is_empty());
    let mut streams = Vec::new();
    for entry in fs::read_dir(folder.unwrap_or(Path::new(".")))? {
        let path = entry?.path();
        let number = path.extension().and_then(|extension| extension.to_str()?.parse::<u32>().ok());
        if number.is_some() && path.file_stem().is_some_and(|stem| stem == "data") && path.is_file()
        {
            let file =
                File::open(&path).with_context(|| format!("cannot open {}", path.display()))?;
            streams.push(RecordStream::new(file.take(u64::MAX), None));
        }
    }
    Ok(streams)
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::OwnedFd;

    use super::*;
    use crate::attr::sample_type;
    use crate::cursor::Endian;
    use crate::literal::{pair, record, words};
    use crate::record::kind;

    /// A recording in pipe mode, of `cpu-clock` samples that hold only their time.
    fn open(records: &[Vec<u8>]) -> PerfData {
        let sample_id_all = if cfg!(target_endian = "big") { 1 << (63 - 18) } else { 1 << 18 };
        let attr = words(&[pair(1, 64), 0, 1, sample_type::TIME, 0, sample_id_all, 0, 0]);
        let (reader, mut writer) = std::io::pipe().unwrap();
        writer.write_all(&[record(user_kind::ATTR, 0, &attr), records.concat()].concat()).unwrap();
        drop(writer);
        let head = words(&[u64::from_le_bytes(*b"PERFILE2"), PerfData::HEAD]);
        PerfData::open(None, head, OwnedFd::from(reader).into(), |_, file| Ok(file)).unwrap()
    }

    fn sample(time: u64) -> Vec<u8> {
        record(kind::SAMPLE, 0, &words(&[time]))
    }

    fn times_by_round(data: &mut PerfData) -> Vec<Vec<u64>> {
        let time = |record: &[u8]| Cursor::new(&record[Header::SIZE..], Endian::Native).u64();
        let mut rounds = Vec::new();
        while let Some(mut round) = data.next_round().unwrap() {
            rounds.push(std::iter::from_fn(|| time(round.next_record()?)).collect());
        }
        rounds
    }

    #[test]
    fn a_record_waits_for_the_round_after_its_own() {
        let end = || record(user_kind::FINISHED_ROUND, 0, &[]);
        let mut data =
            open(&[sample(30), sample(10), end(), sample(20), sample(50), end(), sample(40)]);
        assert_eq!(data.metadata().events.list[0].name, "cpu-clock");
        assert_eq!(times_by_round(&mut data), [vec![], vec![10, 20, 30], vec![40, 50]]);
        assert!(!data.is_truncated());
    }

    #[test]
    fn a_truncated_recording_gives_its_complete_records() {
        let mut data = open(&[sample(10), sample(20)[..12].to_vec()]);
        assert_eq!(times_by_round(&mut data), [[10]]);
        assert!(data.is_truncated());
    }
}
