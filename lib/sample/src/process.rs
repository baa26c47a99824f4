//! A thread that turns the rings' records into batches.

use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use arrow_array::RecordBatch;
use perfpipe_perf::{Events, Sorter};
use perfpipe_replay::{Options, Replay, Totals};

use crate::backlog::{Backlog, Claim};
use crate::drain::{Chunk, Round};
use crate::host::{Live, kernel_mappings};
use crate::keep::Keep;
use crate::screen::Screen;
use crate::standby::Standby;
use crate::unsampled::Ledger;
use crate::{Cgroup, Target, cgroup, procfs};

/// Rows wait no longer than this and one tick of the rings, 100 ms together.
const FLUSH: Duration = Duration::from_millis(75);

/// The nanoseconds between two readings of `/proc` after overflows, which they would make worse.
const SURVEY_PAUSE: u64 = 500_000_000;

/// What the caller's thread is given, in order.
pub(crate) enum Output {
    /// An object to copy before any row that refers to it is written.
    Keep(Keep),
    /// With its lane, and that lane's totals.
    Batch(RecordBatch, (usize, Totals), Claim),
}

#[derive(Clone)]
pub(crate) struct Process {
    pub lane: usize,
    pub lanes: usize,
    pub ledger: Ledger,
    pub standby: Option<Standby>,
    /// For each event, the `%return` probe whose entry it is.
    pub entries: Vec<Option<usize>>,
    pub events: Events,
    pub options: Options,
    pub target: Target,
    /// Whether mappings of data matter too.
    pub data: bool,
    pub samples_kernel: bool,
    pub backlog: Backlog,
    pub output: Sender<Output>,
}

/// Records that wait for their turn. They count towards the backlog, since another lane that
/// lags holds them up.
#[derive(Default)]
struct Waiting {
    sorter: Sorter,
    claims: Vec<(Weak<Vec<u8>>, Claim)>,
}

impl Waiting {
    fn add(&mut self, Chunk { bytes, records, claim }: Chunk) {
        let bytes = Rc::new(bytes);
        records.into_iter().for_each(|(time, place)| self.sorter.push(time, &bytes, place));
        self.claims.push((Rc::downgrade(&bytes), claim));
    }

    /// Lets go of the chunks whose records have all been taken.
    fn free_chunks(&mut self) {
        self.sorter.drop_taken();
        self.claims.retain(|(bytes, _)| bytes.strong_count() > 0);
    }
}

impl Process {
    /// Gives the totals, and the time at which sampling ended.
    pub fn run(self, rounds: &Receiver<Round>) -> Result<(Totals, u64)> {
        let mut replay = Replay::new(
            Box::new(Live::new(self.output.clone())),
            &self.events,
            self.options.clone(),
        );
        self.flush(&mut replay);
        self.describe_the_start(&mut replay);
        let (mut waiting, mut flushed) = (Waiting::default(), Instant::now());
        let mut next_survey = 0;
        let follows_threads = matches!(self.target, Target::Command | Target::Tasks { .. });
        let mut screen =
            Screen::new(self.standby.clone(), self.entries.clone(), follows_threads, self.lanes);
        loop {
            let round = rounds.recv().context("sampling ended unexpectedly")?;
            round.chunks.into_iter().for_each(|chunk| waiting.add(chunk));
            if round.has_overflowed {
                replay.note_overflow();
            }
            waiting.sorter.release(round.complete);
            replay.next_round(round.complete);
            self.describe(&mut replay, &screen.take_undescribed());
            while let Some(record) = waiting.sorter.pop() {
                if screen.passes(&self.events, record, &mut replay) {
                    replay.apply(&self.events, record);
                }
                if round.complete >= next_survey
                    && let Some(pids) = replay.take_stale_processes()
                {
                    self.describe(&mut replay, &pids);
                    next_survey = round.complete.saturating_add(SURVEY_PAUSE);
                }
                if replay.is_full() {
                    self.flush(&mut replay);
                }
            }
            waiting.free_chunks();
            screen.sweep(|pid| replay.knows_process(pid));
            let time = round.end.as_ref().map_or(round.complete, |end| end.time);
            for (&(event, cpu), &count) in &round.dropped {
                replay.add_lost(event, count, Some(time), Some(cpu as i32));
            }
            if let Some(time) = round.blind_until {
                replay.invalidate_waits(time);
            }
            for (event, period, time) in
                self.ledger.report(self.lane, round.complete, replay.periods())
            {
                replay.add_unsampled(event, period, time);
            }
            if let Some(end) = round.end {
                end.losses
                    .into_iter()
                    .for_each(|(event, count)| replay.add_lost_total(event, count));
                replay.end_at(end.time);
                replay.finish(end.is_whole);
                self.flush(&mut replay);
                return Ok((replay.totals(), end.time));
            }
            if replay.has_rows() && flushed.elapsed() >= FLUSH && !self.backlog.is_full() {
                self.flush(&mut replay);
                flushed = Instant::now();
            }
        }
    }

    fn flush(&self, replay: &mut Replay) {
        let batch = replay.take_batch(&self.events);
        let claim = self.backlog.claim(batch.get_array_memory_size());
        // A caller that has stopped listening has also asked the rings to stop.
        let _ = self.output.send(Output::Batch(batch, (self.lane, replay.totals()), claim));
    }

    /// Counters are running by now, so whatever changes meanwhile also has a record.
    fn describe_the_start(&self, replay: &mut Replay) {
        let pids = match &self.target {
            // A process can join a cgroup at any time.
            Target::System | Target::Cgroups(_) => procfs::processes(),
            // The records of its exec describe a launched command.
            Target::Command => Vec::new(),
            Target::Tasks { processes, threads } => {
                processes_of(&[&processes[..], threads].concat())
            }
        };
        self.describe(replay, &pids);
        if self.samples_kernel {
            kernel_mappings().iter().for_each(|mmap| replay.map(mmap));
        }
        if self.options.cgroups {
            cgroup::all().iter().for_each(|(id, name)| replay.name_cgroup(*id, name));
        }
        if self.options.waiting.is_some() {
            self.watch_threads(replay, pids);
        }
    }

    /// Tells the replay what each sampled thread of these processes is doing.
    fn watch_threads(&self, replay: &mut Replay, pids: Vec<i32>) {
        let (whole, single) = match &self.target {
            Target::Tasks { processes, threads } => (processes_of(processes), threads.clone()),
            Target::Cgroups(all) => (Vec::new(), all.iter().flat_map(Cgroup::threads).collect()),
            _ => (pids, Vec::new()),
        };
        let of_process = |pid| procfs::threads(pid).into_iter().map(move |tid| (pid, tid));
        let single = single.into_iter().filter_map(|tid| Some((procfs::process_of(tid)?, tid)));
        for (pid, tid) in BTreeSet::from_iter(whole.into_iter().flat_map(of_process).chain(single))
        {
            if let Some(found) = procfs::thread_state(pid, tid) {
                replay.watch_thread(pid, tid, found);
            }
        }
    }

    /// Tells the replay what `/proc` says about these processes now.
    fn describe(&self, replay: &mut Replay, pids: &[i32]) {
        for &pid in pids {
            for tid in procfs::threads(pid) {
                if let Some(name) = procfs::thread_name(pid, tid) {
                    replay.name_thread(pid, tid, &name);
                }
            }
            procfs::mappings(pid, |mmap| {
                if mmap.executable || self.data {
                    replay.map(mmap);
                }
            });
        }
    }
}

fn processes_of(tasks: &[i32]) -> Vec<i32> {
    tasks.iter().filter_map(|&task| procfs::process_of(task)).collect()
}
