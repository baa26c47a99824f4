//! Aligns cells in columns, and narrows the widest text until they fit.

use std::io::{self, Write};

use anstyle::Style;

use crate::look::StyledText;
use crate::look::{columns_of, elide};

/// Text is not narrowed below this, or below its title.
const NARROWEST: usize = 8;

/// The rows that decide how wide text is on a screen.
const LEADING_ROWS: usize = 40;

pub(crate) struct Column {
    pub title: String,
    pub cells: Vec<(String, Style)>,
    /// Numbers align to the right, and are never elided.
    pub is_numeric: bool,
}

pub(crate) struct Grid {
    columns: Vec<Column>,
    widths: Vec<usize>,
    gap: usize,
}

impl Grid {
    /// Columns `gap` apart, within `room` if they can be.
    pub fn new(columns: Vec<Column>, gap: usize, room: Option<usize>) -> Self {
        let natural = |column: &Column| {
            column
                .cells
                .iter()
                .map(|cell| columns_of(&cell.0))
                .fold(columns_of(&column.title), usize::max)
        };
        let naturals: Vec<usize> = columns.iter().map(natural).collect();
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
            let Column { title, cells, .. } = &self.columns[index];
            let leading = cells.iter().take(LEADING_ROWS).map(|cell| columns_of(&cell.0));
            self.widths[index] = leading.fold(columns_of(title).max(NARROWEST), usize::max);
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
            let (text, style) = row.map_or((&column.title, Style::new()), |row| {
                (&column.cells[row].0, column.cells[row].1)
            });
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

    pub fn write_titles(&self, out: &mut dyn Write) -> io::Result<()> {
        self.write_cells(
            out,
            self.columns.iter().map(|it| (it.title.as_str(), Style::new())),
            false,
        )
    }

    pub fn write_rule(&self, out: &mut dyn Write) -> io::Result<()> {
        let dots: Vec<String> = self.widths.iter().map(|&width| ".".repeat(width)).collect();
        out.write_all(dots.join(&" ".repeat(self.gap)).as_bytes())
    }

    /// Writes a row without its line end. With `padded`, more can follow it in a column.
    pub fn write_row(&self, out: &mut dyn Write, row: usize, padded: bool) -> io::Result<()> {
        let cells = self.columns.iter().map(|column| &column.cells[row]);
        self.write_cells(out, cells.map(|(text, style)| (text.as_str(), *style)), padded)
    }

    fn write_cells<'a>(
        &self,
        out: &mut dyn Write,
        cells: impl Iterator<Item = (&'a str, Style)>,
        padded: bool,
    ) -> io::Result<()> {
        let mut owed = 0;
        for (index, (text, style)) in cells.enumerate() {
            let text = elide(text, self.widths[index]);
            let spare = self.widths[index].saturating_sub(columns_of(&text));
            let (before, after) =
                if self.columns[index].is_numeric { (spare, 0) } else { (0, spare) };
            let before = owed + before + if index == 0 { 0 } else { self.gap };
            write!(out, "{}{style}{text}{style:#}", " ".repeat(before))?;
            owed = after;
        }
        if padded { out.write_all(" ".repeat(owed).as_bytes()) } else { Ok(()) }
    }
}
