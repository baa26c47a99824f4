//! Arrow's file format, whose index is at its end.

use std::fs::File;
use std::os::unix::fs::FileExt;

use anyhow::{Context, Result, ensure};
use arrow_buffer::{Buffer, MutableBuffer};
use arrow_ipc::reader::read_footer_length;
use arrow_ipc::{Block, root_as_footer};
use perfpipe_table::Projection;

use super::decoder::Decoder;
use super::messages::{LONGEST_HEAD, parse, unverified};
use crate::checksum::{MARKER, PREFIX};
use crate::read::source::{Batches, Step};

const TRUNCATED: &str = "the Arrow file is truncated or damaged; write it again";

/// The index's length, and the magic word.
const TAIL: usize = 10;

pub(crate) fn open(file: File, wanted: &Projection) -> Result<Batches> {
    let end = file.metadata()?.len().checked_sub(TAIL as u64).context(TRUNCATED)?;
    let tail = read(&file, end, TAIL as u64)?;
    let length = read_footer_length(tail[..].try_into()?).ok().filter(|&it| it <= LONGEST_HEAD);
    let length = length.context(TRUNCATED)? as u64;
    let footer = read(&file, end.checked_sub(length).context(TRUNCATED)?, length)?;
    let footer = root_as_footer(&footer).map_err(unverified)?;
    let mut decoder = Decoder::new(footer.schema(), wanted)?;
    let blocks = [footer.dictionaries(), Some(footer.recordBatches().context(TRUNCATED)?)];
    let blocks: Vec<Block> = blocks.into_iter().flatten().flatten().copied().collect();

    let columns = decoder.columns();
    let mut decode = move |block: Block| {
        let (start, head_length) = (block.offset() as u64, block.metaDataLength() as u64);
        let head = read(&file, start, head_length)?;
        let body = read(&file, start + head_length, block.bodyLength() as u64)?;
        // Before Arrow 0.15 there was no marker.
        let prefix = if head.starts_with(&MARKER) { PREFIX } else { PREFIX - MARKER.len() };
        decoder.decode(parse(head.get(prefix..).context(TRUNCATED)?)?, &body)
    };
    let batches = blocks.into_iter().filter_map(move |block| decode(block).transpose());
    Ok(Batches::new(columns, batches, Step::End))
}

fn read(file: &File, start: u64, length: u64) -> Result<Buffer> {
    ensure!(start.saturating_add(length) <= file.metadata()?.len(), TRUNCATED);
    let mut bytes = MutableBuffer::from_len_zeroed(length as usize);
    file.read_exact_at(&mut bytes, start)?;
    Ok(bytes.into())
}
