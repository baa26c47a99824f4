//! Opens a counter for each event, CPU and target thread.

use std::collections::{BTreeMap, BTreeSet};

use anyhow::{Result, anyhow, ensure};
use perf_event_open::count::Counter;
use perfpipe_counters::{
    CounterOptions, EventSpec, Group, MultiplexRatios, OpenAttempt, OpenGroup, Placement,
    StartMode, explain, no_such_process, proc,
};
use perfpipe_perf::{Attr, Event, Events};
use perfpipe_runtimes::Capturer;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::fallback::has_cpu_fallback;
use crate::others::Others;
use crate::rings::RingOutput;
use crate::unsampled::CounterValue;

/// How often a process's threads are listed at most. A thread that is born later has only inherited
/// counters. Only a process that never stops starting threads reaches the limit.
const ATTACH_ROUNDS: usize = 8;

/// Who is sampled.
pub(crate) enum OpenTarget<'a> {
    System,
    /// A child that has yet to call exec.
    Launched(i32),
    Running {
        processes: &'a [i32],
        threads: &'a [i32],
        others: Others,
    },
}

impl OpenTarget<'_> {
    /// How many get counters of their own on each CPU.
    pub fn threads(&self) -> usize {
        let Self::Running { processes, threads, others } = self else { return 1 };
        threads.len()
            + processes
                .iter()
                .chain(&others.list(processes).0)
                .map(|&pid| proc::threads(pid).len())
                .sum::<usize>()
    }
}

/// What to open on each task.
pub(crate) struct Setup<'a> {
    pub groups: &'a [Group],
    pub options: CounterOptions,
    pub rings: &'a [RingOutput],
    /// Is told each counter's id and attributes before its first record.
    pub announce: &'a dyn Fn(u64, Attr),
    /// The CPUs to sample on. The others still report what processes do there.
    pub cpus: &'a [u32],
    /// Whether sampling waits for [`Counters::enable`].
    pub delayed: bool,
    /// That of the variants that count from the start.
    pub copy_size: Option<u32>,
    pub capturer: Option<&'a Capturer>,
}

#[derive(Clone, Copy)]
struct TaskToOpen {
    /// `None` for every task.
    tid: Option<i32>,
    on_exec: bool,
    sampled: bool,
    /// Whether what it starts is sampled too. It is always tracked.
    inherited: bool,
    /// Whether it gets only the events that are for every CPU, and not those for the target.
    is_beside_target: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum CounterRole {
    /// Reports processes, threads and mappings.
    Tracker,
    /// Runs whenever the hardware events of its task and CPU could, which shows multiplexing.
    Reference,
    /// The group with this index.
    Sampler(usize),
}

pub(crate) struct Counters {
    groups: Vec<Group>,
    all: Vec<(CounterRole, OpenGroup)>,
    /// Each hardware group's index in `all`, and that of its reference.
    timed: Vec<(usize, usize)>,
    /// One counter of each sampled thread that is not known to have ended.
    living: Vec<usize>,
    /// The running processes that have been given counters.
    pub attached: Vec<i32>,
    /// How many of the groups are on the target's threads. The others are the fallback.
    own_groups: usize,
    is_fallback_running: bool,
    /// That of the variants that count, and how many more times they are to be told so.
    copy_size: Option<u32>,
    pending_updates: u8,
}

/// Its size of stack copy, if the group has variants.
fn variant_size(group: &Group) -> Option<u32> {
    group.leader().call_graph().filter(|_| group.leader().has_variants)?.copy_size()
}

impl Counters {
    /// Opens the counters. Unless they wait for a delay or an exec, they run from here on.
    pub fn open(setup: &Setup, subject: &OpenTarget) -> Result<Self> {
        let mut counters = Self {
            groups: setup.groups.to_vec(),
            all: Vec::new(),
            timed: Vec::new(),
            living: Vec::new(),
            attached: Vec::new(),
            own_groups: setup.groups.len(),
            is_fallback_running: false,
            copy_size: setup
                .copy_size
                .filter(|_| setup.groups.iter().any(|it| it.leader().has_variants)),
            pending_updates: 0,
        };
        let task = TaskToOpen {
            tid: None,
            on_exec: false,
            sampled: true,
            inherited: true,
            is_beside_target: false,
        };
        if !matches!(subject, OpenTarget::System)
            && setup.groups.iter().any(|it| it.leader().is_system_wide)
        {
            counters.open_task(setup, TaskToOpen { is_beside_target: true, ..task })?;
            counters.living.clear();
        }
        match *subject {
            OpenTarget::System => counters.open_task(setup, task)?,
            OpenTarget::Launched(pid) => {
                counters.open_task(setup, TaskToOpen { tid: Some(pid), on_exec: true, ..task })?;
            }
            OpenTarget::Running { processes, threads, others } => {
                counters.attach(setup, processes, threads, others)?
            }
        }
        Ok(counters)
    }

    /// Opens the fallback, if this user may sample whole CPUs. Tells how many events come before
    /// it.
    pub fn open_fallback(&mut self, setup: &Setup) -> Option<usize> {
        let (events, counters) = (self.events().count(), self.all.len());
        let mut groups =
            Vec::from_iter(self.groups.iter().filter(|it| has_cpu_fallback(it)).cloned());
        for event in groups.iter_mut().map(|group| &mut group.members[0]) {
            event.modifiers.exclude_idle |= event.code.is_clock();
        }
        // Variants take turns, so another counter has to track.
        if groups.first().is_some_and(|it| it.leader().has_variants) {
            groups.insert(0, Group::dummy());
        }
        let first = self.own_groups;
        let is_open = setup.rings.iter().all(|ring| {
            let placement = Placement {
                task: None,
                cpu: ring.cpu,
                start: StartMode::WhenEnabled,
                inherited: false,
            };
            let here: Vec<_> =
                groups.iter().enumerate().filter(|it| it.1.runs_on(ring.cpu)).collect();
            let mut add = |&(index, group): &(usize, &Group)| {
                let (role, tracks) = (CounterRole::Sampler(first + index), index == here[0].0);
                self.add(setup, ring, role, group, placement, tracks).is_ok()
            };
            !here.is_empty() && here.iter().all(&mut add)
        });
        if is_open {
            self.groups.extend(groups)
        } else {
            self.all.truncate(counters)
        }
        is_open.then_some(events)
    }

    fn is_idle_variant(&self, group: &Group) -> bool {
        variant_size(group).is_some_and(|size| Some(size) != self.copy_size)
    }

    /// Whether a counter is to count, once sampling has begun.
    fn is_due(&self, role: CounterRole) -> bool {
        let CounterRole::Sampler(index) = role else { return true };
        let group = &self.groups[index];
        let is_own = index < self.own_groups;
        let is_on =
            if self.is_fallback_running { !(is_own && has_cpu_fallback(group)) } else { is_own };
        is_on && !self.is_idle_variant(group)
    }

    /// Starts those of these groups' counters that are due, and stops the others.
    fn update(&self, is_concerned: impl Fn(&Group) -> bool) -> Result<()> {
        for (role, opened) in &self.all {
            match *role {
                CounterRole::Sampler(index) if !is_concerned(&self.groups[index]) => {}
                CounterRole::Sampler(_) if self.is_due(*role) => opened.leader().enable()?,
                CounterRole::Sampler(_) => opened.leader().disable()?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Starts the fallback, and stops the counters that it stands in for.
    pub fn switch_to_fallback(&mut self) -> Result<()> {
        self.is_fallback_running = true;
        self.update(|group| has_cpu_fallback(group) || *group == Group::dummy())
    }

    /// Has the variants with this size of stack copy count. A thread that is born during a change
    /// can inherit the earlier state, so the next call repeats it.
    pub fn set_copy_size(&mut self, size: u32) -> Result<()> {
        if self.copy_size.is_some_and(|current| current != size) {
            (self.copy_size, self.pending_updates) = (Some(size), 2);
        } else if self.pending_updates == 0 {
            return Ok(());
        }
        self.pending_updates -= 1;
        self.update(|group| group.leader().has_variants)
    }

    fn leaders(&self, is_wanted: impl Fn(CounterRole) -> bool) -> impl Iterator<Item = &Counter> {
        self.all.iter().filter(move |it| is_wanted(it.0)).map(|it| it.1.leader())
    }

    /// In the order of the groups and their members.
    pub fn events(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// Lists threads until a listing has no new one: a thread can be born to one that has no
    /// counters yet. One that inherited its counters then has two sets, and the replay picks one.
    fn attach(
        &mut self,
        setup: &Setup,
        processes: &[i32],
        threads: &[i32],
        others: Others,
    ) -> Result<()> {
        let process_of = |&task: &i32| proc::process_of(task).ok_or_else(|| no_such_process(task));
        let mut processes_sampled: BTreeSet<i32> =
            processes.iter().map(process_of).collect::<Result<_>>()?;
        // Any thread can map the code that a sampled one runs, so all of them are tracked.
        let mut tracked: BTreeSet<i32> = threads.iter().map(process_of).collect::<Result<_>>()?;
        let (named, mut seen) = (Vec::from_iter(processes_sampled.clone()), BTreeSet::new());
        for _ in 0..ATTACH_ROUNDS {
            let known = seen.len();
            processes_sampled.extend(others.list(&named).0);
            tracked.extend(&processes_sampled);
            for &pid in &tracked {
                let inherited = processes_sampled.contains(&pid);
                for tid in proc::threads(pid).into_iter().filter(|&tid| seen.insert(tid)) {
                    let sampled = inherited || threads.contains(&tid);
                    self.open_task(
                        setup,
                        TaskToOpen {
                            tid: Some(tid),
                            on_exec: false,
                            sampled,
                            inherited,
                            is_beside_target: false,
                        },
                    )?;
                }
            }
            if seen.len() == known {
                break;
            }
        }
        ensure!(
            !self.living.is_empty(),
            processes.iter().chain(threads).next().map_or_else(
                || anyhow!("that user has no process that you may sample; look for one with `ps -u`, or run as root"),
                |&task| no_such_process(task)
            )
        );
        self.attached = Vec::from_iter(processes_sampled);
        others.warn_of_the_rest(&named, &self.attached);
        Ok(())
    }

    /// Does nothing more once the task turns out to have exited.
    fn open_task(&mut self, setup: &Setup, task: TaskToOpen) -> Result<()> {
        let first = self.all.len();
        for ring in setup.rings {
            if !self.open_on_cpu(setup, task, ring)? {
                break;
            }
        }
        let samples = |&index: &usize| matches!(self.all[index].0, CounterRole::Sampler(_));
        self.living.extend((first..self.all.len()).find(samples));
        Ok(())
    }

    /// Tells whether the task is still there.
    fn open_on_cpu(&mut self, setup: &Setup, task: TaskToOpen, ring: &RingOutput) -> Result<bool> {
        let at_once = if task.on_exec { StartMode::OnExec } else { StartMode::Now };
        let placement = |group: &Group| {
            // A wait that outlasts the delay needs the stack from before it.
            let waits = setup.delayed && !group.leader().switches && !group.leader().is_for_waits
                || variant_size(group).is_some_and(|size| Some(size) != setup.copy_size);
            let start = if waits { StartMode::WhenEnabled } else { at_once };
            Placement { task: task.tid, cpu: ring.cpu, start, inherited: task.inherited }
        };
        let sampled = task.sampled && setup.cpus.contains(&ring.cpu);
        let is_here = |group: &Group| match group.leader().is_system_wide {
            true => task.tid.is_none(),
            false => sampled && !task.is_beside_target && group.runs_on(ring.cpu),
        };
        let groups = setup.groups.iter().enumerate().filter(|it| is_here(it.1));
        // The first event tracks too, when it runs wherever and whenever a tracker would.
        let mut tracks = groups.clone().next().is_some_and(|(_, first)| {
            let is_everywhere = first.cgroup.is_none() && !first.leader().terms.no_inherit;
            let is_always = placement(first).start == at_once && !first.leader().has_variants;
            is_everywhere && task.inherited && is_always
        });
        let (mut dummy, mut references) = (Group::dummy(), Vec::<(&Group, usize)>::new());
        let everywhere = Placement { start: at_once, inherited: true, ..placement(&dummy) };
        if !tracks && !self.add(setup, ring, CounterRole::Tracker, &dummy, everywhere, true)? {
            return Ok(false);
        }
        for (index, group) in groups {
            let (own, tracks) = (self.all.len(), std::mem::take(&mut tracks));
            if !self.add(
                setup,
                ring,
                CounterRole::Sampler(index),
                group,
                placement(group),
                tracks,
            )? {
                return Ok(false);
            } else if !group.members.iter().any(|event| event.code.is_hardware()) {
                continue;
            }
            let scope = |it: &Group| (it.cgroup.clone(), it.leader().terms.no_inherit);
            let known = references.iter().find(|it| scope(it.0) == scope(group)).map(|it| it.1);
            if known.is_none() {
                (dummy.cgroup, dummy.members[0].terms.no_inherit) = scope(group);
                if !self.add(
                    setup,
                    ring,
                    CounterRole::Reference,
                    &dummy,
                    placement(&dummy),
                    false,
                )? {
                    return Ok(false);
                }
                references.push((group, own + 1));
            }
            self.timed.push((own, known.unwrap_or(own + 1)));
        }
        Ok(true)
    }

    fn add(
        &mut self,
        setup: &Setup,
        ring: &RingOutput,
        role: CounterRole,
        group: &Group,
        placement: Placement,
        tracks: bool,
    ) -> Result<bool> {
        let opened = OpenGroup::new(group, &setup.options, placement, tracks);
        let opened = opened.map_err(|it| (it.error, it.member)).and_then(|opened| {
            for (member, counter) in opened.counters().enumerate() {
                let id = counter.id().map_err(|error| (error, member))?;
                (setup.announce)(id, setup.options.attr(group, member));
                ring.receive(counter).map_err(|error| (error, member))?;
                let has_stacks = group.members[member].call_graph().is_some();
                let is_of_wakers = group.members[member].is_system_wide;
                // Other tracepoints and probes refuse it, and their samples get no captures.
                let _ = setup.capturer.filter(|_| has_stacks).map(|it| match placement.task {
                    _ if is_of_wakers => it.attach_to_tracepoint(counter.file()),
                    Some(_) => it.attach(counter.file()),
                    None => it.attach_later(counter.file()),
                });
            }
            Ok(opened)
        });
        match opened {
            Ok(opened) => self.all.push((role, opened)),
            Err((error, _)) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(false),
            Err((error, member)) => {
                let event = matches!(role, CounterRole::Sampler(_)).then(|| &group.members[member]);
                return Err(explain(&error, OpenAttempt { event, task: placement.task }));
            }
        }
        Ok(true)
    }

    /// Each event's counters, in the order of the groups and their members.
    fn by_event(&self) -> Vec<Vec<&Counter>> {
        let mut groups: Vec<_> =
            self.groups.iter().map(|group| vec![Vec::new(); group.members.len()]).collect();
        for (role, opened) in &self.all {
            if let CounterRole::Sampler(index) = *role {
                groups[index].iter_mut().zip(opened.counters()).for_each(|(all, it)| all.push(it));
            }
        }
        groups.concat()
    }

    /// The events, with the ids that their records carry.
    pub fn describe(&self, options: &CounterOptions) -> Result<Events> {
        let mut events = Events::default();
        let members = self.groups.iter().flat_map(|it| (0..it.members.len()).map(move |m| (it, m)));
        for ((group, member), counters) in members.zip(self.by_event()) {
            let ids = counters.into_iter().map(Counter::id).collect::<Result<Vec<_>, _>>()?;
            let (event, attr) = (&group.members[member], options.attr(group, member));
            let pmu = event.core.as_ref().map(|core| core.pmu.clone());
            let format = event.format.clone().filter(|_| event.entry_of.is_none());
            events.add(
                Event { name: event.name(), attr, pmu, format, is_for_waits: event.is_for_waits },
                ids,
            );
        }
        Ok(events)
    }

    pub fn enable(&mut self) -> Result<()> {
        self.pending_updates = 1;
        Ok(self.leaders(|role| self.is_due(role)).try_for_each(Counter::enable)?)
    }

    pub fn disable(&self) -> Result<()> {
        Ok(self.leaders(|_| true).try_for_each(Counter::disable)?)
    }

    /// Whether a sampled thread, or anything that one started, is still running.
    pub fn any_living(&mut self) -> bool {
        // One living thread is enough, so a poll seldom looks at more than one.
        while let Some(&last) = self.living.last() {
            let mut watch = [PollFd::new(self.all[last].1.first().file(), PollFlags::empty())];
            let polled = poll(&mut watch, Some(&Timespec::default()));
            if polled.is_err() || !watch[0].revents().contains(PollFlags::HUP) {
                return true;
            }
            self.living.pop();
        }
        false
    }

    /// How many samples each counter lost, where the kernel counts them.
    pub fn losses(&self) -> Vec<(usize, u64)> {
        let lost = |counter: &&Counter| counter.stat().ok()?.lost_records;
        let sums = self.by_event().into_iter().map(|own| own.iter().filter_map(lost).sum());
        sums.enumerate().collect()
    }

    /// What each event has counted on the target's threads.
    pub fn counts(&self) -> Vec<CounterValue> {
        let own = self.groups[..self.own_groups].iter().map(|group| group.members.len()).sum();
        let sum = |counters: Vec<&Counter>| {
            let stats = counters.into_iter().filter_map(|counter| counter.stat().ok());
            stats.fold(CounterValue::default(), |sum, it| CounterValue {
                value: sum.value.saturating_add(it.count),
                running: sum.running + it.time_running.unwrap_or(0),
                waiting: 0,
            })
        };
        let mut values: Vec<_> = self.by_event().into_iter().take(own).map(sum).collect();
        let mut ratios = self.multiplex_ratios();
        for (value, event) in values.iter_mut().zip(self.events()) {
            value.waiting = ratios.take_missed(&event.name());
        }
        values
    }

    pub fn multiplex_ratios(&self) -> MultiplexRatios {
        // A pinned event that found no counter cannot be read.
        let running = |index: usize| self.all[index].1.leader().stat().ok()?.time_running;
        // The variants of an event take turns, so their times add up.
        let mut times = BTreeMap::<_, u64>::new();
        for &(own, reference) in &self.timed {
            let CounterRole::Sampler(index) = self.all[own].0 else { continue };
            for name in self.groups[index].names() {
                *times.entry((name, reference)).or_default() += running(own).unwrap_or(0);
            }
        }
        let mut ratios = MultiplexRatios::default();
        for ((name, reference), counted) in times {
            ratios.add(name, counted, running(reference).unwrap_or(0));
        }
        ratios
    }
}
