//! What the screen starts with.

use std::time::Duration;

use perfpipe_render::{GraphSpec, Look, Shown};

/// Whose layout the table follows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Style {
    #[default]
    Perf,
    Pmcstat,
}

/// What the screen starts with.
#[derive(Clone, Debug)]
pub struct Options {
    /// As they were typed. Without any, those of the table.
    pub keys: Vec<String>,
    pub event: Option<String>,
    pub style: Style,
    /// Without it, children are shown if the table has them.
    pub children: Option<bool>,
    /// Shows offsets into functions.
    pub offsets: bool,
    /// Shows raw addresses, which wins over `offsets`.
    pub addresses: bool,
    pub shown: Shown,
    /// Only the samples of this last stretch count.
    pub window: Option<Duration>,
    /// The time between refreshes.
    pub delay: Duration,
    pub percent_limit: Option<f64>,
    pub graph: GraphSpec,
    pub look: Look,
    /// Whether the input is a pipe, whose writer may be sampling and printing even now.
    pub is_piped: bool,
}

impl Options {
    /// `--show-total-period` asks for exact numbers, as in text. Otherwise periods have their unit.
    pub(crate) fn has_exact_periods(&self) -> bool {
        self.shown == Shown::Period
    }
}
