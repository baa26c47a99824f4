//! Opens one input, and tells its format from its first bytes.

use std::io::{BufReader, Cursor, Read};

use anyhow::{Result, bail};

use super::delimited::Delimited;
use super::input::{Input, seekable};
use super::jsonl::Jsonl;
use super::source::{Bytes, Source};
use super::{ipc, parquet};
use crate::checksum::Checksums;
use crate::format::ARROW_MAGIC;
use crate::signature::Signature;
use crate::text::decode_text;
use perfpipe_table::Projection;

/// The white space that may come before a table.
const LONGEST_BLANK: usize = 1 << 20;

pub(super) fn open(input: &Input, wanted: &Projection) -> Result<Box<dyn Source>> {
    let (mut head, file) = input.open(Signature::LENGTH)?;
    if head == ARROW_MAGIC {
        (&file).take(Checksums::HEAD as u64).read_to_end(&mut head)?;
    }
    let is_own_file = head.strip_prefix(ARROW_MAGIC).is_some_and(Checksums::are_in);
    match Signature::of(&head) {
        Some(Signature::ArrowFile) if !is_own_file => {
            Ok(Box::new(ipc::file::open(seekable(&head, file)?, wanted)?))
        }
        Some(Signature::ArrowStream | Signature::ArrowFile) => {
            Ok(Box::new(ipc::Stream::new(input.to_string(), head, file, wanted.clone())))
        }
        Some(Signature::DamagedArrowStream) => bail!(ipc::DAMAGED),
        Some(Signature::Parquet) => Ok(Box::new(parquet::open(seekable(&head, file)?, wanted)?)),
        Some(Signature::PerfData) => bail!("this is a perf.data file; read it with `pimport`"),
        Some(Signature::Gzip) => bail!("this is compressed with gzip; pipe it through `zcat`"),
        Some(Signature::Zstd) => bail!("this is compressed with zstd; pipe it through `zstdcat`"),
        Some(Signature::Zip) => bail!("this is a workbook or a zip file; save the table as CSV"),
        None => open_text(input, buffered(decode_text(Cursor::new(head).chain(file)))),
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
