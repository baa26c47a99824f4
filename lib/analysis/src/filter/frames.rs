//! Keeps samples by the frames of their stacks, and takes frames out, as pprof does.

use anyhow::Result;
use arrow_array::types::UInt64Type;
use perfpipe_table::columns::*;
use perfpipe_table::stack::{Stacks, StacksBuilder};
use perfpipe_table::view::{Addresses, Flags, Text, Weights};
use perfpipe_table::{RecordBatch, RowSet, named_columns, numbers_of, with_columns};
use regex::Regex;

use super::Memo;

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

    fn judge(&mut self, frames: &RecordBatch) -> Vec<Verdict> {
        let texts = [FUNC, SYM, FILE].map(|name| Text::new(frames, name));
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
    /// without a stack is a stack of one frame.
    pub fn apply(&mut self, batch: &RecordBatch, keeps: &mut [bool]) -> Result<RecordBatch> {
        let (stacks, weights) = (Stacks::new(batch), Weights::new(batch));
        let (leaves, frames) =
            (self.judge(batch), stacks.as_ref().map(|it| self.judge(it.frames())));
        for (row, keep) in keeps.iter_mut().enumerate().filter(|(_, keep)| **keep) {
            let stack = stacks.as_ref().map_or(&[][..], |stacks| stacks.get(row));
            let any = |holds: fn(Verdict) -> bool| match (stack, &frames) {
                ([_, ..], Some(frames)) => stack.iter().any(|&frame| holds(frames[frame as usize])),
                _ => holds(leaves[row]),
            };
            let is_chosen = any(|it| it.is_focus) && !any(|it| it.is_ignored);
            *keep = is_chosen && any(|it| it.is_shown);
            if is_chosen && !*keep {
                self.emptied = self.emptied.saturating_add(weights.get(row).count);
            }
        }
        match stacks.zip(frames).filter(|_| self.changes_stacks) {
            Some((stacks, verdicts)) => without_hidden(batch, &stacks, &verdicts),
            None => Ok(batch.clone()),
        }
    }
}

/// The batch with only the frames that are shown, of which each stack's first is the new leaf.
fn without_hidden(
    batch: &RecordBatch,
    stacks: &Stacks,
    verdicts: &[Verdict],
) -> Result<RecordBatch> {
    let fields = named_columns(batch).map(|(name, _)| name).filter(|name| is_frame_field(name));
    let mut places = RowSet::new(fields)?;
    let (mut leaves, frames) = (places.intern(batch)?, places.intern(stacks.frames())?);
    let (own_ips, inlined) = (Addresses::new(batch, IP), Flags::new(stacks.frames(), INLINED));
    let (mut shown, mut ips) = (StacksBuilder::default(), Vec::with_capacity(leaves.len()));
    for (row, leaf) in leaves.iter_mut().enumerate() {
        let (stack, is_shown) =
            (stacks.get(row), |frame: &&i32| verdicts[**frame as usize].is_shown);
        let hidden = stack.iter().take_while(|frame| !is_shown(frame)).count();
        if let Some(&caller) = stack.get(hidden).filter(|_| hidden > 0) {
            *leaf = frames[caller as usize];
        }
        // A function has the address of what is inlined in it. A real caller's is not known.
        ips.push(
            own_ips.get(row).filter(|_| stack[..hidden].iter().all(|&it| inlined.get(it as usize))),
        );
        shown.entries().extend(stack.iter().filter(is_shown).map(|&frame| frame as u32));
        if stacks.is_null(row) { shown.push_null() } else { shown.end_stack() }
    }
    let leaves = places.take(&leaves);
    let ips = batch.column_by_name(IP).map(|_| (IP, numbers_of::<UInt64Type, _>(&ips, |ip| *ip)));
    let stack = (STACK, shown.finish(stacks.frames().clone()));
    Ok(with_columns(batch, named_columns(&leaves).chain(ips).chain([stack])))
}
