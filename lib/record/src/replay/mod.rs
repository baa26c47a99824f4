//! Applies records in time order, and gives a row for each sample and each loss.

mod frames;
mod jit;
mod maps;
mod objects;
pub(crate) mod resolve;
mod rows;
mod stacks;
mod tasks;
mod waiting;

use std::fs::File;
use std::ops::Range;

use arrow_array::RecordBatch;
use foldhash::HashMap;
use perfpipe_binary::{ObjectId, UnwindTables};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::stack::Quality;

pub(crate) use self::objects::KERNEL;
use self::resolve::{Address, Resolver};
use self::rows::{Context, Row, Rows};
use self::stacks::StackBuilder;
use self::tasks::Tasks;
use self::waiting::Waiting;
use crate::format::{Cursor, Events, Header, Mmap, Mode, Sample, SideBand, Trailer, kind};
use crate::unwind::{Arch, Rules};

/// What differs between a running system and a recording: how files are known and reached.
pub trait Host {
    /// What is known about the object that is mapped from `path`, without opening it.
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId;

    /// Called when an object is first sampled, to improve its identity and keep a copy. After
    /// `false` it is called again when another process is sampled there.
    fn secure(&mut self, _id: &mut ObjectId, _pid: i32, _mapping: Range<u64>) -> bool {
        true
    }

    /// The `dso` of the kernel.
    fn kernel_name(&self) -> &'static str {
        KERNEL
    }

    /// The functions that the kernel had generated before sampling began, such as BPF programs.
    /// Asked once, when a kernel address first lies outside every mapping.
    fn generated_kernel_code(&mut self) -> Vec<(Range<u64>, String)> {
        Vec::new()
    }

    /// The path of a thread's cgroup, for a sample whose cgroup no record has named.
    fn cgroup_of(&mut self, _pid: i32, _tid: i32) -> Option<String> {
        None
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables>;
    fn open_perf_map(&mut self, pid: i32) -> Option<File>;
    fn open_jitdump(&mut self, pid: i32, path: &str) -> Option<File>;
}

/// Ties the records' clock to the columns `time` and `started`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// When the recording began. By default, at its first record that has a time.
    pub origin: Option<u64>,
    /// One moment in the records' clock, and in nanoseconds since 1970.
    pub reference: Option<(u64, u64)>,
}

/// What to make of context switches.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WaitMode {
    /// The event `off-cpu`: a row for each wait.
    OffCpu,
    /// The event `wall`: the waits, and the running time between them.
    Wall,
}

/// What a thread was doing when sampling began.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Found {
    /// On a CPU, or waiting for one.
    Runnable,
    /// Asleep, at this user address if that is known.
    Blocked(Option<u64>),
}

#[derive(Clone, Debug, Default)]
pub struct Options {
    pub waiting: Option<WaitMode>,
    /// When waits start to count, if that is after the clock's origin.
    pub began: Option<u64>,
    /// Whether rows have a `cgroup` even if their samples name none.
    pub cgroups: bool,
    pub stacks: bool,
    /// The processor that the records come from, if its stacks can be unwound.
    pub arch: Option<Arch>,
    /// How many calls the branch records hold; 32 unless told.
    pub branch_depth: Option<usize>,
    pub clock: Clock,
    /// Columns with one value for all rows.
    pub tags: Vec<(String, String)>,
    /// Whether a thread can have two counters for one event, of which one is then ignored.
    pub doubled_counters: bool,
    /// Whether the processes still run, so that their JIT files can grow.
    pub is_live: bool,
}

/// Counts of what has been applied.
#[derive(Clone, Copy, Debug, Default)]
pub struct Totals {
    pub samples: u64,
    pub lost: u64,
    pub throttled: u64,
    /// Records that were too short for their fields, or named no known event.
    pub unreadable: u64,
    /// Rows that stand for a wait, and those of them that no sample gave a place.
    pub waits: u64,
    pub unplaced_waits: u64,
}

pub struct Replay {
    options: Options,
    resolver: Resolver,
    tasks: Tasks,
    comms: Strings,
    rows: Rows,
    waiting: Waiting,
    stack: Vec<u32>,
    /// The last value of each counter that samples carry, by its id and, if inherited, thread.
    counters: HashMap<(u64, i32), u64>,
    /// Losses that rings reported, and the final counts of each event's counters.
    ring_losses: u64,
    counted_losses: HashMap<usize, u64>,
    has_overflowed: bool,
    totals: Totals,
}

impl Replay {
    /// The events decide which columns the rows have.
    pub fn new(host: Box<dyn Host>, _events: &Events, options: Options) -> Self {
        let mut replay = Self {
            resolver: Resolver::new(host, options.stacks.then(Rules::default)),
            tasks: Tasks::default(),
            comms: Strings::default(),
            rows: Rows::new(options.stacks, 0),
            waiting: Waiting::default(),
            stack: Vec::new(),
            counters: HashMap::default(),
            ring_losses: 0,
            has_overflowed: false,
            counted_losses: HashMap::default(),
            totals: Totals::default(),
            options,
        };
        replay.name_thread(0, 0, "swapper");
        replay
    }

    /// Applies one whole record, header included.
    #[inline]
    pub fn apply(&mut self, events: &Events, record: &[u8]) {
        let applied = Header::parse(record, events.endian).and_then(|header| {
            let body = Cursor::new(&record[Header::SIZE..], events.endian);
            if header.kind != kind::SAMPLE {
                return self.side_band(events, header, record, body);
            }
            let event = events.of_sample(record)?;
            self.sample(events, event, &Sample::parse(&events.list[event].attr, header, body)?);
            Some(())
        });
        self.totals.unreadable += u64::from(applied.is_none());
    }

    fn side_band(
        &mut self,
        events: &Events,
        header: Header,
        record: &[u8],
        body: Cursor,
    ) -> Option<()> {
        let trailer = Trailer::parse(events.of_side_band(record)?, body).unwrap_or_default();
        let time = trailer.time.filter(|&time| time != 0 && time != u64::MAX);
        self.options.clock.origin = self.options.clock.origin.or(time);
        match SideBand::parse(header, body)? {
            SideBand::Mmap(mmap) => self.map(&mmap),
            SideBand::Comm { pid, tid, name, exec } => {
                if exec {
                    self.tasks.exec(pid, tid);
                }
                self.name_thread(pid, tid, &name);
            }
            SideBand::Fork { existing: true, .. } | SideBand::Other => {}
            SideBand::Fork { pid, tid, parent_pid, parent_tid, .. } => {
                self.tasks.fork((pid, tid), (parent_pid, parent_tid));
            }
            SideBand::Exit { tid } => self.tasks.exit(tid, time.unwrap_or(0)),
            SideBand::Lost { id, count } => {
                self.has_overflowed = true;
                self.ring_losses = self.ring_losses.saturating_add(count);
                self.lose(events.loser(id), count, time, trailer.cpu);
            }
            // One without a time is perf's own, written at the end from a counter's total.
            SideBand::LostSamples { count } => match time {
                None => self.count_losses(events.loser(trailer.id), count),
                Some(_) => self.lose(events.loser(trailer.id), count, time, trailer.cpu),
            },
            SideBand::Throttle => self.totals.throttled += 1,
            SideBand::KernelSymbol { start, length, name, removed } => {
                self.resolver.kernel_symbol(start, length, (!removed).then_some(&name));
            }
        }
        Some(())
    }

    #[inline]
    fn sample(&mut self, events: &Events, event: usize, sample: &Sample) {
        let attr = &events.list[event].attr;
        let (pid, tid) = sample.task.unwrap_or((-1, -1));
        let thread = self.tasks.thread(pid, tid);
        if self.options.doubled_counters && !thread.listens_to(event, sample.cpu, sample.id) {
            return;
        }
        let (comm, time) = (thread.comm, self.elapsed(sample.time));
        let (resolver, process) = (&mut self.resolver, self.tasks.process(pid));
        resolver.enter(process, sample.time.unwrap_or(0));
        let leaf = match sample.ip {
            Some(ip) => resolver.frame(process, sample.mode, ip, Address::Exact),
            None => resolver.nowhere(sample.mode),
        };
        let mut quality = Quality::WHOLE;
        if self.options.stacks {
            self.stack.clear();
            self.stack.push(leaf);
            let (arch, branch_depth) = (self.options.arch, self.options.branch_depth.unwrap_or(32));
            let builder =
                StackBuilder { resolver, process, arch, branch_depth, stack: &mut self.stack };
            quality = builder.build(attr, sample);
        }
        let Sample { task, cpu, ip, .. } = *sample;
        let mut push = |event: usize, period: u64| {
            let period = period.min(i64::MAX as u64) as i64;
            let row = Row { event, count: 1, period, lost: 0, time, task, cpu, comm, ip, leaf };
            match self.options.is_live && self.resolver.met_unlisted {
                true => self.waiting.hold(pid, row, &self.stack, quality, self.resolver.now),
                false => self.rows.push(&row, Some(&self.stack), quality),
            }
            self.totals.samples += 1;
        };
        if sample.counters.is_empty() {
            return push(event, sample.period);
        }
        // The leader of a `:S` group samples for all: each member gets what it has counted since.
        for (id, value) in sample.counters.iter() {
            let key = (id, if attr.inherit { tid } else { 0 });
            let last = self.counters.insert(key, value).unwrap_or(0);
            match (events.with_id(id), value.checked_sub(last).unwrap_or(value)) {
                (None, _) => self.totals.unreadable += 1,
                (_, 0) => {}
                (Some(member), period) => push(member, period),
            }
        }
    }

    #[inline]
    fn elapsed(&mut self, time: Option<u64>) -> Option<i64> {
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
        self.tasks.thread(pid, tid).comm = self.comms.intern(name);
    }

    /// Gives the path of a cgroup, as its record does.
    pub fn name_cgroup(&mut self, _id: u64, _path: &str) {}

    /// Counts the time of a sampled thread that is older than its counters from the start.
    pub fn watch_thread(&mut self, _pid: i32, _tid: i32, _found: Found) {}

    /// Says when sampling ended, which is where [`Self::settle`] closes the open waits.
    pub fn end_at(&mut self, _time: u64) {}

    /// Adds a row for samples that were dropped.
    pub fn lose(&mut self, event: usize, count: u64, time: Option<u64>, cpu: Option<i32>) {
        let (time, leaf) = (self.elapsed(time), self.resolver.nowhere(Mode::Unknown));
        let lost = count.min(i64::MAX as u64) as i64;
        let (task, comm, ip) = (None, NONE, None);
        let row = Row { event, count: 0, period: 0, lost, time, task, cpu, comm, ip, leaf };
        self.rows.push(&row, None, Quality::WHOLE);
        self.totals.lost = self.totals.lost.saturating_add(count);
    }

    /// Takes a counter's final count of its losses, which includes those that records reported.
    pub fn count_losses(&mut self, event: usize, count: u64) {
        let total = self.counted_losses.entry(event).or_default();
        *total = total.saturating_add(count);
    }

    /// Adds the rows that were held back, and rows for counted losses that no record reported: a
    /// ring only reports a loss when it has room again.
    pub fn settle(&mut self) {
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
        self.waiting.release(now, &mut self.tasks, &mut self.resolver, &mut self.rows);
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
        let (resolver, comms, tags) = (&self.resolver, &self.comms, &self.options.tags);
        self.rows.take(&Context { events, resolver, comms, started, tags })
    }
}
