//! The figures that are derived from counts, such as instructions per cycle.

use perfpipe_table::Unit;
use perfpipe_table::counts::{DURATION_TIME, stem};

/// One event in every run.
#[derive(Default)]
pub(super) struct Series {
    pub event: String,
    pub cgroup: Option<String>,
    pub unit: Option<Unit>,
    pub values: Vec<f64>,
    /// The counted share of each run in which the machine had the event.
    pub shares: Vec<f64>,
}

pub(super) fn mean(values: &[f64]) -> Option<f64> {
    (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
}

/// The event that another is a part of, and what their ratio is called.
fn whole_of(event: &str) -> Option<(String, String)> {
    let (whole, title) = match event {
        "branch-misses" => ("branches", "of all branches"),
        "cache-misses" => ("cache-references", "of all cache refs"),
        "stalled-cycles-frontend" => ("cycles", "frontend cycles idle"),
        "stalled-cycles-backend" => ("cycles", "backend cycles idle"),
        _ => {
            let accesses = event.strip_suffix("-misses")?;
            return Some((format!("{accesses}s"), format!("of all {accesses}s")));
        }
    };
    Some((whole.to_owned(), title.to_owned()))
}

fn usual_name(event: &str) -> &str {
    match stem(event) {
        "cpu-cycles" => "cycles",
        "branch-instructions" => "branches",
        name => name,
    }
}

pub(super) fn metric(own: &Series, all: &[Series]) -> Option<String> {
    let modifiers = |event: &str| event[stem(event).len()..].to_owned();
    // Time passes alike in every mode, but other events compare only within one.
    let find = |name: &str| {
        let is_alike =
            |it: &Series| it.unit.is_some() || modifiers(&it.event) == modifiers(&own.event);
        let is_beside = |it: &Series| it.cgroup == own.cgroup || name == DURATION_TIME;
        let found =
            all.iter().find(|it| usual_name(&it.event) == name && is_alike(it) && is_beside(it));
        mean(&found?.values).filter(|&it| it > 0.0)
    };
    let (value, name) = (mean(&own.values)?, usual_name(&own.event));
    let cpu_time = find("task-clock").or_else(|| find("cpu-clock"));
    let part = whole_of(name).and_then(|(whole, title)| Some((find(&whole)?, title)));
    Some(match (name, part) {
        ("task-clock" | "cpu-clock", _) => {
            format!("{:8.3} CPUs utilized", value / find(DURATION_TIME)?)
        }
        ("cycles", _) => format!("{:8.3} GHz", value / cpu_time?),
        ("instructions", _) if find("cycles").is_some() => {
            format!("{:7.2}  insn per cycle", value / find("cycles")?)
        }
        (_, Some((whole, title))) => format!("{:7.2}% {title}", 100.0 * value / whole),
        _ => {
            let rate = 1e9 * value / cpu_time?;
            let prefixes = [(1e9, "G"), (1e6, "M"), (1e3, "K")];
            let (factor, prefix) =
                prefixes.into_iter().find(|it| rate >= it.0).unwrap_or((1.0, ""));
            format!("{:8.3} {prefix}/sec", rate / factor)
        }
    })
}
