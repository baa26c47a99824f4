//! The columns of figures at the left of a function's listing, one for each event, and one more
//! for what the function has called.

use perfpipe_table::view::Weight;

use super::line::{Figure, FigureColumn};
use super::model::{Function, Instruction, Listing};
use crate::Shown;
use crate::numbers::in_parentheses;

/// Smaller percentages are left blank.
const FAINT: f64 = 0.1;

/// A function whose calls are a smaller percentage of it, as interrupts are, has no column for them.
const LEAST_CALLS: f64 = 1.0;

struct Column {
    event: usize,
    is_of_calls: bool,
    /// The period that is 100%.
    whole: i64,
}

pub(super) struct Figures<'a> {
    listing: &'a Listing,
    pub events: &'a [usize],
    columns: Vec<Column>,
    /// The function's weight in each column.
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
        let mut columns = Vec::new();
        for &event in events {
            let [own, calls] = [Listing::weight, Listing::callee].map(|weight| {
                function
                    .instructions
                    .iter()
                    .map(|it| weight(listing, it, event))
                    .sum::<Weight>()
                    .period
            });
            let whole = own.saturating_add(calls);
            let has_calls = calls > 0 && 100.0 * calls as f64 >= LEAST_CALLS * whole as f64;
            columns.push(Column {
                event,
                is_of_calls: false,
                whole: if has_calls { whole } else { own },
            });
            columns.extend(has_calls.then_some(Column { event, is_of_calls: true, whole }));
        }
        let mut figures = Self { listing, events, columns, totals: Vec::new(), shown };
        figures.totals = figures.sum(&function.instructions);
        figures
    }

    /// The weight of some instructions, for each column.
    pub fn sum(&self, code: &[Instruction]) -> Vec<Weight> {
        let of_column = |column: &Column| {
            let weight = if column.is_of_calls { Listing::callee } else { Listing::weight };
            code.iter().map(|it| weight(self.listing, it, column.event)).sum()
        };
        self.columns.iter().map(of_column).collect()
    }

    /// For each column, the function's share of its event.
    pub fn shares(&self) -> impl Iterator<Item = String> {
        self.columns.iter().zip(&self.totals).map(|(column, total)| {
            let event = &self.listing.events[column.event];
            let period = if column.is_of_calls { column.whole } else { total.period };
            let percent = 100.0 * period as f64 / event.total.max(1) as f64;
            let amount = in_parentheses(period, event.unit);
            match column.is_of_calls {
                true => format!("{percent:.1}% with its calls{amount}"),
                false => format!("{percent:.1}% of {}{amount}", self.listing.name(event.name)),
            }
        })
    }

    /// The index and the event of each column of calls.
    pub fn columns_of_calls(&self) -> impl Iterator<Item = (usize, usize)> {
        let columns = self.columns.iter().enumerate();
        columns.filter(|it| it.1.is_of_calls).map(|(index, it)| (index, it.event))
    }

    fn percent(&self, column: usize, weight: Weight) -> f64 {
        100.0 * weight.period as f64 / self.columns[column].whole.max(1) as f64
    }

    /// The greatest share of the function that the weights are with their calls, for any event.
    pub fn heat(&self, weights: &[Weight]) -> f64 {
        let with_calls = |(column, &weight): (usize, &Weight)| {
            let own = self.columns[column]
                .is_of_calls
                .then(|| self.percent(column - 1, weights[column - 1]));
            self.percent(column, weight) + own.unwrap_or(0.0)
        };
        weights.iter().enumerate().map(with_calls).fold(0.0, f64::max)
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

    fn title(&self, column: usize) -> String {
        match &self.columns[column] {
            Column { is_of_calls: true, .. } => "calls".to_owned(),
            _ if self.events.len() == 1 && self.columns.len() > 1 => "self".to_owned(),
            own => self.listing.name(self.listing.events[own.event].name),
        }
    }

    pub fn columns(&self) -> Vec<FigureColumn> {
        let column = |column| {
            let event = self.title(column);
            let title = if self.columns.len() > 1 { event.chars().count() } else { 0 };
            let width = self.cell(column, self.totals[column]).len().max(title).max(5);
            let Column { event: index, whole, .. } = self.columns[column];
            let share = 100.0 * whole as f64 / self.listing.events[index].total.max(1) as f64;
            FigureColumn { event, width, share }
        };
        (0..self.columns.len()).map(column).collect()
    }

    pub fn cells(&self, weights: &[Weight]) -> Vec<Figure> {
        let figure = |(column, &weight)| Figure {
            text: self.cell(column, weight),
            percent: self.percent(column, weight),
        };
        weights.iter().enumerate().map(figure).collect()
    }
}
