//! A thread that turns the rings' records into batches.

mod blocked;
mod command_lines;
mod filter;
mod heap;
mod host;
mod kernel;
mod mapped_file;
mod maps;
mod observer;
pub(crate) mod output;
mod remapped;
pub(crate) mod snapshot;

use std::collections::BTreeSet;
use std::rc::{Rc, Weak};
use std::sync::Arc;
use std::sync::mpsc::{Receiver, Sender};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use perfpipe_counters::{Cgroup, cgroup, proc};
use perfpipe_perf::{Events, Sorter, ThreadRecord};
use perfpipe_replay::{InitialState, Replay, Totals};

use self::blocked::read_stack;
use self::filter::RecordFilter;
use self::heap::HeapReader;
use self::host::LiveHost;
use self::kernel::kernel_mappings;
use self::maps::mappings;
use self::observer::Observer;
use self::output::WorkerOutput;
use self::snapshot::{ProcessSnapshot, thread_state};
use crate::backlog::{Backlog, Reservation};
use crate::config::Target;
use crate::copy_size::CopySize;
use crate::drain::Round;
use crate::drain::chunks::Chunk;
use crate::fallback::CpuFallback;
use crate::pace::Pace;
use crate::unsampled::UnsampledTracker;

/// Rows wait no longer than this and one tick of the rings, 100 ms together.
const FLUSH: Duration = Duration::from_millis(75);

/// The nanoseconds between two readings of `/proc` after overflows, which they would make worse.
const RESCAN_PAUSE: u64 = 500_000_000;

/// The bytes that are read at most of a thread that was blocked from the start.
const LARGEST_STACK: u64 = 1 << 20;

#[derive(Clone)]
pub(crate) struct ReplayWorker {
    pub shard: usize,
    pub shards: usize,
    pub unsampled: UnsampledTracker,
    pub fallback: Option<CpuFallback>,
    pub copy_size: Option<CopySize>,
    /// For each event, the `%return` probe whose entry it is.
    pub entries: Vec<Option<usize>>,
    pub events: Events,
    pub options: perfpipe_replay::Options,
    pub target: Target,
    /// The process that was launched, whose fork has no record.
    pub command: Option<i32>,
    pub longest_open_wait: Option<Duration>,
    pub heap: Option<Arc<perfpipe_heap::Reader>>,
    /// The target's processes, if they had to be read before a command was released.
    pub snapshots: Option<Arc<[ProcessSnapshot]>>,
    /// Whether mappings of data matter too.
    pub data: bool,
    pub samples_kernel: bool,
    pub backlog: Backlog,
    pub pace: Pace,
    pub output: Sender<WorkerOutput>,
}

/// Records that wait until no earlier one can come. They count towards the backlog, since another
/// shard that lags holds them up.
#[derive(Default)]
struct PendingRecords {
    sorter: Sorter,
    reservations: Vec<(Weak<Vec<u8>>, Reservation)>,
}

impl PendingRecords {
    fn add(&mut self, Chunk { bytes, records, reservation }: Chunk) {
        let bytes = Rc::new(bytes);
        records.into_iter().for_each(|(time, place)| self.sorter.push(time, &bytes, place));
        self.reservations.push((Rc::downgrade(&bytes), reservation));
    }

    /// Frees the chunks whose records have all been taken.
    fn free_chunks(&mut self) {
        self.sorter.drop_taken();
        self.reservations.retain(|(bytes, _)| bytes.strong_count() > 0);
    }
}

impl ReplayWorker {
    /// Gives the totals, and the time at which sampling ended.
    pub fn run(mut self, rounds: &Receiver<Round>) -> Result<(Totals, u64)> {
        let mut replay = Replay::new(
            Box::new(LiveHost::new(self.output.clone())),
            &self.events,
            self.options.clone(),
        );
        // The first batch tells the columns. If `--heap` turns out to see nothing, there is no table.
        let mut owes_columns = self.heap.is_some();
        if !owes_columns {
            self.flush(&mut replay);
        }
        self.read_initial_state(&mut replay);
        let (mut pending, mut flushed) = (PendingRecords::default(), Instant::now());
        let mut observer = Observer::new(self.pace.clone(), &self.events, self.options.cmdline);
        let (mut next_rescan, mut next_split) = (0, 0);
        let follows_threads = matches!(self.target, Target::Command | Target::Tasks { .. });
        let mut filter = RecordFilter::new(
            self.fallback.clone(),
            self.entries.clone(),
            follows_threads,
            self.shards,
        );
        let mut heap = self.heap.take().map(HeapReader::new);
        loop {
            let round = match &mut heap {
                Some(heap) => heap.until_round(rounds, &mut replay),
                None => rounds.recv().ok(),
            };
            let round = round.context("sampling ended unexpectedly")?;
            let until =
                observer.observe(&mut replay, &self.events, &round.chunks, round.complete_until);
            round.chunks.into_iter().for_each(|chunk| pending.add(chunk));
            if round.has_overflowed {
                replay.note_overflow();
            }
            pending.sorter.release(until);
            replay.next_round(until);
            self.read_processes(&mut replay, &filter.take_unknown_processes());
            while let Some((time, record)) = pending.sorter.next_time().zip(pending.sorter.pop()) {
                observer.before_record(&mut replay, time);
                self.apply_heap(&mut heap, time, &mut replay);
                if filter.passes(&self.events, record, &mut replay) {
                    replay.apply(&self.events, record);
                    observer.after_record(&mut replay, &self.events, record);
                    if let Some(heap) = &mut heap {
                        ThreadRecord::parse(&self.events, record)
                            .inspect(|it| heap.after_record(it, &mut replay));
                    }
                }
                if round.complete_until >= next_rescan
                    && let Some(pids) = replay.take_stale_processes()
                {
                    self.read_processes(&mut replay, &pids);
                    next_rescan = round.complete_until.saturating_add(RESCAN_PAUSE);
                }
                if replay.is_full() {
                    self.flush(&mut replay);
                }
            }
            pending.free_chunks();
            observer.end_round(&mut replay, until);
            self.apply_heap(&mut heap, until, &mut replay);
            let needs = replay.take_copy_needs();
            self.copy_size.iter().for_each(|size| size.report(&needs));
            filter.sweep(|pid| replay.knows_process(pid));
            let time = round.end.as_ref().map_or(round.complete_until, |end| end.time);
            for (&(event, cpu), &count) in &round.dropped {
                replay.add_lost(event, count, Some(time), Some(cpu as i32));
            }
            if let Some(time) = round.switches_dropped_until {
                replay.invalidate_waits(time);
            }
            for (event, period, time) in self.unsampled.report(self.shard, until, replay.periods())
            {
                replay.add_unsampled(event, period, time);
            }
            if let Some(end) = round.end {
                end.losses
                    .into_iter()
                    .for_each(|(event, count)| replay.add_lost_total(event, count));
                replay.end_at(end.time);
                replay.finish(end.are_losses_reported);
                self.apply_heap(&mut heap, u64::MAX, &mut replay);
                heap.map_or(Ok(()), |heap| self.finish_heap(heap, &mut replay))?;
                self.flush(&mut replay);
                return Ok((replay.totals(), end.time));
            }
            // While the reader stalls, the rows would only pile up.
            if let Some(longest) =
                self.longest_open_wait.filter(|_| until >= next_split && !self.backlog.is_full())
            {
                let longest = longest.as_nanos() as u64;
                replay.split_open_waits(until.saturating_sub(longest), until);
                next_split = until + longest / 4;
            }
            let has_news = replay.has_rows()
                || owes_columns && heap.as_ref().is_some_and(HeapReader::sees_a_program);
            if has_news && flushed.elapsed() >= FLUSH && !self.backlog.is_full() {
                self.flush(&mut replay);
                (flushed, owes_columns) = (Instant::now(), false);
            }
        }
    }

    #[inline]
    fn apply_heap(&self, heap: &mut Option<HeapReader>, before: u64, replay: &mut Replay) {
        while heap.as_mut().is_some_and(|heap| !heap.apply_before(before, replay)) {
            self.flush(replay);
        }
    }

    fn finish_heap(&self, heap: HeapReader, replay: &mut Replay) -> Result<()> {
        let lost = heap.close();
        while !replay.finish_heap(lost) {
            self.flush(replay);
        }
        if let Some(message) = heap.blind_spots() {
            ensure!(replay.totals().samples > 0, message);
            log::warn!("{message}");
        }
        Ok(())
    }

    fn flush(&self, replay: &mut Replay) {
        let batch = replay.take_batch(&self.events);
        let reservation = self.backlog.reserve(batch.get_array_memory_size());
        // A caller that has stopped listening has also asked the rings to stop.
        let _ = self.output.send(WorkerOutput::Batch(
            batch,
            (self.shard, replay.totals()),
            reservation,
        ));
    }

    /// Counters are running by now, so whatever changes meanwhile also has a record.
    fn read_initial_state(&mut self, replay: &mut Replay) {
        let pids = running_processes(&self.target);
        match self.snapshots.take() {
            Some(snapshots) => snapshots.iter().for_each(|it| it.apply(replay, self.data)),
            None => self.read_processes(replay, &pids),
        }
        self.command.inspect(|&pid| replay.name_parent(pid, std::process::id() as i32));
        if self.samples_kernel {
            kernel_mappings().iter().for_each(|mmap| replay.map(mmap));
        }
        if self.options.cgroups {
            cgroup::all().iter().for_each(|(id, name)| replay.name_cgroup(*id, name));
        }
        if self.options.waiting.is_some() {
            self.watch_threads(replay, &pids);
        }
        // Any process can be a waker.
        if self.options.waiting.is_some_and(|it| it.wakers) {
            let is_new = |pid: &i32| !pids.contains(pid) && self.command != Some(*pid);
            self.read_processes(
                replay,
                &Vec::from_iter(proc::processes().into_iter().filter(is_new)),
            );
        }
    }

    /// Tells the replay what each sampled thread of these processes is doing.
    fn watch_threads(&self, replay: &mut Replay, pids: &[i32]) {
        let (processes_sampled, single) = match &self.target {
            Target::Tasks { processes, threads } => (processes_of(processes), threads.clone()),
            Target::Cgroups(all) => (Vec::new(), all.iter().flat_map(Cgroup::threads).collect()),
            _ => (pids.to_vec(), Vec::new()),
        };
        let of_process = |pid| proc::threads(pid).into_iter().map(move |tid| (pid, tid));
        let single = single.into_iter().filter_map(|tid| Some((proc::process_of(tid)?, tid)));
        let mut maps = (0, Vec::new());
        for (pid, tid) in
            BTreeSet::from_iter(processes_sampled.into_iter().flat_map(of_process).chain(single))
        {
            let Some(state) = thread_state(pid, tid) else { continue };
            replay.watch_thread(pid, tid, state);
            if state != InitialState::Runnable && maps.0 != pid {
                maps = (pid, mappings(pid));
            }
            let size = |sp: u64| {
                let ends = maps.1.iter().map(|it| it.start + it.length).filter(|&end| end > sp);
                ends.min().map_or(0, |end| (end - sp).min(LARGEST_STACK))
            };
            if let Some(reading) = read_stack((pid, tid), size) {
                replay.observe_blocked(&reading);
                replay.add_blocked_stack(&reading);
            }
        }
    }

    /// Tells the replay what `/proc` says about these processes now.
    fn read_processes(&self, replay: &mut Replay, pids: &[i32]) {
        pids.iter().for_each(|&pid| {
            ProcessSnapshot::read(pid, self.options.cmdline).apply(replay, self.data)
        });
    }
}

/// The processes that the target may sample, of those that are older than the counters.
pub(crate) fn running_processes(target: &Target) -> Vec<i32> {
    match target {
        // A process can join a cgroup at any time.
        Target::System | Target::Cgroups(_) => proc::processes(),
        // The records of its exec describe a launched command.
        Target::Command => Vec::new(),
        Target::Tasks { processes, threads } => processes_of(&[&processes[..], threads].concat()),
    }
}

fn processes_of(tasks: &[i32]) -> Vec<i32> {
    tasks.iter().filter_map(|&task| proc::process_of(task)).collect()
}
