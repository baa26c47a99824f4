//! Arrow's stream format, with streams joined end to end, and its file format.
//!
//! Arrow's own readers decode a message as soon as they have it. Here its checksum and its sizes
//! are looked at first.

mod decoder;
pub(super) mod file;
mod keys;
mod messages;

use anyhow::{Result, bail};

use self::decoder::Decoder;
use self::messages::{BrokenSeal, Messages, Next};
use super::open::{Bytes, Source, Step};
use crate::checksum::MARKER;

pub(super) const DAMAGED: &str = "the Arrow data is damaged; write it again";

pub(super) struct Stream {
    /// For warnings.
    name: String,
    messages: Messages,
    /// `None` between two streams.
    decoder: Option<Decoder>,
    has_rows: bool,
}

impl Stream {
    pub fn new(name: String, bytes: Bytes) -> Self {
        Self { name, messages: Messages::new(bytes), decoder: None, has_rows: false }
    }
}

impl Source for Stream {
    fn next(&mut self) -> Result<Step> {
        loop {
            if self.decoder.is_none() {
                match self.messages.peek()? {
                    None => return Ok(Step::End),
                    Some(byte) if byte == MARKER[0] => {}
                    Some(_) => bail!("other data follows the Arrow stream; name each file apart"),
                }
            }
            let next = match self.messages.next() {
                // The rows before the damage are known to be good, and may be days of work.
                Err(error) if self.has_rows && error.is::<BrokenSeal>() => {
                    log::warn!("{}: {error}", self.name);
                    Next::Cut
                }
                next => next?,
            };
            match (next, &mut self.decoder) {
                (Next::Cut, _) => return Ok(Step::Cut),
                (Next::End, None) => bail!(DAMAGED),
                (Next::End, decoder) => *decoder = None,
                // An empty batch tells the next stage the columns without waiting for rows.
                (Next::Message(message, _), decoder @ None) => {
                    let decoder = decoder.insert(Decoder::new(message.header_as_schema())?);
                    return Ok(Step::Batch(decoder.columns()));
                }
                (Next::Message(message, body), Some(decoder)) => {
                    if let Some(batch) = decoder.decode(message, &body)? {
                        self.has_rows |= batch.num_rows() > 0;
                        return Ok(Step::Batch(batch));
                    }
                }
            }
        }
    }
}
