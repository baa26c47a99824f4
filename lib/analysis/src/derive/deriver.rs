//! Adds derived keys to tables.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, Int64Array, UInt64Array};
use perfpipe_table::columns::{CODE_PAGE, SRCLINE, TIME};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::{Addresses, Int64s, Text};
use perfpipe_table::{RecordBatch, RowSet, named_columns, with_columns};

use super::code_pages::CodePages;
use super::source_files::SourceFiles;
use super::user_frame::UserKey;
use super::{DERIVED, Derived, Rule, Spell};
use crate::branches::{BranchKeys, row_per_branch};
use crate::reshape::renamed;

/// Derives some keys, for any number of tables of samples or of frames.
pub(crate) struct Deriver {
    texts: Vec<TextKey>,
    /// Each key, its source, and the multiple.
    rounded: Vec<(&'static str, &'static str, u64)>,
    users: Vec<UserKey>,
    code_pages: Option<CodePages>,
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
    /// If its values start with paths.
    files: Option<SourceFiles>,
}

impl Deriver {
    pub fn new(keys: &[String], quantum: Option<i64>) -> Result<Self> {
        let wanted = |name: &str| keys.iter().any(|key| key == name);
        let (mut texts, mut rounded, mut users) = (Vec::new(), Vec::new(), Vec::new());
        for &Derived { name, sources, rule, .. } in DERIVED.iter().filter(|it| wanted(it.name)) {
            match rule {
                Rule::Text(spell) | Rule::Source(spell) => {
                    let files = matches!(rule, Rule::Source(_)).then(SourceFiles::default);
                    let (sources, strings) = (RowSet::new(sources)?, Strings::default());
                    texts.push(TextKey { name, spell, sources, ids: Vec::new(), strings, files });
                }
                Rule::RoundedDown(bytes) => rounded.push((name, sources[0], bytes)),
                Rule::UserFrame(fields) => users.push(UserKey { name, fields }),
                Rule::Caller | Rule::CodePage => {}
            }
        }
        Ok(Self {
            texts,
            rounded,
            users,
            code_pages: wanted(CODE_PAGE).then(CodePages::new).transpose()?,
            branches: BranchKeys::new(keys)?,
            quantum: quantum.filter(|_| wanted(TIME)),
        })
    }

    /// The rows that the keys are about: with a key of branches, one for each branch.
    pub fn units(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        if self.branches.is_some() { row_per_branch(batch) } else { Ok(batch.clone()) }
    }

    /// The table with the keys. Where it has a value for one already, that value stays. Source files
    /// have their whole paths, until [`Self::shorten`].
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
        if let Some(pages) = &mut self.code_pages {
            columns.push((CODE_PAGE, pages.column(table)?));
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

    /// A table of derived keys, with the names of source files in place of their paths.
    pub fn shorten(&self, table: &RecordBatch) -> RecordBatch {
        let short = |(name, column)| Some((name, self.shortened(name, &column)?));
        with_columns(table, named_columns(table).filter_map(short))
    }

    /// One such column, or `None` if its key names no files.
    pub fn shortened(&self, name: &str, column: &ArrayRef) -> Option<ArrayRef> {
        let Some(key) = self.texts.iter().find(|key| key.name == name) else {
            return self.branches.as_ref()?.shortened(name, column);
        };
        let files = key.files.as_ref()?;
        renamed(column, |text| {
            let (path, line) = split_line(name, text);
            format!("{}{line}", files.name(path)).into()
        })
    }

    /// For a stage that writes rows before it has seen all files.
    pub fn fix_names(&mut self) {
        self.texts.iter_mut().flat_map(|key| &mut key.files).for_each(SourceFiles::fix_names);
        self.branches.iter_mut().for_each(BranchKeys::fix_names);
    }
}

/// The path in a value of the key, and what follows it.
fn split_line<'a>(key: &str, text: &'a str) -> (&'a str, &'a str) {
    text.split_at(text.rfind(':').filter(|_| key == SRCLINE).unwrap_or(text.len()))
}

impl TextKey {
    fn column(&mut self, table: &RecordBatch) -> Result<ArrayRef> {
        let mut ids = self.sources.intern(table)?;
        for (row, &id) in ids.iter().enumerate() {
            if id as usize == self.ids.len() {
                let text = (self.spell)(table, row);
                let id = text.map_or(NONE, |text| self.intern(&text, SourceFiles::of_path));
                self.ids.push(id);
            }
        }
        let own = Text::new(table, self.name);
        let own_ids: Vec<u32> =
            own.dictionary().map(|text| self.intern(text, SourceFiles::of_name)).collect();
        for (row, id) in ids.iter_mut().enumerate() {
            *id = own.key(row).map_or(self.ids[*id as usize], |key| own_ids[key]);
        }
        Ok(self.strings.column(ids))
    }

    fn intern(&mut self, text: &str, key: for<'a> fn(&'a mut SourceFiles, &str) -> &'a str) -> u32 {
        let Some(files) = &mut self.files else { return self.strings.intern(text) };
        let (file, line) = split_line(self.name, text);
        self.strings.intern(&format!("{}{line}", key(files, file)))
    }
}
