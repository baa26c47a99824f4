//! How the stacks of a row group fall into pages. It is the same for every field of the frames.

use arrow_array::{Array, ArrayRef, RecordBatch};
use perfpipe_table::intern::NONE;
use perfpipe_table::lists::Lists;

use super::hybrid::Levels;

/// A page ends with the row that brings it to this many entries. zstd finds repeats within a page.
const PAGE_ENTRIES: usize = 1 << 19;

/// Repetition levels.
const NEW_ROW: u8 = 0;
const SAME_ROW: u8 = 1;

/// The definition levels of rows without frames.
const NULL_LIST: u8 = 0;
const EMPTY_LIST: u8 = 1;

/// One column of lists, in all batches of a row group.
#[derive(Default)]
pub(super) struct ListLayout {
    /// The table of frames of each batch.
    pub tables: Vec<RecordBatch>,
    /// The table and the row of each frame, in the order of first use. So the file does not depend
    /// on how the rows were batched.
    pub frames: Vec<(u32, u32)>,
    pub pages: Vec<PageLayout>,
    pub rows: usize,
}

#[derive(Default)]
pub(super) struct PageLayout {
    /// Indices into [`ListLayout::frames`].
    pub entries: Vec<u32>,
    /// How many frames this page and those before it use.
    pub frames: usize,
    /// For each row without frames, the number of entries before it, and its definition level.
    pub gaps: Vec<(usize, u8)>,
    /// The encoded repetition levels.
    pub repetitions: Vec<u8>,
}

impl PageLayout {
    pub fn levels(&self) -> usize {
        self.entries.len() + self.gaps.len()
    }
}

impl ListLayout {
    /// `None` unless each column holds lists.
    pub fn new<'a>(columns: impl Iterator<Item = &'a ArrayRef>) -> Option<Self> {
        let (mut layout, mut page, mut repetitions) =
            (Self::default(), PageLayout::default(), Levels::default());
        for (table, column) in (0..).zip(columns) {
            let lists = Lists::of(column)?;
            let mut numbers = vec![NONE; lists.table().num_rows()];
            for row in 0..column.len() {
                let list = lists.get(row);
                repetitions.push(NEW_ROW, 1);
                repetitions.push(SAME_ROW, list.len().saturating_sub(1));
                if list.is_empty() {
                    let level = if lists.is_null(row) { NULL_LIST } else { EMPTY_LIST };
                    page.gaps.push((page.entries.len(), level));
                }
                page.entries.extend(list.iter().map(|&frame| {
                    let number = &mut numbers[frame as usize];
                    if *number == NONE {
                        *number = layout.frames.len() as u32;
                        layout.frames.push((table, frame as u32));
                    }
                    *number
                }));
                if page.levels() >= PAGE_ENTRIES {
                    layout.end_page(std::mem::take(&mut page), &mut repetitions);
                }
            }
            layout.tables.push(lists.table().clone());
            layout.rows += column.len();
        }
        if page.levels() > 0 {
            layout.end_page(page, &mut repetitions);
        }
        Some(layout)
    }

    fn end_page(&mut self, mut page: PageLayout, repetitions: &mut Levels) {
        repetitions.move_to(&mut page.repetitions);
        self.pages.push(PageLayout { frames: self.frames.len(), ..page });
    }
}
