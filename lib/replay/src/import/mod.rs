//! Replays a `perf.data`, from its first record to its last batch.

mod deferred_chains;
mod feed;
mod host;
mod off_cpu;
mod wall_clock;

use std::time::Duration;

use anyhow::{Result, ensure};
use arrow_array::RecordBatch;
use perfpipe_binary::{Finder, Search};
use perfpipe_perf::{Event, PerfData};
use perfpipe_table::Projection;
use perfpipe_table::columns::{CPU, IP, PID, TID, TIME};
use perfpipe_unwind::Arch;

use self::feed::Feed;
use self::host::RecordedHost;
use self::wall_clock::FileDates;
use crate::clock::Clock;
use crate::columns::optional::OptionalColumns;
use crate::options::Options;
use crate::plan::WaitMode;
use crate::totals::Totals;

/// How long rows wait for their batch to fill, when the recording is still being made.
const LIVE_FLUSH: Duration = Duration::from_millis(100);

const RECORD_WAITS: &str =
    "record with `perf record --switch-events -e context-switches/period=1/ -g`";

/// How to import.
#[derive(Clone, Default)]
pub struct Import {
    /// Whether rows have stacks, if only of one frame.
    pub stacks: bool,
    /// Where to look for the objects that unwinding needs.
    pub search: Search,
    pub waiting: Option<WaitMode>,
    pub latency: bool,
    /// The optional columns of all the recordings that make the table.
    pub columns: OptionalColumns,
    /// What the next stage reads. Other columns may be left out, or have no meaning.
    pub projection: Projection,
}

/// How an import went.
pub struct Imported {
    pub totals: Totals,
    /// Whether the recording ended before it should have.
    pub is_truncated: bool,
}

/// The optional columns that a recording fills. It fails if waits are wanted and were not recorded.
///
/// perf asks for data addresses along with DWARF stacks, though few events fill them in. Those
/// count only with `all_data`.
pub fn optional_columns(
    data: &PerfData,
    (waiting, latency): (Option<WaitMode>, bool),
    all_data: bool,
) -> Result<OptionalColumns> {
    let events = &data.metadata().events;
    let has_records = events.list.iter().any(|event| event.attr.context_switch);
    // The tracepoint names the thread that enters, but only fires for the one that leaves.
    let sees_all = |event: &Event| event.is_sched_switch() && !event.attr.enable_on_exec;
    let shows_waits = has_records || events.list.iter().any(sees_all);
    ensure!(
        waiting.is_none() || shows_waits || !events.has_off_cpu(),
        "its waits are already the event `offcpu-time`; import it without --off-cpu and --wall"
    );
    ensure!(
        waiting.is_none() || shows_waits,
        "it has no records of context switches, so it shows no waits; {RECORD_WAITS}"
    );
    ensure!(
        waiting.is_none() || events.are_timed(),
        "its records have no times, so it shows no waits; record without --no-timestamp"
    );
    ensure!(
        waiting.is_none_or(|it| !it.wakers) || events.list.iter().any(Event::is_sched_waking),
        "it has no wake-ups; record with `perf record -a -g -e sched:sched_switch,sched:sched_waking`"
    );
    ensure!(
        !latency || has_records && events.are_timed(),
        "it has no timed records of context switches, so it shows no latency; record with `perf record --switch-events`"
    );
    let mut columns = OptionalColumns::of(events, waiting, all_data);
    columns.latency = latency;
    Ok(columns)
}

impl Import {
    /// Gives `emit` the rows, in batches. The first batch has none: it tells the columns.
    pub fn run(
        &self,
        data: PerfData,
        mut emit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Imported> {
        self.replay(data, &mut emit)
    }

    /// Not generic, so that the hot loop is compiled with what it calls.
    fn replay(
        &self,
        mut data: PerfData,
        emit: &mut dyn FnMut(RecordBatch) -> Result<()>,
    ) -> Result<Imported> {
        if self.waiting.is_some()
            && let Some((watched, online)) = data.metadata().partial_switch_coverage()
        {
            log::warn!(
                "the recording covers {watched} of {online} CPUs, so a thread that ran on another \
                 seems to wait; record without -C"
            );
        }
        let (metadata, dates) = (data.metadata(), FileDates::of(data.file_status()));
        let is_live = dates.is_none();
        let host = RecordedHost::new(metadata, Finder::new(self.search.clone()), dates);
        let options = self.options(&data, is_live);
        let mut feed = Feed::new(Box::new(host), &metadata.events, options, emit);
        feed.flush(&metadata.events)?;
        while let Some(mut round) = data.next_round()? {
            feed.apply_round(&mut round)?;
            if is_live && feed.flushed.elapsed() >= LIVE_FLUSH {
                feed.flush(round.events)?;
                feed.replay.next_round(round.complete_until);
            }
        }
        feed.release(&data.metadata().events, true)?;
        feed.replay.end_at(data.latest_time());
        feed.replay.finish(false);
        feed.flush(&data.metadata().events)?;
        let totals = feed.replay.totals();
        ensure!(
            totals.unfinished_waits <= totals.waits,
            "it shows when threads left the CPU, but not when they came back; {RECORD_WAITS}"
        );
        Ok(Imported { totals, is_truncated: data.is_truncated() })
    }

    fn options(&self, data: &PerfData, is_live: bool) -> Options {
        let metadata = data.metadata();
        let is_plain = self.columns.is_empty() && self.waiting.is_none() && !self.stacks;
        let tells_samples_apart =
            [TIME, PID, TID, CPU, IP].iter().any(|it| self.projection.has_column(it));
        Options {
            sums_by_leaf: self.projection.allows_summing()
                && is_plain
                && !tells_samples_apart
                && !is_live,
            stacks: self.stacks,
            lacks_stacks: !metadata.events.have_call_chains(),
            waiting: self.waiting,
            latency: self.latency,
            columns: Some(self.columns.clone()),
            hides_preemption: metadata.predates((4, 17)),
            arch: metadata.arch.as_deref().map_or(Arch::native(), Arch::from_name),
            is_live,
            branch_depth: metadata.branch_depth,
            embedded_files: metadata.embedded_files.clone(),
            clock: Clock { origin: None, reference: metadata.clock },
            ..Default::default()
        }
    }
}
