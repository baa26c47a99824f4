//! Which columns a report shows, under what titles, and how their cells read.

use std::borrow::Cow;

use anstyle::Style;
use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::{UNKNOWN, keys, shorten};
use perfpipe_table::columns::{self, *};
use perfpipe_table::{RecordBatch, Unit, Value, Values, printable};

use crate::Look;
use crate::grid::Column;
use crate::numbers::amount;

/// The columns that a user asked for.
#[derive(Clone, Debug, Default)]
pub struct Fields {
    /// In place of the usual ones, or after them if the first starts with `+`.
    pub chosen: Vec<String>,
    pub with_count: bool,
    pub with_period: bool,
}

/// A column that the table does not have.
#[derive(Debug, thiserror::Error)]
#[error("the table has no column `{name}`; it has {}. `pagg -k` makes the keys", .known.join(", "))]
pub struct FieldError {
    name: String,
    known: Vec<String>,
}

/// The column that a name means, among these.
pub(crate) fn find<'a>(columns: &'a [String], name: &str) -> Result<&'a str, FieldError> {
    let named = |name: &str| columns.iter().find(|column| *column == name);
    let column = named(name).or_else(|| named(keys::proper_name(name)));
    let missing = || FieldError { name: name.to_owned(), known: columns.to_vec() };
    column.map(String::as_str).ok_or_else(missing)
}

impl Fields {
    /// Whether the user asked for this column of periods, and so wants its exact numbers.
    pub(crate) fn asks_for(&self, name: &str) -> bool {
        let is_it = |it: &String| keys::proper_name(it.strip_prefix('+').unwrap_or(it)) == name;
        self.with_period || self.chosen.iter().any(is_it)
    }

    /// The columns to show, of a report with these columns and keys.
    pub(crate) fn resolve<'a>(
        &self,
        table: &RecordBatch,
        columns: &'a [String],
        keys: &'a [String],
    ) -> Result<Vec<&'a str>, FieldError> {
        let mut shown: Vec<&str> = Vec::new();
        if self.chosen.first().is_none_or(|first| first.starts_with('+')) {
            let has_values = |name: &&str| {
                table.column_by_name(name).is_some_and(|it| it.null_count() < it.len().max(1))
            };
            let usual =
                [CHILDREN_OVERHEAD, OVERHEAD, DELTA, BEFORE_PERIOD, AFTER_PERIOD, SIGNIFICANT];
            shown.extend(usual.into_iter().filter(has_values));
            let others = columns.iter().filter(|it| is_measure(it) && columns::find(it).is_none());
            shown.extend(others.chain(keys).map(String::as_str));
        }
        for name in &self.chosen {
            let column = find(columns, name.strip_prefix('+').unwrap_or(name))?;
            shown.extend(Some(column).filter(|it| !shown.contains(it)));
        }
        let (periods, counts): (&[&str], &[&str]) = match table.column_by_name(DELTA) {
            Some(_) => (&[AFTER_PERIOD, BEFORE_PERIOD], &[AFTER_COUNT, BEFORE_COUNT]),
            None => (&[PERIOD], &[COUNT]),
        };
        let asked = [(self.with_period, periods), (self.with_count, counts)];
        for name in asked.into_iter().filter(|it| it.0).flat_map(|it| it.1) {
            if !shown.contains(name) {
                let after = shown.iter().rposition(|it| it.ends_with(OVERHEAD) || *it == DELTA);
                shown.insert(after.map_or(0, |index| index + 1), find(columns, name)?);
            }
        }
        Ok(shown)
    }
}

/// These columns of these rows, ready to align.
pub(crate) fn columns(
    table: &RecordBatch,
    names: &[&str],
    rows: &[usize],
    look: &Look,
    unit: impl Fn(&str) -> Option<Unit>,
) -> Result<Vec<Column>> {
    let mut columns = Vec::new();
    for &name in names {
        let values = Values::new(name, table.column_by_name(name).expect("it was resolved"))?;
        let is_self = name == OVERHEAD && names.contains(&CHILDREN_OVERHEAD);
        let title = printable(if is_self { "Self" } else { columns::title(name) }).into_owned();
        let format = CellFormat { name, quantity: quantity(name), unit: unit(name), look };
        let cells = rows.iter().map(|&row| format.cell(values.get(row))).collect();
        columns.push(Column { title, cells, is_numeric: values.is_numeric() });
    }
    if !look.full_names {
        shorten_rows(&mut columns, names);
    }
    Ok(columns)
}

/// How the values of one column read. The table of columns decides, but for a few special cases.
struct CellFormat<'a> {
    name: &'a str,
    quantity: Quantity,
    unit: Option<Unit>,
    look: &'a Look,
}

impl CellFormat<'_> {
    fn cell(&self, value: Value) -> (String, Style) {
        let text = match (self.name, self.quantity, value) {
            (DELTA, _, Value::Float(delta)) => return (format!("{delta:+.2}%"), self.look.change(delta)),
            (SIGNIFICANT, _, Value::Bool(is_so)) => if is_so { "yes" } else { "no" }.to_owned(),
            (DELTA | SIGNIFICANT | STACK_FAULT | CODE_FAULT, _, Value::Null) => "-".to_owned(),
            (LOOP | LOOP_PARENT | LOOP_LINES | LOOP_TRIPS, _, Value::Null) => "-".to_owned(),
            (LOOP_TRIPS, _, Value::Float(trips)) => format!("{trips:.1}"),
            (LOOP | LOOP_PARENT, _, Value::Address(header)) => format!("<{header:x}>"),
            (_, Quantity::Percent, Value::Float(percent)) => {
                return (format!("{percent:.2}%"), self.look.heat(percent));
            }
            (_, Quantity::Period, Value::Int(period)) => amount(period as i64, self.unit),
            (_, Quantity::Nanoseconds, Value::Int(time)) => format!("{:.6}", time as f64 / 1e9),
            // perf's word for a size that is not known.
            (_, Quantity::Bytes, Value::Null) => "unknown".to_owned(),
            (_, _, Value::Null) => UNKNOWN.to_owned(),
            (_, _, Value::Text(text)) => printable(text).into_owned(),
            (_, _, other) => other.to_string(),
        };
        (text, Style::new())
    }
}

/// Shortens the names of functions, but in rows whose keys would then look like another row's.
fn shorten_rows(columns: &mut [Column], names: &[&str]) {
    let functions: Vec<bool> = names.iter().map(|name| keys::names_functions(name)).collect();
    let is_function = |index: usize| functions[index];
    let keys: Vec<usize> = (0..names.len()).filter(|&it| !is_measure(names[it])).collect();
    let full = |row: usize| keys.iter().map(move |&key| (key, row));
    let text = |(key, row): (usize, usize)| columns[key].cells[row].0.as_str();
    let short = |row| -> Vec<Cow<str>> {
        full(row)
            .map(|it| if is_function(it.0) { shorten(text(it)) } else { text(it).into() })
            .collect()
    };
    let rows = columns.first().map_or(0, |column| column.cells.len());
    let mut alike: HashMap<Vec<Cow<str>>, Vec<usize>> = HashMap::default();
    (0..rows).for_each(|row| alike.entry(short(row)).or_default().push(row));
    let mut changes = Vec::new();
    for (cells, rows) in alike {
        if rows.iter().all(|&row| full(row).map(text).eq(full(rows[0]).map(text))) {
            for (&key, cell) in keys.iter().zip(cells) {
                if let Cow::Owned(cell) = cell {
                    changes.extend(rows.iter().map(|&row| (key, row, cell.clone())));
                }
            }
        }
    }
    for (key, row, text) in changes {
        columns[key].cells[row].0 = text;
    }
}
