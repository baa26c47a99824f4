//! Keeps samples by the frames of their stacks, and takes frames out, as pprof does.

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{FILE, FUNC, INLINED, SYM};
use perfpipe_table::stack::Stacks;
use perfpipe_table::view::{Flags, Text, Weights};
use regex::Regex;

use super::Memo;
use super::hide::{Part, without_hidden};

/// Patterns for a frame's `func` or `file`.
#[derive(Clone, Debug, Default)]
pub struct FramePatterns {
    /// Keeps the samples that have such a frame.
    pub focus: Option<Regex>,
    /// Drops the samples that have such a frame.
    pub ignore: Option<Regex>,
    /// Takes such frames out.
    pub hide: Option<Regex>,
    /// Takes all other frames out.
    pub show: Option<Regex>,
}

impl FramePatterns {
    pub fn is_empty(&self) -> bool {
        self.focus.is_none() && self.ignore.is_none() && !self.changes_stacks()
    }

    pub(super) fn changes_stacks(&self) -> bool {
        self.hide.is_some() || self.show.is_some()
    }
}

pub(super) struct FrameFilter {
    /// `focus`, `ignore`, `hide` and `show`.
    patterns: [Option<(Regex, Memo)>; 4],
    changes_stacks: bool,
    /// Samples that were dropped because none of their frames was left.
    pub emptied: i64,
}

/// What the patterns say about one frame.
#[derive(Clone, Copy)]
struct Verdict {
    is_focus: bool,
    is_ignored: bool,
    is_shown: bool,
}

impl FrameFilter {
    pub fn new(patterns: FramePatterns) -> Self {
        let changes_stacks = patterns.changes_stacks();
        let patterns = [patterns.focus, patterns.ignore, patterns.hide, patterns.show];
        Self {
            patterns: patterns.map(|it| Some((it?, Memo::default()))),
            changes_stacks,
            emptied: 0,
        }
    }

    /// Of each frame's source function, or else with `as_host` of the real function that holds it.
    fn judge(&mut self, frames: &RecordBatch, as_host: bool) -> Vec<Verdict> {
        let names = if as_host { [SYM, FUNC, ""] } else { [FUNC, SYM, FILE] };
        let texts = names.map(|name| Text::new(frames, name));
        let [focus, ignore, hide, show] = self.patterns.each_mut().map(|pattern| {
            let (regex, memo) = pattern.as_mut()?;
            let verdicts = texts.map(|text| memo.judge(text, |it| regex.is_match(it)));
            let of = move |field: usize, row| texts[field].key(row).map(|key| verdicts[field][key]);
            Some(move |row| of(0, row).or(of(1, row)) == Some(true) || of(2, row) == Some(true))
        });
        let verdict = |row| Verdict {
            is_focus: focus.as_ref().is_none_or(|matches| matches(row)),
            is_ignored: ignore.as_ref().is_some_and(|matches| matches(row)),
            is_shown: show.as_ref().is_none_or(|it| it(row))
                && !hide.as_ref().is_some_and(|it| it(row)),
        };
        (0..frames.num_rows()).map(verdict).collect()
    }

    /// Clears `keeps` for the rows to drop, and gives the batch without its hidden frames. A sample
    /// without a stack has one frame, or two if it is inlined.
    pub fn apply(&mut self, batch: &RecordBatch, keeps: &mut [bool]) -> Result<RecordBatch> {
        let (stacks, weights) = (Stacks::new(batch), Weights::new(batch));
        let (leaves, hosts) = (self.judge(batch, false), self.judge(batch, true));
        let frames = stacks.as_ref().map(|it| self.judge(it.frames(), false)).unwrap_or_default();
        let inlined = Flags::new(batch, INLINED);
        let mut shown = Vec::with_capacity(keeps.len());
        for (row, keep) in keeps.iter_mut().enumerate() {
            let stack = stacks.as_ref().map_or(&[][..], |stacks| stacks.get(row));
            let any = |holds: fn(Verdict) -> bool| match stack {
                [] => holds(leaves[row]) || inlined.get(row) && holds(hosts[row]),
                _ => stack.iter().any(|&frame| holds(frames[frame as usize])),
            };
            let is_chosen = *keep && any(|it| it.is_focus) && !any(|it| it.is_ignored);
            *keep = is_chosen && any(|it| it.is_shown);
            if is_chosen && !*keep {
                self.emptied = self.emptied.saturating_add(weights.get(row).count);
            }
            shown.push(match (inlined.get(row), leaves[row].is_shown, hosts[row].is_shown) {
                (true, false, _) => Part::Host,
                (true, true, false) => Part::Guest,
                _ => Part::Both,
            });
        }
        if !self.changes_stacks {
            return Ok(batch.clone());
        }
        let is_shown: Vec<bool> = frames.iter().map(|verdict| verdict.is_shown).collect();
        without_hidden(batch, &shown, &is_shown)
    }
}
