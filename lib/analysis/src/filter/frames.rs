//! Keeps samples by the frames of their stacks, and takes frames out, as pprof does.

use anyhow::Result;
use perfpipe_calltree::{ROOT, Stacks};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{FILE, FUNC, INLINED, SYM};
use perfpipe_table::view::{Flags, Text, Weights};
use regex::Regex;

use super::frame_test::FrameTest;
use super::hide::{Part, without_hidden};
use crate::expr::pattern::MatchCache;
use crate::expr::syntax::Expression;

/// Patterns for a frame's `func` or `file`, and an expression about its fields.
#[derive(Default)]
pub struct FramePatterns {
    /// Keeps the samples that have such a frame.
    pub focus: Option<Regex>,
    /// Drops the samples that have such a frame.
    pub ignore: Option<Regex>,
    /// Takes such frames out.
    pub hide: Option<Regex>,
    /// Takes all other frames out.
    pub show: Option<Regex>,
    /// Takes out the frames for which it does not hold.
    pub frames: Option<Expression>,
}

impl FramePatterns {
    pub fn is_empty(&self) -> bool {
        self.focus.is_none() && self.ignore.is_none() && !self.changes_stacks()
    }

    pub(super) fn changes_stacks(&self) -> bool {
        self.hide.is_some() || self.show.is_some() || self.frames.is_some()
    }
}

pub(super) struct FrameFilter {
    /// `focus`, `ignore`, `hide` and `show`.
    patterns: [Option<(Regex, MatchCache)>; 4],
    test: Option<FrameTest>,
    changes_stacks: bool,
    /// Samples that were dropped because none of their frames was left.
    pub emptied: i64,
}

/// What the patterns say about one frame.
#[derive(Clone, Copy, Default)]
struct Matches {
    is_focus: bool,
    is_ignored: bool,
    is_shown: bool,
}

impl Matches {
    fn or(self, other: Self) -> Self {
        Self {
            is_focus: self.is_focus | other.is_focus,
            is_ignored: self.is_ignored | other.is_ignored,
            is_shown: self.is_shown | other.is_shown,
        }
    }
}

impl FrameFilter {
    pub fn new(patterns: FramePatterns) -> Result<Self> {
        let changes_stacks = patterns.changes_stacks();
        let test = patterns.frames.map(FrameTest::new).transpose()?;
        let patterns = [patterns.focus, patterns.ignore, patterns.hide, patterns.show];
        let patterns = patterns.map(|it| Some((it?, MatchCache::default())));
        Ok(Self { patterns, test, changes_stacks, emptied: 0 })
    }

    /// Of each frame's source function, or else with `as_real` of the real function that holds it.
    fn matches(&mut self, frames: &RecordBatch, as_real: bool) -> Result<Vec<Matches>> {
        let holds = self.test.as_mut().map(|test| test.holds(frames, as_real)).transpose()?;
        let names = if as_real { [SYM, FUNC, ""] } else { [FUNC, SYM, FILE] };
        let texts = names.map(|name| Text::new(frames, name));
        let [focus, ignore, hide, show] = self.patterns.each_mut().map(|pattern| {
            let (regex, cache) = pattern.as_mut()?;
            let results = texts.map(|text| cache.matches(text, |it| regex.is_match(it)));
            let of = move |field: usize, row| texts[field].key(row).map(|key| results[field][key]);
            Some(move |row| of(0, row).or(of(1, row)) == Some(true) || of(2, row) == Some(true))
        });
        let matched = |row| Matches {
            is_focus: focus.as_ref().is_none_or(|matches| matches(row)),
            is_ignored: ignore.as_ref().is_some_and(|matches| matches(row)),
            is_shown: show.as_ref().is_none_or(|it| it(row))
                && !hide.as_ref().is_some_and(|it| it(row))
                && holds.as_ref().is_none_or(|holds| holds[row]),
        };
        Ok((0..frames.num_rows()).map(matched).collect())
    }

    /// Clears `keeps` for the rows to drop, and gives the batch without its hidden frames. A sample
    /// without a stack has one frame, or two if it is inlined.
    pub fn apply(&mut self, batch: &RecordBatch, keeps: &mut [bool]) -> Result<RecordBatch> {
        let (stacks, weights) = (Stacks::new(batch), Weights::new(batch));
        self.test
            .iter()
            .try_for_each(|it| it.check(stacks.as_ref().map_or(batch, Stacks::frames)))?;
        let (leaves, reals) = (self.matches(batch, false)?, self.matches(batch, true)?);
        let frames = stacks.as_ref().map(|it| self.matches(it.frames(), false));
        let frames = frames.transpose()?.unwrap_or_default();
        // For each node, what holds for some frame of its stack.
        let any = |outer: Matches, frame| outer.or(frames[frame as usize]);
        let nodes =
            stacks.as_ref().map(|it| it.tree().map(Matches::default(), any)).unwrap_or_default();
        let inlined = Flags::new(batch, INLINED);
        let mut shown = Vec::with_capacity(keeps.len());
        for (row, keep) in keeps.iter_mut().enumerate() {
            let any = match stacks.as_ref().map_or(ROOT, |stacks| stacks.node(row)) {
                ROOT if inlined.get(row) => leaves[row].or(reals[row]),
                ROOT => leaves[row],
                node => nodes[node as usize],
            };
            let is_chosen = *keep && any.is_focus && !any.is_ignored;
            *keep = is_chosen && any.is_shown;
            if is_chosen && !*keep {
                self.emptied = self.emptied.saturating_add(weights.get(row).count);
            }
            shown.push(match (inlined.get(row), leaves[row].is_shown, reals[row].is_shown) {
                (true, false, _) => Part::Real,
                (true, true, false) => Part::Inlined,
                _ => Part::Both,
            });
        }
        if !self.changes_stacks {
            return Ok(batch.clone());
        }
        let is_shown: Vec<bool> = frames.iter().map(|matched| matched.is_shown).collect();
        without_hidden(batch, &shown, &is_shown)
    }
}
