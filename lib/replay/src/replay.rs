//! Applies records in time order, and gives a row for each sample, each wait and each loss.

use std::time::Duration;

use arrow_array::RecordBatch;
use perfpipe_heap::EventKind;
use perfpipe_perf::sample_type::STACK_USER;
use perfpipe_perf::{
    Cursor, Events, Header, Mmap, Mode, Sample, SampleId, SideBand, capture_of, kind,
};
use perfpipe_table::intern::NONE;
use perfpipe_unwind::FrameRules;

use crate::columns::batch::BatchBuilder;
use crate::columns::optional::OptionalColumns;
use crate::context::Context;
use crate::frames::resolver::Resolver;
use crate::frames::store::FrameLifetime;
use crate::heap::Heap;
use crate::host::Host;
use crate::losses::Losses;
use crate::options::Options;
use crate::plan::{ALLOCATED, EventPlans, SampleUse, WAITING};
use crate::processes::Processes;
use crate::processes::timeline::Phase;
use crate::samples::{AmendedSample, Samples, for_runtimes};
use crate::sweep::Sweeper;
use crate::totals::Totals;
use crate::waits::{BlockedStack, InitialState, Waits};

/// Hands each record to the part that it is for.
pub struct Replay {
    context: Context,
    samples: Samples,
    /// `None` unless waits are wanted.
    waits: Option<Waits>,
    losses: Losses,
    /// `None` unless the source is live.
    sweeper: Option<Sweeper>,
    /// Whether samples can come any time after their process has exited.
    keeps_exited: bool,
    /// The time of the latest side-band record.
    now: u64,
    throttled: u64,
    unreadable: u64,
}

impl Replay {
    /// The events decide which columns the rows have.
    pub fn new(host: Box<dyn Host>, events: &Events, mut options: Options) -> Self {
        let plans = EventPlans::new(events, options.waiting);
        let own = || OptionalColumns::of(events, plans.waiting, true);
        let mut columns = options.columns.take().unwrap_or_else(own);
        columns.cgroup |= options.cgroups;
        columns.ppid |= options.ppid || options.cmdline;
        columns.cmdline |= options.cmdline;
        columns.latency |= options.latency;
        columns.heap |= options.heap_interval.is_some();
        let is_plain = columns.is_empty() && plans.waiting.is_none();
        let lifetime = match options.is_flat(is_plain) {
            true => FrameLifetime::Batch,
            false => FrameLifetime::UntilSweep,
        };
        let has_copies = events.list.iter().any(|it| it.attr.has(STACK_USER) || it.is_for_waits);
        let rules = options.stacks.then(|| FrameRules::new(has_copies || columns.heap));
        let mut context = Context {
            processes: Processes::default(),
            resolver: Resolver::new(host, lifetime, rules, &options),
            batch: BatchBuilder::new(columns, &options),
            heap: options.heap_interval.map(Heap::new),
        };
        context.processes.name_thread(0, 0, "swapper");
        let keeps_exited = events.has_off_cpu();
        Self {
            context,
            waits: options.waiting.map(|_| Waits::new(&plans, &options)),
            losses: Losses::default(),
            sweeper: (options.is_live && !keeps_exited).then(Sweeper::default),
            keeps_exited,
            samples: Samples::new(plans, is_plain, options),
            now: 0,
            throttled: 0,
            unreadable: 0,
        }
    }

    /// Applies one record, header included.
    #[inline(always)]
    pub fn apply(&mut self, events: &Events, record: &[u8]) {
        let applied = match Header::parse(record, events.endian) {
            Some(header) if header.kind == kind::SAMPLE => self.samples.apply(
                &mut self.context,
                &mut self.waits,
                events,
                header.mode(),
                record,
            ),
            _ => self.apply_side_band(events, record),
        };
        self.unreadable += u64::from(applied.is_none());
    }

    /// Whether any process has had a language runtime, so that [`Self::observe`] is of use.
    pub fn has_runtimes(&self) -> bool {
        self.context.resolver.has_found_runtime
    }

    /// Shows runtimes a fork that has just left its ring, before the samples that came with it.
    pub fn observe_fork(&mut self, parent: i32, child: i32) {
        self.context.processes.observe_fork(parent, child);
    }

    /// Shows runtimes a record that has just left its ring, as `Runtime::observe` describes.
    pub fn observe(
        &mut self,
        events: &Events,
        record: &[u8],
        now: Option<u64>,
    ) -> Option<Duration> {
        let header = Header::parse(record, events.endian)?;
        let body = Cursor::new(&record[Header::SIZE..], events.endian);
        let event = (header.kind == kind::SAMPLE).then(|| events.of_sample(record))??;
        let purpose = self.samples.plans.purpose(event);
        if purpose == SampleUse::SwitchState {
            return None;
        }
        let mut sample = Sample::new(header.mode());
        sample.read(&events.list[event].attr, body)?;
        sample.capture = capture_of(record, events.endian);
        let runtimes = self.context.processes.present_runtimes(sample.task?.0)?.iter_mut();
        runtimes.filter_map(|runtime| runtime.observe(for_runtimes(&sample, purpose), now)).min()
    }

    /// Shows runtimes a thread that is blocked right now.
    pub fn observe_blocked(&mut self, reading: &BlockedStack) {
        self.observe_standing(reading.task, reading.times[0]);
    }

    /// Shows runtimes a thread that has stood still since this time.
    pub fn observe_standing(&mut self, (pid, tid): (i32, i32), time: u64) {
        for runtime in
            self.context.processes.present_runtimes(pid).into_iter().flat_map(|it| it.iter_mut())
        {
            let occasion = perfpipe_runtimes::Occasion::Waiting;
            runtime.observe(
                perfpipe_runtimes::Sample { tid, time, capture: &[], occasion },
                Some(time),
            );
        }
    }

    /// Applies an allocation or a free. The records up to its time have been applied.
    pub fn apply_heap(&mut self, event: &perfpipe_heap::Event) {
        let (address, block) = match event.kind {
            EventKind::Allocation { address, size, .. } => {
                (address, self.samples.resolve_block(&mut self.context, event, size))
            }
            EventKind::Release { address } => (address, None),
            EventKind::Start { .. } => return,
        };
        let Context { heap: Some(heap), batch, .. } = &mut self.context else { return };
        match block {
            Some(block) => heap.allocate(batch, (event.task.0, address), block),
            None => heap.release(batch, (event.task.0, address), event.time),
        }
    }

    /// Adds rows for the blocks that were never freed, and for `lost` messages. Tells whether that is
    /// done, which a full batch prevents.
    pub fn finish_heap(&mut self, lost: u64) -> bool {
        let is_done = self.end_blocks(None, None);
        if is_done && lost > 0 {
            self.add_lost(ALLOCATED, lost, None, None);
        }
        is_done
    }

    fn end_blocks(&mut self, pid: Option<i32>, freed_at: Option<u64>) -> bool {
        let Context { heap, batch, .. } = &mut self.context;
        heap.as_mut().is_none_or(|heap| heap.end(batch, pid, freed_at))
    }

    /// Gives an open wait its stack. The records up to the start of the reading have been applied,
    /// and no later ones.
    pub fn add_blocked_stack(&mut self, reading: &BlockedStack) {
        self.samples.add_blocked_stack(&mut self.context, reading);
    }

    /// Applies a sample in place of its record. `None` stands for a damaged one.
    pub(crate) fn apply_amended(&mut self, events: &Events, sample: Option<AmendedSample>) {
        let (context, waits) = (&mut self.context, &mut self.waits);
        let applied = sample.and_then(|it| self.samples.apply_amended(context, waits, events, &it));
        self.unreadable += u64::from(applied.is_none());
    }

    /// Takes the time of a sample that is applied later, since it may be the recording's first.
    pub(crate) fn note_time(&mut self, time: Option<u64>) {
        self.context.batch.clock.elapsed(time);
    }

    /// The process of a thread that a record has named.
    pub(crate) fn process_of(&mut self, tid: i32) -> Option<i32> {
        self.context.processes.find_thread(tid).map(|thread| thread.pid)
    }

    /// `None` if the record is damaged.
    #[inline(never)]
    fn apply_side_band(&mut self, events: &Events, record: &[u8]) -> Option<()> {
        let header = Header::parse(record, events.endian)?;
        let body = Cursor::new(&record[Header::SIZE..], events.endian);
        let sample_id = SampleId::parse(events.of_side_band(record)?, body).unwrap_or_default();
        let (time, cpu) =
            (sample_id.time.filter(|&time| time != 0 && time != u64::MAX), sample_id.cpu);
        let context = &mut self.context;
        let side_band = SideBand::parse(header, body)?;
        // simpleperf dates a mapping of JIT code by its compilation, which can be hours ago.
        if !matches!(side_band, SideBand::Mmap(_)) {
            context.batch.clock.origin = context.batch.clock.origin.or(time);
        }
        self.now = time.unwrap_or(self.now);
        match side_band {
            SideBand::Mmap(mmap) => self.map(&Mmap { time: time.unwrap_or(0), ..mmap }),
            SideBand::Comm { pid, tid, name, exec } => {
                if exec {
                    self.exec(pid, tid, time);
                }
                self.name_thread(pid, tid, &name);
            }
            SideBand::Fork { existing: true, pid, parent_pid, .. } if pid != parent_pid => {
                self.name_parent(pid, parent_pid)
            }
            SideBand::Fork { existing: true, .. } | SideBand::Other => {}
            SideBand::Fork { pid, tid, parent_pid, parent_tid, .. } => {
                self.fork((pid, tid), (parent_pid, parent_tid), time)
            }
            SideBand::Exit { pid, tid, .. } => {
                if context.heap.is_some() && context.processes.siblings(pid, tid).is_empty() {
                    self.end_blocks(Some(pid), None);
                }
                self.samples.running.iter_mut().for_each(|running| running.exit(cpu, tid));
                self.exit(tid, time)
            }
            SideBand::Switch { leaves, preempted } => {
                if let Some((running, task)) = self.samples.running.as_mut().zip(sample_id.task) {
                    running.switch(cpu, task.1, leaves);
                }
                if let Some(waits) = &mut self.waits {
                    waits.switch(context, &self.samples.plans, &sample_id, leaves, preempted);
                }
            }
            SideBand::Cgroup { id, path } => self.name_cgroup(id, &path),
            SideBand::Lost { id, count } => {
                if let Some(waits) = &mut self.waits {
                    waits.invalidate(context, cpu, self.now);
                }
                self.samples.running.iter_mut().for_each(|running| running.invalidate(cpu));
                self.losses.add_reported(count);
                self.add_lost(events.event_for_loss(id), count, time, cpu);
            }
            // One without a time is perf's own, written at the end from a counter's total.
            SideBand::LostSamples { count } => match time {
                None => self.add_lost_total(events.event_for_loss(sample_id.id), count),
                Some(_) => self.add_lost(events.event_for_loss(sample_id.id), count, time, cpu),
            },
            SideBand::Throttle => self.throttled += 1,
            SideBand::KernelSymbol { start, length, name, removed } => {
                context.resolver.kernel_symbol(start, length, (!removed).then_some(&name));
            }
        }
        Some(())
    }

    fn fork(&mut self, task: (i32, i32), parent: (i32, i32), time: Option<u64>) {
        let Context { processes, resolver, .. } = &mut self.context;
        if let Some(process) = processes.find(parent.0).filter(|_| task.0 != parent.0) {
            resolver.prepare_fork(process);
        }
        processes.fork(task, parent, time.unwrap_or(u64::MAX));
        let Some(time) = time else { return };
        if task.0 != parent.0 {
            self.context.resolver.host.note_start(task.0, time);
        }
        if let Some(waits) = &mut self.waits {
            waits.start_thread(&mut self.context, task, Phase::Born, Some(time));
        }
    }

    fn exec(&mut self, pid: i32, tid: i32, time: Option<u64>) {
        // A thread other than the leader that calls exec takes the leader's id, and no record
        // tells of an exit under its own.
        self.end_blocks(Some(pid), time);
        for sibling in self.context.processes.siblings(pid, tid) {
            self.exit(sibling, time);
        }
        self.context.processes.exec(pid, tid);
        self.samples.stacks.forget_thread(tid);
        if let Some(time) = time {
            self.context.resolver.host.note_start(pid, time);
        }
        if let Some(waits) = &mut self.waits {
            waits.start_thread(&mut self.context, (pid, tid), Phase::Started, time);
        }
    }

    fn exit(&mut self, tid: i32, time: Option<u64>) {
        if let Some((waits, time)) = self.waits.as_mut().zip(time) {
            waits.end_thread(&mut self.context, tid, time);
        }
        // Without a time, nothing expires.
        self.context.processes.exit(tid, time.filter(|_| !self.keeps_exited).unwrap_or(0));
        self.samples.stacks.forget_thread(tid);
    }

    /// Adds a mapping, as its record does.
    pub fn map(&mut self, mmap: &Mmap) {
        let Context { processes, resolver, .. } = &mut self.context;
        match mmap.mode {
            Mode::Kernel => resolver.map_kernel(mmap),
            Mode::Guest | Mode::GuestUser | Mode::Hypervisor => {}
            Mode::User | Mode::Unknown => resolver.map_user(processes.process(mmap.pid), mmap),
        }
    }

    pub fn name_thread(&mut self, pid: i32, tid: i32, name: &str) {
        self.context.processes.name_thread(pid, tid, name);
    }

    pub fn thread_name(&mut self, pid: i32, tid: i32) -> &str {
        let name = self.context.processes.comm(pid, tid);
        if name == NONE { "" } else { self.context.processes.names.get(name) }
    }

    /// Gives a process its parent, unless the record of its fork has.
    pub fn name_parent(&mut self, pid: i32, parent: i32) {
        self.context.processes.process(pid).parent.get_or_insert(parent);
    }

    /// Gives a process its arguments, until it calls exec.
    pub fn set_command_line(&mut self, pid: i32, line: &str) {
        let processes = &mut self.context.processes;
        processes.process(pid).cmdline = Some(processes.names.intern(line));
    }

    /// Whether the process runs, or has exited so recently that it may still be sampled.
    pub fn knows_process(&self, pid: i32) -> bool {
        self.context.processes.contains(pid)
    }

    /// Gives the path of a cgroup, as its record does.
    pub fn name_cgroup(&mut self, id: u64, path: &str) {
        self.context.processes.name_cgroup(id, path);
    }

    /// Counts the waits of a thread that is older than its counters, from the start of sampling.
    pub fn watch_thread(&mut self, pid: i32, tid: i32, initial: InitialState) {
        if let Some(waits) = &mut self.waits {
            waits.watch_thread(&mut self.context, (pid, tid), initial);
        }
    }

    /// Says that switch records up to this time were dropped on their way here.
    pub fn invalidate_waits(&mut self, until: u64) {
        self.samples.running.iter_mut().for_each(|running| running.invalidate(None));
        if let Some(waits) = &mut self.waits {
            waits.invalidate(&mut self.context, None, until);
        }
    }

    /// Adds a row, up to `now`, for each open wait that has had none since `before`.
    pub fn split_open_waits(&mut self, before: u64, now: u64) {
        if let Some(waits) = &mut self.waits {
            waits.split_open(&mut self.context, before, now);
        }
    }

    /// Says when sampling ended, which is where [`Self::finish`] closes the open waits.
    pub fn end_at(&mut self, time: u64) {
        if let Some(waits) = &mut self.waits {
            waits.end = Some(time);
        }
    }

    /// Adds a row for samples that were dropped.
    pub fn add_lost(&mut self, event: usize, count: u64, time: Option<u64>, cpu: Option<i32>) {
        let leaf = self.context.resolver.unmapped_frame(Mode::Unknown);
        self.context.batch.push_lost(self.samples.plans.row_event(event), count, time, cpu, leaf);
        self.losses.total = self.losses.total.saturating_add(count);
        self.samples.stacks.interrupt();
    }

    /// Takes the stack pointer and the return address at the entry of a function that has a
    /// `%return` probe, which is about to replace that address.
    pub fn note_probed_call(&mut self, tid: i32, sp: u64, return_address: u64) {
        self.samples.stacks.note_probed_call(tid, sp, return_address);
    }

    /// How many bytes of its stack each sample since the last call needed, if it could be unwound
    /// by every means.
    pub fn take_copy_needs(&mut self) -> Vec<u32> {
        std::mem::take(&mut self.samples.stacks.needs)
    }

    /// Takes a counter's final count of its losses, which includes those that records reported.
    pub fn add_lost_total(&mut self, event: usize, count: u64) {
        self.losses.add_counted(event, count);
    }

    /// Adds a row for a part of the event's period that no sample stands for.
    pub fn add_unsampled(&mut self, event: usize, period: u64, time: u64) {
        let leaf = self.context.resolver.unmapped_frame(Mode::Unknown);
        self.context.batch.push_unsampled(self.samples.plans.row_event(event), period, time, leaf);
    }

    /// For each event, the periods of its samples so far.
    pub fn periods(&self) -> &[u64] {
        &self.samples.periods
    }

    /// Says that a ring has overflowed whose losses another replay counts.
    pub fn note_overflow(&mut self) {
        self.losses.has_overflowed = true;
    }

    /// The processes whose records of new mappings and names may have been lost, if a ring has
    /// overflowed since the last call.
    #[inline]
    pub fn take_stale_processes(&mut self) -> Option<Vec<i32>> {
        let has_overflowed = std::mem::take(&mut self.losses.has_overflowed);
        has_overflowed.then(|| self.context.processes.pids().collect())
    }

    /// Says that time has passed, so that JIT files are read again where they are needed.
    pub fn next_round(&mut self, now: u64) {
        let Context { processes, resolver, batch, .. } = &mut self.context;
        resolver.next_round();
        batch.release_deferred(now, processes, resolver);
    }

    /// Adds the waits that are open, the deferred rows, and rows for the counted losses that no
    /// record reported.
    ///
    /// `had_room` says that the rings are known to have had room at the end. Some kernels count
    /// samples as lost even so, and the counters' totals are then no sign of missing switches.
    pub fn finish(&mut self, had_room: bool) {
        if let Some(waits) = &mut self.waits {
            waits.finish(&mut self.context, had_room || self.losses.are_all_reported());
            let unfinished = waits.totals().unfinished_waits;
            if unfinished > 0 {
                self.add_lost(WAITING, unfinished, None, None);
            }
        }
        self.next_round(u64::MAX);
        for (event, count) in self.losses.take_unreported() {
            self.add_lost(event, count, None, None);
        }
    }

    pub fn totals(&self) -> Totals {
        Totals {
            samples: self.context.batch.samples,
            lost: self.losses.total,
            throttled: self.throttled,
            unreadable: self.unreadable,
            heap_peak: self.context.heap.as_ref().map_or((0, 0), |it| it.peak),
            ..self.waits.as_ref().map(Waits::totals).unwrap_or_default()
        }
    }

    pub fn has_rows(&self) -> bool {
        self.context.batch.has_rows()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.context.batch.is_full()
    }

    /// The rows since the last call.
    pub fn take_batch(&mut self, events: &Events) -> RecordBatch {
        let Context { processes, resolver, batch, .. } = &mut self.context;
        let rows = batch.take(events, &self.samples.plans, processes, resolver);
        resolver.frames.end_batch();
        let now = self.now.max(resolver.now);
        if let Some(sweeper) = &mut self.sweeper
            && sweeper.sweep_if_due(&mut self.context, now)
        {
            let processes = &mut self.context.processes;
            self.waits.iter_mut().for_each(|waits| waits.sweep(processes));
            self.samples.stacks.retain_threads(|tid| processes.find_thread(tid).is_some());
        }
        rows
    }
}
