//! The lines of one section of a report, for a screen that shows a few of them at a time.

use anstyle::Style;
use anyhow::Result;
use perfpipe_analysis::{Report, Section};

use crate::TextOptions;
use crate::grid::Grid;
use crate::look::StyledText;
use crate::pmcstat::{self, Callers};
use crate::selection::Selection;

/// Cells in columns, which can be fitted to any width.
pub struct ScreenTable {
    /// For each line, its row of the report.
    pub rows: Vec<usize>,
    grid: Grid,
    /// In pmcstat's style, those of each line.
    callers: Option<Vec<Callers>>,
    full_names: bool,
    width: usize,
}

impl ScreenTable {
    /// The rows that are wanted, as [`crate::write_report`] has them. Periods are in their
    /// unit, unless the options ask for them with `with_period`.
    pub fn perf(
        report: &Report,
        section: &Section,
        options: &TextOptions,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<Self> {
        let (selection, look) = (Selection::new(report, options)?, &options.look);
        let mut rows = selection.rows(section);
        rows.retain(|&row| is_wanted(row));
        selection.sort(&mut rows);
        let unit = |_: &str| section.unit.filter(|_| !options.fields.with_period);
        let grid = Grid::new(selection.columns(&rows, look, unit)?, 2, None);
        Ok(Self { rows, grid, callers: None, full_names: look.full_names, width: 0 })
    }

    /// The functions that are wanted, as [`crate::write_pmcstat`] has them, and its title.
    pub fn pmcstat(
        report: &Report,
        section: &Section,
        options: &TextOptions,
        is_wanted: impl Fn(usize) -> bool,
    ) -> Result<(Self, String)> {
        let pmcstat::PmcstatTable { title, rows, columns, callers } =
            pmcstat::lay_out(report, section, options, is_wanted)?;
        let (grid, full_names) = (Grid::new(columns, 1, None), options.look.full_names);
        Ok((Self { rows, grid, callers: Some(callers), full_names, width: 0 }, title))
    }

    pub fn fit(&mut self, width: usize) {
        if std::mem::replace(&mut self.width, width) != width {
            let kept =
                if self.callers.is_some() { pmcstat::CALLERS_ROOM.max(width / 3) } else { 0 };
            self.grid.fit_screen(width.saturating_sub(kept), self.callers.is_none());
        }
    }

    pub fn titles(&self) -> String {
        let titles = self.grid.spans(None).into_iter().map(|(text, _)| text);
        titles.chain(self.callers.is_some().then(|| " CALLERS".to_owned())).collect()
    }

    pub fn line(&self, line: usize) -> Vec<StyledText> {
        let mut spans = self.grid.spans(Some(line));
        if let Some(callers) = &self.callers {
            let room = self.width.saturating_sub(self.grid.width() + 1);
            spans
                .push((pmcstat::list_callers(&callers[line], room, self.full_names), Style::new()));
        }
        spans
    }
}
