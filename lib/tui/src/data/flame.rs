//! The stacks of one event as the boxes of a flame graph.

use std::sync::Arc;

use anyhow::Result;
use perfpipe_analysis::merged::{StackSelection, flame_tree, period_with};
use perfpipe_analysis::{Folding, Label, Regex, StackCollapser};
use perfpipe_calltree::PrunedTree;
use perfpipe_render::{FlameBox, FlameLayout, Subject, drawn_name, flame_root_keys};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::TableKind;

use super::incremental::Incremental;
use super::memo::Memo;
use super::query::Direction;
use super::schema::InputSchema;
use super::scope::Scope;
use super::store::Version;
use super::zoom::{Zoom, apply_zooms};
use crate::options::Options;
use crate::search::Search;

/// The percentage under which frames are left out. They would show only after a deep zoom.
const LEAST: f64 = 0.02;

#[derive(Clone)]
pub struct Flame {
    pub subject: Subject,
    pub direction: Direction,
    /// The period that is 100%.
    pub full_period: i64,
    /// The percentage that has a frame which the search finds, however thin.
    pub share_found: Option<f64>,
    pub pattern: Option<Regex>,
    /// The root is first.
    pub boxes: Arc<Vec<FlameBox>>,
    /// For each box those on it, from left to right.
    pub children: Arc<Vec<Vec<usize>>>,
}

impl Flame {
    fn new(
        layout: FlameLayout,
        subject: Subject,
        direction: Direction,
        given_total: Option<i64>,
    ) -> Self {
        let (full_period, boxes) = (subject.full_period(layout.total(), given_total), layout.boxes);
        let mut children = vec![Vec::new(); boxes.len()];
        for (index, it) in boxes.iter().enumerate() {
            it.parent.inspect(|&parent| children[parent].push(index));
        }
        children.iter_mut().for_each(|row| row.sort_by_key(|&index| boxes[index].start));
        let (boxes, children) = (Arc::new(boxes), Arc::new(children));
        Self { subject, direction, full_period, share_found: None, pattern: None, boxes, children }
    }

    /// The box and those that it hangs from.
    pub fn outwards(&self, index: usize) -> impl Iterator<Item = usize> {
        std::iter::successors(Some(index), |&it| self.boxes[it].parent)
    }

    /// The box that has the names of one in another graph, or as many of them as there are.
    pub fn counterpart(&self, other: &Flame, index: usize) -> usize {
        let (path, mut found) = (Vec::from_iter(other.outwards(index)), 0);
        for name in path.iter().rev().skip(1).map(|&it| &other.boxes[it].full_name) {
            match self.children[found].iter().find(|&&it| self.boxes[it].full_name == *name) {
                Some(&child) => found = child,
                None => break,
            }
        }
        found
    }
}

/// The zooms, and which way the stacks lead.
type Parameters = (Vec<Zoom>, Direction);

/// The graph before any search, with the part of the index that it is of.
type Graph = (Option<Flame>, Option<Arc<StackSelection>>);

/// Keeps the graph, and the stacks behind it, from one answer to the next.
#[derive(Default)]
pub struct FlameCache {
    graph: Memo<(Version, Parameters), Graph>,
    /// Where there is no index.
    collapser: Incremental<Parameters, StackCollapser>,
}

impl FlameCache {
    pub fn flame(
        &mut self,
        (schema, options): (&InputSchema, &Options),
        scope: &Scope,
        zooms: &[Zoom],
        direction: Direction,
        search: Option<&Search>,
    ) -> Result<Option<Flame>> {
        let subject = if schema.kind == TableKind::Diff { Subject::Diff } else { Subject::Profile };
        let least = options.graph.threshold.or(options.percent_limit).unwrap_or(LEAST);
        let lay_out = |tree: &PrunedTree, labels: &[Label], given_total: Option<i64>| {
            // One zoom is always the event.
            let given_total = given_total.filter(|_| subject == Subject::Diff || zooms.len() == 1);
            let layout = FlameLayout::new(tree, labels, subject, options.look.full_names);
            Flame::new(layout, subject, direction, given_total)
        };
        let parameters = (zooms.to_vec(), direction);
        let (flame, selection) =
            self.graph.get((scope.rows.version(), parameters.clone()), || {
                if let Some(selection) = scope.select(zooms)?.filter(|_| !schema.extends_stacks()) {
                    let tree = flame_tree(&selection, direction.order(), least);
                    let flame = lay_out(&tree, &selection.index.labels, None);
                    return Ok(((!selection.total().is_zero()).then_some(flame), Some(selection)));
                }
                let collapser =
                    collapse(&mut self.collapser, (schema, options), scope, parameters.clone())?;
                let tree = collapser.tree_so_far(least);
                Ok((tree.map(|(tree, labels, total)| lay_out(&tree, labels, total)), None))
            })?;
        let Some((flame, search)) = flame.as_ref().zip(search) else { return Ok(flame.clone()) };

        let matches = |pattern: &Regex, label: &Label| {
            [false, true].iter().any(|&full| pattern.is_match(&drawn_name(label, full)))
        };
        let choose =
            |labels: &[Label]| search.pattern(|text| labels.iter().any(|it| matches(text, it)));
        let (pattern, period) = match selection {
            Some(selection) => {
                let pattern = choose(&selection.index.labels);
                (pattern, period_with(selection, |label| matches(pattern, label)))
            }
            None => {
                let collapser =
                    collapse(&mut self.collapser, (schema, options), scope, parameters)?;
                let pattern = choose(collapser.labels());
                (pattern, collapser.period_with(|label| matches(pattern, label)))
            }
        };
        let total =
            if subject == Subject::Diff { flame.boxes[0].weight.period } else { flame.full_period };
        let share_found = Some(100.0 * period as f64 / total.max(1) as f64);
        Ok(Some(Flame { share_found, pattern: Some(pattern.clone()), ..flame.clone() }))
    }
}

/// Adds the new rows to the merged stacks.
fn collapse<'a>(
    collapser: &'a mut Incremental<Parameters, StackCollapser>,
    (schema, options): (&InputSchema, &Options),
    scope: &Scope,
    (zooms, direction): Parameters,
) -> Result<&'a StackCollapser> {
    let new = |_: &_| {
        StackCollapser::new(Folding {
            keys: flame_root_keys(&schema.columns)?,
            skips_nulls: true,
            frame_key: options.graph.key,
            branch_history: schema.has_history,
            reverse: direction == Direction::Callers,
            ..Folding::default()
        })
    };
    let add = |it: &mut StackCollapser, batch: &RecordBatch| it.add(&apply_zooms(batch, &zooms)?);
    Ok(collapser.update((zooms.clone(), direction), &scope.rows, new, add)?.0)
}
