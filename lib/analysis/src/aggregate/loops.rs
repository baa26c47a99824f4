//! Which groups of a listing are loops within which others.

use anyhow::Result;
use foldhash::HashMap;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{LOOP, LOOP_PARENT};
use perfpipe_table::view::{Addresses, Weight};

use super::group::Grouper;
use crate::keys::companion;

/// A group of the keys that do not describe a loop, and the header of a loop in it.
type Place = (u32, u64);

pub(super) struct LoopNests {
    functions: Grouper,
    /// The group of each loop, and the header of its parent.
    loops: HashMap<Place, (u32, Option<u64>)>,
}

impl LoopNests {
    /// `None` unless `loop` is a key.
    pub fn new(keys: &[String]) -> Result<Option<Self>> {
        let is_of_loop = |key: &&String| *key == LOOP || companion(LOOP).any(|it| *key == it);
        let others = Vec::from_iter(keys.iter().filter(|it| !is_of_loop(it)).cloned());
        let new =
            || Ok(Self { functions: Grouper::new(&others, None)?, loops: HashMap::default() });
        keys.iter().any(|key| key == LOOP).then(new).transpose()
    }

    /// Adds a batch whose rows are in these groups.
    pub fn add(&mut self, batch: &RecordBatch, groups: &[u32]) -> Result<()> {
        let [headers, parents] = [LOOP, LOOP_PARENT].map(|it| Addresses::new(batch, it));
        for (row, function) in self.functions.rows(batch)?.into_iter().enumerate() {
            let place = headers.get(row).map(|header| (function, header));
            self.loops.extend(place.map(|it| (it, (groups[row], parents.get(row)))));
        }
        Ok(())
    }

    /// For each group, the weight of the loops within it. `own` leaves those out.
    pub fn inner_weights(&self, groups: usize, own: impl Fn(usize) -> Weight) -> Vec<Weight> {
        let mut inner = vec![Weight::default(); groups];
        for (&(function, _), nest) in &self.loops {
            let parent = |it: &&(u32, Option<u64>)| self.loops.get(&(function, it.1?));
            let outwards = std::iter::successors(Some(nest), parent).skip(1);
            // A table that was edited may have a cycle.
            for outer in outwards.take(self.loops.len()).take_while(|it| it.0 != nest.0) {
                inner[outer.0 as usize] += own(nest.0 as usize);
            }
        }
        inner
    }
}
