//! JSONL, CSV and TSV.

use std::io::{BufWriter, Write};

use anyhow::Result;
use arrow_array::RecordBatch;
use arrow_schema::Fields;

use super::encoder::{Encoder, Ending, Output, fit};
use crate::format::TRUNCATION_LINE;
use crate::formula::needs_guard;
use perfpipe_table::Value;
use perfpipe_table::json::{Json, Objects};
use perfpipe_table::named_columns;
use perfpipe_table::printable;

const BUFFER: usize = 256 << 10;

pub(super) struct Jsonl {
    output: BufWriter<Output>,
    started: bool,
}

impl Jsonl {
    pub fn new(output: Output) -> Self {
        Self { output: BufWriter::with_capacity(BUFFER, output), started: false }
    }
}

impl Encoder for Jsonl {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let objects = Objects::new(batch)?;
        let mut line = Vec::new();
        for row in 0..batch.num_rows() {
            line.clear();
            objects.write(&mut line, row)?;
            line.push(b'\n');
            self.output.write_all(&line)?;
            self.started = true;
        }
        Ok(self.output.flush()?)
    }

    fn finish(&mut self, ending: Ending) -> Result<()> {
        if ending == Ending::Truncated && self.started {
            write!(self.output, "{{{TRUNCATION_LINE}")?;
        }
        Ok(self.output.flush()?)
    }
}

pub(super) struct Delimited {
    output: Output,
    separator: u8,
    printable: bool,
    fields: Option<Fields>,
}

impl Delimited {
    pub fn new(output: Output, separator: u8) -> Self {
        Self { output, separator, printable: false, fields: None }
    }

    pub fn printable(self) -> Self {
        Self { printable: true, ..self }
    }
}

impl Encoder for Delimited {
    fn write(&mut self, batch: &RecordBatch) -> Result<()> {
        let mut writer = csv::WriterBuilder::new()
            .delimiter(self.separator)
            .buffer_capacity(BUFFER)
            .from_writer(&mut self.output);
        let text = |cell: &mut Vec<u8>, text: &str| {
            cell.extend(needs_guard(text).then_some(b'\''));
            cell.extend(if self.printable { printable(text) } else { text.into() }.as_bytes());
        };
        let mut cell = Vec::new();
        if self.fields.is_none() {
            for (name, _) in named_columns(batch) {
                text(&mut cell, name);
                writer.write_field(std::mem::take(&mut cell))?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
        let batch = fit(batch, self.fields.get_or_insert(batch.schema_ref().fields().clone()))?;
        let columns = named_columns(&batch).map(|(name, array)| Json::new(name, &array));
        let columns = columns.collect::<Result<Vec<_>>>()?;
        for row in 0..batch.num_rows() {
            for column in &columns {
                cell.clear();
                match column {
                    Json::Scalar(values) => match values.get(row) {
                        Value::Text(value) => text(&mut cell, value),
                        value => write!(cell, "{value}")?,
                    },
                    nested => {
                        nested.write(&mut cell, row)?;
                        if cell == b"null" {
                            cell.clear();
                        }
                    }
                }
                writer.write_field(&cell)?;
            }
            writer.write_record(None::<&[u8]>)?;
        }
        Ok(writer.flush()?)
    }

    fn finish(&mut self, ending: Ending) -> Result<()> {
        if ending == Ending::Truncated && self.fields.is_some() {
            self.output.write_all(TRUNCATION_LINE.as_bytes())?;
        }
        Ok(self.output.flush()?)
    }
}
