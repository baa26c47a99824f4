//! Aligns cells in columns, and narrows the widest text until they fit.

use std::io::{self, Write};

use anstyle::Style;

use crate::look::{columns_of, elide};

/// Text is not narrowed below this, or below its title.
const NARROWEST: usize = 8;

pub(crate) struct Column {
    pub title: String,
    pub cells: Vec<(String, Style)>,
    /// Numbers align to the right, and are never cut.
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
