//! Arrow's stream format, with streams joined end to end, and its file format.

use std::cell::Cell;
use std::io::{self, BufRead, Read};
use std::rc::Rc;

use anyhow::{Context, Result, bail};
use arrow_array::RecordBatch;
use arrow_ipc::reader::{FileReader, StreamReader};

use super::open::{Batches, Bytes, Source, Step};

const DAMAGED: &str = "the Arrow data is damaged; write it again";

pub(super) enum Stream {
    Between(Watched),
    Within(Box<StreamReader<Watched>>),
    Cut,
}

impl Stream {
    pub fn new(bytes: Bytes) -> Self {
        Self::Between(Watched { bytes, dry: Rc::default() })
    }
}

impl Source for Stream {
    fn next(&mut self) -> Result<Step> {
        match std::mem::replace(self, Stream::Cut) {
            Stream::Cut => Ok(Step::Cut),
            Stream::Between(mut input) => {
                match input.bytes.fill_buf()?.first() {
                    None => return Ok(Step::End),
                    Some(0xff) => {}
                    Some(_) => bail!("other data follows the Arrow stream; name each file apart"),
                }
                let dry = input.dry.clone();
                let reader = match StreamReader::try_new(input, None) {
                    Err(_) if dry.get() => return Ok(Step::Cut),
                    reader => reader.context(DAMAGED)?,
                };
                // An empty batch tells the next stage the columns without waiting for rows.
                let columns = RecordBatch::new_empty(reader.schema());
                *self = Stream::Within(Box::new(reader));
                Ok(Step::Batch(columns))
            }
            Stream::Within(mut reader) => match reader.next() {
                Some(Ok(batch)) => {
                    *self = Stream::Within(reader);
                    Ok(Step::Batch(batch))
                }
                // Arrow takes input that stops between two messages for a whole stream. A whole
                // one has an end marker, which is read without running dry.
                _ if reader.get_ref().dry.get() => Ok(Step::Cut),
                Some(Err(error)) => Err(error).context(DAMAGED),
                None => {
                    let rest =
                        std::mem::replace(&mut reader.get_mut().bytes, Box::new(io::empty()));
                    *self = Stream::new(rest);
                    self.next()
                }
            },
        }
    }
}

/// Notices when a read finds the end of the input.
pub(super) struct Watched {
    bytes: Bytes,
    dry: Rc<Cell<bool>>,
}

impl Read for Watched {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.bytes.read(buffer)?;
        self.dry.set(self.dry.get() || length == 0 && !buffer.is_empty());
        Ok(length)
    }
}

/// The file format, whose index is at its end.
pub(super) fn open_file(file: std::fs::File) -> Result<Batches> {
    let reader = FileReader::try_new_buffered(file, None)
        .context("the Arrow file is cut or damaged; write it again")?;
    let columns = RecordBatch::new_empty(reader.schema());
    Ok(Batches::new(columns, reader.map(|batch| batch.context(DAMAGED)), Step::End))
}
