//! Arrow's file format: a stream between a magic word and an index of its messages.
//!
//! All dictionaries come before the first batch, and the messages have checksums. So perfpipe
//! reads such a file as a stream, also from a pipe or when its end is missing.

use std::io::Write;

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_ipc::convert::IpcSchemaEncoder;
use arrow_ipc::writer::{DictionaryTracker, StreamEncoder};
use arrow_ipc::{Block, Footer, FooterArgs, MessageHeader, MetadataVersion};
use arrow_schema::{Metadata, Schema};
use flatbuffers::FlatBufferBuilder;

use super::encoder::{self, Ending, Output};
use super::ipc::{StreamKind, schema, start_stream};
use super::unified::UnifiedDictionaries;
use crate::checksum::Checksums;
use crate::format::ARROW_MAGIC;

pub(super) struct Encoder {
    output: Output,
    unified: UnifiedDictionaries,
    metadata: Metadata,
    stream: Option<(StreamEncoder, Schema)>,
    checksums: Checksums,
    position: i64,
    dictionaries: Vec<Block>,
    batches: Vec<Block>,
}

impl Encoder {
    /// `unified` has seen every batch that will be written.
    pub fn new(output: Output, unified: UnifiedDictionaries) -> Self {
        let (metadata, stream, checksums, dictionaries, batches) = Default::default();
        let position = ARROW_MAGIC.len() as i64;
        Self { output, unified, metadata, stream, checksums, position, dictionaries, batches }
    }
}

impl encoder::Encoder for Encoder {
    fn set_metadata(&mut self, metadata: Metadata) {
        self.metadata = metadata;
    }

    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        if batch.num_rows() == 0 && self.stream.is_some() {
            return Ok(());
        }
        let batch = self.unified.apply(batch)?;
        let (stream, _) = match &mut self.stream {
            Some(stream) => stream,
            none => {
                self.output.write_all(ARROW_MAGIC)?;
                let schema = schema(batch.schema_ref().fields(), &self.metadata);
                none.insert((start_stream(&schema, StreamKind::Compressed)?, schema))
            }
        };
        let parts = stream.encode(&batch)?;
        let messages = parts.iter().map(|it| it.as_slice()).collect::<Vec<_>>().concat();
        self.checksums.write(&messages, &mut self.output, |message, head| {
            let block = Block::new(self.position, head as i32, message.bodyLength());
            self.position += head as i64 + message.bodyLength();
            match message.header_type() {
                MessageHeader::DictionaryBatch => self.dictionaries.push(block),
                MessageHeader::RecordBatch => self.batches.push(block),
                _ => {}
            }
        })
    }

    /// Only a complete table is written in this format.
    fn finish(&mut self, _: Ending) -> Result<()> {
        let Some((stream, schema)) = self.stream.take() else { return Ok(()) };
        stream.finish()?.iter().try_for_each(|part| self.output.write_all(part))?;
        let (mut builder, mut ids) = (FlatBufferBuilder::new(), DictionaryTracker::new(true));
        let mut encoder = IpcSchemaEncoder::new().with_dictionary_tracker(&mut ids);
        let footer = FooterArgs {
            version: MetadataVersion::V5,
            schema: Some(encoder.schema_to_fb_offset(&mut builder, &schema)),
            dictionaries: Some(builder.create_vector(&self.dictionaries)),
            recordBatches: Some(builder.create_vector(&self.batches)),
            custom_metadata: None,
        };
        let footer = Footer::create(&mut builder, &footer);
        builder.finish(footer, None);
        let footer = builder.finished_data();
        let length = (footer.len() as u32).to_le_bytes();
        Ok(self.output.write_all(&[footer, &length, &ARROW_MAGIC[..6]].concat())?)
    }
}
