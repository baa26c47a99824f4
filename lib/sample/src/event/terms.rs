//! The terms that any event can have between slashes, whatever counts it.

use anyhow::{Context, Result, bail, ensure};

use super::EventSpec;
use super::syntax::{Term, number};
use crate::{Branches, CallGraph, Rate};

pub(super) const NAMES: &[&str] = &[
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

/// What an event asks for in place of the flags.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Terms {
    pub name: Option<String>,
    pub rate: Option<Rate>,
    /// A PMU's advice for the event, which gives way to the flags.
    pub advised_rate: Option<Rate>,
    /// The inner `None` is `call-graph=no`.
    pub call_graph: Option<Option<CallGraph>>,
    pub stack_size: Option<u32>,
    /// 0 stands for the kernel's limit.
    pub max_stack: u16,
    /// The inner `None` is `branch_type=no`.
    pub branches: Option<Option<Branches>>,
    pub no_inherit: bool,
}

impl Term<'_> {
    /// A term without a value stands for 1.
    pub(super) fn number(&self) -> Result<u64> {
        let Term { key, value } = *self;
        let Some(value) = value else { return Ok(1) };
        number(value).with_context(|| format!("`{key}` takes a number of 64 bits, not `{value}`"))
    }

    fn text(&self) -> Result<&str> {
        let key = self.key;
        self.value.filter(|it| !it.is_empty()).with_context(|| format!("write `{key}=VALUE`"))
    }

    fn within(&self, most: u64) -> Result<u64> {
        self.text()?;
        let value = self.number()?;
        ensure!((1..=most).contains(&value), "`{}` must be from 1 to {most}", self.key);
        Ok(value)
    }
}

/// Applies the term if it is one that every event has, and tells whether it was.
pub(super) fn apply(event: &mut EventSpec, term: Term) -> Result<bool> {
    let (terms, key) = (&mut event.terms, term.key);
    let in_term = || format!("in `{key}`");
    match key {
        "config" => event.code.config[0] = term.number()?,
        "config1" => event.code.config[1] = term.number()?,
        "config2" => event.code.config[2] = term.number()?,
        "period" => terms.rate = Some(Rate::Period(term.within(i64::MAX as u64)?)),
        "freq" => terms.rate = Some(Rate::Frequency(term.within(i64::MAX as u64)?)),
        "name" => terms.name = Some(term.text()?.to_owned()),
        "call-graph" if term.value == Some("no") => terms.call_graph = Some(None),
        "call-graph" => terms.call_graph = Some(Some(term.text()?.parse().with_context(in_term)?)),
        "stack-size" => {
            let size = term.within(CallGraph::LARGEST_COPY.into())? as u32;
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
