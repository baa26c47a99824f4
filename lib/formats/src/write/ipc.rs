//! Arrow's stream format.

use std::io::Write;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_buffer::Buffer;
use arrow_ipc::CompressionType;
use arrow_ipc::writer::{IpcWriteOptions, StreamEncoder};
use arrow_schema::{Fields, Metadata, Schema};

use super::encoder::{self, Ending};
use super::truncation_mark::MarkedOutput;
use crate::checksum::Checksums;
use crate::format::{FORMAT_VERSION, VERSION_KEY};

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum StreamKind {
    /// For a pipe.
    Plain,
    Checksummed,
    /// With zstd, and checksummed too.
    Compressed,
}

pub(super) fn schema(fields: &Fields, metadata: &Metadata) -> Schema {
    Schema::new_with_metadata(fields.clone(), metadata.clone().with(VERSION_KEY, FORMAT_VERSION))
}

pub(super) fn start_stream(schema: &Schema, kind: StreamKind) -> Result<StreamEncoder> {
    let codec = (kind == StreamKind::Compressed).then_some(CompressionType::ZSTD);
    let options = IpcWriteOptions::default().try_with_compression(codec)?;
    Ok(StreamEncoder::try_new_with_options(schema, options)?)
}

pub(super) struct Encoder {
    output: MarkedOutput,
    kind: StreamKind,
    stream: Option<(StreamEncoder, Fields)>,
    checksums: Checksums,
    metadata: Metadata,
}

impl Encoder {
    pub fn new(output: MarkedOutput, kind: StreamKind) -> Self {
        Self {
            output,
            kind,
            stream: None,
            checksums: Checksums::default(),
            metadata: Metadata::default(),
        }
    }

    fn write_messages(&mut self, parts: &[Buffer]) -> Result<()> {
        if self.kind == StreamKind::Plain {
            return Ok(parts.iter().try_for_each(|part| self.output.write_all(part))?);
        }
        let messages = parts.iter().map(Buffer::as_slice).collect::<Vec<_>>().concat();
        self.checksums.write(&messages, &mut self.output, |_, _| {})
    }

    fn end_stream(&mut self) -> Result<()> {
        if let Some((stream, _)) = self.stream.take() {
            stream.finish()?.iter().try_for_each(|buffer| self.output.write_all(buffer))?;
        }
        self.checksums = Checksums::default();
        Ok(())
    }
}

impl encoder::Encoder for Encoder {
    fn set_metadata(&mut self, metadata: Metadata) {
        self.metadata = metadata;
    }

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
                let stream = start_stream(&schema(fields, &self.metadata), self.kind)?;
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
            Ending::Truncated => Ok(self.output.finish_truncated()?),
        }
    }
}
