//! The columns of figures at the left of a function's listing, one for each event.

use perfpipe_table::view::Weight;

use super::line::{Figure, FigureColumn};
use super::model::{Function, Instruction, Listing};
use crate::Shown;

/// Smaller percentages are left blank.
const FAINT: f64 = 0.1;

pub(super) struct Figures<'a> {
    listing: &'a Listing,
    pub events: &'a [usize],
    /// The function's weight for each of the events.
    pub totals: Vec<Weight>,
    shown: Shown,
}

impl<'a> Figures<'a> {
    pub fn new(
        listing: &'a Listing,
        events: &'a [usize],
        function: &Function,
        shown: Shown,
    ) -> Self {
        let mut figures = Self { listing, events, totals: Vec::new(), shown };
        figures.totals = figures.sum(&function.instructions);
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

    pub fn columns(&self) -> Vec<FigureColumn> {
        let column = |column| {
            let event = self.title(column);
            let title = if self.events.len() > 1 { event.chars().count() } else { 0 };
            let width = self.cell(column, self.totals[column]).len().max(title).max(5);
            FigureColumn { event, width }
        };
        (0..self.events.len()).map(column).collect()
    }

    pub fn cells(&self, weights: &[Weight]) -> Vec<Figure> {
        let figure = |(column, &weight)| Figure {
            text: self.cell(column, weight),
            percent: self.percent(column, weight),
        };
        weights.iter().enumerate().map(figure).collect()
    }
}
