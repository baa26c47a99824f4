//! Checks the sizes that a Parquet file claims. The decoder trusts them: it recurses
//! as deep as the schema goes, and fills as much memory as a page's header asks for.

use std::io::Read;

use anyhow::{Context, Result, ensure};
use parquet::basic::Compression;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::reader::{ChunkReader, Length};

use super::shared_file::SharedFile;
use super::thrift;
use perfpipe_table::limits::{LARGEST_PART, check_columns, check_depth, check_nesting};

pub(super) const DAMAGED: &str = "the Parquet file is truncated or damaged; write it again";

/// The footer's length, and the magic word.
const TAIL: u64 = 8;

/// The bytes of a value of fixed width, which even a null takes in memory.
const WIDEST_VALUE: i64 = 1 << 12;

/// Field ids in `FileMetaData` and `SchemaElement`.
const SCHEMA: i64 = 2;
const WIDTH: i64 = 2;
const CHILDREN: i64 = 5;

/// Field ids in `PageHeader`, and in the header of each kind of page.
const UNCOMPRESSED_SIZE: i64 = 2;
const COMPRESSED_SIZE: i64 = 3;
const DATA: i64 = 5;
const DICTIONARY: i64 = 7;
const DATA_V2: i64 = 8;
const VALUES: i64 = 1;

pub(super) fn check_schema(file: &SharedFile) -> Result<()> {
    let end = file.len().checked_sub(TAIL).context(DAMAGED)?;
    let tail = file.get_bytes(end, TAIL as usize)?;
    let length = u32::from_le_bytes(tail[..4].try_into()?);
    let start = end.checked_sub(length.into()).filter(|_| tail.ends_with(b"PAR1"));
    let footer = file.get_bytes(start.context(DAMAGED)?, length as usize)?;

    // The schema is a tree in preorder. `open` has the children still to come at each level.
    let (mut open, mut children) = (Vec::<i64>::new(), 0);
    let (mut deepest, mut most_children, mut widest) = (0, 0, 0);
    let walked = thrift::walk(&footer[..], &mut |path, number| match (path, number) {
        ([SCHEMA, CHILDREN], Some(count)) => children = count,
        ([SCHEMA, WIDTH], Some(width)) => widest = widest.max(width),
        ([SCHEMA], None) => {
            (deepest, most_children) = (deepest.max(open.len()), most_children.max(children));
            open.last_mut().into_iter().for_each(|left| *left -= 1);
            open.push(std::mem::take(&mut children));
            while open.pop_if(|left| *left <= 0).is_some() {}
        }
        _ => {}
    });
    ensure!(walked.is_some() && widest <= WIDEST_VALUE, DAMAGED);
    check_columns(most_children as usize)?;
    check_nesting(deepest)
}

/// For a chunk in a group of that many rows.
pub(super) fn check_pages(file: &SharedFile, chunk: &ColumnChunkMetaData, rows: i64) -> Result<()> {
    check_depth(usize::try_from(chunk.num_values() / rows.max(1)).ok().context(DAMAGED)?)?;
    let (mut position, length) = chunk.byte_range();
    let (end, mut values_left) = (position.saturating_add(length), chunk.num_values() as u64);
    while position < end {
        let mut header = file.get_read(position)?.take(end - position);
        let [mut decompressed, mut compressed, mut values, mut entries] = [0; 4];
        let walked = thrift::walk(&mut header, &mut |path, number| match (path, number) {
            ([UNCOMPRESSED_SIZE], Some(size)) => decompressed = size as u64,
            ([COMPRESSED_SIZE], Some(size)) => compressed = size as u64,
            ([DATA | DATA_V2, VALUES], Some(count)) => values = count as u64,
            ([DICTIONARY, VALUES], Some(count)) => entries = count as u64,
            _ => {}
        });
        ensure!(walked.is_some() && compressed <= header.limit() && values <= values_left, DAMAGED);
        ensure!(
            decompressed <= LARGEST_PART,
            "a page unpacks to more than the limit of {} GiB; write it again, in smaller pages",
            LARGEST_PART >> 30
        );
        let is_possible =
            decompressed <= compressed.saturating_mul(best_ratio(chunk.compression()));
        ensure!(is_possible && entries <= decompressed * 8, DAMAGED);
        values_left -= values;
        position = end - header.limit() + compressed;
    }
    Ok(())
}

/// More than the format can shrink anything by.
fn best_ratio(compression: Compression) -> u64 {
    match compression {
        Compression::UNCOMPRESSED => 1,
        Compression::SNAPPY => 32,
        Compression::LZ4 | Compression::LZ4_RAW => 256,
        Compression::GZIP(_) => 1100,
        _ => 1 << 16,
    }
}
