//! What the screen wants to see.

use std::collections::BTreeMap;

use perfpipe_analysis::Order;
use perfpipe_render::Shown;

use super::line_id::LineId;
use super::zoom::Zoom;
use crate::options::Style;
use crate::search::Search;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Direction {
    Callers,
    Callees,
}

impl Direction {
    /// Which end of a chain comes first in a tree that leads this way.
    pub fn order(self) -> Order {
        if self == Direction::Callers { Order::Callee } else { Order::Caller }
    }
}

#[derive(Clone, Debug)]
pub struct Query {
    /// Grows with each change, so that the screen knows when its answer has come.
    pub serial: u64,
    /// As they were chosen. `InputSchema::line_keys` gives those that are shown.
    pub keys: Vec<String>,
    pub style: Style,
    pub children: bool,
    pub offsets: bool,
    pub addresses: bool,
    pub event: Option<String>,
    pub zooms: Vec<Zoom>,
    pub shown: Shown,
    /// What was typed to search for, and what that matches.
    pub search_text: String,
    pub search: Option<Search>,
    pub expanded: BTreeMap<LineId, Direction>,
    /// Asks for a flame graph in place of the table.
    pub flame: Option<Direction>,
    pub is_paused: bool,
    /// How often the user has dropped all samples.
    pub resets: u32,
}

impl Query {
    /// pmcstat's style has no view of children, so this also changes to perf's.
    pub fn toggle_children(&mut self) {
        self.children = !self.children || self.style == Style::Pmcstat;
        self.style = Style::Perf;
    }

    pub fn toggle_style(&mut self) {
        self.style = if self.style == Style::Perf { Style::Pmcstat } else { Style::Perf };
    }
}
