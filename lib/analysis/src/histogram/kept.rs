//! The distinct stacks of each group, with their weights.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::{self, BRANCHES, STACK};
use perfpipe_table::intern::{NONE, Slices};
use perfpipe_table::stack::{BATCH_ENTRIES, Quality, Stacks, StacksBuilder, TruncationReason};
use perfpipe_table::view::{Weight, Weights};
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns};

use super::Sums;
use super::kept_branches::KeptBranches;

/// The words of a kept stack before its frames: its group, whether it is null, its quality, and
/// its list of branches.
const HEAD: usize = 5;

const BATCH_ROWS: usize = 1 << 16;

#[derive(Default)]
pub(crate) struct KeptStacks {
    /// Made when the first frames show which fields of their own they have.
    frames: Option<RowSet>,
    stacks: Slices<u32>,
    keeps_branches: bool,
    /// Made when the first batch has branches.
    branches: Option<KeptBranches>,
    pub(super) sums: Vec<Sums>,
}

impl KeptStacks {
    pub fn with_branches() -> Self {
        Self { keeps_branches: true, ..Self::default() }
    }

    fn intern_branches(&mut self, batch: &RecordBatch) -> Result<Option<Vec<u32>>> {
        let Some(branches) = Branches::new(batch).filter(|_| self.keeps_branches) else {
            return Ok(None);
        };
        let kept = match &mut self.branches {
            Some(kept) => kept,
            none => none.insert(KeptBranches::new()?),
        };
        kept.intern(batch, &branches).map(Some)
    }

    pub fn add(&mut self, batch: &RecordBatch, groups: &[u32]) -> Result<()> {
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let stacks = Stacks::new(batch);
        let frames = stacks.as_ref().map(|it| self.intern_frames(it.frames())).transpose()?;
        let (branches, mut words) = (self.intern_branches(batch)?, Vec::new());
        for (row, &group) in groups.iter().enumerate() {
            let sums = Sums { weight: weights.get(row), losses: weights.losses(row) };
            if sums == Sums::default() {
                continue;
            }
            let stacks = stacks.as_ref().zip(frames.as_ref()).filter(|(it, _)| !it.is_null(row));
            let Quality { truncated, fault } = quality(row);
            let fault = fault.map_or(NONE, |fault| fault as u32);
            words.clear();
            let branches = branches.as_ref().map_or(NONE, |lists| lists[row]);
            words.extend([group, stacks.is_none().into(), truncated.into(), fault, branches]);
            if let Some((stacks, frames)) = stacks {
                words.extend(stacks.get(row).iter().map(|&frame| frames[frame as usize]));
            }
            let id = self.stacks.intern(&words) as usize;
            self.sums.resize(self.stacks.len(), Sums::default());
            self.sums[id].add(sums);
        }
        Ok(())
    }

    fn intern_frames(&mut self, frames: &RecordBatch) -> Result<Vec<u32>> {
        let set = match &mut self.frames {
            Some(set) if !set.is_empty() => set,
            unused => {
                let own = named_columns(frames).map(|(name, _)| name);
                let own = own.filter(|name| !columns::is_frame_field(name));
                let known = columns::FRAME_COLUMNS.iter().map(|column| column.name);
                unused.insert(RowSet::new(known.chain(own))?)
            }
        };
        set.intern(frames)
    }

    pub fn group(&self, stack: u32) -> u32 {
        self.stacks.get(stack)[0]
    }

    /// The weight of each stack since the last call.
    pub fn take_weights(&mut self) -> Vec<Weight> {
        self.sums.iter_mut().map(|sums| std::mem::take(sums).weight).collect()
    }

    /// The rows in batches that are full by their number or by their stacks. There is at least one.
    pub fn batches<'a, R>(
        &self,
        rows: &'a [R],
        stack: fn(&R) -> Option<u32>,
    ) -> impl Iterator<Item = &'a [R]> {
        let mut rest = Some(rows);
        std::iter::from_fn(move || {
            let mut entries = 0;
            let fits = |row: &&R| {
                let depth = stack(row).map_or(0, |stack| self.stacks.get(stack).len() - HEAD);
                entries += depth;
                entries - depth < BATCH_ENTRIES
            };
            let (batch, later) =
                rest?.split_at(rest?.iter().take(BATCH_ROWS).take_while(fits).count());
            rest = Some(later).filter(|later| !later.is_empty());
            Some(batch)
        })
    }

    /// `stack`, the columns of its quality, and any `branches`. A row without a kept stack gets a null.
    pub fn columns(
        &self,
        rows: impl Iterator<Item = Option<u32>>,
    ) -> impl Iterator<Item = (&'static str, ArrayRef)> {
        let (mut builder, mut qualities) = (StacksBuilder::default(), Vec::new());
        let mut lists = Vec::new();
        let null = &[0, 1, 0, NONE, NONE][..];
        let rows: Vec<_> = rows.map(|row| row.map_or(null, |it| self.stacks.get(it))).collect();
        builder.entries().reserve(rows.iter().map(|words| words.len() - HEAD).sum());
        for words in rows {
            lists.push(words[4]);
            if words[1] == 1 {
                builder.push_null()
            } else {
                builder.push(&words[HEAD..])
            }
            let fault = TruncationReason::ALL.get(words[3] as usize).copied();
            qualities.push(Quality { truncated: words[2] == 1, fault });
        }
        let stacks = match &self.frames {
            Some(frames) => builder.finish_compact(frames.len(), |ids| frames.take_seen(ids)),
            None => builder.finish(batch_of::<&str>(0, [])),
        };
        let branches = self.branches.as_ref().map(|it| (BRANCHES, it.column(lists.into_iter())));
        [(STACK, stacks)].into_iter().chain(Quality::columns(&qualities)).chain(branches)
    }
}
