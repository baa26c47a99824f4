//! Aligns cells in columns, and narrows the widest text until they fit.

use crate::column::{Cell, Column};
use crate::look::{StyledText, columns_of, elide, push_spaces, push_styled};

/// Text is not narrowed below this, or below its title.
const NARROWEST: usize = 8;

/// The rows that decide how wide text is on a screen.
const LEADING_ROWS: usize = 40;

pub(crate) struct Grid {
    columns: Vec<Column>,
    widths: Vec<usize>,
    gap: usize,
}

impl Grid {
    /// Columns `gap` apart, within `room` if they can be.
    pub fn new(columns: Vec<Column>, gap: usize, room: Option<usize>) -> Self {
        let naturals: Vec<usize> = columns.iter().map(|it| it.width(usize::MAX)).collect();
        let capped = |cap: usize| {
            columns.iter().zip(&naturals).map(move |(column, &natural)| match column.is_numeric {
                true => natural,
                false => natural.min(cap.max(columns_of(&column.title))),
            })
        };
        let gaps = gap * columns.len().saturating_sub(1);
        let cap = room.map_or(usize::MAX, |room| {
            let fits = |&cap: &usize| capped(cap).sum::<usize>() + gaps <= room;
            (NARROWEST..=room).rev().find(fits).unwrap_or(NARROWEST)
        });
        Self { widths: capped(cap).collect(), columns, gap }
    }

    /// Fits the text to its leading rows, so that a rare long name takes no room from them. With
    /// `fills`, the last column has all that is left.
    pub fn fit_screen(&mut self, room: usize, fills: bool) {
        let least = |column: &Column| columns_of(&column.title).max(NARROWEST);
        let texts: Vec<usize> =
            (0..self.columns.len()).filter(|&it| !self.columns[it].is_numeric).collect();
        for &index in &texts {
            self.widths[index] = self.columns[index].width(LEADING_ROWS).max(NARROWEST);
        }
        // The last text is mostly a function, whose name matters most.
        while self.width() > room {
            let spare = texts.iter().filter(|&&it| self.widths[it] > least(&self.columns[it]));
            let weight =
                |it: &&usize| self.widths[**it] * if texts.last() == Some(it) { 1 } else { 3 };
            let Some(&widest) = spare.max_by_key(weight) else { break };
            self.widths[widest] = (self.widths[widest] - 1).min(room);
        }
        if let Some(&last) = texts.last().filter(|&&last| fills && last + 1 == self.widths.len()) {
            self.widths[last] += room.saturating_sub(self.width());
        }
    }

    /// The cells of a row, or else the titles, each padded to its column.
    pub fn spans(&self, row: Option<usize>) -> Vec<StyledText> {
        let span = |(index, (column, &width)): (usize, (&Column, &usize))| {
            let Cell { text, style, .. } = row.map_or(column.title_cell(), |row| column.cell(row));
            let text = elide(text, width);
            let spare = " ".repeat(width.saturating_sub(columns_of(&text)));
            let gap = " ".repeat(if index == 0 { 0 } else { self.gap });
            match column.is_numeric {
                true => (format!("{gap}{spare}{text}"), style),
                false => (format!("{gap}{text}{spare}"), style),
            }
        };
        self.columns.iter().zip(&self.widths).enumerate().map(span).collect()
    }

    pub fn width(&self) -> usize {
        self.widths.iter().sum::<usize>() + self.gap * self.widths.len().saturating_sub(1)
    }

    /// The dots under the titles.
    pub fn rule(&self) -> String {
        let dots: Vec<String> = self.widths.iter().map(|&width| ".".repeat(width)).collect();
        dots.join(&" ".repeat(self.gap))
    }

    /// Appends a row, or else the titles, without a line end. With `padded`, more can follow in a
    /// column.
    pub fn push_row(&self, out: &mut String, row: Option<usize>, padded: bool) {
        // Spaces are written only when text follows them.
        let mut spaces = 0;
        for (column, &room) in self.columns.iter().zip(&self.widths) {
            let cell = row.map_or_else(|| column.title_cell(), |row| column.cell(row));
            let elided = (cell.width > room).then(|| elide(cell.text, room));
            let (text, width) =
                elided.as_deref().map_or((cell.text, cell.width), |it| (it, columns_of(it)));
            let spare = room.saturating_sub(width);
            let (before, after) = if column.is_numeric { (spare, 0) } else { (0, spare) };
            push_spaces(out, spaces + before);
            push_styled(out, text, cell.style);
            spaces = after + self.gap;
        }
        if padded {
            push_spaces(out, spaces.saturating_sub(self.gap));
        }
    }
}
