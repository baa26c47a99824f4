//! The terms that any event can have between slashes, whatever counts it.

use anyhow::{Context, Result, bail};

use super::code::EventCode;
use super::syntax::Term;
use crate::branches::Branches;
use crate::call_graph::CallGraph;

pub(crate) const NAMES: &[&str] = &[
    "period",
    "freq",
    "name",
    "call-graph",
    "stack-size",
    "max-stack",
    "branch_type",
    "inherit",
    "no-inherit",
    "config",
    "config1",
    "config2",
];

/// At perf's 4000 Hz, every sample of a loop that runs each millisecond falls on one of the same
/// four points. This rate spreads evenly over the usual timers, frame rates and audio buffers.
pub const DEFAULT_FREQUENCY: u64 = 3917;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rate {
    /// Samples per second.
    Frequency(u64),
    /// Events per sample.
    Period(u64),
}

/// What an event asks for in place of the flags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Terms {
    pub name: Option<String>,
    pub rate: Option<Rate>,
    /// The rate that a PMU's named event comes with. The flags override it.
    pub default_rate: Option<Rate>,
    /// The inner `None` is `call-graph=no`.
    pub call_graph: Option<Option<CallGraph>>,
    pub stack_size: Option<u32>,
    /// 0 stands for the kernel's limit.
    pub max_stack: u16,
    /// The inner `None` is `branch_type=no`.
    pub branches: Option<Option<Branches>>,
    pub no_inherit: bool,
}

/// Applies the term if it is one that every event has, and tells whether it was.
pub(crate) fn apply(code: &mut EventCode, terms: &mut Terms, term: Term) -> Result<bool> {
    let key = term.key;
    let in_term = || format!("in `{key}`");
    match key {
        "config" => code.config[0] = term.number()?,
        "config1" => code.config[1] = term.number()?,
        "config2" => code.config[2] = term.number()?,
        "period" => terms.rate = Some(Rate::Period(term.within(i64::MAX as u64)?)),
        "freq" => terms.rate = Some(Rate::Frequency(term.within(i64::MAX as u64)?)),
        "name" => terms.name = Some(term.text()?.to_owned()),
        "call-graph" if term.value == Some("no") => terms.call_graph = Some(None),
        "call-graph" => terms.call_graph = Some(Some(term.text()?.parse().with_context(in_term)?)),
        "stack-size" => {
            let size = term.within(CallGraph::MAX_STACK_COPY.into())? as u32;
            terms.stack_size = Some(size.next_multiple_of(8));
        }
        "max-stack" => terms.max_stack = term.within(u16::MAX.into())? as u16,
        "branch_type" if term.value == Some("no") => terms.branches = Some(None),
        "branch_type" => terms.branches = Some(Some(term.text()?.parse().with_context(in_term)?)),
        "inherit" => terms.no_inherit = term.number()? == 0,
        "no-inherit" => terms.no_inherit = term.number()? != 0,
        // Rows always have a time, and rings are never overwritten.
        "time" | "no-overwrite" if term.number()? == 1 => {}
        "time" | "no-overwrite" | "overwrite" | "nr" | "percore" | "aux-output"
        | "aux-sample-size" | "metric-id" | "config3" => {
            bail!("psample does not support perf's term `{key}`; drop it")
        }
        _ => return Ok(false),
    }
    Ok(true)
}
