//! The pages of one field of the frames, made straight from the stacks' indices.
//!
//! The `parquet` crate takes values alone, so it would hash a name for each frame of each stack.
//! It also packs indices into as few bits as it can, after which a repeated stack is rarely the
//! same bytes twice. Here an index is whole bytes, and zstd finds the repeats.

use anyhow::Result;
use bytes::Bytes;
use parquet::basic::{Compression, Encoding, Type, ZstdLevel};
use parquet::column::page::{CompressedPage, Page, PageWriter};
use parquet::column::writer::ColumnCloseResult;
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::writer::{SerializedPageWriter, TrackedWrite};
use parquet::schema::types::ColumnDescPtr;
use perfpipe_table::intern::NONE;
use zstd::bulk::Compressor;

use super::dictionary::FieldValues;
use super::hybrid::{Levels, push_indices};
use super::layout::{ListLayout, PageLayout};

/// Level 3 makes a file of stacks only 3% smaller, and is slower.
pub(super) const ZSTD_LEVEL: i32 = 1;

/// The definition levels of a frame's field.
const NO_VALUE: u8 = 3;
const VALUE: u8 = 4;

/// The column chunk of the frames' field with this index.
pub(super) fn encode(
    layout: &ListLayout,
    field: usize,
    leaf: ColumnDescPtr,
) -> Result<(Bytes, ColumnCloseResult)> {
    let (values, is_bool) =
        (FieldValues::new(layout, field), leaf.physical_type() == Type::BOOLEAN);
    let (mut compressor, mut pages) = (Compressor::new(ZSTD_LEVEL)?, Vec::new());
    if !is_bool {
        let page = Page::DictionaryPage {
            buf: compressor.compress(&values.plain)?.into(),
            num_values: values.count() as u32,
            encoding: Encoding::PLAIN,
            is_sorted: false,
        };
        pages.push(CompressedPage::new(page, values.plain.len()));
    }
    let (mut encoder, mut bytes) = (PageEncoder::default(), Vec::new());
    for page in &layout.pages {
        encoder.encode(page, &values.indices[..page.frames]);
        bytes.clone_from(&page.repetitions);
        encoder.definitions.move_to(&mut bytes);
        if is_bool {
            bytes.extend(encoder.values.chunks(8).map(pack_bits));
        } else {
            push_indices(&mut bytes, &encoder.values, encoder.width);
        }
        let page = Page::DataPage {
            buf: compressor.compress(&bytes)?.into_boxed_slice().into(),
            num_values: page.levels() as u32,
            encoding: if is_bool { Encoding::PLAIN } else { Encoding::RLE_DICTIONARY },
            def_level_encoding: Encoding::RLE,
            rep_level_encoding: Encoding::RLE,
            statistics: None,
        };
        pages.push(CompressedPage::new(page, bytes.len()));
    }
    chunk(pages, leaf, layout.rows)
}

/// Up to eight bytes of 0 or 1 as bits, with the first lowest.
fn pack_bits(flags: &[u8]) -> u8 {
    flags.iter().rev().fold(0, |bits, flag| bits << 1 | flag)
}

/// The definition levels and the values of one page.
#[derive(Default)]
struct PageEncoder {
    definitions: Levels,
    /// The indices of the values that are not null, each in `width` bytes.
    values: Vec<u8>,
    width: usize,
}

impl PageEncoder {
    /// `indices` has the index of each frame's value.
    fn encode(&mut self, page: &PageLayout, indices: &[u32]) {
        let greatest = indices.iter().copied().filter(|&index| index != NONE).max();
        let has_nulls = indices.contains(&NONE);
        self.width = (greatest.unwrap_or(0).max(1).ilog2() / 8 + 1) as usize;
        self.values.clear();
        let mut start = 0;
        let gaps = page.gaps.iter().map(|&(end, level)| (end, Some(level)));
        for (end, gap) in gaps.chain([(page.entries.len(), None)]) {
            let entries = &page.entries[std::mem::replace(&mut start, end)..end];
            match self.width {
                _ if greatest.is_none() => self.definitions.push(NO_VALUE, entries.len()),
                1 => self.add::<1>(entries, indices, has_nulls),
                2 => self.add::<2>(entries, indices, has_nulls),
                3 => self.add::<3>(entries, indices, has_nulls),
                _ => self.add::<4>(entries, indices, has_nulls),
            }
            gap.into_iter().for_each(|level| self.definitions.push(level, 1));
        }
    }

    /// Nulls and values alternate unpredictably, so the loop over a block has no branches.
    fn add<const WIDTH: usize>(&mut self, entries: &[u32], indices: &[u32], has_nulls: bool) {
        const BLOCK: usize = u64::BITS as usize;
        let narrow = |index: u32| std::array::from_fn(|byte| index.to_le_bytes()[byte]);
        if !has_nulls {
            self.definitions.push(VALUE, entries.len());
            let start = self.values.len();
            self.values.resize(start + entries.len() * WIDTH, 0);
            let values = self.values[start..].as_chunks_mut::<WIDTH>().0.iter_mut();
            return values
                .zip(entries)
                .for_each(|(it, &frame)| *it = narrow(indices[frame as usize]));
        }
        let mut values = [[0; WIDTH]; BLOCK];
        for block in entries.chunks(BLOCK) {
            // Shifting to the left is the cheaper way to collect bits. They are reversed below.
            let (mut count, mut is_valid) = (0, 0_u64);
            for &frame in block {
                let index = indices[frame as usize];
                values[count % BLOCK] = narrow(index);
                count += usize::from(index != NONE);
                is_valid = is_valid * 2 + u64::from(index != NONE);
            }
            self.values.extend_from_slice(values[..count].as_flattened());
            let is_valid = is_valid.reverse_bits() >> (BLOCK - block.len());
            self.definitions.push_bits(is_valid, block.len() as u32, [NO_VALUE, VALUE]);
        }
    }
}

fn chunk(
    pages: Vec<CompressedPage>,
    leaf: ColumnDescPtr,
    rows: usize,
) -> Result<(Bytes, ColumnCloseResult)> {
    let mut sink = TrackedWrite::new(Vec::new());
    let mut writer = SerializedPageWriter::new(&mut sink);
    let (mut levels, mut size, mut dictionary_bytes) = (0, 0, None);
    for page in pages {
        let is_dictionary = page.compressed_page().is_dictionary_page();
        let written = writer.write_page(page)?;
        match is_dictionary {
            true => dictionary_bytes = Some(written.bytes_written as i64),
            false => levels += i64::from(written.num_values),
        }
        size += written.uncompressed_size;
    }
    let bytes = sink.into_inner()?;
    let indexed = dictionary_bytes.map(|_| Encoding::RLE_DICTIONARY);
    let metadata = ColumnChunkMetaData::builder(leaf)
        .set_compression(Compression::ZSTD(ZstdLevel::try_new(ZSTD_LEVEL)?))
        .set_encodings([Encoding::PLAIN, Encoding::RLE].into_iter().chain(indexed).collect())
        .set_num_values(levels)
        .set_dictionary_page_offset(dictionary_bytes.map(|_| 0))
        .set_data_page_offset(dictionary_bytes.unwrap_or(0))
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
