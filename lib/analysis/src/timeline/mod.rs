//! Stacks by thread and time, from which the profile of any stretch of a recording can be summed.

mod credits;
mod paths;
mod steps;
mod threads;

use anyhow::Result;
use perfpipe_table::columns::{COMM, EVENT, OVERHEAD, PID, TID, TIME};
use perfpipe_table::intern::NONE;
use perfpipe_table::stack::{Quality, Stacks};
use perfpipe_table::view::{Floats, Int32s, Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{RecordBatch, Value, Values};

use self::credits::Credits;
use self::paths::Cells;
pub use self::paths::{Cell, Paths};
pub use self::steps::{Function, Step, Steps};
pub use self::threads::Thread;
use self::threads::ThreadIds;
use crate::events::{GrandTotal, ImpliedTotal, is_event, refuse_negative};
use crate::group::Grouper;
use crate::health::StackCoverage;
use crate::trie::Trie;
use crate::{CommonClock, FrameKey, Label, UNKNOWN};

/// Takes the rows of a table. Its memory follows the distinct stacks of each slot of time.
pub struct Timeline {
    pub events: Vec<EventSums>,
    pub threads: Vec<Thread>,
    pub steps: Steps,
    pub has_stacks: bool,
    /// When the first recording began.
    pub started: Option<String>,
    keys: Vec<String>,
    wanted: Option<String>,
    grouper: Grouper,
    grand_total: GrandTotal,
    /// For each group, its place in `events` if it is wanted, and the steps of its keys.
    roots: Vec<(Option<usize>, Vec<u32>)>,
    thread_ids: ThreadIds,
    trie: Trie,
    cells: Cells,
    credits: Credits,
    clock: CommonClock,
    coverage: StackCoverage,
}

/// All that one event has.
#[derive(Default)]
#[non_exhaustive]
pub struct EventSums {
    pub name: String,
    /// If not, it has no sums.
    pub is_wanted: bool,
    pub weight: Weight,
    pub losses: Losses,
    /// Samples whose leaf has no name.
    pub unnamed: Weight,
    pub truncated: Weight,
    implied: ImpliedTotal,
}

impl EventSums {
    /// The period that is 100%. It is more than the stacks have in a report that was filtered.
    pub fn whole(&self) -> i64 {
        self.implied.of_filtered().unwrap_or(self.weight.period)
    }
}

impl Timeline {
    /// The values of `keys` become the outermost frames. With `event`, others are passed over.
    pub fn new(
        keys: Vec<String>,
        frame_key: FrameKey,
        event: Option<String>,
        clock: CommonClock,
    ) -> Result<Self> {
        Ok(Self {
            events: Vec::new(),
            threads: Vec::new(),
            steps: Steps::new(frame_key),
            has_stacks: false,
            started: None,
            grouper: Grouper::new(&keys, None)?,
            keys,
            wanted: event,
            grand_total: GrandTotal::default(),
            roots: Vec::new(),
            thread_ids: ThreadIds::new()?,
            trie: Trie::default(),
            cells: Cells::default(),
            credits: Credits::default(),
            clock,
            coverage: StackCoverage::default(),
        })
    }

    /// A sample without a stack is a stack of one frame.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = &self.clock.align(batch);
        self.grand_total.add(batch)?;
        self.coverage.add(batch);
        let groups = self.grouper.rows(batch)?;
        self.label_new_groups()?;
        let origins = self.origins(batch)?;
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let stacks = Stacks::new(batch);
        let stack = |row| stacks.as_ref().map_or(&[][..], |stacks| stacks.get(row));
        let is_bare = |row| stack(row).is_empty() && !weights.get(row).is_zero();
        let leaves = (0..groups.len()).any(is_bare).then(|| self.steps.of(batch)).transpose()?;
        let frames = stacks.as_ref().map_or(Ok(Vec::new()), |it| self.steps.of(it.frames()))?;
        let truncated = self.steps.plain(Label::truncated());
        let ([pids, tids], times) =
            ([PID, TID].map(|it| Int32s::new(batch, it)), Int64s::new(batch, TIME));
        let (comms, overheads) = (self.steps.text_ids(batch, COMM), Floats::new(batch, OVERHEAD));

        let mut path = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let (Some(event), roots) = &self.roots[group as usize] else { continue };
            let (event, sums, weight) = (*event as u32, &mut self.events[*event], weights.get(row));
            sums.losses += weights.losses(row);
            if weight.is_zero() {
                continue;
            }
            refuse_negative(weight)?;
            sums.weight += weight;
            sums.implied.add(weight.period, overheads.get(row));
            path.clone_from(roots);
            if quality(row).truncated {
                path.push(truncated);
                sums.truncated += weight;
            }
            let outside = path.len();
            path.extend(stack(row).iter().rev().map(|&frame| frames[frame as usize]));
            path.extend(leaves.as_ref().filter(|_| is_bare(row)).map(|leaves| leaves[row]));
            self.has_stacks |= !is_bare(row);
            let (steps, frames) = (self.steps.all(), &path[outside..]);
            self.credits.add(event, steps, frames, weight);
            let leaf = frames.last().map(|&step| steps[step as usize].functions[0]);
            if leaf.is_some_and(|leaf| self.steps.functions()[leaf as usize].name == NONE) {
                sums.unnamed += weight;
            }

            let (node, time) = (self.trie.add(&path, weight), times.get(row));
            let (pid, tid, comm) = (pids.get(row), tids.get(row), comms(row));
            let thread =
                self.thread(Thread { pid, tid, comm, origin: origins[row], named_at: time });
            self.cells.add(Cell { node, event, thread, slot: time }, weight);
        }
        Ok(())
    }

    /// Fails if the figures of the rows so far would be wrong.
    pub fn check(&self) -> Result<()> {
        self.coverage.check()
    }

    /// Each function that the event has, with its own and its inclusive weight. `which` is an index
    /// into [`Step::functions`].
    pub fn functions(&self, event: usize, which: usize) -> Vec<(usize, Weight, Weight)> {
        self.credits.of_event(event, which)
    }

    fn label_new_groups(&mut self) -> Result<()> {
        let new: Vec<u32> = (self.roots.len() as u32..self.grouper.len() as u32).collect();
        let table = self.grouper.table(&new);
        let keys = self.keys.iter().zip(table.columns());
        let keys = keys.map(|(key, array)| Values::new(key, array)).collect::<Result<Vec<_>>>()?;
        for row in 0..new.len() {
            let name = Text::new(&table, EVENT).get(row).unwrap_or(UNKNOWN);
            let event = self.events.iter().position(|it| it.name == name).unwrap_or_else(|| {
                let is_wanted = self.wanted.as_ref().is_none_or(|it| is_event(name, it));
                self.events.push(EventSums { name: name.into(), is_wanted, ..Default::default() });
                self.events.len() - 1
            });
            let steps = keys.iter().filter_map(|key| match key.get(row) {
                Value::Null => None,
                Value::Text("") => Some(UNKNOWN.to_owned()),
                value => Some(value.to_string()),
            });
            let steps = steps.map(|text| self.steps.plain(Label::plain(text))).collect();
            self.roots.push((self.events[event].is_wanted.then_some(event), steps));
        }
        Ok(())
    }
}
