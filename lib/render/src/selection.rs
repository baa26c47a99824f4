//! The columns and the rows of a report that the options leave, in any medium.

use anyhow::Result;
use perfpipe_analysis::{Report, RowOrder, Section};
use perfpipe_table::{Unit, named_columns};

use crate::column::Column;
use crate::{Look, TextOptions, cells, fields};

pub(crate) struct Selection<'a> {
    report: &'a Report,
    /// The columns to show.
    pub names: Vec<String>,
    order: RowOrder,
    percent_limit: Option<f64>,
}

impl<'a> Selection<'a> {
    pub fn new(report: &'a Report, options: &TextOptions) -> Result<Self> {
        let table = &report.table;
        let columns: Vec<String> = named_columns(table).map(|(name, _)| name.to_owned()).collect();
        let shown = options.fields.resolve(table, &columns, &report.keys)?;
        let sort = options.sort.iter().map(|name| fields::find(&columns, name));
        Ok(Self {
            report,
            names: shown.into_iter().map(str::to_owned).collect(),
            order: RowOrder::new(table, sort.collect::<Result<Vec<_>, _>>()?)?,
            percent_limit: options.percent_limit,
        })
    }

    /// The rows that reach the limit, heaviest first.
    pub fn rows(&self, section: &Section) -> Vec<usize> {
        let passes =
            |&row: &usize| self.percent_limit.is_none_or(|it| self.report.sizes[row] >= it);
        section.rows.iter().copied().filter(passes).collect()
    }

    /// Puts rows in the order that was asked for. Those that tie stay as they were.
    pub fn sort(&self, rows: &mut [usize]) {
        rows.sort_by(|&a, &b| self.order.compare(a, b));
    }

    /// `unit` gives the unit in which a column of periods is shown. Without one it has integers.
    pub fn columns(
        &self,
        rows: &[usize],
        look: &Look,
        unit: impl Fn(&str) -> Option<Unit>,
    ) -> Result<Vec<Column>> {
        let names: Vec<&str> = self.names.iter().map(String::as_str).collect();
        cells::columns(&self.report.table, &names, rows, look, unit)
    }
}
