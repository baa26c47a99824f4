//! From a sample record to its rows.

use perfpipe_perf::sample_type::READ;
use perfpipe_perf::{Attr, Cursor, Events, Header, Mode, Sample};
use perfpipe_table::branches::Branch;
use perfpipe_table::stack::Quality;
use perfpipe_unwind::AddressKind;

use crate::columns::optional_values::Facts;
use crate::columns::rows::{Row, WAITING};
use crate::columns::tracepoints::syscall_abi;
use crate::frames::resolver::Resolver;
use crate::frames::stacks::StackBuilder;
use crate::frames::store::Lifetime;
use crate::options::Options;
use crate::plan::{Plans, Use};
use crate::processes::Process;
use crate::processes::timeline::State;
use crate::replay::Replay;

#[inline]
fn weighed(row: Row, period: u64) -> Row {
    Row { period: period.min(i64::MAX as u64) as i64, ..row }
}

impl Replay {
    /// `None` if the record is damaged.
    #[inline(always)]
    pub(crate) fn sample(&mut self, events: &Events, mode: Mode, record: &[u8]) -> Option<()> {
        let event = events.of_sample(record)?;
        let attr = &events.list[event].attr;
        if self.resolver.frames.lifetime == Lifetime::Lasting || attr.has(READ) {
            return self.whole_sample(events, event, mode, record);
        }
        // No function is given this sample, so it stays in registers and unused fields cost nothing.
        let mut sample = Sample::new(mode);
        sample.read(attr, Cursor::new(&record[Header::SIZE..], events.endian))?;
        if let Some((row, quality)) = self.row(event, &sample, |_, _, _| Quality::COMPLETE) {
            self.rows.push(&weighed(row, sample.period), None, quality, &self.further);
            self.totals.samples += 1;
        }
        Some(())
    }

    #[inline(never)]
    fn whole_sample(
        &mut self,
        events: &Events,
        event: usize,
        mode: Mode,
        record: &[u8],
    ) -> Option<()> {
        let (attr, mut sample) = (&events.list[event].attr, Sample::new(mode));
        sample.read(attr, Cursor::new(&record[Header::SIZE..], events.endian))?;
        let Options { stacks, lacks_stacks, arch, branch_depth, .. } = self.options;
        let (mut stack, branch_depth) =
            (std::mem::take(&mut self.stack), branch_depth.unwrap_or(32));
        let row = self.row(event, &sample, |resolver, process, leaf| {
            if !stacks {
                return Quality::COMPLETE;
            }
            stack.clear();
            if lacks_stacks {
                return Quality { truncated: true, fault: None };
            }
            stack.push(leaf);
            StackBuilder { resolver, process, arch, branch_depth, stack: &mut stack }
                .build(attr, &sample)
        });
        self.stack = stack;
        let Some((row, quality)) = row else {
            // The second counter of a thread counts too.
            self.note_period(event, sample.period);
            return Some(());
        };
        if self.is_plain && sample.counters.is_empty() {
            self.add_row(row, sample.period, quality);
            return Some(());
        }
        self.further_sample(events, &sample, row, quality)
    }

    /// The row without its period, and what `stack` made of its leaf. `None` if another counter
    /// samples the thread too.
    #[inline(always)]
    fn row(
        &mut self,
        event: usize,
        sample: &Sample,
        stack: impl FnOnce(&mut Resolver, &mut Process, u32) -> Quality,
    ) -> Option<(Row, Quality)> {
        let Sample { task, cpu, ip, mode, .. } = *sample;
        let (pid, tid) = task.unwrap_or((-1, -1));
        if self.options.doubled_counters
            && !self.tasks.thread(pid, tid).listens_to(event, cpu, sample.id)
        {
            return None;
        }
        let (comm, time) = (self.tasks.comm(pid, tid), self.elapsed(sample.time));
        let (resolver, process) = (&mut self.resolver, self.tasks.process(pid));
        resolver.enter(process, sample.time.unwrap_or(0));
        let leaf = match ip {
            Some(ip) => resolver.leaf(process, mode, ip),
            None => resolver.nowhere(mode),
        };
        let quality = stack(resolver, process, leaf);
        let row = Row { event, count: 1, period: 0, lost: 0, time, task, cpu, comm, ip, leaf };
        Some((row, quality))
    }

    #[inline(always)]
    fn note_period(&mut self, event: usize, period: u64) {
        if let Some(sum) = self.periods.get_mut(event) {
            *sum = sum.saturating_add(period);
        }
    }

    #[inline(always)]
    fn add_row(&mut self, row: Row, period: u64, quality: Quality) {
        self.note_period(row.event, period);
        let row = weighed(row, period);
        match self.options.is_live && self.resolver.met_unlisted {
            true => self.held.hold(row, &self.stack, quality, &self.further, self.resolver.now),
            false => self.rows.push(
                &row,
                Some(&*self.stack).filter(|it| !it.is_empty()),
                quality,
                &self.further,
            ),
        }
        self.totals.samples += 1;
    }

    #[inline(never)]
    fn further_sample(
        &mut self,
        events: &Events,
        sample: &Sample,
        row: Row,
        quality: Quality,
    ) -> Option<()> {
        if self.plans.list.len() < events.list.len() {
            self.plans = Plans::new(events, self.plans.waiting);
        }
        let attr = &events.list[row.event].attr;
        self.decode(attr, row.event, sample)?;
        if self.plans.waiting.is_some() {
            self.hear(sample.cpu, sample.time);
        }
        let purpose = self.plans.purpose(row.event);
        match purpose {
            Use::Rows if sample.counters.is_empty() => self.add_row(row, sample.period, quality),
            Use::Rows => {}
            Use::Leaving => self.depart(events, row.event, sample, &row, quality),
            Use::Running => {
                if let Some(length) = self.running_time(attr, sample) {
                    self.further.facts.state = Some(State::Running);
                    self.add_row(Row { event: WAITING, ..row }, length, quality);
                    self.further.facts.state = None;
                }
            }
        }
        // The leader of a `:S` group samples for all: each member gets what it has counted since.
        for (id, value) in sample.counters.iter() {
            let readings = match sample.task.filter(|_| attr.inherit) {
                Some((pid, tid)) => &mut self.tasks.thread(pid, tid).readings,
                None => &mut self.readings,
            };
            let last = readings.insert(id, value).unwrap_or(0);
            let (event, period) = (events.with_id(id)?, value.checked_sub(last).unwrap_or(value));
            if period > 0 && self.plans.purpose(event) == Use::Rows {
                self.add_row(Row { event, ..row }, period, quality);
            }
        }
        Some(())
    }

    /// Fills in the further columns of the sample at hand.
    fn decode(&mut self, attr: &Attr, event: usize, sample: &Sample) -> Option<()> {
        let (task, tail) = (sample.task.unwrap_or((-1, -1)), sample.tail(attr)?);
        let cgroup = self.cgroup(task, tail.cgroup);
        let Self { resolver, further, columns, .. } = self;
        let (plan, process) = (&self.plans.list[event], self.tasks.process(task.0));
        // Only in a fault is 0 an address.
        let has_address = columns.data && plan.has_address && (sample.addr != 0 || attr.is_fault());
        let address = has_address.then_some(sample.addr);
        let is_traced = plan.format.is_some() && plan.purpose == Use::Rows;
        further.facts = Facts {
            address,
            spot: address.and_then(|address| resolver.spot(process, sample.mode, address)),
            weight: tail.weight.filter(|_| plan.has_weight).and_then(|it| it.try_into().ok()),
            source: tail.source.filter(|_| plan.has_source),
            has_branches: columns.branches && plan.has_branches,
            traced: is_traced.then_some(event as u32),
            abi: syscall_abi(plan, self.options.arch, process),
            state: None,
            cgroup,
        };
        further.raw.clear();
        further.raw.extend_from_slice(if is_traced { sample.raw } else { &[] });
        further.branches.clear();
        if further.facts.has_branches {
            let mut frame = |address| {
                let mode = resolver.mode_of(sample.mode, address);
                resolver.frame(process, mode, address, AddressKind::Exact)
            };
            further.branches.extend(sample.branch_entries().map(|taken| Branch {
                from: frame(taken.from),
                to: frame(taken.to),
                mispredicted: taken.mispredicted,
                cycles: taken.cycles,
            }));
        }
        Some(())
    }
}
