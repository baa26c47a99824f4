//! What the columns of the input allow: its keys, and the views that can be made of it.

use anyhow::{Result, ensure};
use perfpipe_analysis::keys;
use perfpipe_render::pmcstat_keys;
use perfpipe_table::columns::*;

use super::query::Query;
use crate::options::{Options, Style};

/// The keys that one press after another goes through, after those of the start.
const USUAL_KEYS: [&[&str]; 13] = [
    &[APP_SYM, WAKER_SYM],
    &[COMM, DSO, SYM],
    &[DSO, SYM],
    &[DSO, FUNC],
    &[SYM, SRCLINE],
    &[SYM, LOOP],
    &[SYM],
    &[DSO],
    &[COMM],
    &[COMM, PID, TID],
    &[CMDLINE],
    &[PARALLELISM],
    &[CPU],
];

#[derive(Clone)]
pub struct InputSchema {
    pub columns: Vec<String>,
    pub kind: TableKind,
    /// Whether each row's last branches join its stack, in trees and the flame graph.
    pub has_history: bool,
    /// The keys that the table is shown by unless others are chosen.
    own_keys: Vec<String>,
}

impl InputSchema {
    pub fn new(columns: Vec<String>, options: &Options) -> Result<Self> {
        let kind = table_kind(&columns);
        let has_history = options.graph.branch && columns.iter().any(|it| it == BRANCHES);
        let mut schema = Self { columns, kind, has_history, own_keys: Vec::new() };
        let usual = keys::default_for(&schema.columns).iter();
        let usual =
            usual.filter(|&&key| schema.has(key) || key == APP_SYM).map(|key| key.to_string());
        schema.own_keys = match usual.collect::<Vec<_>>() {
            usual if kind == TableKind::Samples && !usual.is_empty() => usual,
            _ if !options.keys.is_empty() => keys::of_lines(&schema.columns).unwrap_or_default(),
            _ => keys::of_lines(&schema.columns)?,
        };
        if options.window.is_some() && !(options.is_piped && kind == TableKind::Samples) {
            keys::require(&schema.columns, TIME, "--window")?;
        }
        Ok(schema)
    }

    pub fn has(&self, name: &str) -> bool {
        self.columns.iter().any(|column| column == name)
    }

    /// Whether the stacks that are drawn have more frames than the column `stack`.
    pub fn extends_stacks(&self) -> bool {
        self.has_history || self.has(WAKER_STACK)
    }

    pub fn has_trees(&self) -> bool {
        (self.has(STACK) || self.has_history) && self.kind != TableKind::Diff
    }

    /// The query that the screen starts with.
    pub fn query(&self, options: &Options) -> Result<Query> {
        let query = Query {
            serial: 0,
            keys: match options.keys.as_slice() {
                [] => self.own_keys.clone(),
                typed => keys::resolve(typed.iter().map(String::as_str), &self.columns)?,
            },
            style: options.style,
            children: options.children.unwrap_or(self.has(CHILDREN_PERIOD)),
            offsets: options.offsets,
            addresses: options.addresses,
            event: options.event.clone(),
            zooms: Vec::new(),
            shown: options.shown,
            search_text: String::new(),
            search: None,
            expanded: Default::default(),
            flame: None,
            is_paused: false,
            resets: 0,
        };
        self.check(&query).map(|()| query)
    }

    /// The sets of keys that this table can be summed by, `first` among them.
    pub fn key_sets(&self, first: &[String]) -> Vec<Vec<String>> {
        let usual = USUAL_KEYS.iter().map(|it| keys::resolve(it.iter().copied(), &self.columns));
        let mut sets = vec![first.to_vec()];
        for set in [self.own_keys.clone()].into_iter().chain(usual.flatten()) {
            sets.extend(Some(set).filter(|set| !set.is_empty() && !sets.contains(set)));
        }
        sets
    }

    /// Says why, if the table cannot answer the query.
    pub fn check(&self, query: &Query) -> Result<()> {
        self.line_keys(query)?;
        let is_diff = self.kind == TableKind::Diff;
        if is_diff {
            ensure!(self.is_as_given(query), "a diff is shown as it is; choose keys in `pdiff`");
            ensure!(query.expanded.is_empty(), "a diff has no call trees; f shows its flame graph");
        }
        if query.children && query.style == Style::Perf && !self.is_as_given(query) {
            keys::require(&self.columns, STACK, "the view of children")?;
        }
        if !query.expanded.is_empty() && !self.has_history {
            keys::require(&self.columns, STACK, "a call tree")?;
        }
        if query.flame.is_some() && ![FUNC, SYM, DSO].iter().any(|it| self.has(it)) {
            keys::require(&self.columns, STACK, "a flame graph")?;
        }
        Ok(())
    }

    /// Whether the lines are those that an earlier stage summed, with all of its measures.
    pub fn is_as_given(&self, query: &Query) -> bool {
        matches!(self.kind, TableKind::Report | TableKind::Diff)
            && query.style == Style::Perf
            && query.children == self.has(CHILDREN_PERIOD)
            && self.line_keys(query).is_ok_and(|keys| keys == self.own_keys)
    }

    /// The keys that tell the lines apart.
    pub fn line_keys(&self, query: &Query) -> Result<Vec<String>> {
        let mut chosen = match query.style {
            Style::Perf => query.keys.clone(),
            Style::Pmcstat => pmcstat_keys(&self.columns)?[..2].to_vec(),
        };
        // Only a leaf has an `ip`.
        let is_of_leaves = !query.children || query.style == Style::Pmcstat;
        let finer = match (query.addresses, query.offsets) {
            (true, _) if self.has(IP) && is_of_leaves => IP,
            (true, _) => ADDRESS,
            (false, true) => SYMOFF,
            (false, false) => return Ok(keys::with_companions(chosen, &self.columns)),
        };
        match chosen.iter().position(|key| is_function(key)) {
            Some(index) => chosen[index] = finer.to_owned(),
            None => chosen.push(finer.to_owned()),
        }
        let resolved = keys::resolve(chosen.iter().map(String::as_str), &self.columns)?;
        Ok(keys::with_companions(resolved, &self.columns))
    }
}

/// Whether each value of the key lies in one function.
pub fn is_function(key: &str) -> bool {
    [SYM, FUNC, SYMOFF, IP, ADDRESS].contains(&key)
}
