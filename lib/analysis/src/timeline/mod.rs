//! Stacks by thread and time, from which the profile of any stretch of a recording can be summed.

mod buckets;
mod frames;
mod function_totals;
mod live;
mod pruning;
mod threads;

use std::sync::OnceLock;

use anyhow::Result;
use perfpipe_calltree::{CallTreeBuilder, ROOT, RowStacks};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE};
use perfpipe_table::lists::Lists;
use perfpipe_table::stack::Quality;
use perfpipe_table::view::{Floats, Int32s, Int64s, Losses, Text, Weight, Weights};
use perfpipe_table::{EventUnits, RecordBatch, Unit, Value, Values};

use self::buckets::Buckets;
pub use self::buckets::{Activity, Bucket};
pub use self::frames::{Frame, FrameTable, Function};
use self::function_totals::FunctionTotals;
use self::live::LiveAmounts;
pub use self::pruning::PrunedStacks;
use self::pruning::Pruner;
pub use self::threads::Thread;
use self::threads::ThreadTable;
use crate::aggregate::group::Grouper;
use crate::calls::health::StackCoverage;
use crate::derive::Deriver;
use crate::events::{GrandTotal, ImpliedTotal, is_event, refuse_negative};
use crate::waits::{durations, is_wait_event};
use crate::{CommonClock, FrameKey, Label, UNKNOWN};

/// Takes the rows of a table. Its memory follows the distinct stacks of each slot of time.
pub struct Timeline {
    pub events: Vec<EventSums>,
    pub frames: FrameTable,
    pub has_stacks: bool,
    /// The `app_sym` and `state` of waits and running time, for [`FrameTable::text`].
    pub states: Distinct<(u32, u32)>,
    app_functions: Deriver,
    keys: Vec<String>,
    wanted: Option<String>,
    grouper: Grouper,
    grand_total: GrandTotal,
    /// For each group, its index in `events` if it is wanted, and the frames of its keys.
    roots: Vec<(Option<usize>, Vec<u32>)>,
    threads: ThreadTable,
    stacks: CallTreeBuilder,
    units: EventUnits,
    buckets: Buckets,
    function_totals: [OnceLock<FunctionTotals>; 2],
    clock: CommonClock,
    coverage: StackCoverage,
}

/// All that one event has.
#[derive(Default)]
#[non_exhaustive]
pub struct EventSums {
    pub name: String,
    pub unit: Option<Unit>,
    /// If not, it has no sums.
    pub is_wanted: bool,
    pub weight: Weight,
    pub losses: Losses,
    /// Samples whose leaf has no name.
    pub unnamed: Weight,
    pub truncated: Weight,
    pub live: LiveAmounts,
    implied: ImpliedTotal,
}

impl EventSums {
    /// The period that is 100%. It is more than the stacks have in a report that was filtered.
    pub fn total(&self) -> i64 {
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
            frames: FrameTable::new(frame_key),
            has_stacks: false,
            states: Distinct::default(),
            app_functions: Deriver::new(&[APP_SYM.to_owned()], None)?,
            grouper: Grouper::new(&keys, None)?,
            keys,
            wanted: event,
            grand_total: GrandTotal::default(),
            roots: Vec::new(),
            threads: ThreadTable::new()?,
            stacks: CallTreeBuilder::default(),
            units: EventUnits::default(),
            buckets: Buckets::default(),
            function_totals: Default::default(),
            clock,
            coverage: StackCoverage::default(),
        })
    }

    /// A sample without a stack is a stack of one frame.
    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let batch = &self.clock.align(batch);
        self.grand_total.add(batch)?;
        self.units.add(batch)?;
        self.coverage.add(batch);
        self.function_totals = Default::default();
        let groups = self.grouper.rows(batch)?;
        self.label_new_groups()?;
        for sums in &mut self.events {
            sums.unit = self.units.get(Some(&sums.name)).or(self.units.get(None));
        }
        let origins = self.threads.origins(batch)?;
        let (weights, quality) = (Weights::new(batch), Quality::reader(batch));
        let mut stacks = RowStacks::new(batch, |table| self.frames.intern(table))?;
        let truncated = self.frames.plain(Label::truncated());
        let ([pids, tids, ppids], times) =
            ([PID, TID, PPID].map(|it| Int32s::new(batch, it)), Int64s::new(batch, TIME));
        let of_waits: Vec<bool> = self.events.iter().map(|it| is_wait_event(&it.name)).collect();
        let keyed =
            if of_waits.contains(&true) { self.app_functions.apply(batch)? } else { batch.clone() };
        let [comms, cmdlines, functions, states] =
            [COMM, CMDLINE, APP_SYM, STATE].map(|it| self.frames.text_ids(&keyed, it));
        let (overheads, duration) = (Floats::new(batch, OVERHEAD), durations(batch));
        let lifetimes = batch.column_by_name(LIFETIME).map(|_| Int64s::new(batch, LIFETIME));
        let wakers = batch.column_by_name(WAKER_STACK).and_then(Lists::of);
        let waker_labels =
            wakers.as_ref().map_or(Ok(Vec::new()), |it| self.frames.label(it.table()))?;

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
            let is_truncated = quality(row).truncated;
            if is_truncated {
                sums.truncated += weight;
            }
            let outer = roots.iter().copied().chain(is_truncated.then_some(truncated));
            let base = self.stacks.descend(ROOT, outer);
            let mut node = stacks.add(row, &mut self.stacks, base, base);
            self.has_stacks |= stacks.has_stack(row);
            let leaf = self.stacks.tree().frame(node);
            if self.frames.functions()[self.frames.all()[leaf as usize].functions[0] as usize].name
                == NONE
            {
                sums.unnamed += weight;
            }
            if let Some(waker) = wakers.as_ref().map(|it| it.get(row)).filter(|it| !it.is_empty()) {
                let labels = waker.iter().rev().map(|&frame| Some(waker_labels[frame as usize]));
                node = self.stacks.descend(
                    node,
                    [None].into_iter().chain(labels).map(|it| self.frames.of_waker(it, leaf)),
                );
            }
            let time = times.get(row);
            let is_block = ["alloc_", "inuse_"].iter().any(|it| sums.name.starts_with(it));
            let block = time.zip(lifetimes.as_ref().map(|it| it.get(row))).filter(|_| is_block);
            if let Some((time, lifetime)) = block {
                sums.live.add(time, lifetime, weight.period);
            }
            let (pid, tid, comm) = (pids.get(row), tids.get(row), comms(row));
            let thread = self.threads.intern(Thread {
                pid,
                tid,
                ppid: ppids.get(row),
                cmdline: cmdlines(row),
                comm,
                origin: origins[row],
                named_at: time,
            });
            // The waits of one thread follow each other, but a sum over several threads is no length.
            let activity = of_waits[event as usize].then(|| Activity {
                state: self.states.intern((functions(row), states(row))),
                lasts: tid.is_some() && overheads.get(row).is_none() && duration(row).is_some(),
            });
            self.buckets.add(Bucket { node, event, thread, activity, slot: time }, weight);
            if let Some((time, Some(lifetime))) = block {
                self.buckets.reach(time.saturating_add(lifetime));
            }
        }
        Ok(())
    }

    /// Fails if the figures of the rows so far would be wrong.
    pub fn check(&self) -> Result<()> {
        self.coverage.check()
    }

    /// Each function that the event has, with its own and its inclusive weight. `which` is an index
    /// into [`Frame::functions`].
    pub fn functions(&self, event: usize, which: usize) -> Vec<(usize, Weight, Weight)> {
        let functions = || Vec::from_iter(self.frames.all().iter().map(|it| it.functions[which]));
        let samples =
            || self.buckets.iter().map(|(bucket, weight)| (bucket.event, bucket.node, weight));
        let new = || FunctionTotals::new(self.stacks.tree(), &functions(), samples().collect());
        self.function_totals[which].get_or_init(new).of_event(event)
    }

    pub fn threads(&self) -> &[Thread] {
        &self.threads.threads
    }

    /// For each thread, what follows its name to tell it from those of other hosts and recordings:
    /// ` on HOST`, ` from START`, both, or nothing.
    pub fn thread_origins(&self) -> Vec<String> {
        self.threads.origin_suffixes()
    }

    /// When the first recording began.
    pub fn started(&self) -> Option<&str> {
        self.threads.started()
    }

    /// The stacks in about this many nodes and buckets at most. The rarest stacks lose the frames
    /// before their leaves, and then slots grow. No weight is lost.
    pub fn stacks_within(&self, most_nodes: usize, most_buckets: usize) -> PrunedStacks {
        let pruner = Pruner {
            tree: self.stacks.tree(),
            buckets: &self.buckets,
            event_periods: self.events.iter().map(|it| it.weight.period).collect(),
            pruned_frame: self.frames.pruned,
        };
        pruner.within(most_nodes, most_buckets)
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
            let frames = keys.iter().filter_map(|key| match key.get(row) {
                Value::Null => None,
                Value::Text("") => Some(UNKNOWN.to_owned()),
                value => Some(value.to_string()),
            });
            let frames = frames.map(|text| self.frames.plain(Label::plain(text))).collect();
            self.roots.push((self.events[event].is_wanted.then_some(event), frames));
        }
        Ok(())
    }
}
