//! Keeps an Arrow stream from ending between two messages until it is complete. pyarrow and most
//! other readers take such an end for a proper one, and a writer that is killed writes no more.

use std::fs::File;
use std::io::{self, BufWriter, Seek, Write};
use std::os::unix::fs::FileExt;

use super::encoder::Output;
use crate::checksum::MARKER;

/// A marker, a length, and the first byte of a message that never comes. It is longer than an end
/// marker, because some readers also stop silently after a length.
const TRUNCATION_MARK: [u8; 9] = [0xff, 0xff, 0xff, 0xff, 8, 0, 0, 0, 0];

pub(super) struct MarkedOutput {
    output: BufWriter<Output>,
    /// The same file, if what has been written to it can be written over.
    file: Option<File>,
    /// The bytes of the next message that have been sent ahead.
    ahead: usize,
}

impl MarkedOutput {
    pub fn new(output: Output, file: Option<File>) -> Self {
        Self { output: BufWriter::with_capacity(64 << 10, output), file, ahead: 0 }
    }

    /// Flushes complete messages, and starts another. A file gets all of the mark, for the next
    /// message to replace. A pipe gets the marker alone, with which every message starts.
    pub fn flush_unfinished(&mut self) -> io::Result<()> {
        if let Some(file) = &mut self.file {
            self.output.flush()?;
            let end = file.stream_position()?;
            return file.write_all_at(&TRUNCATION_MARK, end);
        }
        self.write_all(&MARKER)?;
        self.ahead = MARKER.len();
        self.output.flush()
    }

    pub fn finish_truncated(&mut self) -> io::Result<()> {
        self.write_all(&TRUNCATION_MARK)?;
        self.output.flush()
    }

    /// After the end marker, which leaves the last byte of the mark.
    pub fn finish_complete(&mut self) -> io::Result<()> {
        self.output.flush()?;
        self.file
            .as_mut()
            .map_or(Ok(()), |file| file.stream_position().and_then(|it| file.set_len(it)))
    }
}

impl Write for MarkedOutput {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let sent = self.ahead.min(bytes.len());
        self.ahead -= sent;
        if sent > 0 { Ok(sent) } else { self.output.write(bytes) }
    }

    fn flush(&mut self) -> io::Result<()> {
        self.output.flush()
    }
}
