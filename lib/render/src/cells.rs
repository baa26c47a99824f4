//! How the values of a report read, and under what titles.

use std::borrow::Cow;
use std::fmt::Write;

use anstyle::Style;
use anyhow::Result;
use foldhash::HashMap;
use perfpipe_analysis::{UNKNOWN, keys, shorten};
use perfpipe_table::columns::*;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, Unit, Value, Values, printable};
use rayon::prelude::*;

use crate::column::{Column, TextId};
use crate::look::Look;
use crate::numbers::{amount, push_percent};

/// These columns of these rows, ready to align. `unit` gives the unit of a column of periods.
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
        let title = printable(if is_self { "Self" } else { title(name) }).into_owned();
        let mut column = Column::new(title, values.is_numeric());
        let format = CellFormat { name, quantity: quantity(name), unit: unit(name), look };
        // Each string of a dictionary is formatted once, and so is each run of equal numbers.
        let text = Text::new(table, name);
        let (mut of_keys, mut last) = (vec![NONE; text.dictionary().count()], None);
        for &row in rows {
            let mut add = |value| column.write_text(|out| format.write(out, value));
            let id = match text.key(row) {
                Some(key) if of_keys[key] != NONE => of_keys[key],
                Some(key) => {
                    of_keys[key] = add(values.get(row));
                    of_keys[key]
                }
                None => match (values.get(row), last) {
                    (value, Some((known, id))) if is_identical(value, known) => id,
                    (value, _) => last.insert((value, add(value))).1,
                },
            };
            column.rows.push(id);
        }
        columns.push(column);
    }
    if !look.full_names {
        let keys = columns.iter_mut().zip(names).filter(|(_, name)| !is_measure(name));
        shorten_rows(keys.map(|(column, name)| (column, keys::names_functions(name))).collect());
    }
    Ok(columns)
}

/// 0.0 equals -0.0, but prints differently.
fn is_identical(a: Value, b: Value) -> bool {
    match (a, b) {
        (Value::Float(a), Value::Float(b)) => a.to_bits() == b.to_bits(),
        _ => a == b,
    }
}

/// How the values of one column read. The table of columns decides, but for a few special cases.
struct CellFormat<'a> {
    name: &'a str,
    quantity: Quantity,
    unit: Option<Unit>,
    look: &'a Look,
}

/// The width that the figures and a short key take.
const OTHER_COLUMNS: usize = 24;

/// A command line in short. What tells a build's commands apart is a file among their many options.
fn without_options(line: &str, width: usize) -> String {
    let mut words: Vec<&str> =
        line.split(' ').map(|it| if it.starts_with('-') { "…" } else { it }).collect();
    words[0] = words[0].rsplit('/').next().unwrap_or_default();
    words.dedup_by(|a, b| *a == "…" && a == b);
    words.truncate(width.max(3));
    // The input file comes before the output, so the end is what can go.
    while words.len() > 3 && words.join(" ").len() + OTHER_COLUMNS > width {
        words.truncate(words.len() - 2);
        words.extend(Some("…").filter(|it| words.last() != Some(it)));
    }
    words.join(" ")
}

impl CellFormat<'_> {
    fn is_too_wide(&self, text: &str) -> bool {
        let is_too_wide = |width| text.len() + OTHER_COLUMNS > width;
        !self.look.full_names && self.look.width.is_some_and(is_too_wide)
    }

    fn write(&self, out: &mut String, value: Value) -> Style {
        // Writing to a string cannot fail.
        let _ = match (self.name, self.quantity, value) {
            (CMDLINE, _, Value::Text(line)) if self.is_too_wide(line) => {
                out.write_str(&printable(&without_options(line, self.look.width.unwrap_or(0))))
            }
            (_, _, Value::Text(text)) => out.write_str(&printable(text)),
            (DELTA, _, Value::Float(delta)) => {
                let _ = write!(out, "{delta:+.2}%");
                return self.look.change(delta);
            }
            (_, Quantity::Percent, Value::Float(percent)) => {
                push_percent(out, percent);
                return self.look.heat(percent);
            }
            (SIGNIFICANT, _, Value::Bool(is_so)) => out.write_str(if is_so { "yes" } else { "no" }),
            (DELTA | SIGNIFICANT | STACK_FAULT | CODE_FAULT, _, Value::Null) => out.write_str("-"),
            (LOOP | LOOP_PARENT | LOOP_LINES | LOOP_TRIPS, _, Value::Null) => out.write_str("-"),
            (FIELD | LOOP_VECTOR_BITS, _, Value::Null) => out.write_str("-"),
            (WAKER_PID | WAKER_TID | WAKER_COMM | WAKER_SYM | PARALLELISM, _, Value::Null) => {
                out.write_str("-")
            }
            (LOOP_TRIPS, _, Value::Float(trips)) => write!(out, "{trips:.1}"),
            (LOOP | LOOP_PARENT, _, Value::Address(header)) => write!(out, "<{header:x}>"),
            (_, Quantity::Period, Value::Int(it)) => out.write_str(&amount(it as i64, self.unit)),
            (_, Quantity::Nanoseconds, Value::Int(time)) => write!(out, "{:.6}", time as f64 / 1e9),
            // perf's word for a size that is not known.
            (_, Quantity::Bytes, Value::Null) => out.write_str("unknown"),
            (_, _, Value::Null) => out.write_str(UNKNOWN),
            (_, _, other) => write!(out, "{other}"),
        };
        Style::new()
    }
}

/// What becomes of one text of a column of functions.
#[derive(Clone, Copy)]
struct Shortened {
    id: TextId,
    /// Whether a different name of the column has the same short name.
    is_ambiguous: bool,
}

/// Adds the short names to the column's texts, and gives that of each text. Empty if none differs.
fn shorten_texts(column: &mut Column) -> Vec<Shortened> {
    let texts = Vec::from_iter(column.texts());
    let short: Vec<Cow<str>> = texts.into_par_iter().with_min_len(1024).map(shorten).collect();
    if short.iter().all(|it| matches!(it, Cow::Borrowed(_))) {
        return Vec::new();
    }
    // For each short name of a name that changes: that name, or `None` if there are several.
    let mut owners: HashMap<&str, Option<&str>> = HashMap::default();
    let pairs = || short.iter().map(|it| &**it).zip(column.texts());
    owners.extend(pairs().filter(|(short, full)| short != full).map(|it| (it.0, Some(it.1))));
    for (short, full) in pairs() {
        if let Some(owner) = owners.get_mut(short) {
            owner.take_if(|owner| *owner != full);
        }
    }
    let describe = |(short, full): (&str, &str)| {
        ((short != full).then(|| short.to_owned()), owners.get(short) == Some(&None))
    };
    let changes: Vec<(Option<String>, bool)> = pairs().map(describe).collect();
    let add = |(id, (short, is_ambiguous)): (TextId, (Option<String>, bool))| Shortened {
        id: short.map_or(id, |short| column.add_text(&short)),
        is_ambiguous,
    };
    (0..).zip(changes).map(add).collect()
}

/// Shortens the names of functions, but in rows whose keys would then look like another row's.
/// Each column of a key comes with whether it names functions.
fn shorten_rows(keys: Vec<(&mut Column, bool)>) {
    // For each column, the ids that its rows had.
    let (mut columns, mut full, mut doubtful) = (Vec::new(), Vec::new(), Vec::new());
    for (column, names_functions) in keys {
        let shortened = if names_functions { shorten_texts(column) } else { Vec::new() };
        full.push(column.rows.clone());
        for (row, id) in column.rows.iter_mut().enumerate().filter(|_| !shortened.is_empty()) {
            doubtful.extend(shortened[*id as usize].is_ambiguous.then_some(row));
            *id = shortened[*id as usize].id;
        }
        columns.push(column);
    }
    if doubtful.is_empty() {
        return;
    }
    let texts: Vec<Vec<&str>> = columns.iter().map(|it| it.texts().collect()).collect();
    let in_full =
        |row: usize| texts.iter().zip(&full).map(move |(texts, ids)| texts[ids[row] as usize]);
    let mut alike: HashMap<Vec<&str>, Vec<usize>> = HashMap::default();
    for row in doubtful {
        alike.entry(columns.iter().map(|it| it.cell(row).text).collect()).or_default().push(row);
    }
    let clash = |rows: &Vec<usize>| !rows.iter().all(|&row| in_full(row).eq(in_full(rows[0])));
    for row in alike.into_values().filter(clash).flatten().collect::<Vec<_>>() {
        columns.iter_mut().zip(&full).for_each(|(column, ids)| column.rows[row] = ids[row]);
    }
}

#[cfg(test)]
mod tests {
    use perfpipe_table::batch_of;
    use perfpipe_table::intern::Strings;

    use super::*;

    #[test]
    fn a_short_command_line_keeps_its_files() {
        assert_eq!(
            without_options("/usr/lib/gcc/cc1 -quiet -O2 net/tcp.c -o /tmp/x.s", 80),
            "cc1 … net/tcp.c … /tmp/x.s"
        );
    }

    #[test]
    fn names_stay_full_only_in_rows_that_would_look_alike() {
        let mut strings = Strings::default();
        let mut column = |texts: [&str; 6]| {
            let ids = texts.map(|it| strings.intern(it));
            strings.column(ids)
        };
        let dsos = column(["a", "a", "b", "a", "a", "a"]);
        let syms = column(["f(int)", "f(char)", "f(int)", "g(int)", "h", "h(int)"]);
        let (table, rows) = (batch_of(6, [(DSO, dsos), (SYM, syms)]), [0, 1, 2, 3, 4, 5]);
        let columns = columns(&table, &[DSO, SYM], &rows, &Look::default(), |_| None).unwrap();
        let shown = rows.map(|row| columns[1].cell(row).text);
        assert_eq!(shown, ["f(int)", "f(char)", "f", "g", "h", "h(int)"]);
    }
}
