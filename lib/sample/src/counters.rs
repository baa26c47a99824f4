//! Opens a counter for each event, CPU and target thread.

use std::collections::BTreeSet;

use anyhow::{Result, ensure};
use perf_event_open::config::{Cpu, Inherit, OnExecve, Opts, Proc};
use perf_event_open::count::Counter;
use perfpipe_record::format::{Event, Events};
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use crate::options::{Options, open};
use crate::refusal::{Attempt, explain, is_absence, is_denial, no_such_process, paranoia};
use crate::rings::Ring;
use crate::{EventSpec, procfs};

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
pub(crate) struct Plan<'a> {
    pub events: &'a [EventSpec],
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

#[derive(Default)]
pub(crate) struct Counters {
    /// Each counter, with its event unless it only tracks.
    all: Vec<(Option<usize>, Counter)>,
    /// One counter of each sampled thread that is not known to have ended.
    living: Vec<usize>,
}

/// The events as this machine and user can have them, with a warning for each kind of change.
pub(crate) fn settle_events(
    wanted: &[EventSpec],
    options: &Options,
    subject: &Subject,
    cpu: u32,
) -> Result<Vec<EventSpec>> {
    let task = (!matches!(subject, Subject::System)).then_some(0);
    let (mut events, mut user_only, mut clock) = (Vec::<EventSpec>::new(), false, false);
    for mut event in wanted.iter().cloned() {
        while let Err(error) = open_on(Some(&event), task, cpu, &options.sampling(&event)) {
            event = match (event.in_user_mode(), event.on_the_clock()) {
                (Some(event), _) if is_denial(&error) => {
                    user_only = true;
                    event
                }
                (_, Some(event)) if is_absence(&error) => {
                    clock = true;
                    event
                }
                _ => return Err(explain(&error, Attempt { event: Some(&event), task })),
            };
        }
        if !events.iter().any(|other| other.event == event.event) {
            events.push(event);
        }
    }
    if clock {
        log::warn!("this machine has no hardware counters, so cycles becomes cpu-clock");
    }
    if user_only {
        log::warn!("sampling user mode only, because kernel.perf_event_paranoid is {}", paranoia());
    }
    Ok(events)
}

fn open_on(
    event: Option<&EventSpec>,
    tid: Option<i32>,
    cpu: u32,
    opts: &Opts,
) -> std::io::Result<Counter> {
    match tid {
        Some(tid) => open(event, (Proc(tid as u32), Cpu(cpu)), opts),
        None => open(event, (Proc::ALL, Cpu(cpu)), opts),
    }
}

impl Counters {
    /// Opens the counters. Unless they wait for a delay or an exec, they run from here on.
    pub fn open(plan: &Plan, subject: &Subject) -> Result<Self> {
        let mut counters = Self::default();
        let task = Task { tid: None, on_exec: false, sampled: true, inherited: true };
        match *subject {
            Subject::System => counters.open_task(plan, task)?,
            Subject::Launched(pid) => {
                counters.open_task(plan, Task { tid: Some(pid), on_exec: true, ..task })?;
            }
            Subject::Running { processes, threads } => counters.attach(plan, processes, threads)?,
        }
        Ok(counters)
    }

    /// Lists threads until a listing has no new one: a thread can be born to one that has no
    /// counters yet. One that inherited its counters then has two sets, and the replay picks one.
    fn attach(&mut self, plan: &Plan, processes: &[i32], threads: &[i32]) -> Result<()> {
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
                        plan,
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
    fn open_task(&mut self, plan: &Plan, task: Task) -> Result<()> {
        let mut watched = None;
        'rings: for ring in plan.rings {
            let sampled = task.sampled && plan.cpus.contains(&ring.cpu);
            let events = plan.events.iter().enumerate().filter(|_| sampled).map(Some);
            // The first event tracks too, when it runs wherever and whenever a tracker would.
            let tracker = (!sampled || plan.delayed || !task.inherited).then_some(None);
            for (place, entry) in tracker.into_iter().chain(events).enumerate() {
                let (index, event) = entry.unzip();
                let mut opts =
                    event.map_or_else(|| plan.options.silent(), |it| plan.options.sampling(it));
                if place == 0 {
                    opts = plan.options.tracking(opts);
                }
                let starts = event.is_none() || !plan.delayed;
                opts.enable = starts && !task.on_exec;
                opts.on_execve = (starts && task.on_exec).then_some(OnExecve::Enable);
                let inherit = task.tid.is_some() && (task.inherited || event.is_none());
                opts.inherit = inherit.then_some(Inherit::NewChild);
                let opened = open_on(event, task.tid, ring.cpu, &opts);
                match opened.and_then(|counter| ring.receive(&counter).map(|()| counter)) {
                    Ok(counter) => {
                        watched = watched.or(index.map(|_| self.all.len()));
                        self.all.push((index, counter));
                    }
                    Err(error) if error.raw_os_error() == Some(libc::ESRCH) => break 'rings,
                    Err(error) => return Err(explain(&error, Attempt { event, task: task.tid })),
                }
            }
        }
        self.living.extend(watched);
        Ok(())
    }

    /// The events, with the ids that their records carry.
    pub fn describe(&self, plan: &Plan) -> Result<Events> {
        let mut events = Events::default();
        for (index, spec) in plan.events.iter().enumerate() {
            let own = self.all.iter().filter(|(event, _)| *event == Some(index));
            let ids = own.map(|(_, counter)| counter.id()).collect::<Result<Vec<_>, _>>()?;
            events.add(
                Event {
                    name: spec.event.clone(),
                    attr: plan.options.attr(spec),
                    ..Default::default()
                },
                ids,
            );
        }
        Ok(events)
    }

    pub fn enable(&self) -> Result<()> {
        Ok(self.all.iter().try_for_each(|(_, counter)| counter.enable())?)
    }

    pub fn disable(&self) -> Result<()> {
        Ok(self.all.iter().try_for_each(|(_, counter)| counter.disable())?)
    }

    /// Whether a sampled thread, or anything that one started, is still running.
    pub fn any_living(&mut self) -> bool {
        // One that lives is answer enough, so a poll seldom looks at more than one.
        while let Some(&last) = self.living.last() {
            let mut watch = [PollFd::new(self.all[last].1.file(), PollFlags::empty())];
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
        let lost = |(event, counter): &(Option<usize>, Counter)| {
            Some(((*event)?, counter.stat().ok()?.lost_records?))
        };
        self.all.iter().filter_map(lost).collect()
    }
}
