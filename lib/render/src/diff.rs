//! The totals of a diff, which head its rows in every medium.

use std::io::{self, Write};

use perfpipe_analysis::Section;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Flags, Floats, Int64s};
use perfpipe_table::{RecordBatch, printable};

use crate::numbers::{amount, grouped, unsampled};
use crate::options::event_name;

/// The periods of one event.
pub(crate) struct DiffTotals {
    pub before: i64,
    pub after: i64,
    /// Before and after.
    pub unsampled: [i64; 2],
    /// It is not known with one run a side.
    pub is_significant: Option<bool>,
}

/// The totals before and after that the rows carry, or else their sums. A side may not have counted
/// the event, and a table may have been stripped of both.
fn sides(table: &RecordBatch, section: &Section) -> [Option<i64>; 2] {
    [(BEFORE_TOTAL, BEFORE_PERIOD), (AFTER_TOTAL, AFTER_PERIOD)].map(|(total, own)| {
        let own = Int64s::new(table, own);
        let own = section.rows.iter().filter_map(|&row| own.get(row));
        let total = Int64s::new(table, total).get(*section.rows.first()?);
        total.or_else(|| own.reduce(i64::saturating_add))
    })
}

impl DiffTotals {
    /// `None` unless both sides are known.
    pub fn of(table: &RecordBatch, section: &Section) -> Option<Self> {
        let (first, [before, after]) = (*section.rows.first()?, sides(table, section));
        Some(Self {
            before: before?,
            after: after?,
            unsampled: [BEFORE_UNSAMPLED, AFTER_UNSAMPLED]
                .map(|name| Int64s::new(table, name).get(first).unwrap_or(0)),
            is_significant: Flags::new(table, TOTAL_SIGNIFICANT).known(first),
        })
    }

    pub fn change(&self) -> String {
        let (before, after) = (self.before as f64, self.after as f64);
        match self.before {
            0 if self.after != 0 => "new".to_owned(),
            0 => "+0.00%".to_owned(),
            _ => format!("{:+.2}%", 100.0 * (after - before) / before),
        }
    }
}

/// A line for each event, for a diff that has no other key.
pub(crate) fn write_totals(
    out: &mut dyn Write,
    table: &RecordBatch,
    sections: &[Section],
) -> io::Result<()> {
    let mut lines = vec![["Before", "After", "Change", "Significant", "Event"].map(str::to_owned)];
    for section in sections {
        let (sides, totals) = (sides(table, section), DiffTotals::of(table, section));
        if sides == [None; 2] {
            continue;
        }
        let [before, after] = sides.map(|side| match side {
            Some(it) => section.unit.map_or_else(|| grouped(it), |unit| unit.format(it)),
            None => "<not counted>".to_owned(),
        });
        let verdict = totals.as_ref().and_then(|it| it.is_significant);
        let verdict = verdict.map_or("-", |it| if it { "yes" } else { "no" });
        // The totals are rounded, which matters to small counts.
        let delta = section.rows.first().and_then(|&row| Floats::new(table, DELTA).get(row));
        let change = delta.map(|it| format!("{it:+.2}%")).or_else(|| Some(totals?.change()));
        lines.push([
            before,
            after,
            change.unwrap_or_else(|| "-".to_owned()),
            verdict.to_owned(),
            printable(event_name(section)).into_owned(),
        ]);
    }
    let widths = [0, 1, 2, 3]
        .map(|column| lines.iter().map(|it| it[column].chars().count()).max().unwrap_or(0));
    for (index, line) in lines.iter().enumerate() {
        write!(out, "{}", if index == 0 { '#' } else { ' ' })?;
        line.iter().zip(widths).try_for_each(|(cell, width)| write!(out, " {cell:>width$} "))?;
        writeln!(out, " {}", line[4])?;
    }
    Ok(())
}

/// Both totals, and their change.
pub fn diff_facts(table: &RecordBatch, section: &Section) -> Vec<String> {
    let event = printable(event_name(section));
    let Some(totals) = DiffTotals::of(table, section) else {
        return vec![format!("Event '{event}'")];
    };
    let verdict = match totals.is_significant {
        Some(true) => ", significant",
        Some(false) => ", within the variance between runs",
        None => "",
    };
    let amount = |period| amount(period, section.unit);
    let mut facts = vec![
        format!(
            "Event '{event}': {} before, {} after",
            amount(totals.before),
            amount(totals.after)
        ),
        format!("Change: {}{verdict}", totals.change()),
    ];
    if totals.unsampled != [0; 2] {
        let [before, after] =
            [(totals.unsampled[0], totals.before), (totals.unsampled[1], totals.after)]
                .map(|(period, sampled)| unsampled(amount(period), period, sampled as f64));
        facts.push(format!("Unsampled: {before} before, {after} after"));
    }
    facts
}
