//! Adds the keys that come from other columns of the same row.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, UInt64Array};
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::view::{Addresses, Int32s, Int64s, Text};
use perfpipe_table::{RecordBatch, RowSet, with_columns};

use crate::branches::{BranchKeys, row_per_branch};
use crate::keys::sources;

/// Each derived key, the columns that it comes from, and how. Those of branches are apart.
pub(crate) const DERIVED: &[(&str, &[&str], Rule)] = &[
    (
        SYMOFF,
        &[SYM, SYM_OFFSET],
        Rule::Text(|table, row| {
            let offset = Addresses::new(table, SYM_OFFSET).get(row);
            Some(symoff(Text::new(table, SYM).get(row)?, offset))
        }),
    ),
    (
        SRCLINE,
        &[FILE, LINE],
        Rule::Text(|table, row| {
            Some(srcline(Text::new(table, FILE).get(row)?, Int32s::new(table, LINE).get(row)))
        }),
    ),
    (
        SRCFILE,
        &[FILE],
        Rule::Text(|table, row| Some(base_name(Text::new(table, FILE).get(row)?).to_owned())),
    ),
    (CALLER, &[STACK], Rule::Grouped),
    (CODE_PAGE, &[IP], Rule::RoundedDown(4096)),
    (DATA_PAGE, &[DATA_ADDR], Rule::RoundedDown(4096)),
    (CACHELINE, &[DATA_ADDR], Rule::RoundedDown(64)),
];

type Spell = fn(&RecordBatch, usize) -> Option<String>;

/// How a key comes from its columns.
#[derive(Clone, Copy)]
pub(crate) enum Rule {
    /// By a function of a row, which is called once for each distinct value of the columns.
    Text(Spell),
    /// An address, to a multiple of this.
    RoundedDown(u64),
    /// While stacks are grouped, since each frame has a value of its own.
    Grouped,
}

/// Derives some keys, for any number of tables of samples or of frames.
pub(crate) struct Deriver {
    texts: Vec<TextKey>,
    rounded: Vec<(&'static str, u64)>,
    branches: Option<BranchKeys>,
    /// `time` is rounded down to a multiple of this.
    quantum: Option<i64>,
}

/// A key whose text is made once for each distinct value of its sources.
struct TextKey {
    name: &'static str,
    spell: Spell,
    sources: RowSet,
    ids: Vec<u32>,
    strings: Strings,
}

impl Deriver {
    pub fn new(keys: &[String], quantum: Option<i64>) -> Result<Self> {
        let wanted = |name: &str| keys.iter().any(|key| key == name);
        let (mut texts, mut rounded) = (Vec::new(), Vec::new());
        for &(name, sources, rule) in DERIVED.iter().filter(|it| wanted(it.0)) {
            match rule {
                Rule::Text(spell) => {
                    let (sources, strings) = (RowSet::new(sources)?, Strings::default());
                    texts.push(TextKey { name, spell, sources, ids: Vec::new(), strings });
                }
                Rule::RoundedDown(bytes) => rounded.push((name, bytes)),
                Rule::Grouped => {}
            }
        }
        Ok(Self {
            texts,
            rounded,
            branches: BranchKeys::new(keys)?,
            quantum: quantum.filter(|_| wanted(TIME)),
        })
    }

    /// The rows that the keys are about: with a key of branches, one for each branch.
    pub fn units(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.branches.is_some() { row_per_branch(batch) } else { Ok(batch.clone()) }
    }

    /// The table with the keys. Where it has a value for one already, that value stays.
    pub fn apply(&mut self, table: &RecordBatch) -> Result<RecordBatch> {
        let rows = 0..table.num_rows();
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for key in &mut self.texts {
            columns.push((key.name, key.column(table)?));
        }
        for &(key, bytes) in &self.rounded {
            let [own, whole] = [key, sources(key)[0]].map(|name| Addresses::new(table, name));
            let start = |row| own.get(row).or(whole.get(row).map(|it| it - it % bytes));
            columns.push((key, Arc::new(UInt64Array::from_iter(rows.clone().map(start)))));
        }
        if let Some(branches) = &mut self.branches {
            columns.extend(branches.columns(table)?);
        }
        if let Some(quantum) = self.quantum {
            let times = Int64s::new(table, TIME);
            let start = |row| times.get(row).map(|it| it.saturating_sub(it.rem_euclid(quantum)));
            columns.push((TIME, Arc::new(Int64Array::from_iter(rows.map(start)))));
        }
        Ok(if columns.is_empty() { table.clone() } else { with_columns(table, columns) })
    }
}

impl TextKey {
    fn column(&mut self, table: &RecordBatch) -> Result<ArrayRef> {
        let mut ids = self.sources.intern(table)?;
        let own = Text::new(table, self.name);
        let own_id = own.ids(&mut self.strings);
        for (row, id) in ids.iter_mut().enumerate() {
            if *id as usize == self.ids.len() {
                let text = (self.spell)(table, row);
                self.ids.push(self.strings.intern_optional(text.as_deref()));
            }
            *id = if own.key(row).is_some() { own_id(row) } else { self.ids[*id as usize] };
        }
        Ok(self.strings.column(ids))
    }
}

pub(crate) fn symoff(sym: &str, offset: Option<u64>) -> String {
    offset.map_or_else(|| sym.to_owned(), |offset| format!("{sym}+{offset:#x}"))
}

/// Line 0 is DWARF's mark for code that belongs to no line.
pub(crate) fn srcline(file: &str, line: Option<i32>) -> String {
    format!("{}:{}", base_name(file), line.unwrap_or(0))
}

fn base_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
