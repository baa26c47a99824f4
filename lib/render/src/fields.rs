//! Which columns a report shows.

use perfpipe_analysis::keys;
use perfpipe_analysis::waits::is_wait_event;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{self, *};
use perfpipe_table::view::Text;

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

/// Whether the lines are functions by their waits. A share of all threads' time says little there.
fn ranks_waits(table: &RecordBatch, keys: &[String]) -> bool {
    let events = Text::new(table, EVENT);
    keys.iter().any(|key| key == APP_SYM || key == WAKER_SYM)
        && (0..table.num_rows()).any(|row| events.get(row).is_some_and(is_wait_event))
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
            shown.extend(Some(PERIOD).filter(has_values).filter(|_| ranks_waits(table, keys)));
            shown.extend(
                Some(CALLEE_PERIOD).filter(|it| has_values(it) && !has_values(&CHILDREN_OVERHEAD)),
            );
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
