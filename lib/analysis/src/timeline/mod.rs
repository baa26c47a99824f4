//! Stacks by thread and time, from which the profile of any stretch of a recording can be summed.

mod paths;
mod steps;
mod threads;

use anyhow::Result;
use perfpipe_table::columns::{COMM, EVENT, PID, TID, TIME};
use perfpipe_table::intern::NONE;
use perfpipe_table::stack::{Quality, Stacks};
use perfpipe_table::view::{Int32s, Int64s, Text, Weight, Weights};
use perfpipe_table::{RecordBatch, Value, Values};

use self::paths::Cells;
pub use self::paths::{Cell, Paths};
pub use self::steps::{Function, Step, Steps};
pub use self::threads::Thread;
use self::threads::ThreadIds;
use crate::events::{GrandTotal, is_event};
use crate::group::Grouper;
use crate::histogram::Children;
use crate::trie::Trie;
use crate::{FrameKey, Label, UNKNOWN};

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
}

/// All that one event has.
#[derive(Default)]
#[non_exhaustive]
pub struct EventSums {
    pub name: String,
    /// If not, it has no sums.
    pub is_wanted: bool,
    pub weight: Weight,
    pub lost: i64,
    /// Samples whose leaf has no name.
    pub unnamed: Weight,
    pub truncated: Weight,
    /// Own and inclusive weights, in the order of [`Step::functions`].
    credits: [(Children, Children); 2],
}

impl EventSums {
    /// Each sampled function with its own and its inclusive weight. `which` is an index into
    /// [`Step::functions`].
    pub fn functions(&self, which: usize) -> impl Iterator<Item = (usize, Weight, Weight)> {
        let (own, inclusive) = &self.credits[which];
        let own = own.weights().chain(std::iter::repeat(Weight::default()));
        let sums = own.zip(inclusive.weights()).enumerate().map(|(it, (own, all))| (it, own, all));
        sums.filter(|(_, own, inclusive)| !own.is_zero() || !inclusive.is_zero())
    }

    fn credit(&mut self, steps: &Steps, frames: &[u32], weight: Weight) {
        self.weight += weight;
        for (which, (own, inclusive)) in self.credits.iter_mut().enumerate() {
            let function = |&step: &u32| steps.all()[step as usize].functions[which];
            own.add_sample(frames.last().map(function), weight);
            inclusive.add_sample(frames.iter().map(function), weight);
        }
        let leaf = frames.last().map(|&step| steps.all()[step as usize].functions[0]);
        if leaf.is_some_and(|leaf| steps.functions()[leaf as usize].name == NONE) {
            self.unnamed += weight;
        }
    }
}

impl Timeline {
    /// The values of `keys` become the outermost frames. With `event`, others are passed over.
    pub fn new(keys: Vec<String>, frame_key: FrameKey, event: Option<String>) -> Result<Self> {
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
        })
    }

    /// A sample without a stack is a stack of one frame.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.grand_total.add(batch)?;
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
        let comms = self.steps.text_ids(batch, COMM);

        let mut path = Vec::new();
        for (row, &group) in groups.iter().enumerate() {
            let (Some(event), roots) = &self.roots[group as usize] else { continue };
            let (event, sums, weight) = (*event as u32, &mut self.events[*event], weights.get(row));
            sums.lost += weights.lost(row);
            if weight.is_zero() {
                continue;
            }
            path.clone_from(roots);
            if quality(row).truncated {
                path.push(truncated);
                sums.truncated += weight;
            }
            let outside = path.len();
            path.extend(stack(row).iter().rev().map(|&frame| frames[frame as usize]));
            path.extend(leaves.as_ref().filter(|_| is_bare(row)).map(|leaves| leaves[row]));
            self.has_stacks |= !is_bare(row);
            sums.credit(&self.steps, &path[outside..], weight);

            let (node, time) = (self.trie.add(&path, weight), times.get(row));
            let (pid, tid, comm) = (pids.get(row), tids.get(row), comms(row));
            let thread =
                self.thread(Thread { pid, tid, comm, origin: origins[row], named_at: time });
            self.cells.add(Cell { node, event, thread, slot: time }, weight);
        }
        Ok(())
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
