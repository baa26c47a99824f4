//! What the engine gives the screen for a query.

use std::collections::BTreeMap;
use std::sync::Arc;

use perfpipe_table::Unit;

use super::flame::Flame;
use super::line_id::LineId;
use super::lines::Lines;
use super::query::Query;
use super::scope::Scope;
use super::totals::EventTotals;
use super::trees::LineTree;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StreamState {
    Open,
    Complete,
    Truncated,
}

/// All that the screen draws.
pub struct Answer {
    pub query: Query,
    pub stream: StreamState,
    /// All that have been seen, by name.
    pub events: Vec<String>,
    pub event: Option<String>,
    /// The unit in which periods are shown. Without one they are exact numbers.
    pub unit: Option<Unit>,
    /// Of the event, before any zoom.
    pub totals: EventTotals,
    pub rate: Option<f64>,
    pub lines: Option<Lines>,
    pub trees: BTreeMap<LineId, Arc<LineTree>>,
    pub flame: Option<Flame>,
    pub scope: Scope,
}

impl Answer {
    /// Whether another will come unasked.
    pub fn is_moving(&self) -> bool {
        self.stream == StreamState::Open && !self.query.is_paused
    }
}
