//! Arrow's stream format.

use std::io::Write;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamEncoder};
use arrow_schema::Fields;

use super::cut_mark::MarkedOutput;
use super::{Ending, versioned};
use crate::checksum::Seals;

/// What is done to a stream for the sake of keeping it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Packing {
    None,
    Checksums,
    ChecksumsAndZstd,
}

pub(super) struct Encoder {
    output: MarkedOutput,
    packing: Packing,
    stream: Option<(StreamEncoder, Fields)>,
    seals: Seals,
}

impl Encoder {
    pub fn new(output: MarkedOutput, packing: Packing) -> Self {
        Self { output, packing, stream: None, seals: Seals::default() }
    }

    fn write_messages(&mut self, parts: &[Buffer]) -> Result<()> {
        if self.packing == Packing::None {
            return Ok(parts.iter().try_for_each(|part| self.output.write_all(part))?);
        }
        let messages = parts.iter().map(Buffer::as_slice).collect::<Vec<_>>().concat();
        self.seals.write(&messages, &mut self.output)
    }

    fn end_stream(&mut self) -> Result<()> {
        if let Some((stream, _)) = self.stream.take() {
            stream.finish()?.iter().try_for_each(|buffer| self.output.write_all(buffer))?;
        }
        self.seals = Seals::default();
        Ok(())
    }
}

impl super::Encoder for Encoder {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let fields = batch.schema_ref().fields();
        match &self.stream {
            Some((_, current)) if current != fields => {
                log::warn!(
                    "the columns change midway, so a second Arrow stream follows the first; \
                     readers other than perfpipe stop between them"
                );
                self.end_stream()?;
            }
            Some(_) if batch.num_rows() == 0 => return Ok(()),
            _ => {}
        }
        let (stream, _) = match &mut self.stream {
            Some(stream) => stream,
            none => {
                let codec =
                    (self.packing == Packing::ChecksumsAndZstd).then_some(CompressionType::ZSTD);
                let options = IpcWriteOptions::default().try_with_compression(codec)?;
                let stream =
                    StreamEncoder::try_new_with_options(&versioned(fields.clone()), options)?;
                none.insert((stream, fields.clone()))
            }
        };
        let parts = stream.encode(batch)?;
        self.write_messages(&parts)?;
        Ok(self.output.flush_unfinished()?)
    }

    fn finish(&mut self, ending: Ending) -> Result<()> {
        match ending {
            _ if self.stream.is_none() => Ok(()),
            Ending::Complete => {
                self.end_stream().and_then(|()| Ok(self.output.finish_complete()?))
            }
            Ending::Truncated => Ok(self.output.finish_cut()?),
        }
    }
}
