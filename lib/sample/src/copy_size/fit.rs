//! Fits the copies of the stack into the rings that could be had.

use anyhow::Result;
use perfpipe_counters::{CallGraph, DEFAULT_FREQUENCY, EventSpec, Group, Rate};

use super::choice::SizeChoice;
use super::shared::CopySize;
use crate::rings::{RECORD_WITHOUT_COPY, RingSize, peak_rate};

/// The milliseconds of samples that a ring must hold, as its reader may have to wait for a CPU.
const LEAST_HOLD: usize = 15;

/// Those that it holds at the start, and throughout if the copy cannot be lowered later.
const SAFE_HOLD: usize = 60;

/// Enough for most stacks, and perf's default.
const USUAL_COPY: u32 = 8192;

/// The default rate is lowered rather than have smaller copies than this.
const LEAST_USEFUL_COPY: usize = 4096;

fn auto_size(event: &EventSpec) -> Option<u32> {
    if let Some(CallGraph::Auto(size)) = event.call_graph() { Some(size) } else { None }
}

/// Whether one counter can take over from another. A hit between the two would be missed or
/// counted twice, which matters where every hit is a row.
fn can_vary(group: &Group) -> bool {
    matches!(&group.members[..], [event] if auto_size(event).is_some()
        && (event.code.is_clock() || event.code.is_hardware())
        && !(event.modifiers.read || event.modifiers.pinned || event.modifiers.exclusive))
}

/// Lowers the copies, and then the default rate, until they fit. With `may_vary`, it appends the
/// variants with smaller copies. `None` if no event's stacks are `auto`.
pub(crate) fn fit_copies(
    groups: &mut Vec<Group>,
    ring: RingSize,
    may_vary: bool,
) -> Result<Option<CopySize>> {
    let (is_steady, varies) =
        (groups.iter().any(can_vary), may_vary && groups.iter().any(can_vary));
    let members = groups.iter_mut().flat_map(|group| &mut group.members);
    let mut events: Vec<_> = members.filter(|event| auto_size(event).is_some()).collect();
    let Some(wanted) = events.iter().filter_map(|event| auto_size(event)).min() else {
        return Ok(None);
    };
    let rates = events.iter().map(|event| peak_rate(event)).fold(0, usize::saturating_add);
    // The rates of other events are guesses on the high side already.
    let hold = if is_steady && !varies { SAFE_HOLD } else { LEAST_HOLD };
    let mut room = ring.bytes / (rates.saturating_mul(hold) / 1000).max(2);
    let least = (LEAST_USEFUL_COPY + RECORD_WITHOUT_COPY).min(ring.bytes / 2);
    let is_default = |event: &&mut EventSpec| {
        event.terms.rate == Some(Rate::Frequency(DEFAULT_FREQUENCY))
            && peak_rate(event) == DEFAULT_FREQUENCY as usize
    };
    if room < least && events.iter().all(is_default) {
        let hertz = (DEFAULT_FREQUENCY * room as u64 / least as u64) | 1;
        log::warn!(
            "sampling at {hertz} Hz, since the locked-memory quota has no room for more stacks; \
             stop other profilers, or raise `ulimit -l`"
        );
        events.iter_mut().for_each(|event| event.terms.rate = Some(Rate::Frequency(hertz)));
        room = least;
    }
    let fitting = u32::try_from(room.saturating_sub(RECORD_WITHOUT_COPY) / 8 * 8).unwrap_or(wanted);
    let largest = fitting.max(CallGraph::LEAF_COPY).min(wanted);
    events.iter_mut().for_each(|it| it.terms.call_graph = Some(Some(CallGraph::Auto(largest))));

    let middle = USUAL_COPY.min(largest / 4 / 8 * 8);
    let is_useful = varies && middle > CallGraph::LEAF_COPY;
    let mut sizes = if is_useful { vec![CallGraph::LEAF_COPY, middle] } else { Vec::new() };
    let mut variants = Vec::new();
    for group in groups.iter_mut().filter(|group| !sizes.is_empty() && can_vary(group)) {
        group.members[0].has_variants = true;
        for &size in &sizes {
            let mut variant = group.clone();
            variant.members[0].terms.call_graph = Some(Some(CallGraph::Auto(size)));
            variants.push(variant);
        }
    }
    groups.extend(variants);
    let is_safe = room * hold / SAFE_HOLD >= largest as usize;
    let first = sizes.len().saturating_sub(usize::from(!is_safe));
    sizes.push(largest);
    let remedy = match () {
        () if wanted < CallGraph::MAX_STACK_COPY => None,
        () if ring.is_limited => Some("raise `ulimit -l`, or lower the rate"),
        () if is_steady => Some("lower the rate"),
        () => Some("if these events are rare, use --call-graph dwarf,65528"),
    };
    CopySize::new(SizeChoice::new(sizes, first, remedy)).map(Some)
}

#[cfg(test)]
mod tests {
    use perfpipe_counters::Catalog;

    use super::*;

    /// The rate and the copy of each counter.
    fn fitted(event: &str, kibibytes: usize) -> Vec<(Rate, u32)> {
        let mut groups = Catalog::with_sysfs("/nowhere").parse(event).unwrap();
        fit_copies(&mut groups, RingSize { bytes: kibibytes << 10, is_limited: true }, true)
            .unwrap();
        let events = groups.iter().map(Group::leader);
        events.map(|it| (it.terms.rate.unwrap(), auto_size(it).unwrap())).collect()
    }

    #[test]
    fn a_small_ring_lowers_the_copy_first_and_then_only_the_default_rate() {
        let (clock, hertz) = ("cpu-clock/freq=3917,call-graph=auto/", Rate::Frequency);
        assert_eq!(fitted(clock, 4096), [65528, 256, 8192].map(|size| (hertz(3917), size)));
        assert_eq!(fitted(clock, 512), [8520, 256, 2128].map(|size| (hertz(3917), size)));
        assert_eq!(fitted(clock, 64), [4096, 256, 1024].map(|size| (hertz(959), size)));
        assert_eq!(fitted("cpu-clock/freq=4000,call-graph=auto/", 64)[0], (hertz(4000), 576));
    }

    #[test]
    fn an_event_whose_every_hit_counts_keeps_one_counter() {
        assert_eq!(
            fitted("page-faults/period=1,call-graph=auto/", 32 << 10),
            [(Rate::Period(1), 8432)]
        );
    }
}
