//! Collects the cells of JSONL and CSV as text. Known columns get their types when the batch is
//! normalized; a user's own columns get the type that all of their cells fit.

use std::borrow::Cow;
use std::fmt;

use anyhow::Result;
use arrow_array::{ArrayRef, RecordBatch};
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

use perfpipe_table::batch_of;
use perfpipe_table::columns::{self, Kind, TRACE_PREFIX};
use perfpipe_table::convert::to_kind;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::limits::check_columns;

const BATCH_ROWS: usize = 1 << 16;
const BATCH_BYTES: usize = 64 << 20;
/// A null takes memory too, which counts when each row has other columns.
const BATCH_CELLS: usize = 1 << 23;

#[derive(Default)]
pub(crate) struct Cells {
    columns: Vec<TextColumn>,
    rows: usize,
    bytes: usize,
}

#[derive(Default)]
struct TextColumn {
    name: String,
    strings: Strings,
    ids: Vec<u32>,
    /// Whether JSON quoted a cell, which makes the column text whatever the cell looks like.
    quoted: bool,
}

impl Cells {
    pub fn with_columns(names: &[String]) -> Self {
        let column = |name: &String| TextColumn { name: name.clone(), ..Default::default() };
        Self { columns: names.iter().map(column).collect(), ..Default::default() }
    }

    pub fn rows(&self) -> usize {
        self.rows
    }

    pub fn width(&self) -> usize {
        self.columns.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows >= BATCH_ROWS
            || self.bytes >= BATCH_BYTES
            || self.rows * self.width() >= BATCH_CELLS
    }

    /// Adds a row with a cell for each column. An empty cell is null.
    pub fn push_row<'a>(&mut self, cells: impl Iterator<Item = &'a str>) {
        for (column, cell) in (0..self.columns.len()).zip(cells) {
            if !cell.is_empty() {
                self.set(column, cell);
            }
        }
        self.rows += 1;
    }

    /// Adds a row of names and their cells.
    pub fn push_pairs(&mut self, pairs: impl Iterator<Item = (String, Option<String>)>) {
        for (name, cell) in pairs {
            let column = self.column(&name, 0);
            cell.into_iter().for_each(|cell| self.set(column, &cell));
        }
        self.rows += 1;
    }

    /// Adds a row from a JSON object. After an error the row is not part of the batch.
    pub fn push_json(&mut self, object: &str) -> serde_json::Result<()> {
        let mut parser = serde_json::Deserializer::from_str(object);
        parser.deserialize_map(&mut *self)?;
        parser.end()?;
        self.rows += 1;
        Ok(())
    }

    fn set(&mut self, column: usize, cell: &str) {
        let column = &mut self.columns[column];
        column.ids.resize(self.rows, NONE);
        column.ids.push(column.strings.intern(cell));
        self.bytes += cell.len();
    }

    /// The column of that name. Rows mostly list their keys in one order, so `guess` is tried first.
    fn column(&mut self, name: &str, guess: usize) -> usize {
        if self.columns.get(guess).is_some_and(|column| column.name == name) {
            return guess;
        }
        self.columns.iter().position(|column| column.name == name).unwrap_or_else(|| {
            self.columns.push(TextColumn { name: name.to_owned(), ..Default::default() });
            self.columns.len() - 1
        })
    }

    pub fn finish(self) -> Result<RecordBatch> {
        let columns = self.columns.into_iter().map(|column| column.finish(self.rows));
        Ok(batch_of(self.rows, columns.collect::<Result<Vec<_>>>()?))
    }
}

impl TextColumn {
    fn finish(mut self, rows: usize) -> Result<(String, ArrayRef)> {
        self.ids.resize(rows, NONE);
        let text = self.strings.column(self.ids.iter().copied());
        let common =
            columns::find_loosely(&self.name).filter(|it| columns::COMMON_WORDS.contains(&it.name));
        if let Some(typed) = common.and_then(|column| to_kind(&text, column.kind).ok()) {
            return Ok((self.name, typed));
        }
        let typed_later = self.quoted || columns::find_loosely(&self.name).is_some();
        let kind = match () {
            () if self.name.starts_with(TRACE_PREFIX) && self.is_hexadecimal() => Kind::Address,
            () if typed_later => Kind::Text,
            () => self.infer(),
        };
        Ok((self.name, to_kind(&text, kind)?))
    }

    fn is_hexadecimal(&self) -> bool {
        let is_hex = |cell: &str| {
            let number = cell.strip_prefix("0x").and_then(|it| u64::from_str_radix(it, 16).ok());
            number.is_some_and(|number| format!("{number:#x}") == cell)
        };
        let mut cells = (0..self.strings.len() as u32).map(|id| self.strings.get(id));
        !self.strings.is_empty() && cells.all(is_hex)
    }

    /// A cell is a number only if formatting that number gives the same text: `007` stays text.
    fn infer(&self) -> Kind {
        fn written_as<T: std::str::FromStr + ToString>(cell: &str) -> bool {
            cell.parse::<T>().is_ok_and(|value| value.to_string() == cell)
        }
        let float = |cell: &str| {
            let exact =
                |it: f64| it.is_finite() && (format!("{it:?}") == cell || it.to_string() == cell);
            cell.parse().is_ok_and(exact)
        };
        let all = |fits: &dyn Fn(&str) -> bool| {
            (0..self.strings.len() as u32).all(|id| fits(self.strings.get(id)))
        };
        match () {
            () if self.strings.is_empty() => Kind::Text,
            () if all(&written_as::<i64>) => Kind::Int64,
            () if all(&written_as::<u64>) => Kind::Address,
            () if all(&written_as::<bool>) => Kind::Bool,
            () if all(&float) => Kind::Float,
            () => Kind::Text,
        }
    }
}

/// A JSON string, borrowed unless it has escapes.
#[derive(serde::Deserialize)]
struct JsonString<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'de> Visitor<'de> for &mut Cells {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut next = 0;
        while let Some((name, value)) = map.next_entry::<JsonString, &RawValue>()? {
            let column = self.column(&name.0, next);
            check_columns(self.width()).map_err(serde::de::Error::custom)?;
            next = column + 1;
            match value.get() {
                "null" => {}
                json if json.starts_with('"') => {
                    let text: JsonString =
                        serde_json::from_str(json).map_err(serde::de::Error::custom)?;
                    self.columns[column].quoted = true;
                    self.set(column, &text.0);
                }
                json => self.set(column, json),
            }
        }
        Ok(())
    }
}
