//! From a sample record to its rows.

use perfpipe_perf::sample_type::READ;
use perfpipe_perf::{Attr, Cursor, Events, Header, Mode, Sample, capture_of, kind};
use perfpipe_runtimes::Occasion;
use perfpipe_table::branches::Branch;
use perfpipe_table::stack::Quality;
use perfpipe_unwind::AddressKind;

use crate::columns::leaf_sums::LeafKey;
use crate::columns::row::{OptionalValues, Row, Scalars, saturate};
use crate::columns::syscalls::syscall_abi;
use crate::context::Context;
use crate::frames::resolver::Resolver;
use crate::heap::{self, Block};
use crate::options::Options;
use crate::parallelism::RunningThreads;
use crate::plan::{ALLOCATED, EventPlans, SampleUse, WAITING};
use crate::processes::task::{CounterReadings, Process};
use crate::processes::timeline::{State, SwitchOut};
use crate::stacks::{StackBuilder, Stacks};
use crate::waits::sched_switch::{SchedSwitch, SchedWaking};
use crate::waits::{BlockedStack, Waits, Waker};

pub(crate) struct Samples {
    pub plans: EventPlans,
    /// For each event of a live source, the periods of its samples so far.
    pub periods: Vec<u64>,
    /// Those of the counters that no thread inherits.
    readings: CounterReadings,
    pub stacks: Stacks,
    /// `None` unless the columns of latency are wanted.
    pub running: Option<RunningThreads>,
    /// The stack and the optional values of the sample at hand.
    stack: Vec<u32>,
    optional: OptionalValues,
    /// Whether there are no optional columns and no waits.
    is_plain: bool,
    options: Options,
}

/// A sample whose record does not tell all, or not in the usual fields.
pub(crate) struct AmendedSample<'a> {
    pub event: usize,
    /// The event's, but for what it says about call chains.
    pub attr: Attr,
    pub sample: Sample<'a>,
    /// Whether the recording lacks the outer frames of its chain.
    pub is_truncated: bool,
}

impl<'a> AmendedSample<'a> {
    /// As yet unchanged. `None` if the record is no sample, or is damaged.
    pub fn read(events: &Events, record: &'a [u8]) -> Option<Self> {
        let header = Header::parse(record, events.endian).filter(|it| it.kind == kind::SAMPLE)?;
        let (event, mut sample) = (events.of_sample(record)?, Sample::new(header.mode()));
        let attr = events.list[event].attr.clone();
        sample.read(&attr, Cursor::new(&record[Header::SIZE..], events.endian))?;
        Some(Self { event, attr, sample, is_truncated: false })
    }
}

#[inline]
fn with_period(row: Row, period: u64) -> Row {
    Row { period: saturate(period), ..row }
}

impl Samples {
    pub fn new(plans: EventPlans, is_plain: bool, options: Options) -> Self {
        Self {
            periods: vec![0; if options.has_unsampled { plans.list.len() } else { 0 }],
            plans,
            readings: CounterReadings::default(),
            stacks: Stacks::new(&options),
            running: options.latency.then(RunningThreads::default),
            stack: Vec::new(),
            optional: OptionalValues::default(),
            is_plain,
            options,
        }
    }

    /// `None` if the record is damaged. A sample that needs nothing but its leaf ends here.
    #[inline(always)]
    pub fn apply(
        &mut self,
        context: &mut Context,
        waits: &mut Option<Waits>,
        events: &Events,
        mode: Mode,
        record: &[u8],
    ) -> Option<()> {
        let event = events.of_sample(record)?;
        let attr = &events.list[event].attr;
        if !self.options.is_flat(self.is_plain) || attr.has(READ) {
            return self.apply_in_full(context, waits, events, event, mode, record);
        }
        // No function is given this sample, so it stays in registers and unused fields cost nothing.
        let mut sample = Sample::new(mode);
        sample.read(attr, Cursor::new(&record[Header::SIZE..], events.endian))?;
        if self.options.sums_by_leaf && add_to_sums(context, event, &sample) {
            return Some(());
        }
        let no_stack = |_: &mut Resolver, _: &mut Process, _: &mut u32| Quality::COMPLETE;
        if let Some((row, quality)) = resolve_row(context, &self.options, event, &sample, no_stack)
        {
            context.batch.push(&with_period(row, sample.period), None, quality, &self.optional);
        }
        Some(())
    }

    #[inline(never)]
    fn apply_in_full(
        &mut self,
        context: &mut Context,
        waits: &mut Option<Waits>,
        events: &Events,
        event: usize,
        mode: Mode,
        record: &[u8],
    ) -> Option<()> {
        let (attr, mut sample) = (&events.list[event].attr, Sample::new(mode));
        sample.read(attr, Cursor::new(&record[Header::SIZE..], events.endian))?;
        if context.resolver.has_found_runtime {
            sample.capture = capture_of(record, events.endian);
        }
        let known = self.options.lacks_stacks.then_some(Quality::NOT_RECORDED);
        self.add_sample(context, waits, events, (event, attr), &sample, known)
    }

    /// Like [`Self::apply`], for a sample that has been read already.
    #[inline(never)]
    pub fn apply_amended(
        &mut self,
        context: &mut Context,
        waits: &mut Option<Waits>,
        events: &Events,
        amended: &AmendedSample,
    ) -> Option<()> {
        let AmendedSample { event, attr, sample, is_truncated } = amended;
        let known = is_truncated.then_some(Quality::NOT_RECORDED);
        self.add_sample(context, waits, events, (*event, attr), sample, known)
    }

    /// Unwinds the stack of a thread that is still in the wait during which it was read.
    pub fn add_blocked_stack(&mut self, context: &mut Context, reading: &BlockedStack) {
        let ((attr, sample), tid) = (reading.as_sample(self.options.arch), reading.task.1);
        if Waits::is_blocked(context, tid)
            && let Some((row, quality)) = self.resolve(context, (WAITING, &attr), &sample, None)
        {
            let (is_unlisted, read_at) = (self.is_unlisted(context), reading.times[1]);
            let at = SwitchOut {
                ip: row.ip,
                leaf: row.leaf,
                quality,
                state: None,
                is_unlisted,
                read_at,
            };
            Waits::set_stack(context, tid, (at, &self.stack));
        }
    }

    /// Unwinds the stack of an allocation of this size, from the caller of the allocator on.
    pub fn resolve_block(
        &mut self,
        context: &mut Context,
        event: &perfpipe_heap::Event,
        size: u64,
    ) -> Option<Block> {
        let (attr, sample) = heap::as_sample(event, self.options.arch)?;
        let (row, quality) = self.resolve(context, (ALLOCATED, &attr), &sample, None)?;
        let object = |id: u32| context.resolver.frames.get(id).0.mapped.map(|it| it.object);
        let library = object(*self.stack.first()?);
        let first = self.stack.iter().position(|&id| object(id) != library).unwrap_or(0);
        let stack = self.stack[first..].to_vec();
        let (row, scalars) = (
            Row { leaf: stack[0], ip: self.stacks.caller_address(first).or(row.ip), ..row },
            context.thread_values(event.task, None),
        );
        Some(Block { row, stack, quality, scalars, time: event.time, size })
    }

    /// Takes a sample of the scheduler's tracepoints. Most wake-ups are of threads that are not
    /// sampled, and their stacks are never unwound.
    #[inline(never)]
    fn add_for_wakers(
        &mut self,
        context: &mut Context,
        waits: &mut Waits,
        events: &Events,
        (event, attr): (usize, &Attr),
        sample: &Sample,
    ) -> Option<()> {
        let (plan, raw) = (&self.plans.list[event], Cursor::new(sample.raw, events.endian));
        let (task, time) = sample.task.zip(sample.time)?;
        if plan.purpose == SampleUse::SwitchState {
            waits.note_state(context, task, &SchedSwitch::parse(plan.format.as_ref(), raw));
            return Some(());
        }
        let fields = SchedWaking::parse(plan.format.as_ref(), raw)?;
        let Some(woken) = waits.find_thread(context, fields.thread) else { return Some(()) };
        let has_waker =
            !fields.is_in_interrupt && task.1 > 0 && Waits::is_blocked(context, woken.1);
        let row = has_waker.then(|| self.resolve(context, (event, attr), sample, None)).flatten();
        // A lone frame of the scheduler's would say nothing.
        let stack = if sample.chain.is_empty() { &[] } else { &self.stack[..] };
        waits.wake(context, woken, time, row.map(|(row, _)| Waker { task, comm: row.comm, stack }));
        Some(())
    }

    /// The sample's row, and its stack in `self.stack`. `known` is the quality of the stack, if its
    /// frames cannot show that.
    #[inline(always)]
    fn resolve(
        &mut self,
        context: &mut Context,
        (event, attr): (usize, &Attr),
        sample: &Sample,
        known: Option<Quality>,
    ) -> Option<(Row, Quality)> {
        let has_stacks = self.options.stacks;
        let (stack, stacks, plans) = (&mut self.stack, &mut self.stacks, &self.plans);
        resolve_row(context, &self.options, event, sample, |resolver, process, leaf| {
            if !has_stacks && process.runtimes.is_empty() {
                return Quality::COMPLETE;
            }
            stack.clear();
            if let Some(quality) = known.filter(|_| sample.chain.is_empty()) {
                return quality;
            }
            stack.push(*leaf);
            let mut builder = StackBuilder { resolver, process, stacks, stack };
            let built =
                if has_stacks { builder.build(event, attr, sample) } else { Quality::COMPLETE };
            let mut quality = known.unwrap_or(built);
            if !builder.process.runtimes.is_empty() {
                let purpose =
                    if event == WAITING { SampleUse::SwitchOut } else { plans.purpose(event) };
                quality = builder.merge_runtimes(for_runtimes(sample, purpose), quality);
                *leaf = stack[0];
                stack.truncate(if has_stacks { usize::MAX } else { 0 });
            }
            quality
        })
    }

    #[inline(always)]
    fn add_sample(
        &mut self,
        context: &mut Context,
        waits: &mut Option<Waits>,
        events: &Events,
        (event, attr): (usize, &Attr),
        sample: &Sample,
        known: Option<Quality>,
    ) -> Option<()> {
        if let Some(waits) = waits
            && matches!(self.plans.purpose(event), SampleUse::SwitchState | SampleUse::Waking)
        {
            return self.add_for_wakers(context, waits, events, (event, attr), sample);
        }
        let Some((row, quality)) = self.resolve(context, (event, attr), sample, known) else {
            // The kernel's total includes what the duplicate counter counted.
            self.add_period(event, sample.period);
            return Some(());
        };
        if self.is_plain && sample.counters.is_empty() {
            self.add_row(context, row, sample.period, quality);
            return Some(());
        }
        self.add_rows_by_plan(context, waits, events, sample, row, quality)
    }

    #[inline(always)]
    fn add_period(&mut self, event: usize, period: u64) {
        if let Some(sum) = self.periods.get_mut(event) {
            *sum = sum.saturating_add(period);
        }
    }

    /// Whether the sample at hand is in code that a jitdump may yet list.
    #[inline(always)]
    fn is_unlisted(&self, context: &Context) -> bool {
        self.options.is_live && context.resolver.saw_unlisted
    }

    #[inline(always)]
    fn add_row(&mut self, context: &mut Context, row: Row, period: u64, quality: Quality) {
        self.add_period(row.event, period);
        let row = with_period(row, period);
        if self.is_unlisted(context) {
            context.batch.defer(row, &self.stack, quality, &self.optional, context.resolver.now);
        } else {
            let stack = Some(&*self.stack).filter(|it| !it.is_empty());
            context.batch.push(&row, stack, quality, &self.optional);
        }
    }

    /// For a sample that has optional values or counter values, or that may tell of a wait.
    #[inline(never)]
    fn add_rows_by_plan(
        &mut self,
        context: &mut Context,
        waits: &mut Option<Waits>,
        events: &Events,
        sample: &Sample,
        row: Row,
        quality: Quality,
    ) -> Option<()> {
        if self.plans.list.len() < events.list.len() {
            self.plans = EventPlans::new(events, self.plans.waiting);
        }
        let attr = &events.list[row.event].attr;
        self.read_optional_values(context, attr, row.event, sample)?;
        if let Some(waits) = waits {
            waits.record_time(sample.cpu, sample.time);
        }
        let plan = &self.plans.list[row.event];
        match (plan.purpose, waits) {
            (SampleUse::SwitchOut, Some(waits)) => {
                let raw = Cursor::new(sample.raw, events.endian);
                let fields = SchedSwitch::parse(plan.format.as_ref(), raw);
                let (state, is_unlisted) = (fields.state, self.is_unlisted(context));
                let at = SwitchOut {
                    ip: row.ip,
                    leaf: row.leaf,
                    quality,
                    state,
                    is_unlisted,
                    read_at: 0,
                };
                waits.switch_out(context, &self.plans, sample, fields, (at, &self.stack));
            }
            (SampleUse::RunningTime, Some(waits)) => {
                if let Some(length) = waits.running_time(context, attr, sample) {
                    self.optional.scalars.state = Some(State::Running);
                    self.optional.scalars.is_uninterruptible = Some(false);
                    self.add_row(context, Row { event: WAITING, ..row }, length, quality);
                    self.optional.scalars.state = None;
                }
            }
            _ if sample.counters.is_empty() => self.add_row(context, row, sample.period, quality),
            _ => {}
        }
        // The leader of a `:S` group samples for all: each member gets what it has counted since.
        for (id, value) in sample.counters.iter() {
            let readings = match sample.task.filter(|_| attr.inherit) {
                Some((pid, tid)) => &mut context.processes.thread(pid, tid).readings,
                None => &mut self.readings,
            };
            let last = readings.insert(id, value).unwrap_or(0);
            let (event, period) = (events.with_id(id)?, value.checked_sub(last).unwrap_or(value));
            if period > 0 && self.plans.purpose(event) == SampleUse::Rows {
                self.add_row(context, Row { event, ..row }, period, quality);
            }
        }
        Some(())
    }

    fn read_optional_values(
        &mut self,
        context: &mut Context,
        attr: &Attr,
        event: usize,
        sample: &Sample,
    ) -> Option<()> {
        let (task, tail) = (sample.task.unwrap_or((-1, -1)), sample.tail(attr)?);
        let of_thread = context.thread_values(task, tail.cgroup);
        let (resolver, process) = (&mut context.resolver, context.processes.process(task.0));
        let (plan, columns, optional) =
            (&self.plans.list[event], &context.batch.columns, &mut self.optional);
        // Only in a fault is 0 an address.
        let has_address = columns.data && plan.has_address && (sample.addr != 0 || attr.is_fault());
        let address = has_address.then_some(sample.addr);
        let is_traced = plan.format.is_some() && plan.purpose == SampleUse::Rows;
        optional.scalars = Scalars {
            address,
            location: address
                .and_then(|address| resolver.locate_data(process, sample.mode, address)),
            weight: tail.weight.filter(|_| plan.has_weight).and_then(|it| it.try_into().ok()),
            source: tail.source.filter(|_| plan.has_source),
            has_branches: columns.branches && plan.has_branches,
            traced: is_traced.then_some(event as u32),
            abi: syscall_abi(plan, self.options.arch, process),
            parallelism: self.running.as_mut().map(|it| it.at_sample(sample.cpu, task.1)),
            ..of_thread
        };
        optional.raw.clear();
        optional.raw.extend_from_slice(if is_traced { sample.raw } else { &[] });
        optional.branches.clear();
        if optional.scalars.has_branches {
            let mut frame = |address| {
                let mode = resolver.kernel.mode_of(sample.mode, address);
                resolver.frame(process, mode, address, AddressKind::Exact)
            };
            optional.branches.extend(sample.branch_entries().map(|entry| Branch {
                from: frame(entry.from),
                to: frame(entry.to),
                mispredicted: entry.mispredicted,
                cycles: entry.cycles,
            }));
        }
        Some(())
    }
}

pub(crate) fn for_runtimes<'a>(
    sample: &Sample<'a>,
    purpose: SampleUse,
) -> perfpipe_runtimes::Sample<'a> {
    let occasion = match purpose {
        SampleUse::SwitchOut | SampleUse::SwitchState => Occasion::Waiting,
        SampleUse::Waking => Occasion::Waking,
        SampleUse::Rows | SampleUse::RunningTime => Occasion::Running,
    };
    let (tid, time) = (sample.task.map_or(-1, |task| task.1), sample.time.unwrap_or(0));
    perfpipe_runtimes::Sample { tid, time, capture: sample.capture, occasion }
}

/// The row without its period, and what `build_stack` made of its leaf, which it may replace. `None` if the sample is
/// from a duplicate counter.
#[inline(always)]
fn resolve_row(
    Context { processes, resolver, batch, .. }: &mut Context,
    options: &Options,
    event: usize,
    sample: &Sample,
    build_stack: impl FnOnce(&mut Resolver, &mut Process, &mut u32) -> Quality,
) -> Option<(Row, Quality)> {
    let Sample { task, cpu, ip, mode, .. } = *sample;
    let (pid, tid) = task.unwrap_or((-1, -1));
    if options.has_duplicate_counters
        && !processes.thread(pid, tid).accepts_counter(event, cpu, sample.id)
    {
        return None;
    }
    let (comm, time) = (processes.comm(pid, tid), batch.clock.elapsed(sample.time));
    let process = processes.process(pid);
    resolver.enter(process, sample.time.unwrap_or(0));
    let mut leaf = match ip {
        Some(ip) => resolver.leaf(process, mode, ip),
        None => resolver.unmapped_frame(mode),
    };
    let quality = build_stack(resolver, process, &mut leaf);
    let row = Row { event, count: 1, period: 0, lost: 0, time, task, cpu, comm, ip, leaf };
    Some((row, quality))
}

/// Tells whether the sample has an address to be summed by.
#[inline(always)]
fn add_to_sums(
    Context { processes, resolver, batch, .. }: &mut Context,
    event: usize,
    sample: &Sample,
) -> bool {
    let Sample { task, ip, mode, .. } = *sample;
    let period = saturate(sample.period);
    let (pid, tid) = task.unwrap_or((-1, -1));
    let (comm, process) = (processes.comm(pid, tid), processes.process(pid));
    resolver.enter(process, sample.time.unwrap_or(0));
    let Some((address, version)) = ip.zip(resolver.version(process, mode)) else { return false };
    let time = batch.clock.elapsed(sample.time);
    batch.push_summed(LeafKey { address, version, comm, event: event as u32 }, period, || {
        let (leaf, is_lasting) = resolver.look_up(process, mode, address, AddressKind::Exact);
        (
            Row { event, count: 1, period, lost: 0, time, task, cpu: None, comm, ip, leaf },
            is_lasting,
        )
    });
    true
}
