//! Keys whose text is made from other columns of a sample or a frame.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::columns::{Column, Formatter, Rule, SRCLINE};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, RowSet, Value, Values};

use super::source_files::SourceFiles;
use crate::reshape::renamed;

/// A key whose text is made once for each distinct value of its sources.
pub(super) struct TextKey {
    pub column: &'static Column,
    format: Formatter,
    sources: RowSet,
    ids: Vec<u32>,
    strings: Strings,
    /// If its values start with paths.
    files: Option<SourceFiles>,
}

/// The path in a value of the key, and what follows it.
fn split_line<'a>(key: &str, text: &'a str) -> (&'a str, &'a str) {
    text.split_at(text.rfind(':').filter(|_| key == SRCLINE).unwrap_or(text.len()))
}

impl TextKey {
    /// `None` if the column has another rule, or none.
    pub fn new(column: &'static Column) -> Option<Self> {
        let (format, files) = match column.rule? {
            Rule::Text(format) => (format, None),
            Rule::SourceFile(format) => (format, Some(SourceFiles::default())),
            _ => return None,
        };
        let sources = RowSet::new(column.sources).expect("a key has few sources");
        Some(Self { column, format, sources, ids: Vec::new(), strings: Strings::default(), files })
    }

    /// Where the table has a value for the key already, that value stays.
    pub fn values(&mut self, table: &RecordBatch) -> Result<ArrayRef> {
        let mut ids = self.sources.intern(table)?;
        let source = |name: &&str| table.column_by_name(name).map(|it| Values::new(name, it));
        let sources = self.column.sources.iter().map(|name| source(name).transpose());
        let sources = sources.collect::<Result<Vec<_>>>()?;
        for (row, &id) in ids.iter().enumerate() {
            if id as usize == self.ids.len() {
                let cells =
                    sources.iter().map(|it| it.as_ref().map_or(Value::Null, |it| it.get(row)));
                let text = (self.format)(&cells.collect::<Vec<_>>());
                let id = text.map_or(NONE, |text| self.intern(&text, SourceFiles::of_path));
                self.ids.push(id);
            }
        }
        let own = Text::new(table, self.column.name);
        let own_ids: Vec<u32> =
            own.dictionary().map(|text| self.intern(text, SourceFiles::of_name)).collect();
        for (row, id) in ids.iter_mut().enumerate() {
            *id = own.key(row).map_or(self.ids[*id as usize], |key| own_ids[key]);
        }
        Ok(self.strings.column(ids))
    }

    fn intern(&mut self, text: &str, key: for<'a> fn(&'a mut SourceFiles, &str) -> &'a str) -> u32 {
        let Some(files) = &mut self.files else { return self.strings.intern(text) };
        let (file, line) = split_line(self.column.name, text);
        self.strings.intern(&format!("{}{line}", key(files, file)))
    }

    /// Its values with the names of source files in place of their paths, if it has any.
    pub fn shortened(&self, values: &ArrayRef) -> Option<ArrayRef> {
        let files = self.files.as_ref()?;
        renamed(values, |text| {
            let (path, line) = split_line(self.column.name, text);
            format!("{}{line}", files.name(path)).into()
        })
    }

    pub fn fix_names(&mut self) {
        self.files.iter_mut().for_each(SourceFiles::fix_names);
    }
}
