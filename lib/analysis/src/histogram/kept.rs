//! The distinct stacks of each group, with their weights.

use anyhow::Result;
use arrow_array::ArrayRef;
use perfpipe_table::columns::{self, STACK};
use perfpipe_table::intern::{NONE, Slices};
use perfpipe_table::stack::{Fault, Quality, Stacks, StacksBuilder};
use perfpipe_table::view::Weights;
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns};

use super::Sums;

/// The words of a kept stack before its frames: its group, whether it is null, and its quality.
const HEAD: usize = 4;

#[derive(Default)]
pub(super) struct KeptStacks {
    /// Made when the first frames show which fields of their own they have.
    frames: Option<RowSet>,
    stacks: Slices<u32>,
    pub sums: Vec<Sums>,
}

impl KeptStacks {
    pub fn add(&mut self, batch: &RecordBatch, groups: &[u32]) -> Result<()> {
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let stacks = Stacks::new(batch);
        let frames = stacks.as_ref().map(|it| self.intern_frames(it.frames())).transpose()?;
        let mut words = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let sums = Sums { weight: weights.get(row), lost: weights.lost(row) };
            if sums == Sums::default() {
                continue;
            }
            let stacks = stacks.as_ref().zip(frames.as_ref()).filter(|(it, _)| !it.is_null(row));
            let Quality { truncated, fault } = quality(row);
            let fault = fault.map_or(NONE, |fault| fault as u32);
            words.clear();
            words.extend([group, stacks.is_none().into(), truncated.into(), fault]);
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

    pub fn depth(&self, stack: u32) -> usize {
        self.stacks.get(stack).len() - HEAD
    }

    /// `stack` and the columns of its quality. A row without a kept stack gets a null.
    pub fn columns(
        &self,
        rows: impl Iterator<Item = Option<u32>>,
    ) -> impl Iterator<Item = (&'static str, ArrayRef)> {
        let (mut builder, mut qualities) = (StacksBuilder::default(), Vec::new());
        for row in rows {
            let words = row.map_or(&[0, 1, 0, NONE][..], |stack| self.stacks.get(stack));
            if words[1] == 1 {
                builder.push_null()
            } else {
                builder.push(&words[HEAD..])
            }
            let fault = Fault::ALL.get(words[3] as usize).copied();
            qualities.push(Quality { truncated: words[2] == 1, fault });
        }
        let stacks = match &self.frames {
            Some(frames) => builder.finish_compact(frames.len(), |ids| frames.take_seen(ids)),
            None => builder.finish(batch_of::<&str>(0, [])),
        };
        [(STACK, stacks)].into_iter().chain(Quality::columns(&qualities))
    }
}
