//! A unit's line table, without the rows of code that the linker discarded.

use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use gimli::UnitRef;

use super::sections::Slice;
use crate::intervals::{Intervals, Span};

#[derive(Clone, Copy)]
pub struct Row {
    pub address: u64,
    /// An index into the unit's files.
    pub file: u32,
    /// 0 for code that belongs to no line.
    pub line: u32,
}

/// The rows of one stretch of code, which is mostly a section of an object file.
pub struct Sequence {
    /// By address, and never empty. Of several at one address, the last counts.
    rows: Box<[Row]>,
    end: u64,
    /// The very first row, which is where the first function begins in the source.
    pub first: Row,
}

impl Sequence {
    /// The row that holds an address and those after it, each with its end.
    pub fn rows_from(&self, address: u64) -> impl Iterator<Item = (Row, u64)> {
        let first = self.rows.partition_point(|row| row.address <= address).saturating_sub(1);
        let ends = self.rows[first + 1..].iter().map(|row| row.address).chain([self.end]);
        self.rows[first..].iter().copied().zip(ends)
    }
}

#[derive(Default)]
pub struct LineTable {
    sequences: Vec<Sequence>,
    by_address: Intervals<usize>,
    /// How far the discarded code reaches from address 0.
    pub discarded_end: u64,
}

impl LineTable {
    /// A sequence that starts before `code_start` is of discarded code.
    pub fn read(unit: UnitRef<'_, Slice>, code_start: u64) -> gimli::Result<Self> {
        let mut table = Self::default();
        let Some(program) = unit.line_program.clone() else { return Ok(table) };
        let (mut program, mut rows, mut first) = (program.rows(), Vec::<Row>::new(), None);
        while let Some((_, row)) = program.next_row()? {
            let address = row.address();
            if !row.end_sequence() {
                let file = row.file_index().try_into().unwrap_or(u32::MAX);
                let line = row.line().and_then(|it| it.get().try_into().ok()).unwrap_or(0);
                rows.pop_if(|last| last.address == address);
                rows.push(Row { address, file, line });
                first = first.or(rows.first().copied());
            } else if let Some(first) = first.take() {
                if first.address < code_start {
                    table.discarded_end = table.discarded_end.max(address);
                } else {
                    table.sequences.push(Sequence { rows: rows[..].into(), end: address, first });
                }
                rows.clear();
            }
        }
        let span = |(value, Range { start, end })| Span { start, end, value };
        table.by_address = Vec::from_iter(table.ranges().enumerate().map(span)).into();
        Ok(table)
    }

    pub fn ranges(&self) -> impl Iterator<Item = Range<u64>> {
        self.sequences.iter().map(|it| it.first.address..it.end)
    }

    /// Folded functions have a sequence each. The linker keeps the code of the first.
    pub fn sequence_at(&self, address: u64) -> Option<&Sequence> {
        Some(&self.sequences[self.by_address.covering(address).map(|it| it.value).min()?])
    }

    pub fn sequences_starting_at(&self, address: u64) -> impl Iterator<Item = &Sequence> {
        let spans = self.by_address.covering(address).take_while(move |it| it.start == address);
        spans.map(|span| &self.sequences[span.value])
    }
}

/// The path of one of a unit's files.
pub fn file_path(unit: UnitRef<'_, Slice>, index: u32) -> Option<PathBuf> {
    let header = unit.line_program.as_ref()?.header();
    // Before DWARF 5 files count from 1.
    let file = header.file(index.into()).filter(|_| index > 0 || header.version() >= 5)?;
    // Folder 0 is the one that the compiler ran in.
    let folder = match file.directory(header).filter(|_| file.directory_index() != 0) {
        Some(folder) => Some(unit.attr_string(folder).ok()?),
        None => None,
    };
    let parts = [unit.comp_dir, folder, Some(unit.attr_string(file.path_name()).ok()?)];
    Some(parts.iter().flatten().map(|part| OsStr::from_bytes(part.slice())).collect())
}
