//! The header of a `perf.data` file, which points at its events, its records and its features.

use std::fs::{self, File};
use std::io::{Read, Seek, SeekFrom};
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, bail, ensure};

use super::metadata::Metadata;
use super::stream::{CONCATENATED, RecordStream};
use crate::attr::Attr;
use crate::cursor::{Cursor, Endian};

/// The complete header in pipe mode: the magic number and the header's size.
pub(super) const PIPE_HEADER: u64 = 16;
const FILE_HEADER: u64 = 104;

const DAMAGED: &str = "the header of this perf.data is truncated or damaged; record it again";

/// A recording whose header has been read.
pub(super) struct OpenedFile {
    pub metadata: Metadata,
    pub stream: RecordStream,
    pub status: fs::Metadata,
    /// Whether parts that the header promises are missing.
    pub is_truncated: bool,
}

/// `head` is what has been read of the file: all of it, or [`PIPE_HEADER`] bytes.
pub(super) fn open(
    head: Vec<u8>,
    file: File,
    make_seekable: impl FnOnce(&[u8], File) -> Result<File>,
) -> Result<OpenedFile> {
    let endian = match head.first_chunk().map(|magic| u64::from_ne_bytes(*magic)) {
        Some(magic) if magic == u64::from_le_bytes(*b"PERFILE2") => Endian::Native,
        Some(magic) if magic == u64::from_be_bytes(*b"PERFILE2") => Endian::Swapped,
        _ if head.starts_with(b"PERFFILE") => {
            bail!("this perf.data predates Linux 3.4 and cannot be read")
        }
        _ => bail!("not a perf.data file; make one with `perf record`"),
    };
    let status = file.metadata()?;
    let mut metadata = Metadata::new(endian);
    if Cursor::new(&head[8..], endian).u64().context(DAMAGED)? == PIPE_HEADER {
        return Ok(OpenedFile {
            metadata,
            stream: RecordStream::new(file.take(u64::MAX), None),
            status,
            is_truncated: false,
        });
    }

    let file = make_seekable(&head, file)?;
    let mut file = Sections { length: file.metadata()?.len(), file, endian };
    let header = file.read((0, FILE_HEADER)).context(DAMAGED)?;
    let fields = Cursor::new(&header, endian).words(FILE_HEADER / 8).context(DAMAGED)?;
    let fields: Vec<u64> = fields.iter().collect();
    let (attr_size, attrs, (start, length)) =
        (fields[2], (fields[3], fields[4]), (fields[5], fields[6]));
    read_events(&file, &mut metadata, attrs, attr_size).context(DAMAGED)?;
    ensure!(!metadata.events.list.is_empty(), DAMAGED);
    // perf writes the length and the features when it exits normally.
    let finished = length > 0;
    let features =
        || read_features(&file, &mut metadata, start.saturating_add(length), &fields[9..]);
    let end = finished.then(features).flatten();
    ensure!(
        end.and_then(|end| file.read((end, 8))).is_none_or(|next| next != head[..8]),
        CONCATENATED
    );
    file.file.seek(SeekFrom::Start(start)).context(DAMAGED)?;
    let stream = RecordStream::new(
        file.file.take(if finished { length } else { u64::MAX }),
        finished.then_some(length),
    );
    Ok(OpenedFile { metadata, stream, status, is_truncated: end.is_none() })
}

struct Sections {
    file: File,
    length: u64,
    endian: Endian,
}

impl Sections {
    fn holds(&self, (offset, size): (u64, u64)) -> bool {
        offset.checked_add(size).is_some_and(|end| end <= self.length)
    }

    /// The bytes at an offset and size, which are checked before anything is allocated for them.
    fn read(&self, section: (u64, u64)) -> Option<Vec<u8>> {
        let mut bytes = self.holds(section).then(|| vec![0; section.1 as usize])?;
        self.file.read_exact_at(&mut bytes, section.0).ok().map(|()| bytes)
    }

    fn locate(&self, bytes: &[u8]) -> Option<(u64, u64)> {
        let mut cursor = Cursor::new(bytes, self.endian);
        Some((cursor.u64()?, cursor.u64()?))
    }
}

/// Each entry is a `perf_event_attr`, then the offset and size of its ids.
fn read_events(
    file: &Sections,
    metadata: &mut Metadata,
    attrs: (u64, u64),
    size: u64,
) -> Option<()> {
    let attr_size = (size as usize).checked_sub(16).filter(|&size| size >= Attr::MIN_SIZE)?;
    // Lists that overlap could each be as long as the file.
    let mut unclaimed = file.length;
    for entry in file.read(attrs)?.chunks_exact(size as usize) {
        let (attr, ids) = entry.split_at(attr_size);
        let ids = file.locate(ids)?;
        unclaimed = unclaimed.checked_sub(ids.1)?;
        metadata.add_event(attr, &file.read(ids)?)?;
    }
    Some(())
}

/// After the records comes the offset and size of each feature whose bit is set. Gives where they
/// all end.
fn read_features(
    file: &Sections,
    metadata: &mut Metadata,
    table: u64,
    bits: &[u64],
) -> Option<u64> {
    let mut end = table;
    let features =
        (0..bits.len() as u64 * 64).filter(|bit| bits[*bit as usize / 64] >> (bit % 64) & 1 == 1);
    for (index, feature) in features.enumerate() {
        let section = file.locate(&file.read((table.checked_add(index as u64 * 16)?, 16))?)?;
        if !file.holds(section) {
            return None;
        }
        end = end.max(section.0 + section.1);
        if Metadata::wants_feature(feature)
            && metadata
                .read_feature(feature, Cursor::new(&file.read(section)?, file.endian))
                .is_none()
        {
            log::warn!(
                "section {feature} of the perf.data header is damaged; names may be missing"
            );
        }
    }
    Some(end)
}
