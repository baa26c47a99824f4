//! The table: the rows summed by the chosen keys, and laid out.

use std::borrow::Cow;

use anyhow::Result;
use perfpipe_analysis::merged::KeyedLines;
use perfpipe_analysis::{
    Aggregation, Histogram, Regex, Report, ReportBuilder, Section, UNKNOWN, shorten,
};
use perfpipe_render::{Fields, ScreenTable, Shown, TextOptions, diff_facts, pmcstat_keys};
use perfpipe_table::columns::*;
use perfpipe_table::view::Text;
use perfpipe_table::{RecordBatch, named_columns};

use super::incremental::Incremental;
use super::line_id::{KeyValues, LineId};
use super::memo::Memo;
use super::query::Query;
use super::schema::InputSchema;
use super::scope::{Lookup, Scope, text_of};
use super::store::{Snapshot, Version};
use super::zoom::{Zoom, apply_zooms};
use crate::options::{Options, Style};

/// The lines of one event.
pub struct Lines {
    pub table: ScreenTable,
    /// One for each line.
    pub ids: Vec<LineId>,
    /// What the header says in place of its usual figures.
    pub title: Option<String>,
    pub samples: i64,
    /// The period that is 100%.
    pub total: f64,
    keys: Vec<String>,
    /// What the table's rows point into.
    report: RecordBatch,
}

impl Lines {
    /// The values of these columns for a line.
    pub fn look_up(&self, line: usize, columns: &[&'static str]) -> Lookup {
        match KeyValues::new(&self.report, columns) {
            Ok(cells) => Lookup::Known(cells.row(self.table.rows[line]).map(text_of).collect()),
            Err(_) => Lookup::Heaviest(self.ids[line], columns.to_vec()),
        }
    }

    /// The full value of the line's last key, which its column may have elided.
    pub fn last_key(&self, line: usize) -> Option<String> {
        let cells = KeyValues::new(&self.report, &[self.keys.last()?]).ok()?;
        cells.row(self.table.rows[line]).next().and_then(text_of)
    }
}

#[derive(PartialEq)]
struct Parameters {
    keys: Vec<String>,
    children: bool,
    zooms: Vec<Zoom>,
}

/// Keeps the sums from one answer to the next.
#[derive(Default)]
pub struct LinesCache {
    histogram: Incremental<Parameters, Histogram>,
    /// That of the histogram.
    report: Option<Report>,
    /// The lines that an earlier stage summed.
    given: Memo<(Version, Vec<Zoom>), Report>,
}

impl LinesCache {
    /// `zooms` are those that apply to samples. The query's others apply to lines.
    pub fn lines(
        &mut self,
        (schema, options, query): (&InputSchema, &Options, &Query),
        scope: &Scope,
        indexed: Option<&KeyedLines>,
        zooms: &[Zoom],
        event: Option<&str>,
    ) -> Result<Option<Lines>> {
        let report = if schema.is_as_given(query) {
            self.given.get((scope.rows.version(), zooms.to_vec()), || {
                let mut builder = ReportBuilder::new(&schema.columns, None)?;
                scope
                    .rows
                    .batches
                    .iter()
                    .try_for_each(|it| builder.add(&apply_zooms(it, zooms)?))?;
                builder.finish()
            })?
        } else if let Some(indexed) = indexed.filter(|_| query.style == Style::Perf) {
            &indexed.report
        } else {
            let mut keys = scope.keys.clone();
            if query.style == Style::Pmcstat {
                keys.extend(pmcstat_keys(&schema.columns)?.into_iter().skip(2));
            }
            self.sum(
                Parameters { keys, children: scope.children, zooms: zooms.to_vec() },
                &scope.rows,
            )?
        };
        let Some(section) = report.sections.iter().find(|it| it.event.as_deref() == event) else {
            return Ok(None);
        };
        let of_lines = query.zooms.iter().filter(|zoom| !zooms.contains(zoom));
        let mut masks =
            of_lines.map(|zoom| zoom.mask(&report.table)).collect::<Result<Vec<_>>>()?;
        if let Some(search) = &query.search {
            let mut found = Ok(Vec::new());
            let pattern = search.pattern(|text| {
                found = matching_rows(&report.table, &scope.keys, text);
                found.as_ref().is_ok_and(|it| it.contains(&true))
            });
            masks.push(match found? {
                found if found.contains(&true) => found,
                _ => matching_rows(&report.table, &scope.keys, pattern)?,
            });
        }
        let is_wanted = |row: usize| masks.iter().all(|mask| mask[row]);
        let text = TextOptions {
            fields: Fields {
                with_period: options.has_exact_periods() && query.shown == Shown::Period,
                ..fields(report, query.shown)
            },
            percent_limit: options.percent_limit,
            look: options.look,
            ..TextOptions::default()
        };
        let (table, title) = match query.style {
            Style::Perf => (
                ScreenTable::perf(report, section, &text, is_wanted)?,
                title(schema, report, section),
            ),
            Style::Pmcstat => {
                let (table, title) = ScreenTable::pmcstat(report, section, &text, is_wanted)?;
                (table, Some(title))
            }
        };
        let identity = KeyValues::identifying(&report.table, &scope.keys)?;
        Ok(Some(Lines {
            ids: table.rows.iter().map(|&row| identity.id(row)).collect(),
            table,
            title,
            samples: section.weight.count,
            total: section.total,
            keys: scope.keys.clone(),
            report: report.table.clone(),
        }))
    }

    fn sum(&mut self, parameters: Parameters, rows: &Snapshot) -> Result<&Report> {
        let zooms = parameters.zooms.clone();
        let new = |it: &Parameters| {
            let (keys, children) = (it.keys.clone(), it.children);
            Histogram::new(&Aggregation { keys, children, ..Aggregation::default() })
        };
        let add = |it: &mut Histogram, batch: &RecordBatch| it.add(&apply_zooms(batch, &zooms)?);
        let (histogram, has_changed) = self.histogram.update(parameters, rows, new, add)?;
        if let Some(report) = self.report.take().filter(|_| !has_changed) {
            return Ok(self.report.insert(report));
        }
        let mut tables = Vec::new();
        histogram.finish(|table| {
            tables.push(table);
            Ok(())
        })?;
        let columns: Vec<String> = named_columns(&tables[0]).map(|it| it.0.to_owned()).collect();
        let mut builder = ReportBuilder::new(&columns, None)?;
        tables.iter().try_for_each(|table| builder.add(table))?;
        Ok(self.report.insert(builder.finish()?))
    }
}

/// For each row, whether one of its keys matches, in full or shortened.
fn matching_rows(table: &RecordBatch, keys: &[String], pattern: &Regex) -> Result<Vec<bool>> {
    let mut found = vec![false; table.num_rows()];
    let matches = |text: &str| {
        pattern.is_match(text)
            || matches!(shorten(text), Cow::Owned(short) if pattern.is_match(&short))
    };
    let matches_null = pattern.is_match(UNKNOWN);
    for key in keys {
        let (text, values) = (Text::new(table, key), KeyValues::new(table, &[key])?);
        let of_strings: Vec<bool> = text.dictionary().map(matches).collect();
        for (row, found) in found.iter_mut().enumerate() {
            *found |= match text.key(row) {
                Some(string) => of_strings[string],
                None => values
                    .row(row)
                    .filter_map(text_of)
                    .next()
                    .map_or(matches_null, |it| matches(&it)),
            };
        }
    }
    Ok(found)
}

fn title(schema: &InputSchema, report: &Report, section: &Section) -> Option<String> {
    let facts = (schema.kind == TableKind::Diff).then(|| diff_facts(&report.table, section))?;
    // The change comes first, because a narrow screen truncates the end.
    Some(facts.into_iter().rev().collect::<Vec<_>>().join("  "))
}

/// The columns that show this value, or the usual ones if the report has none.
fn fields(report: &Report, shown: Shown) -> Fields {
    let measures: &[&str] = match shown {
        Shown::Percent => &[],
        Shown::Count => &[CHILDREN_COUNT, COUNT, BEFORE_COUNT, AFTER_COUNT],
        Shown::Period => &[CHILDREN_PERIOD, PERIOD, BEFORE_PERIOD, AFTER_PERIOD],
    };
    let is_diff = report.table.column_by_name(DELTA).is_some();
    let measures = measures.iter().filter(|name| {
        report.table.column_by_name(name).is_some() && !(is_diff && [COUNT, PERIOD].contains(name))
    });
    let mut chosen: Vec<String> = measures.map(|name| name.to_string()).collect();
    if !chosen.is_empty() {
        chosen.extend(report.keys.iter().cloned());
    }
    Fields { chosen, ..Fields::default() }
}
