//! Opens one input, and tells its format from its first bytes.

use std::io::{BufRead, BufReader, Cursor, Read};

use anyhow::{Result, bail};
use arrow_array::RecordBatch;

use super::delimited::Delimited;
use super::input::{decode_text, seekable};
use super::jsonl::Jsonl;
use super::{Input, ipc, parquet};
use perfpipe_table::Projection;

pub(super) const NOT_UTF8: &str = "the text is not UTF-8; save it as UTF-8";

/// The white space that may come before a table.
const LONGEST_BLANK: usize = 1 << 20;

pub(super) type Bytes = Box<dyn BufRead>;

#[derive(Clone)]
pub(super) enum Step {
    Batch(RecordBatch),
    End,
    /// The input ended before the table did.
    Cut,
}

/// One input's batches, in the types that they were stored in. The first may have no rows.
pub(super) trait Source {
    fn next(&mut self) -> Result<Step>;
}

/// A source whose columns and ending are known from the start.
pub(super) struct Batches {
    batches: Box<dyn Iterator<Item = Result<RecordBatch>>>,
    end: Step,
}

impl Batches {
    pub fn new(
        columns: RecordBatch,
        batches: impl Iterator<Item = Result<RecordBatch>> + 'static,
        end: Step,
    ) -> Self {
        Self { batches: Box::new([Ok(columns)].into_iter().chain(batches)), end }
    }
}

impl Source for Batches {
    fn next(&mut self) -> Result<Step> {
        Ok(self.batches.next().transpose()?.map_or_else(|| self.end.clone(), Step::Batch))
    }
}

pub(super) fn open(input: &Input, wanted: &Projection) -> Result<Box<dyn Source>> {
    let (head, file) = input.open(8)?;
    match head.as_slice() {
        // With one of its first bytes damaged, a stream is still no text.
        [_, 0xff, 0xff, 0xff, ..] | [0xff, _, 0xff, 0xff, ..] if head[..2] != [0xff; 2] => {
            bail!(ipc::DAMAGED)
        }
        [0xff] | [0xff, 0xff, ..] => Ok(Box::new(ipc::Stream::new(
            input.to_string(),
            buffered(Cursor::new(head).chain(file)),
        ))),
        b"ARROW1\0\0" => Ok(Box::new(ipc::file::open(seekable(&head, file)?)?)),
        [b'P', b'A', b'R', b'1', ..] => {
            Ok(Box::new(parquet::open(seekable(&head, file)?, wanted)?))
        }
        b"PERFILE2" | b"2ELIFREP" => bail!("this is a perf.data file; read it with `pimport`"),
        [0x1f, 0x8b, ..] => bail!("this is compressed with gzip; pipe it through `zcat`"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => {
            bail!("this is compressed with zstd; pipe it through `zstdcat`")
        }
        [b'P', b'K', 3, 4, ..] => bail!("this is a workbook or a zip file; save the table as CSV"),
        _ => open_text(input, buffered(decode_text(Cursor::new(head).chain(file)))),
    }
}

fn open_text(input: &Input, mut bytes: Bytes) -> Result<Box<dyn Source>> {
    let mut head = Vec::new();
    while head.last().is_none_or(u8::is_ascii_whitespace) {
        if bytes.by_ref().take(1).read_to_end(&mut head)? == 0 || head.len() > LONGEST_BLANK {
            bail!("it holds nothing but blank lines");
        }
    }
    let first = head.last().copied();
    let bytes = Box::new(Cursor::new(head).chain(bytes));
    match first {
        Some(b'{') => Ok(Box::new(Jsonl::new(bytes))),
        Some(b'[') => {
            bail!("this is a JSON array; write an object per line, as `jq -c '.[]'` does")
        }
        _ => Ok(Box::new(Delimited::open(input.to_string(), bytes)?)),
    }
}

fn buffered(bytes: impl Read + 'static) -> Bytes {
    Box::new(BufReader::with_capacity(64 << 10, bytes))
}
