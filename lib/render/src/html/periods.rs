//! What the periods of an event are, and how the page shows them.

use perfpipe_analysis::waits::is_wait_event;
use perfpipe_table::Unit;
use serde::{Serialize, Serializer};

use crate::numbers::grouped;

/// The events whose periods are nanoseconds, besides those of waits.
const CLOCKS: [&str; 2] = ["cpu-clock", "task-clock"];

/// `PeriodFormat` in `page/numbers.js`, which formats by the same rules.
#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum PeriodFormat {
    #[default]
    Number,
    /// The table gives no unit, but the event's name is that of a clock.
    Clock,
    Unit(Unit),
}

impl PeriodFormat {
    pub fn new(event: &str, unit: Option<Unit>) -> Self {
        let is_clock = is_among(&CLOCKS, event) || is_wait_event(event);
        unit.map_or(if is_clock { Self::Clock } else { Self::Number }, Self::Unit)
    }

    pub fn format(self, period: i64) -> String {
        match self {
            Self::Number => grouped(period),
            Self::Clock => duration(period as f64),
            Self::Unit(unit) => unit.format(period),
        }
    }
}

impl Serialize for PeriodFormat {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(match self {
            Self::Number => "number",
            Self::Clock => "clock",
            Self::Unit(unit) => unit.name(),
        })
    }
}

fn is_among(names: &[&str], event: &str) -> bool {
    event.split([':', '/']).next().is_some_and(|name| names.contains(&name))
}

pub(super) fn duration(nanoseconds: f64) -> String {
    match nanoseconds.abs() {
        1e9.. => format!("{:.2} s", nanoseconds / 1e9),
        1e6.. => format!("{:.1} ms", nanoseconds / 1e6),
        1e3.. => format!("{:.1} µs", nanoseconds / 1e3),
        _ => format!("{nanoseconds} ns"),
    }
}
