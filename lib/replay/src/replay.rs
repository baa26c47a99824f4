//! Applies records in time order, and gives a row for each sample, each wait and each loss.

use arrow_array::RecordBatch;
use foldhash::HashMap;
use perfpipe_perf::{Cursor, Events, Header, Mmap, Mode, SampleId, SideBand, kind};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::stack::Quality;
use perfpipe_unwind::FrameRules;

use crate::columns::deferred::Held;
use crate::columns::optional::OptionalColumns;
use crate::columns::optional_values::Further;
use crate::columns::rows::{Context, Row, Rows};
use crate::frames::resolver::Resolver;
use crate::frames::store::Lifetime;
use crate::options::{Clock, Host, Options, Totals};
use crate::plan::{Plans, Use};
use crate::processes::cgroups::Cgroups;
use crate::processes::timeline::Phase;
use crate::processes::{Readings, Tasks};
use crate::waits::Waits;

pub struct Replay {
    pub(crate) options: Options,
    pub(crate) plans: Plans,
    pub(crate) columns: OptionalColumns,
    /// Whether there are no further columns and no waits.
    pub(crate) is_plain: bool,
    /// Whether some event's samples tell where running time goes.
    pub(crate) has_timekeeper: bool,
    pub(crate) resolver: Resolver,
    pub(crate) tasks: Tasks,
    /// Those of threads and cgroups.
    pub(crate) names: Strings,
    pub(crate) cgroups: Cgroups,
    pub(crate) waits: Waits,
    pub(crate) rows: Rows,
    pub(crate) held: Held,
    /// The stack and the further columns of the sample at hand.
    pub(crate) stack: Vec<u32>,
    pub(crate) further: Further,
    /// The last value of each counter that samples carry and no thread inherits, by its id.
    pub(crate) readings: Readings,
    /// Losses that rings reported, and the final counts of each event's counters.
    pub(crate) ring_losses: u64,
    pub(crate) counted_losses: HashMap<usize, u64>,
    pub(crate) has_overflowed: bool,
    /// The time of the latest record that is no sample, and of the last sweep.
    pub(crate) now: u64,
    pub(crate) swept: Option<u64>,
    pub(crate) totals: Totals,
    /// For each event of a live source, the periods of its samples so far.
    pub(crate) periods: Vec<u64>,
}

impl Replay {
    /// The events decide which columns the rows have.
    pub fn new(host: Box<dyn Host>, events: &Events, mut options: Options) -> Self {
        let plans = Plans::new(events, options.waiting);
        let own = || OptionalColumns::of(events, plans.waiting, true);
        let mut columns = options.columns.take().unwrap_or_else(own);
        columns.cgroup |= options.cgroups;
        let is_plain = columns.is_empty() && plans.waiting.is_none();
        let lifetime = match is_plain && !options.stacks && !options.is_live {
            true => Lifetime::Batch,
            false => Lifetime::Lasting,
        };
        let mut replay = Self {
            is_plain,
            has_timekeeper: plans.list.iter().any(|plan| plan.purpose == Use::Running),
            resolver: Resolver::new(host, lifetime, options.stacks.then(FrameRules::default)),
            tasks: Tasks::default(),
            names: Strings::default(),
            cgroups: Cgroups::default(),
            waits: Waits::default(),
            rows: Rows::new(options.stacks, !columns.is_empty(), 0),
            held: Held::default(),
            stack: Vec::new(),
            further: Further::default(),
            readings: Readings::default(),
            ring_losses: 0,
            has_overflowed: false,
            counted_losses: HashMap::default(),
            now: 0,
            swept: None,
            totals: Totals::default(),
            periods: vec![0; if options.has_unsampled { events.list.len() } else { 0 }],
            options,
            plans,
            columns,
        };
        replay.name_thread(0, 0, "swapper");
        replay
    }

    /// Applies one whole record, header included.
    #[inline]
    pub fn apply(&mut self, events: &Events, record: &[u8]) {
        let applied = match Header::parse(record, events.endian) {
            Some(header) if header.kind == kind::SAMPLE => {
                self.sample(events, header.mode(), record)
            }
            _ => self.side_band(events, record),
        };
        self.totals.unreadable += u64::from(applied.is_none());
    }

    #[inline(never)]
    fn side_band(&mut self, events: &Events, record: &[u8]) -> Option<()> {
        let header = Header::parse(record, events.endian)?;
        let body = Cursor::new(&record[Header::SIZE..], events.endian);
        let trailer = SampleId::parse(events.of_side_band(record)?, body).unwrap_or_default();
        let time = trailer.time.filter(|&time| time != 0 && time != u64::MAX);
        self.options.clock.origin = self.options.clock.origin.or(time);
        self.now = time.unwrap_or(self.now);
        match SideBand::parse(header, body)? {
            SideBand::Mmap(mmap) => self.map(&Mmap { time: time.unwrap_or(0), ..mmap }),
            SideBand::Comm { pid, tid, name, exec } => {
                if exec {
                    // One that is not the leader has taken its id, and has no exit under its own.
                    for sibling in self.tasks.siblings(pid, tid) {
                        self.end_life(sibling, time);
                    }
                    self.tasks.exec(pid, tid);
                    time.inspect(|&time| self.resolver.host.note_start(pid, time));
                    self.begin_life((pid, tid), Phase::Started, time);
                }
                self.name_thread(pid, tid, &name);
            }
            SideBand::Fork { existing: true, .. } | SideBand::Other => {}
            SideBand::Fork { pid, tid, parent_pid, parent_tid, .. } => {
                self.tasks.fork((pid, tid), (parent_pid, parent_tid));
                if let Some(time) = time.filter(|_| pid != parent_pid) {
                    self.resolver.host.note_start(pid, time);
                }
                if time.is_some() {
                    self.begin_life((pid, tid), Phase::Born, time);
                }
            }
            SideBand::Exit { tid, .. } => self.end_life(tid, time),
            SideBand::Switch { .. } if self.plans.waiting.is_none() => {}
            SideBand::Switch { leaves, preempted } => self.switch(&trailer, leaves, preempted),
            SideBand::Cgroup { id, path } => self.name_cgroup(id, &path),
            SideBand::Lost { id, count } => {
                self.has_overflowed = true;
                self.cut_waits(trailer.cpu, self.now);
                self.ring_losses = self.ring_losses.saturating_add(count);
                self.lose(events.event_for_loss(id), count, time, trailer.cpu);
            }
            // One without a time is perf's own, written at the end from a counter's total.
            SideBand::LostSamples { count } => match time {
                None => self.count_losses(events.event_for_loss(trailer.id), count),
                Some(_) => self.lose(events.event_for_loss(trailer.id), count, time, trailer.cpu),
            },
            SideBand::Throttle => self.totals.throttled += 1,
            SideBand::KernelSymbol { start, length, name, removed } => {
                self.resolver.kernel_symbol(start, length, (!removed).then_some(&name));
            }
        }
        Some(())
    }

    #[inline]
    pub(crate) fn elapsed(&mut self, time: Option<u64>) -> Option<i64> {
        Some(time?.saturating_sub(*self.options.clock.origin.get_or_insert(time?)) as i64)
    }

    /// Adds a mapping, as its record does.
    pub fn map(&mut self, mmap: &Mmap) {
        match mmap.mode {
            Mode::Kernel => self.resolver.map_kernel(mmap),
            Mode::Guest | Mode::GuestUser | Mode::Hypervisor => {}
            Mode::User | Mode::Unknown => {
                self.resolver.map_user(self.tasks.process(mmap.pid), mmap)
            }
        }
    }

    pub fn name_thread(&mut self, pid: i32, tid: i32, name: &str) {
        self.tasks.thread(pid, tid).comm = self.names.intern(name);
    }

    /// Adds a row for samples that were dropped.
    pub fn lose(&mut self, event: usize, count: u64, time: Option<u64>, cpu: Option<i32>) {
        let (time, leaf) = (self.elapsed(time), self.resolver.nowhere(Mode::Unknown));
        let lost = count.min(i64::MAX as u64) as i64;
        let (event, task, comm, ip) = (self.charged(event), None, NONE, None);
        let row = Row { event, count: 0, period: 0, lost, time, task, cpu, comm, ip, leaf };
        self.rows.push(&row, None, Quality::COMPLETE, &Further::default());
        self.totals.lost = self.totals.lost.saturating_add(count);
    }

    /// Adds a row for a part of the event's period that no sample stands for.
    pub fn add_unsampled(&mut self, event: usize, period: u64, time: u64) {
        self.lose(event, 0, Some(time), None);
        self.rows.set_unsampled(period.min(i64::MAX as u64) as i64);
    }

    /// For each event, the periods of its samples so far.
    pub fn periods(&self) -> &[u64] {
        &self.periods
    }

    /// Takes a counter's final count of its losses, which includes those that records reported.
    pub fn count_losses(&mut self, event: usize, count: u64) {
        let total = self.counted_losses.entry(event).or_default();
        *total = total.saturating_add(count);
    }

    /// Adds the waits that are open, the rows that were held back, and rows for counted losses
    /// that no record reported: a ring only reports a loss when it has room again.
    pub fn settle(&mut self) {
        self.settle_knowing(false);
    }

    /// Like [`Self::settle`], for one who may know that the rings had room at the end. Some kernels
    /// count samples as lost even so, and the counters' totals are then no sign of missing switches.
    pub fn settle_knowing(&mut self, had_room: bool) {
        let counted = self.counted_losses.values().fold(0, |sum: u64, it| sum.saturating_add(*it));
        self.settle_waits(had_room || counted <= self.ring_losses);
        self.next_round(u64::MAX);
        let mut counted: Vec<(usize, u64)> = self.counted_losses.drain().collect();
        counted.sort_unstable();
        for (event, count) in counted {
            let reported = count.min(self.ring_losses);
            self.ring_losses -= reported;
            if count > reported {
                self.lose(event, count - reported, None, None);
            }
        }
    }

    /// Says that time has passed, so that JIT files are read again where they are needed.
    pub fn next_round(&mut self, now: u64) {
        self.resolver.round += 1;
        self.held.release(now, &mut self.tasks, &mut self.resolver, &mut self.rows);
    }

    /// Says that a ring has overflowed whose losses another replay counts.
    pub fn note_overflow(&mut self) {
        self.has_overflowed = true;
    }

    /// The processes whose records of new mappings and names may have been lost, if a ring has
    /// overflowed since the last call.
    pub fn take_doubtful(&mut self) -> Option<Vec<i32>> {
        std::mem::take(&mut self.has_overflowed).then(|| self.tasks.pids().collect())
    }

    pub fn totals(&self) -> Totals {
        self.totals
    }

    pub fn has_rows(&self) -> bool {
        self.rows.len() > 0
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows.is_full()
    }

    /// The rows since the last call.
    pub fn take_batch(&mut self, events: &Events) -> RecordBatch {
        let Clock { origin, reference } = self.options.clock;
        let started = origin.zip(reference).map(|(origin, (then, wall))| {
            wall.wrapping_add(origin.wrapping_sub(then)) as i64 / 1000
        });
        let (resolver, plans, columns) = (&self.resolver, &self.plans, &self.columns);
        let (names, tags, has_unsampled) =
            (&self.names, &self.options.tags, self.options.has_unsampled);
        let batch = self.rows.take(&Context {
            events,
            resolver,
            plans,
            columns,
            names,
            started,
            tags,
            has_unsampled,
        });
        self.resolver.frames.end_batch();
        if self.options.is_live {
            self.sweep_if_due();
        }
        batch
    }
}
