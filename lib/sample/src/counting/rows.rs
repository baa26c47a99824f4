//! Lays counts out as a table.

use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, RecordBatch};
use perfpipe_table::columns::*;
use perfpipe_table::intern::Strings;
use perfpipe_table::{Unit, batch_of, numbers_of};

use super::counters::Count;

/// What tells a row from the others of its run and interval.
#[derive(Clone, PartialEq, Eq)]
pub(super) struct CountedEvent {
    pub name: String,
    pub unit: Option<Unit>,
    pub cgroup: Option<String>,
}

/// An event with its count, unless the machine lacks it.
pub(super) type Row = (CountedEvent, Option<Count>);

/// `time` is the end of their interval.
pub(super) fn table(
    rows: &[Row],
    run: i32,
    time: Option<i64>,
    tags: &[(String, String)],
    has_cgroups: bool,
) -> RecordBatch {
    let texts = |text: &dyn Fn(&Row) -> Option<&str>| -> ArrayRef {
        let mut strings = Strings::default();
        let ids = Vec::from_iter(rows.iter().map(|row| strings.intern_optional(text(row))));
        strings.column(ids)
    };
    let period = |row: &Row| row.1?.value.map(|it| it.min(i64::MAX as u64) as i64);
    let mut columns = vec![
        (EVENT, texts(&|row| Some(&row.0.name))),
        (COUNT, numbers_of::<Int64Type, _>(rows, |row| Some(period(row).is_some().into()))),
        (PERIOD, numbers_of::<Int64Type, _>(rows, period)),
        (UNIT, Unit::column(rows.iter().map(|row| row.0.unit))),
        (RUN, numbers_of::<Int32Type, _>(rows, |_| Some(run))),
        (COUNTED_SHARE, numbers_of::<Float64Type, _>(rows, |row| Some(row.1?.counted_share))),
        (TIME, numbers_of::<Int64Type, _>(rows, |_| time)),
    ];
    columns.extend(has_cgroups.then(|| (CGROUP, texts(&|row| row.0.cgroup.as_deref()))));
    for (key, value) in tags {
        let mut strings = Strings::default();
        let id = strings.intern(value);
        columns.push((key, strings.column(vec![id; rows.len()])));
    }
    batch_of(rows.len(), columns)
}
