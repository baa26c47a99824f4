//! The columns of figures at the left of a function's listing, one for each event.

use anstyle::Style;
use perfpipe_table::view::Weight;

use super::model::{Function, Instruction, Listing};
use crate::{Look, Shown};

/// Smaller percentages are left blank.
const FAINT: f64 = 0.1;

pub(super) struct Figures<'a> {
    listing: &'a Listing,
    pub events: &'a [usize],
    /// The function's weight for each of the events.
    pub totals: Vec<Weight>,
    shown: Shown,
    look: &'a Look,
    widths: Vec<usize>,
}

impl<'a> Figures<'a> {
    pub fn new(
        listing: &'a Listing,
        events: &'a [usize],
        function: &Function,
        shown: Shown,
        look: &'a Look,
    ) -> Self {
        let mut figures =
            Self { listing, events, totals: Vec::new(), shown, look, widths: Vec::new() };
        figures.totals = figures.sum(&function.instructions);
        let title = |column: usize| {
            if events.len() > 1 { figures.title(column).chars().count() } else { 0 }
        };
        let width =
            |column| figures.cell(column, figures.totals[column]).len().max(title(column)).max(5);
        figures.widths = (0..events.len()).map(width).collect();
        figures
    }

    /// The weight of some instructions, for each event.
    pub fn sum(&self, code: &[Instruction]) -> Vec<Weight> {
        let of_event = |&event: &usize| code.iter().map(|it| self.listing.weight(it, event)).sum();
        self.events.iter().map(of_event).collect()
    }

    fn percent(&self, column: usize, weight: Weight) -> f64 {
        100.0 * weight.period as f64 / self.totals[column].period.max(1) as f64
    }

    /// The greatest share of the function that the weights are, for any event.
    pub fn heat(&self, weights: &[Weight]) -> f64 {
        weights.iter().enumerate().map(|(column, &it)| self.percent(column, it)).fold(0.0, f64::max)
    }

    fn cell(&self, column: usize, weight: Weight) -> String {
        match (self.shown, self.percent(column, weight)) {
            (Shown::Percent, percent @ FAINT..) => format!("{percent:.1}"),
            (Shown::Count, _) if weight.count != 0 => weight.count.to_string(),
            (Shown::Period, _) if weight.period != 0 => weight.period.to_string(),
            _ => String::new(),
        }
    }

    pub fn is_blank(&self, weights: &[Weight]) -> bool {
        weights.iter().enumerate().all(|(column, &weight)| self.cell(column, weight).is_empty())
    }

    pub fn title(&self, column: usize) -> String {
        self.listing.name(self.listing.events[self.events[column]].name)
    }

    pub fn titles(&self) -> String {
        self.columns(|column| (self.title(column), Style::new()))
    }

    pub fn cells(&self, weights: &[Weight]) -> String {
        let style = |column| self.look.heat(self.percent(column, weights[column]));
        self.columns(|column| (self.cell(column, weights[column]), style(column)))
    }

    pub fn blank(&self) -> String {
        " ".repeat(self.widths.iter().map(|width| width + 2).sum())
    }

    fn columns(&self, cell: impl Fn(usize) -> (String, Style)) -> String {
        let column = |(column, width): (usize, &usize)| {
            let (text, style) = cell(column);
            let style = if text.is_empty() { Style::new() } else { style };
            format!(
                "{}{style}{text}{style:#}",
                " ".repeat(width + 2 - text.chars().count().min(*width))
            )
        };
        self.widths.iter().enumerate().map(column).collect()
    }
}
