//! The stacks of samples and their weights, as the bytes that are most of a large page.

use perfpipe_analysis::Timeline;
use perfpipe_analysis::timeline::{Activity, Bucket, PrunedStacks};
use perfpipe_table::view::Weight;
use serde::Serialize;

use super::program::main_program;
use crate::embed::{push_column, push_numbers, walk};

/// The nodes that a browser reads within a second, and the fewest that pruning leaves.
const MOST_NODES: usize = 5_000_000;
const FEWEST_NODES: usize = 20_000;
const NODES_PER_BUCKET: usize = 5;

/// `PackedStacks` in `page/data.js`, which says what the fields and the columns mean.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct PackedStacks {
    node_count: usize,
    pub first_slot: i64,
    pub slot_count: i64,
    pub slot_length: i64,
    #[serde(skip)]
    pub columns: Vec<u8>,
    /// For each event, the samples whose stacks lost frames.
    #[serde(skip)]
    pub pruned: Vec<Weight>,
    /// The program that has most of the samples.
    #[serde(skip)]
    pub program: Option<String>,
    /// In nodes.
    #[serde(skip)]
    size: usize,
}

impl PackedStacks {
    pub fn new(timeline: &Timeline) -> Self {
        Self::within(timeline, MOST_NODES)
    }

    /// Prunes them to about this part of their size. Tells whether it could.
    pub fn shrink(&mut self, timeline: &Timeline, part: f64) -> bool {
        let can = self.size > FEWEST_NODES;
        if can {
            *self =
                Self::within(timeline, FEWEST_NODES.max((self.size as f64 * part * 0.8) as usize));
        }
        can
    }

    fn within(timeline: &Timeline, most_nodes: usize) -> Self {
        let stacks = timeline.stacks_within(most_nodes, most_nodes / NODES_PER_BUCKET);
        let program = main_program(timeline, &stacks);
        let PrunedStacks { nodes, buckets, slot_length, span, pruned, .. } = stacks;
        let (first_slot, last_slot) = span.unwrap_or((0, -1));
        let slot_count = last_slot - first_slot + 1;
        let mut columns = Vec::new();
        push_numbers(&mut columns, walk(nodes[1..].iter().copied()));
        let mut node = 0;
        let advance =
            move |it: &(Bucket, _)| (it.0.node - std::mem::replace(&mut node, it.0.node)).into();
        push_column(&mut columns, buckets.iter().map(advance));
        push_column(&mut columns, buckets.iter().map(|it| it.0.event.into()));
        push_column(&mut columns, buckets.iter().map(|it| it.0.thread.into()));
        push_column(
            &mut columns,
            buckets.iter().map(|it| it.0.slot.map_or(-1, |it| it - first_slot)),
        );
        let activity = |it: Activity| 2 * i64::from(it.state) + i64::from(it.lasts);
        push_column(&mut columns, buckets.iter().map(|it| it.0.activity.map_or(0, activity)));
        push_column(&mut columns, buckets.iter().map(|it| it.1.count));
        push_column(&mut columns, buckets.iter().map(|it| it.1.period));

        let size = nodes.len().max(buckets.len() * NODES_PER_BUCKET).min(most_nodes);
        Self {
            node_count: nodes.len(),
            first_slot,
            slot_count,
            slot_length,
            columns,
            pruned,
            program,
            size,
        }
    }
}
