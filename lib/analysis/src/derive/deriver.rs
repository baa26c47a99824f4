//! Adds derived keys to tables.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, UInt64Array};
use perfpipe_table::columns::TIME;
use perfpipe_table::intern::Strings;
use perfpipe_table::view::{Addresses, Int64s, Text};
use perfpipe_table::{RecordBatch, RowSet, with_columns};

use super::user_frame::UserKey;
use super::{DERIVED, Derived, Rule, Spell};
use crate::branches::{BranchKeys, row_per_branch};

/// Derives some keys, for any number of tables of samples or of frames.
pub(crate) struct Deriver {
    texts: Vec<TextKey>,
    /// Each key, its source, and the multiple.
    rounded: Vec<(&'static str, &'static str, u64)>,
    users: Vec<UserKey>,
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
        let (mut texts, mut rounded, mut users) = (Vec::new(), Vec::new(), Vec::new());
        for &Derived { name, sources, rule, .. } in DERIVED.iter().filter(|it| wanted(it.name)) {
            match rule {
                Rule::Text(spell) => {
                    let (sources, strings) = (RowSet::new(sources)?, Strings::default());
                    texts.push(TextKey { name, spell, sources, ids: Vec::new(), strings });
                }
                Rule::RoundedDown(bytes) => rounded.push((name, sources[0], bytes)),
                Rule::UserFrame(fields) => users.push(UserKey { name, fields }),
                Rule::Caller => {}
            }
        }
        Ok(Self {
            texts,
            rounded,
            users,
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
        for &(key, source, bytes) in &self.rounded {
            let [own, whole] = [key, source].map(|name| Addresses::new(table, name));
            let start = |row| own.get(row).or(whole.get(row).map(|it| it - it % bytes));
            columns.push((key, Arc::new(UInt64Array::from_iter(rows.clone().map(start)))));
        }
        columns.extend(self.users.iter().filter_map(|key| Some((key.name, key.column(table)?))));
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
