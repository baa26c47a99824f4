//! Opens a counter for each event, CPU and target thread.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use perf_event_open::count::Counter;
use perfpipe_perf::{Event, Events};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::event::{EventSpec, Group};
use crate::multiplex::Turns;
use crate::open::{Opened, Place, Start};
use crate::options::Options;
use crate::procfs;
use crate::refusal::{Attempt, explain, no_such_process};
use crate::rings::Ring;
use crate::standby::can_stand_in;
use crate::unsampled::Count;

/// Listings of a process's threads after which a new one is left to inheritance. Only a process
/// that never stops starting threads uses them up.
const ATTACH_ROUNDS: usize = 8;

/// Who is sampled.
pub(crate) enum Subject<'a> {
    System,
    /// A child that has yet to call exec.
    Launched(i32),
    Running {
        processes: &'a [i32],
        threads: &'a [i32],
    },
}

/// What to open on each task.
pub(crate) struct Setup<'a> {
    pub groups: &'a [Group],
    pub options: Options,
    pub rings: &'a [Ring],
    /// The CPUs to sample on. The others still report what processes do there.
    pub cpus: &'a [u32],
    /// Whether sampling waits for [`Counters::enable`].
    pub delayed: bool,
}

#[derive(Clone, Copy)]
struct Task {
    /// `None` for every task.
    tid: Option<i32>,
    on_exec: bool,
    sampled: bool,
    /// Whether what it starts is sampled too. It is always tracked.
    inherited: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Role {
    /// Reports processes, threads and mappings.
    Tracker,
    /// Runs whenever the hardware events of its task and CPU could.
    Stopwatch,
    /// The group with this index.
    Sampler(usize),
}

pub(crate) struct Counters {
    groups: Vec<Group>,
    all: Vec<(Role, Opened)>,
    /// Each hardware group's place in `all`, and that of its stopwatch.
    timed: Vec<(usize, usize)>,
    /// One counter of each sampled thread that is not known to have ended.
    living: Vec<usize>,
    /// How many of the groups are on the target's threads. The others are the standby.
    own_groups: usize,
}

impl Counters {
    /// Opens the counters. Unless they wait for a delay or an exec, they run from here on.
    pub fn open(setup: &Setup, subject: &Subject) -> Result<Self> {
        let groups = setup.groups.to_vec();
        let (own_groups, all) = (groups.len(), Vec::new());
        let mut counters = Self { groups, all, timed: Vec::new(), living: Vec::new(), own_groups };
        let task = Task { tid: None, on_exec: false, sampled: true, inherited: true };
        match *subject {
            Subject::System => counters.open_task(setup, task)?,
            Subject::Launched(pid) => {
                counters.open_task(setup, Task { tid: Some(pid), on_exec: true, ..task })?;
            }
            Subject::Running { processes, threads } => {
                counters.attach(setup, processes, threads)?
            }
        }
        Ok(counters)
    }

    /// Opens the standby, if this user may sample whole CPUs. Tells how many events come before it.
    pub fn open_standby(&mut self, setup: &Setup) -> Option<usize> {
        let (events, counters) = (self.events().count(), self.all.len());
        let mut groups: Vec<Group> =
            self.groups.iter().filter(|it| can_stand_in(it)).cloned().collect();
        groups
            .iter_mut()
            .for_each(|it| it.members[0].modifiers.exclude_idle |= it.leader().code.is_clock());
        let first = self.own_groups;
        let is_open = setup.rings.iter().all(|ring| {
            let place =
                Place { task: None, cpu: ring.cpu, start: Start::WhenEnabled, inherited: false };
            let here: Vec<_> =
                groups.iter().enumerate().filter(|it| it.1.runs_on(ring.cpu)).collect();
            let mut add = |&(index, group): &(usize, &Group)| {
                let (role, tracks) = (Role::Sampler(first + index), index == here[0].0);
                self.add(setup, ring, role, group, place, tracks).is_ok()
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

    fn is_standby(&self, role: Role) -> bool {
        matches!(role, Role::Sampler(index) if index >= self.own_groups)
    }

    /// Starts the standby, and stops the counters that it stands in for.
    pub fn switch_to_standby(&self) -> Result<()> {
        let is_replaced = |role| matches!(role, Role::Sampler(it) if it < self.own_groups && can_stand_in(&self.groups[it]));
        self.leaders(|role| self.is_standby(role)).try_for_each(Counter::enable)?;
        Ok(self.leaders(is_replaced).try_for_each(Counter::disable)?)
    }

    fn leaders(&self, is_wanted: impl Fn(Role) -> bool) -> impl Iterator<Item = &Counter> {
        self.all.iter().filter(move |it| is_wanted(it.0)).map(|it| it.1.leader())
    }

    /// In the order of the groups and their members.
    pub fn events(&self) -> impl Iterator<Item = &EventSpec> {
        self.groups.iter().flat_map(|group| &group.members)
    }

    /// Lists threads until a listing has no new one: a thread can be born to one that has no
    /// counters yet. One that inherited its counters then has two sets, and the replay picks one.
    fn attach(&mut self, setup: &Setup, processes: &[i32], threads: &[i32]) -> Result<()> {
        let process_of =
            |&task: &i32| procfs::process_of(task).ok_or_else(|| no_such_process(task));
        let whole: BTreeSet<i32> = processes.iter().map(process_of).collect::<Result<_>>()?;
        // Any thread can map the code that a sampled one runs, so all of them are tracked.
        let mut tracked: BTreeSet<i32> = threads.iter().map(process_of).collect::<Result<_>>()?;
        tracked.extend(&whole);
        let mut seen = BTreeSet::new();
        for _ in 0..ATTACH_ROUNDS {
            let known = seen.len();
            for &pid in &tracked {
                let inherited = whole.contains(&pid);
                for tid in procfs::threads(pid).into_iter().filter(|&tid| seen.insert(tid)) {
                    let sampled = inherited || threads.contains(&tid);
                    self.open_task(
                        setup,
                        Task { tid: Some(tid), on_exec: false, sampled, inherited },
                    )?;
                }
            }
            if seen.len() == known {
                break;
            }
        }
        ensure!(
            !self.living.is_empty(),
            no_such_process(processes.iter().chain(threads).copied().next().unwrap_or(0))
        );
        Ok(())
    }

    /// Does nothing more once the task turns out to have exited.
    fn open_task(&mut self, setup: &Setup, task: Task) -> Result<()> {
        let first = self.all.len();
        for ring in setup.rings {
            if !self.open_on_cpu(setup, task, ring)? {
                break;
            }
        }
        let samples = |&index: &usize| matches!(self.all[index].0, Role::Sampler(_));
        self.living.extend((first..self.all.len()).find(samples));
        Ok(())
    }

    /// Tells whether the task is still there.
    fn open_on_cpu(&mut self, setup: &Setup, task: Task, ring: &Ring) -> Result<bool> {
        let at_once = if task.on_exec { Start::OnExec } else { Start::Now };
        let place = |group: &Group| {
            // A wait that outlasts the delay needs the stack from before it.
            let waits = setup.delayed && !group.leader().switches;
            let start = if waits { Start::WhenEnabled } else { at_once };
            Place { task: task.tid, cpu: ring.cpu, start, inherited: task.inherited }
        };
        let sampled = task.sampled && setup.cpus.contains(&ring.cpu);
        let groups = setup.groups.iter().enumerate().filter(|it| sampled && it.1.runs_on(ring.cpu));
        // The first event tracks too, when it runs wherever and whenever a tracker would.
        let mut tracks = groups.clone().next().is_some_and(|(_, first)| {
            let is_everywhere = first.cgroup.is_none() && !first.leader().terms.no_inherit;
            is_everywhere && task.inherited && place(first).start == at_once
        });
        let (mut dummy, mut stopwatches) = (Group::dummy(), Vec::<(&Group, usize)>::new());
        let everywhere = Place { start: at_once, inherited: true, ..place(&dummy) };
        if !tracks && !self.add(setup, ring, Role::Tracker, &dummy, everywhere, true)? {
            return Ok(false);
        }
        for (index, group) in groups {
            let (own, tracks) = (self.all.len(), std::mem::take(&mut tracks));
            if !self.add(setup, ring, Role::Sampler(index), group, place(group), tracks)? {
                return Ok(false);
            } else if !group.members.iter().any(|event| event.code.is_hardware()) {
                continue;
            }
            let reach = |it: &Group| (it.cgroup.clone(), it.leader().terms.no_inherit);
            let known = stopwatches.iter().find(|it| reach(it.0) == reach(group)).map(|it| it.1);
            if known.is_none() {
                (dummy.cgroup, dummy.members[0].terms.no_inherit) = reach(group);
                if !self.add(setup, ring, Role::Stopwatch, &dummy, place(group), false)? {
                    return Ok(false);
                }
                stopwatches.push((group, own + 1));
            }
            self.timed.push((own, known.unwrap_or(own + 1)));
        }
        Ok(true)
    }

    fn add(
        &mut self,
        setup: &Setup,
        ring: &Ring,
        role: Role,
        group: &Group,
        place: Place,
        tracks: bool,
    ) -> Result<bool> {
        let opened = Opened::new(group, &setup.options, place, tracks);
        let opened = opened.map_err(|it| (it.error, it.member)).and_then(|opened| {
            opened.counters().try_for_each(|it| ring.receive(it)).map_err(|error| (error, 0))?;
            Ok(opened)
        });
        match opened {
            Ok(opened) => self.all.push((role, opened)),
            Err((error, _)) if error.raw_os_error() == Some(libc::ESRCH) => return Ok(false),
            Err((error, member)) => {
                let event = matches!(role, Role::Sampler(_)).then(|| &group.members[member]);
                return Err(explain(&error, Attempt { event, task: place.task }));
            }
        }
        Ok(true)
    }

    /// Each event's counters, in the order of the groups and their members.
    fn by_event(&self) -> Vec<Vec<&Counter>> {
        let mut groups: Vec<_> =
            self.groups.iter().map(|group| vec![Vec::new(); group.members.len()]).collect();
        for (role, opened) in &self.all {
            if let Role::Sampler(index) = *role {
                groups[index].iter_mut().zip(opened.counters()).for_each(|(all, it)| all.push(it));
            }
        }
        groups.concat()
    }

    /// The events, with the ids that their records carry.
    pub fn describe(&self, options: &Options) -> Result<Events> {
        let mut events = Events::default();
        let members = self.groups.iter().flat_map(|it| (0..it.members.len()).map(move |m| (it, m)));
        for ((group, member), counters) in members.zip(self.by_event()) {
            let ids = counters.into_iter().map(Counter::id).collect::<Result<Vec<_>, _>>()?;
            let (event, attr) = (&group.members[member], options.attr(group, member));
            let pmu = event.core.as_ref().map(|core| core.pmu.clone());
            let format = event.format.clone().filter(|_| event.entry_of.is_none());
            events.add(Event { name: event.name(), attr, pmu, format }, ids);
        }
        Ok(events)
    }

    pub fn enable(&self) -> Result<()> {
        Ok(self.leaders(|role| !self.is_standby(role)).try_for_each(Counter::enable)?)
    }

    pub fn disable(&self) -> Result<()> {
        Ok(self.leaders(|_| true).try_for_each(Counter::disable)?)
    }

    /// Whether a sampled thread, or anything that one started, is still running.
    pub fn any_living(&mut self) -> bool {
        // One that lives is answer enough, so a poll seldom looks at more than one.
        while let Some(&last) = self.living.last() {
            let mut watch = [PollFd::new(self.all[last].1.leader().file(), PollFlags::empty())];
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
    pub fn counts(&self) -> Vec<Count> {
        let own = self.groups[..self.own_groups].iter().map(|group| group.members.len()).sum();
        let sum = |counters: Vec<&Counter>| {
            let stats = counters.into_iter().filter_map(|counter| counter.stat().ok());
            stats.fold(Count::default(), |sum, it| Count {
                value: sum.value.saturating_add(it.count),
                running: sum.running + it.time_running.unwrap_or(0),
            })
        };
        self.by_event().into_iter().take(own).map(sum).collect()
    }

    pub fn turns(&self) -> Turns {
        // A pinned event that found no counter cannot be read.
        let running = |index: usize| self.all[index].1.leader().stat().ok()?.time_running;
        let mut turns = Turns::default();
        for &(own, stopwatch) in &self.timed {
            let Role::Sampler(index) = self.all[own].0 else { continue };
            let (counted, possible) = (running(own).unwrap_or(0), running(stopwatch).unwrap_or(0));
            self.groups[index].names().into_iter().for_each(|it| turns.add(it, counted, possible));
        }
        turns
    }
}
