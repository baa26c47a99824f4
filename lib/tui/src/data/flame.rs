//! The stacks of one event as the boxes of a flame graph.

use anyhow::Result;
use perfpipe_analysis::{Folding, Label, Regex, StackCollapser};
use perfpipe_render::{FlameBox, FlameLayout, Subject, drawn_name, flame_root_keys};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::TableKind;

use super::running::Running;
use super::select::{Scope, Zoom, narrow};
use super::{Direction, Profile};
use crate::Options;
use crate::search::Search;

/// The percentage under which frames are left out. They would show only after a deep zoom.
const LEAST: f64 = 0.02;

pub struct Flame {
    pub subject: Subject,
    pub direction: Direction,
    /// The period that is 100%.
    pub whole: i64,
    /// The percentage that has a frame which the search finds, however thin.
    pub share_found: Option<f64>,
    pub pattern: Option<Regex>,
    /// The root is first.
    pub boxes: Vec<FlameBox>,
    /// For each box those on it, from left to right.
    pub children: Vec<Vec<usize>>,
}

/// Keeps the merged stacks from one answer to the next.
#[derive(Default)]
pub struct Flamer(Running<(Vec<Zoom>, Direction), StackCollapser>);

impl Flamer {
    pub fn flame(
        &mut self,
        (profile, options): (&Profile, &Options),
        scope: &Scope,
        zooms: &[Zoom],
        direction: Direction,
        search: Option<&Search>,
    ) -> Result<Option<Flame>> {
        let subject =
            if profile.kind == TableKind::Diff { Subject::Diff } else { Subject::Profile };
        let new = |_: &_| {
            StackCollapser::new(Folding {
                keys: flame_root_keys(&profile.columns)?,
                skips_nulls: true,
                frame_key: options.graph.key,
                branch_history: profile.has_history,
                reverse: direction == Direction::Callers,
                ..Folding::default()
            })
        };
        let add =
            |folder: &mut StackCollapser, batch: &RecordBatch| folder.add(&narrow(batch, zooms)?);
        let (folder, _) = self.0.update((zooms.to_vec(), direction), &scope.rows, new, add)?;
        let least = options.graph.threshold.or(options.percent_limit).unwrap_or(LEAST);
        let Some((tree, labels, stated)) = folder.tree_so_far(least) else { return Ok(None) };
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
        let whole = subject.whole(total, stated.filter(|_| is_diff || zooms.len() == 1));
        let finds = |pattern: &Regex, label: &Label| {
            [false, true].iter().any(|&full| pattern.is_match(&drawn_name(label, full)))
        };
        let pattern = search.map(|it| it.pattern(|text| labels.iter().any(|it| finds(text, it))));
        let share_found = pattern.map(|pattern| {
            let matches = |label: &Label| finds(pattern, label);
            100.0 * folder.period_with(matches) as f64
                / (if is_diff { total.period } else { whole }).max(1) as f64
        });
        Ok(Some(Flame {
            subject,
            direction,
            whole,
            share_found,
            pattern: pattern.cloned(),
            boxes,
            children,
        }))
    }
}
