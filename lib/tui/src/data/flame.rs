//! The stacks of one event as the boxes of a flame graph.

use anyhow::Result;
use perfpipe_analysis::{Folding, Label, Regex, StackCollapser};
use perfpipe_render::{FlameBox, FlameLayout, Subject, drawn_name, flame_root_keys};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::TableKind;

use super::incremental::Incremental;
use super::query::Direction;
use super::schema::InputSchema;
use super::scope::Scope;
use super::zoom::{Zoom, apply_zooms};
use crate::options::Options;
use crate::search::Search;

/// The percentage under which frames are left out. They would show only after a deep zoom.
const LEAST: f64 = 0.02;

pub struct Flame {
    pub subject: Subject,
    pub direction: Direction,
    /// The period that is 100%.
    pub full_period: i64,
    /// The percentage that has a frame which the search finds, however thin.
    pub share_found: Option<f64>,
    pub pattern: Option<Regex>,
    /// The root is first.
    pub boxes: Vec<FlameBox>,
    /// For each box those on it, from left to right.
    pub children: Vec<Vec<usize>>,
}

impl Flame {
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

/// Keeps the merged stacks from one answer to the next.
#[derive(Default)]
pub struct FlameCache(Incremental<(Vec<Zoom>, Direction), StackCollapser>);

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
        let add = |collapser: &mut StackCollapser, batch: &RecordBatch| {
            collapser.add(&apply_zooms(batch, zooms)?)
        };
        let (collapser, _) = self.0.update((zooms.to_vec(), direction), &scope.rows, new, add)?;
        let least = options.graph.threshold.or(options.percent_limit).unwrap_or(LEAST);
        let Some((tree, labels, stated)) = collapser.tree_so_far(least) else { return Ok(None) };
        let boxes = FlameLayout::new(&tree, labels, subject, options.look.full_names).boxes;
        let mut children = vec![Vec::new(); boxes.len()];
        for (index, parent) in
            boxes.iter().enumerate().filter_map(|(at, it)| Some((at, it.parent?)))
        {
            children[parent].push(index);
        }
        children.iter_mut().for_each(|row| row.sort_by_key(|&index| boxes[index].start));
        let (total, is_diff) = (boxes[0].weight, subject == Subject::Diff);
        // One zoom is always the event.
        let full_period =
            subject.full_period(total, stated.filter(|_| is_diff || zooms.len() == 1));
        let finds = |pattern: &Regex, label: &Label| {
            [false, true].iter().any(|&full| pattern.is_match(&drawn_name(label, full)))
        };
        let pattern = search.map(|it| it.pattern(|text| labels.iter().any(|it| finds(text, it))));
        let share_found = pattern.map(|pattern| {
            let matches = |label: &Label| finds(pattern, label);
            100.0 * collapser.period_with(matches) as f64
                / (if is_diff { total.period } else { full_period }).max(1) as f64
        });
        Ok(Some(Flame {
            subject,
            direction,
            full_period,
            share_found,
            pattern: pattern.cloned(),
            boxes,
            children,
        }))
    }
}
