//! Arrow's stream format, with streams joined end to end. perfpipe's own files are read so too.

use std::fs::File;

use anyhow::{Result, bail};
use perfpipe_calltree::compact;
use perfpipe_table::Projection;

use super::decoder::Decoder;
use super::messages::{ChecksumMismatch, DAMAGED, Messages, Next};
use crate::checksum::MARKER;
use crate::read::source::{Source, Step};

pub(crate) struct Stream {
    /// For warnings.
    name: String,
    wanted: Projection,
    messages: Messages,
    /// `None` between two streams.
    decoder: Option<Decoder>,
    /// Whether the stream is inside a file, whose batches all share their dictionaries.
    is_in_file: bool,
    has_rows: bool,
}

impl Stream {
    pub fn new(name: String, head: Vec<u8>, rest: File, wanted: Projection) -> Self {
        Self {
            name,
            wanted,
            messages: Messages::new(head, rest),
            decoder: None,
            is_in_file: false,
            has_rows: false,
        }
    }
}

impl Source for Stream {
    fn next(&mut self) -> Result<Step> {
        loop {
            if self.decoder.is_none() {
                match self.messages.peek()? {
                    None => return Ok(Step::End),
                    Some(byte) if byte == MARKER[0] => self.is_in_file = false,
                    Some(_) if self.messages.skip_magic()? => self.is_in_file = true,
                    Some(_) => bail!("other data follows the Arrow stream; name each file apart"),
                }
            }
            let next = match self.messages.next() {
                // The rows before the damage are known to be good, and may be days of work.
                Err(error) if self.has_rows && error.is::<ChecksumMismatch>() => {
                    log::warn!("{}: {error}", self.name);
                    Next::Truncated
                }
                next => next?,
            };
            match (next, &mut self.decoder) {
                (Next::Truncated, _) => return Ok(Step::Truncated),
                (Next::End, None) => bail!(DAMAGED),
                (Next::End, decoder) => {
                    *decoder = None;
                    if self.is_in_file && !self.messages.skip_footer()? {
                        return Ok(Step::Truncated);
                    }
                }
                // An empty batch tells the next stage the columns without waiting for rows.
                (Next::Message(message, _), decoder @ None) => {
                    let decoder =
                        decoder.insert(Decoder::new(message.header_as_schema(), &self.wanted)?);
                    return Ok(Step::Batch(decoder.columns()));
                }
                (Next::Message(message, body), Some(decoder)) => {
                    if let Some(batch) = decoder.decode(message, &body)? {
                        self.has_rows |= batch.num_rows() > 0;
                        return Ok(Step::Batch(if self.is_in_file {
                            compact(&batch)
                        } else {
                            batch
                        }));
                    }
                }
            }
        }
    }
}
