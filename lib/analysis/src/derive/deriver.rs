//! Adds derived keys to tables.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, UInt64Array};
use perfpipe_table::columns::{CODE_PAGE, DERIVED_COLUMNS, Rule, TIME};
use perfpipe_table::view::{Addresses, Int64s};
use perfpipe_table::{RecordBatch, named_columns, with_columns};

use super::app_frame::app_functions;
use super::branches::{BranchKey, row_per_branch};
use super::code_pages::CodePages;
use super::text_keys::TextKey;
use super::user_frame::UserKey;

/// Derives some keys, for any number of tables of samples or of frames.
pub(crate) struct Deriver {
    texts: Vec<TextKey>,
    /// Each key, its source, and the multiple.
    rounded: Vec<(&'static str, &'static str, u64)>,
    users: Vec<UserKey>,
    /// Each key, and the column of stacks that it comes from.
    apps: Vec<(&'static str, &'static str)>,
    code_pages: Option<CodePages>,
    branches: Vec<BranchKey>,
    /// `time` is rounded down to a multiple of this.
    quantum: Option<i64>,
}

impl Deriver {
    pub fn new(keys: &[String], quantum: Option<i64>) -> Result<Self> {
        let wanted = |name: &str| keys.iter().any(|key| key == name);
        let derived = || DERIVED_COLUMNS.iter().filter(|column| wanted(column.name));
        let (mut rounded, mut users, mut apps) = (Vec::new(), Vec::new(), Vec::new());
        for column in derived() {
            match column.rule {
                Some(Rule::RoundedDown(bytes)) => {
                    rounded.push((column.name, column.sources[0], bytes))
                }
                Some(Rule::UserFrame(fields)) => users.push(UserKey::new(column.name, fields)),
                Some(Rule::AppFrame) => apps.push((column.name, column.sources[0])),
                _ => {}
            }
        }
        Ok(Self {
            texts: derived().filter_map(TextKey::new).collect(),
            rounded,
            users,
            apps,
            code_pages: wanted(CODE_PAGE).then(CodePages::new).transpose()?,
            branches: derived().filter_map(BranchKey::new).collect(),
            quantum: quantum.filter(|_| wanted(TIME)),
        })
    }

    /// The rows that the keys are about: with a key of branches, one for each branch.
    pub fn expand_branches(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.branches.is_empty() { Ok(batch.clone()) } else { row_per_branch(batch) }
    }

    /// The table with the keys. Where it has a value for one already, that value stays. Source files
    /// have their full paths, until [`Self::shorten`].
    pub fn apply(&mut self, table: &RecordBatch) -> Result<RecordBatch> {
        let rows = 0..table.num_rows();
        let mut columns: Vec<(&str, ArrayRef)> = Vec::new();
        for key in &mut self.texts {
            columns.push((key.column.name, key.values(table)?));
        }
        for &(key, source, bytes) in &self.rounded {
            let [own, exact] = [key, source].map(|name| Addresses::new(table, name));
            let start = |row| own.get(row).or(exact.get(row).map(|it| it - it % bytes));
            columns.push((key, Arc::new(UInt64Array::from_iter(rows.clone().map(start)))));
        }
        if let Some(pages) = &mut self.code_pages {
            columns.push((CODE_PAGE, pages.column(table)?));
        }
        columns
            .extend(self.users.iter_mut().filter_map(|key| Some((key.name, key.column(table)?))));
        columns.extend(
            self.apps
                .iter()
                .filter_map(|&(key, stacks)| Some((key, app_functions(table, key, stacks)?))),
        );
        for key in &mut self.branches {
            columns.push((key.name, key.values(table)?));
        }
        if let Some(quantum) = self.quantum {
            let times = Int64s::new(table, TIME);
            let start = |row| times.get(row).map(|it| it.saturating_sub(it.rem_euclid(quantum)));
            columns.push((TIME, Arc::new(Int64Array::from_iter(rows.map(start)))));
        }
        Ok(if columns.is_empty() { table.clone() } else { with_columns(table, columns) })
    }

    /// A table of derived keys, with the names of source files in place of their paths.
    pub fn shorten(&self, table: &RecordBatch) -> RecordBatch {
        let short = |(name, column)| Some((name, self.shortened(name, &column)?));
        with_columns(table, named_columns(table).filter_map(short))
    }

    /// One such column, or `None` if its key names no files.
    fn shortened(&self, name: &str, values: &ArrayRef) -> Option<ArrayRef> {
        let of_ends = || self.branches.iter().find(|key| key.name == name)?.of_frames.as_ref();
        self.texts.iter().find(|key| key.column.name == name).or_else(of_ends)?.shortened(values)
    }

    /// For a stage that writes rows before it has seen all files.
    pub fn fix_names(&mut self) {
        let of_ends = self.branches.iter_mut().flat_map(|key| &mut key.of_frames);
        self.texts.iter_mut().chain(of_ends).for_each(TextKey::fix_names);
    }
}
