//! The cells of one column of a table. A text is stored and measured once, however many rows have it.

use std::ops::Range;

use anstyle::Style;

use crate::look::columns_of;

/// Identifies a text within its column.
pub(crate) type TextId = u32;

pub(crate) struct Column {
    pub title: String,
    /// Numbers align to the right, and are never elided.
    pub is_numeric: bool,
    /// The text of each row.
    pub rows: Vec<TextId>,
    texts: Vec<(Range<usize>, usize, Style)>,
    /// All texts, one after the other.
    buffer: String,
}

#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    pub text: &'a str,
    /// The columns that the text takes on a terminal.
    pub width: usize,
    pub style: Style,
}

impl Column {
    pub fn new(title: String, is_numeric: bool) -> Self {
        Self { title, is_numeric, rows: Vec::new(), texts: Vec::new(), buffer: String::new() }
    }

    /// Stores a text that is printable.
    pub fn add_text(&mut self, text: &str) -> TextId {
        self.write_text(|buffer| {
            buffer.push_str(text);
            Style::new()
        })
    }

    /// Stores the text that `write` appends, in the style that it gives.
    pub fn write_text(&mut self, write: impl FnOnce(&mut String) -> Style) -> TextId {
        let start = self.buffer.len();
        let style = write(&mut self.buffer);
        self.texts.push((start..self.buffer.len(), columns_of(&self.buffer[start..]), style));
        self.texts.len() as TextId - 1
    }

    /// The texts, in the order of their ids.
    pub fn texts(&self) -> impl Iterator<Item = &str> {
        self.texts.iter().map(|(range, ..)| &self.buffer[range.clone()])
    }

    #[inline]
    pub fn cell(&self, row: usize) -> Cell<'_> {
        let (range, width, style) = &self.texts[self.rows[row] as usize];
        Cell { text: &self.buffer[range.clone()], width: *width, style: *style }
    }

    pub fn title_cell(&self) -> Cell<'_> {
        Cell { text: &self.title, width: columns_of(&self.title), style: Style::new() }
    }

    /// The width of the title and of this many rows.
    pub fn width(&self, rows: usize) -> usize {
        let widths = self.rows.iter().take(rows).map(|&id| self.texts[id as usize].1);
        widths.fold(columns_of(&self.title), usize::max)
    }
}
