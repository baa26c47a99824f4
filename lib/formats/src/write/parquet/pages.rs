//! The pages of one field of the frames, made straight from the stacks' indexes.
//!
//! The `parquet` crate takes values alone, so it would hash a name for each frame of each stack.
//! It also packs indexes into as few bits as it can, after which a repeated stack is rarely the
//! same bytes twice. Here an index is whole bytes, and zstd finds the repeats.

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{Array, ArrayRef};
use arrow_schema::DataType;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;

use perfpipe_table::columns::Kind;
use perfpipe_table::intern::{NONE, Slices};
use perfpipe_table::lists::Lists;
use perfpipe_table::view::Text;

pub(super) const ZSTD_LEVEL: i32 = 3;

/// A page ends with the row that brings it to this many entries. Repeats are found within a page.
const PAGE_ENTRIES: usize = 1 << 19;

/// Definition levels: how much of `stack.list.element.FIELD` is there.
const NO_STACK: u8 = 0;
const NO_FRAMES: u8 = 1;
const NO_VALUE: u8 = 3;
const VALUE: u8 = 4;

/// Repetition levels.
const NEW_ROW: u8 = 0;
const SAME_ROW: u8 = 1;

/// In place of the index of a frame that no stack has used yet.
const UNSEEN: u32 = NONE - 1;

pub(super) fn can_encode(data_type: &DataType) -> bool {
    let kinds = [Kind::Text, Kind::Int32, Kind::Int64, Kind::Address];
    kinds.iter().any(|kind| kind.data_type() == *data_type)
}

/// The field at place `field` of the frames of these stack columns.
pub(super) fn encode<'a>(
    columns: impl Iterator<Item = &'a ArrayRef>,
    field: usize,
    leaf: ColumnDescPtr,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut dictionary = Slices::<u8>::default();
    let (mut page, mut pages) = (DataPage::default(), Vec::new());
    let (mut rows, mut scratch) = (0, Vec::new());
    for column in columns {
        let stacks = Lists::of(column).context("the column holds no stacks")?;
        let values = stacks.table().column(field);
        let mut indexes = vec![UNSEEN; values.len()];
        for row in 0..column.len() {
            page.add(stacks.get(row), stacks.is_null(row), |frame| {
                if indexes[frame] == UNSEEN {
                    let value = plain(values, frame, &mut scratch);
                    indexes[frame] = value.map_or(NONE, |bytes| dictionary.intern(bytes));
                }
                indexes[frame]
            });
            if page.levels >= PAGE_ENTRIES {
                pages.push(page.finish(dictionary.len())?);
            }
        }
        rows += column.len();
    }
    if page.levels > 0 {
        pages.push(page.finish(dictionary.len())?);
    }
    chunk(dictionary_page(&dictionary)?, pages, leaf, rows)
}

/// A value in Parquet's `PLAIN` encoding, unless it is null.
#[cold]
fn plain<'a>(values: &ArrayRef, row: usize, bytes: &'a mut Vec<u8>) -> Option<&'a [u8]> {
    bytes.clear();
    match values.data_type() {
        _ if values.is_null(row) => return None,
        DataType::Int32 => {
            bytes.extend(values.as_primitive::<Int32Type>().value(row).to_le_bytes());
        }
        DataType::Int64 => {
            bytes.extend(values.as_primitive::<Int64Type>().value(row).to_le_bytes());
        }
        DataType::UInt64 => {
            bytes.extend(values.as_primitive::<UInt64Type>().value(row).to_le_bytes());
        }
        _ => {
            let text = Text::of(values).get(row)?;
            bytes.extend((text.len() as u32).to_le_bytes());
            bytes.extend(text.as_bytes());
        }
    }
    Some(bytes)
}

#[derive(Default)]
struct DataPage {
    levels: usize,
    repetitions: Runs,
    definitions: Runs,
    indexes: Vec<u32>,
}

impl DataPage {
    #[inline]
    fn add(&mut self, stack: &[i32], is_null: bool, mut index_of: impl FnMut(usize) -> u32) {
        self.levels += stack.len().max(1);
        self.repetitions.push(NEW_ROW, 1);
        if stack.is_empty() {
            return self.definitions.push(if is_null { NO_STACK } else { NO_FRAMES }, 1);
        }
        self.repetitions.push(SAME_ROW, stack.len() - 1);
        for &frame in stack {
            let index = index_of(frame as usize);
            self.definitions.push(if index == NONE { NO_VALUE } else { VALUE }, 1);
            if index != NONE {
                self.indexes.push(index);
            }
        }
    }

    /// The page, whose indexes are below `limit`. What is left is an empty one.
    fn finish(&mut self, limit: usize) -> Result<CompressedPage> {
        let mut bytes = Vec::new();
        self.repetitions.finish(&mut bytes);
        self.definitions.finish(&mut bytes);
        let width = (limit.max(1).ilog2() / 8 + 1) as usize;
        bytes.push(width as u8 * 8);
        // One bit-packed run, which counts its values in eights.
        let eights = self.indexes.len().div_ceil(8);
        self.indexes.resize(eights * 8, 0);
        if eights > 0 {
            push_varint(&mut bytes, eights << 1 | 1);
        }
        let indexes = self.indexes.drain(..);
        match width {
            1 => bytes.extend(indexes.map(|index| index as u8)),
            2 => bytes.extend(indexes.flat_map(|index| (index as u16).to_le_bytes())),
            _ => indexes.for_each(|index| bytes.extend(&index.to_le_bytes()[..width])),
        }
        let page = Page::DataPage {
            buf: zstd::bulk::compress(&bytes, ZSTD_LEVEL)?.into(),
            num_values: std::mem::take(&mut self.levels) as u32,
            encoding: Encoding::RLE_DICTIONARY,
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        Ok(CompressedPage::new(page, bytes.len()))
    }
}

/// Levels, as the run-length half of Parquet's hybrid encoding.
#[derive(Default)]
struct Runs {
    bytes: Vec<u8>,
    level: u8,
    length: usize,
}

impl Runs {
    #[inline]
    fn push(&mut self, level: u8, count: usize) {
        if level != self.level && count > 0 {
            self.end_run();
            self.level = level;
        }
        self.length += count;
    }

    fn end_run(&mut self) {
        if self.length > 0 {
            push_varint(&mut self.bytes, std::mem::take(&mut self.length) << 1);
            self.bytes.push(self.level);
        }
    }

    fn finish(&mut self, page: &mut Vec<u8>) {
        self.end_run();
        page.extend((self.bytes.len() as u32).to_le_bytes());
        page.append(&mut self.bytes);
    }
}

fn push_varint(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

fn dictionary_page(values: &Slices<u8>) -> Result<CompressedPage> {
    let num_values = values.len() as u32;
    let bytes = (0..num_values).map(|id| values.get(id)).collect::<Vec<_>>().concat();
    let buf = zstd::bulk::compress(&bytes, ZSTD_LEVEL)?.into();
    let page =
        Page::DictionaryPage { buf, num_values, encoding: Encoding::PLAIN, is_sorted: false };
    Ok(CompressedPage::new(page, bytes.len()))
}

fn chunk(
    dictionary: CompressedPage,
    pages: Vec<CompressedPage>,
    leaf: ColumnDescPtr,
    rows: usize,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut sink = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut sink);
    let first = writer.write_page(dictionary)?;
    let (mut levels, mut size) = (0, first.uncompressed_size);
    for page in pages {
        let written = writer.write_page(page)?;
        levels += i64::from(written.num_values);
        size += written.uncompressed_size;
    }
    let bytes = sink.into_inner()?;
    let metadata = ColumnChunkMetaData::builder(leaf)
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        .set_encodings(vec![Encoding::PLAIN, Encoding::RLE, Encoding::RLE_DICTIONARY])
        .set_num_values(levels)
        .set_dictionary_page_offset(Some(0))
        .set_data_page_offset(first.bytes_written as i64)
        .set_total_compressed_size(bytes.len() as i64)
        .set_total_uncompressed_size(size as i64)
        .build()?;
    let summary = ColumnCloseResult {
        bytes_written: bytes.len() as u64,
        rows_written: rows as u64,
        metadata,
        bloom_filter: None,
        column_index: None,
        offset_index: None,
    };
    Ok((bytes.into(), summary))
}
