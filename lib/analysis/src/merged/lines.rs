//! Sums the selected stacks by keys, with the figures that `pagg` gives for their rows.
//!
//! A line is a pair of a context, which is the values of the keys of threads, and a site, which is
//! the values of the keys of frames.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::{Float64Type, Int64Type};
use foldhash::HashMap;
use perfpipe_calltree::{NodeId, take_rows};
use perfpipe_table::columns::*;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::{Text, Weight};
use perfpipe_table::{RecordBatch, batch_of, named_columns, numbers_of, with_columns};

use super::index::THREAD_KEYS;
use super::selection::StackSelection;
use crate::aggregate::group::Grouper;
use crate::aggregate::report::{Report, ReportBuilder};
use crate::events::percent;

/// The lines of a report, and where their samples are.
pub struct KeyedLines {
    pub report: Report,
    pub(super) selection: Arc<StackSelection>,
    /// For each row of the report's table.
    pub(super) lines: Vec<Line>,
    /// For each context, the nodes of its selected threads, in ascending order.
    pub(super) contexts: Vec<Vec<NodeId>>,
    /// For each frame, its site. [`NONE`] for one that is no code.
    pub(super) sites: Vec<u32>,
}

#[derive(Clone, Copy)]
pub(super) struct Line {
    pub context: u32,
    pub site: u32,
    own: Weight,
    inclusive: Weight,
}

impl KeyedLines {
    /// For keys that the index has.
    pub fn new(selection: Arc<StackSelection>, keys: &[String], children: bool) -> Result<Self> {
        let index = &*selection.index;
        let (of_threads, of_frames): (Vec<String>, Vec<String>) =
            keys.iter().cloned().partition(|key| THREAD_KEYS.contains(&key.as_str()));
        let (mut by_context, mut by_site) =
            (Grouper::new(&of_threads, None)?, Grouper::new(&of_frames, None)?);
        let (thread_contexts, location_sites) =
            (by_context.rows(&index.threads)?, by_site.rows(&index.locations)?);
        let mut contexts = vec![Vec::new(); by_context.len()];
        for &(node, thread) in &selection.threads {
            contexts[thread_contexts[thread] as usize].push(node);
        }
        let site = |location: u32| location_sites.get(location as usize).copied().unwrap_or(NONE);
        let sites: Vec<u32> = index.frames.iter().map(|frame| site(frame.location)).collect();

        let (mut lines, mut sums) = (Vec::new(), SiteSums::new(by_site.len()));
        for (context, threads) in (0..).zip(&contexts) {
            for &thread in threads {
                for leaf in selection.leaves(thread) {
                    sums.add_own(site(leaf.location), leaf.weight);
                }
                if children {
                    sums.add_inclusive(&selection, thread, &sites);
                }
            }
            sums.move_to(&mut lines, context);
        }
        lines.retain(|line| !line.own.is_zero() || !line.inclusive.is_zero());

        let ids = |id: fn(&Line) -> u32| Vec::from_iter(lines.iter().map(id));
        let (of_contexts, of_sites) = (
            take_rows(&by_context.all(), &ids(|it| it.context)),
            by_site.table(&ids(|it| it.site)),
        );
        let names = keys.iter().map(String::as_str).filter(|key| *key != EVENT).chain([EVENT]);
        let column =
            |name| of_contexts.column_by_name(name).unwrap_or_else(|| &of_sites[name]).clone();
        let table = with_measures(
            &batch_of(lines.len(), names.map(|name| (name, column(name)))),
            &lines,
            children,
        );
        let table = with_columns(&table, index.units.column(&table));
        let columns: Vec<String> = named_columns(&table).map(|it| it.0.to_owned()).collect();
        // A table of shares without stacks keeps its rows as they are, so `lines` stays valid.
        let mut report = ReportBuilder::new(&columns, None)?;
        report.add(&table)?;
        Ok(Self { report: report.finish()?, selection, lines, contexts, sites })
    }
}

/// The sums of each site, for the context at hand.
struct SiteSums {
    /// For each site, where the subtree ends that it was last credited with, or 0 if it has no sums
    /// yet; and its inclusive weight.
    inclusive: Vec<(NodeId, Weight)>,
    own: Vec<Weight>,
    /// The sites that have sums.
    used: Vec<u32>,
}

impl SiteSums {
    fn new(sites: usize) -> Self {
        let (inclusive, own) = (vec![Default::default(); sites], vec![Weight::default(); sites]);
        Self { inclusive, own, used: Vec::new() }
    }

    fn add_own(&mut self, site: u32, weight: Weight) {
        let counted_until = &mut self.inclusive[site as usize].0;
        if *counted_until == 0 {
            // No node of code is before this one.
            *counted_until = 1;
            self.used.push(site);
        }
        self.own[site as usize] += weight;
    }

    /// A stack counts once for a site, at its outermost node. Threads must come in ascending order.
    fn add_inclusive(&mut self, selection: &StackSelection, thread: NodeId, sites: &[u32]) {
        let nodes = &selection.index.nodes;
        for (id, node) in
            (thread..).zip(&nodes[thread as usize..nodes[thread as usize].end as usize])
        {
            let site = sites[node.frame as usize];
            let Some((counted_until, sum)) = self.inclusive.get_mut(site as usize) else {
                continue;
            };
            if *counted_until == 0 {
                self.used.push(site);
            }
            // Recursion makes a branch on this unpredictable, so an inner node adds an empty range.
            let end = std::hint::select_unpredictable(*counted_until <= id, node.end, id);
            *counted_until = node.end.max(*counted_until);
            *sum += selection.weight_between(id, end);
        }
    }

    fn move_to(&mut self, lines: &mut Vec<Line>, context: u32) {
        for site in self.used.drain(..) {
            let own = std::mem::take(&mut self.own[site as usize]);
            let (_, inclusive) = std::mem::take(&mut self.inclusive[site as usize]);
            lines.push(Line { context, site, own, inclusive });
        }
    }
}

/// The table of keys with the weights of its lines, and their shares of their events.
fn with_measures(keys: &RecordBatch, lines: &[Line], children: bool) -> RecordBatch {
    let (events, mut totals) = (Text::new(keys, EVENT), HashMap::<_, i64>::default());
    for (row, line) in lines.iter().enumerate() {
        *totals.entry(events.key(row)).or_default() += line.own.period;
    }
    let rows: Vec<(&Line, i64)> =
        lines.iter().enumerate().map(|(row, line)| (line, totals[&events.key(row)])).collect();
    let measures = |[count, period, overhead]: [&'static str; 3], weight: fn(&Line) -> Weight| {
        let share = |&(line, total): &(&Line, i64)| Some(percent(weight(line).period, total));
        [
            (count, numbers_of::<Int64Type, _>(lines, |line| Some(weight(line).count))),
            (period, numbers_of::<Int64Type, _>(lines, |line| Some(weight(line).period))),
            (overhead, numbers_of::<Float64Type, _>(&rows, share)),
        ]
    };
    let own = measures([COUNT, PERIOD, OVERHEAD], |line| line.own);
    let inclusive = children.then(|| {
        measures([CHILDREN_COUNT, CHILDREN_PERIOD, CHILDREN_OVERHEAD], |line| line.inclusive)
    });
    with_columns(keys, own.into_iter().chain(inclusive.into_iter().flatten()))
}
