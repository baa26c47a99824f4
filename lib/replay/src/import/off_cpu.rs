//! The waits that `perf record --off-cpu` measures with BPF.

use perfpipe_perf::sample_type::RAW;
use perfpipe_perf::{Events, Header, Mode, OFF_CPU_TOTALS_TIME, Words, kind};

use crate::replay::Replay;
use crate::samples::AmendedSample;

/// How many frames perf's BPF program takes.
const MAX_STACK: u16 = 32;

pub(super) fn is_wait(events: &Events, record: &[u8]) -> bool {
    Header::parse(record, events.endian).is_some_and(|header| header.kind == kind::SAMPLE)
        && events.of_sample(record).is_some_and(|event| events.list[event].is_off_cpu())
}

/// `None` if the record is damaged.
pub(super) fn read_wait<'a>(
    replay: &mut Replay,
    events: &Events,
    record: &'a [u8],
) -> Option<AmendedSample<'a>> {
    let mut wait = AmendedSample::read(events, record)?;
    let AmendedSample { attr, sample, is_truncated, .. } = &mut wait;
    if attr.has(RAW) {
        sample.read_off_cpu_data()?;
    }
    if sample.time >= Some(OFF_CPU_TOTALS_TIME) {
        (sample.time, sample.cpu) = (None, None);
    } else if attr.has(RAW) {
        sample.task = sample.task.map(|task| in_order(replay, task));
    }
    // The chain is a marker and then user addresses, whatever `--call-graph` says.
    (attr.exclude_callchain_user, attr.branch_sample_type) = (false, 0);
    (attr.sample_max_stack, sample.user) = (MAX_STACK, None);
    (sample.mode, sample.ip) = (Mode::User, sample.chain.get(1));
    if sample.ip.is_none() {
        (sample.chain, *is_truncated) = (Words::default(), true);
    }
    Some(wait)
}

/// Some versions of the BPF program put the thread before its process, and the file does not say
/// which version wrote it.
fn in_order(replay: &mut Replay, (first, second): (i32, i32)) -> (i32, i32) {
    let is_swapped = match replay.process_of(first) {
        Some(process) => process == second,
        None => !replay.knows_process(first) && replay.knows_process(second),
    };
    if is_swapped { (second, first) } else { (first, second) }
}
