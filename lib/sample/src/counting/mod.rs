//! Counts events without sampling them: the work of `pstat`.

mod counters;
mod rows;

use std::os::fd::OwnedFd;
use std::process::ExitStatus;
use std::time::{Duration, Instant};

use anyhow::{Result, bail, ensure};
use arrow_array::RecordBatch;
use perfpipe_counters::{
    CounterOptions, Group, StartMode, TrialOpener, UprobeDefinitions, countable, make_names_unique,
    online_cpus, proc,
};
use perfpipe_table::Unit;
use perfpipe_table::counts::{DURATION_TIME, MAX_RSS, SYSTEM_TIME, USER_TIME};
use perfpipe_table::metadata::Metadata;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::{Pid, PidfdFlags, Resource, Rlimit, getrlimit, pidfd_open, setrlimit};

use self::counters::{Count, Counters, Subject};
use self::rows::{CountedEvent, Row, table};
use crate::command::launch::SuspendedChild;
use crate::command::tree::{Launched, Usage};
use crate::config::{Config, Target};
use crate::origin;
use crate::plan::in_cgroups;
use crate::stop::Stop;

/// How often a request to stop, and the end of running tasks, are looked for.
const PAUSE: Duration = Duration::from_millis(20);

/// How long a command may take to end by itself after Ctrl-C, which reached it too.
const GRACE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug)]
pub struct Repetition {
    pub runs: i32,
    /// Without it, a run has one row for each event.
    pub interval: Option<Duration>,
}

/// Events that have been tried on this machine.
pub struct Counting<'a> {
    config: &'a Config,
    options: CounterOptions,
    cpus: Vec<u32>,
    /// Each with whether the machine has it.
    events: Vec<(CountedEvent, bool)>,
    /// Each with the index of each member among the events.
    groups: Vec<(Group, Vec<usize>)>,
    _probes: Option<UprobeDefinitions>,
}

impl<'a> Counting<'a> {
    pub fn new(config: &'a Config) -> Result<Self> {
        let online = online_cpus()?;
        let cpus = config.cpus.clone().unwrap_or_else(|| online.clone());
        if let Some(cpu) = cpus.iter().find(|cpu| !online.contains(cpu)) {
            bail!("CPU {cpu} is not online; `lscpu` lists those that are");
        }
        ensure!(
            config.cpus.is_none() || !matches!(config.target, Target::Tasks { .. }),
            "pstat counts either tasks or CPUs; drop -C"
        );
        let options =
            CounterOptions { is_counting: true, cgroups: false, ..config.counter_options() };
        let options = options.negotiate(cpus.first().copied().unwrap_or(0))?;
        let mut wanted = make_names_unique(in_cgroups(config, config.events.clone())?);
        let probes = UprobeDefinitions::define(&mut wanted)?;
        let opener = TrialOpener { options, cpus: cpus.clone() };
        let mut counting =
            Self { config, options, cpus, events: Vec::new(), groups: Vec::new(), _probes: probes };
        for group in wanted {
            let cgroup = group.cgroup.as_ref().map(|it| it.name());
            let (groups, lacking) = countable(&opener, group)?;
            for group in groups {
                let members = group
                    .members
                    .iter()
                    .map(|it| counting.add(it.name(), it.code.is_clock(), &cgroup, true));
                let members = members.collect();
                counting.groups.push((group, members));
            }
            lacking.into_iter().for_each(|name| _ = counting.add(name, false, &cgroup, false));
        }
        Ok(counting)
    }

    /// The index of an event. The core types of a hybrid CPU share one.
    fn add(
        &mut self,
        name: String,
        is_time: bool,
        cgroup: &Option<String>,
        is_supported: bool,
    ) -> usize {
        let event = CountedEvent {
            name,
            unit: is_time.then_some(Unit::Nanoseconds),
            cgroup: cgroup.clone(),
        };
        let index = self.events.iter().position(|it| it.0 == event).unwrap_or_else(|| {
            self.events.push((event, false));
            self.events.len() - 1
        });
        self.events[index].1 |= is_supported;
        index
    }

    pub fn metadata(&self) -> Metadata {
        origin::describe(self.config, &Vec::from_iter(self.groups.iter().map(|it| it.0.clone())))
    }

    /// Gives `emit` the rows of each run or interval. A run that fails is the last, and its status is
    /// returned.
    pub fn run(
        &self,
        repetition: Repetition,
        stop: &Stop,
        mut emit: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Option<ExitStatus>> {
        for run in 1..=repetition.runs {
            let status = self.run_once(run, repetition.interval, stop, &mut emit)?;
            if stop.is_requested() || status.is_some_and(|it| !it.success()) {
                return Ok(status.filter(|_| !stop.is_requested()));
            }
        }
        Ok(None)
    }

    fn subjects(&self, child: Option<i32>) -> Vec<Subject> {
        let is_prompt = self.config.target == Target::Command && self.config.delay.is_zero();
        let start = if is_prompt { StartMode::OnExec } else { StartMode::WhenEnabled };
        let thread =
            |inherited| move |tid| Subject { task: Some(tid), cpu: None, start, inherited };
        match &self.config.target {
            Target::Command => child.into_iter().map(thread(true)).collect(),
            Target::Tasks { processes, threads } => {
                let mut pids =
                    Vec::from_iter(processes.iter().filter_map(|&it| proc::process_of(it)));
                pids.extend(self.config.others.list(&pids).0);
                pids.sort_unstable();
                pids.dedup();
                let whole = Vec::from_iter(pids.into_iter().flat_map(proc::threads));
                let single = threads.iter().copied().filter(|it| !whole.contains(it));
                whole.iter().copied().map(thread(true)).chain(single.map(thread(false))).collect()
            }
            Target::System | Target::Cgroups(_) => self
                .cpus
                .iter()
                .map(|&cpu| Subject { task: None, cpu: Some(cpu), start, inherited: false })
                .collect(),
        }
    }

    fn run_once(
        &self,
        run: i32,
        interval: Option<Duration>,
        stop: &Stop,
        emit: &mut impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Option<ExitStatus>> {
        let config = self.config;
        let fork = |(program, rest)| SuspendedChild::fork(program, rest, Vec::new(), config.stdio);
        let suspended = config.command.split_first().map(fork).transpose()?;
        let child = suspended.as_ref().map(|it| it.pid);
        let subjects = self.subjects(child);
        ensure!(
            !subjects.is_empty(),
            "there is no such process that you may count; look for one with `ps`"
        );
        // The next run's command must not inherit the higher limit.
        let files = getrlimit(Resource::Nofile);
        let _ = setrlimit(Resource::Nofile, Rlimit { current: files.maximum, ..files });
        let counters = Counters::open(&self.groups, self.events.len(), &subjects, &self.options);
        let _ = child.map(|_| setrlimit(Resource::Nofile, files));
        let mut counters = counters?;
        let exit =
            child.and_then(Pid::from_raw).and_then(|it| pidfd_open(it, PidfdFlags::empty()).ok());
        if config.delay.is_zero() && config.target != Target::Command {
            counters.enable()?;
        }
        let mut began = Instant::now();
        let command = suspended.map(SuspendedChild::release).transpose()?;
        let end =
            End { command, exit, tasks: subjects.iter().filter_map(|it| it.task).collect(), stop };
        if !config.delay.is_zero() {
            end.wait_until(Some(began + config.delay));
            counters.enable()?;
            began = Instant::now();
        }
        let (last, mut reported) =
            (config.duration.and_then(|it| began.checked_add(it)), Duration::ZERO);
        for tick in 1.. {
            let next = interval.and_then(|it| began.checked_add(it.checked_mul(tick)?));
            let has_ended = end.wait_until(next.into_iter().chain(last).min());
            let (elapsed, counts) = (began.elapsed(), counters.read());
            let is_last = has_ended || last.is_some_and(|it| Instant::now() >= it);
            let events = self.events.iter().zip(counts);
            let mut rows =
                Vec::from_iter(events.map(|((event, is_supported), it)| {
                    (event.clone(), is_supported.then_some(it))
                }));
            rows.push(measured(
                DURATION_TIME,
                (elapsed - std::mem::replace(&mut reported, elapsed)).as_nanos() as u64,
            ));
            if let Some(Usage { user, system, max_rss }) =
                end.usage().filter(|_| interval.is_none() && config.target == Target::Command)
            {
                rows.extend([
                    measured(USER_TIME, user),
                    measured(SYSTEM_TIME, system),
                    measured(MAX_RSS, max_rss),
                ]);
            }
            // A run that was cut short would pull the mean of the others down.
            if run == 1 || interval.is_some() || !stop.is_requested() {
                let time = interval.map(|_| elapsed.as_nanos() as i64);
                emit(&table(
                    &rows,
                    run,
                    time,
                    &config.tags,
                    matches!(config.target, Target::Cgroups(_)),
                ))?;
            }
            if is_last {
                break;
            }
        }
        let grace = if stop.is_requested() { GRACE } else { Duration::ZERO };
        Ok(end.command.map(|mut it| it.end(grace)).transpose()?.flatten())
    }
}

fn measured(name: &str, value: u64) -> Row {
    let event = CountedEvent { name: name.to_owned(), unit: Unit::of_event(name), cgroup: None };
    (event, Some(Count { value: Some(value), counted_share: 1.0 }))
}

/// What ends a run: its command, or else its tasks, or a request.
struct End<'a> {
    command: Option<Launched>,
    /// It can be read once the command has exited.
    exit: Option<OwnedFd>,
    tasks: Vec<i32>,
    stop: &'a Stop,
}

impl End<'_> {
    /// Tells whether the end came before the deadline.
    fn wait_until(&self, deadline: Option<Instant>) -> bool {
        loop {
            let is_over = match &self.command {
                Some(command) => command.0.lock().status().is_some(),
                None => {
                    !self.tasks.is_empty() && !self.tasks.iter().any(|&it| proc::is_running(it))
                }
            };
            let left = deadline.map_or(PAUSE, |it| it.saturating_duration_since(Instant::now()));
            if is_over || self.stop.is_requested() || left.is_zero() {
                return is_over || self.stop.is_requested();
            }
            let mut watched =
                Vec::from_iter(self.exit.iter().map(|it| PollFd::new(it, PollFlags::IN)));
            // A container may forbid `pidfd_open`.
            let pause =
                if self.command.is_some() && watched.is_empty() { PAUSE / 100 } else { PAUSE };
            let _ = poll(&mut watched, left.min(pause).try_into().ok().as_ref());
        }
    }

    /// That of the command and its children, once it has exited.
    fn usage(&self) -> Option<Usage> {
        let mut tree = self.command.as_ref()?.0.lock();
        tree.status().map(|_| tree.reaped)
    }
}
