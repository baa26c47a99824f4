//! A recording's events, and how to tell which of them a record belongs to.

use foldhash::HashMap;

use crate::attr::Attr;
use crate::attr::sample_type::{
    ADDR, CALLCHAIN, CPU, ID, IDENTIFIER, IP, RAW, STREAM_ID, TID, TIME,
};
use crate::cursor::{Cursor, Endian, Words};
use crate::generic::BPF_OUTPUT;
use crate::record::{Header, kind};

/// When `perf record --off-cpu` ends, it writes the total of each thread's waits at each stack. To
/// sort these samples last, it gives them times from this one on.
pub const OFF_CPU_TOTALS_TIME: u64 = u64::MAX << 32;

#[derive(Clone, Debug, Default)]
pub struct Event {
    /// The column `event`. On a hybrid CPU the events of all core types have the same.
    pub name: String,
    pub attr: Attr,
    /// The core type that it counts on, if the CPU is hybrid.
    pub pmu: Option<String>,
    /// A tracepoint's `format` file.
    pub format: Option<String>,
    /// Whether a live source has added it to follow waits, and not because the user named it.
    pub is_for_waits: bool,
}

impl Event {
    /// Whether it is the event of `perf record --off-cpu`, whose periods are the lengths of waits.
    pub fn is_off_cpu(&self) -> bool {
        (self.attr.kind, self.attr.config) == BPF_OUTPUT && self.name.starts_with("offcpu-time")
    }

    /// Whether it is the tracepoint `sched_switch`, with its fields.
    pub fn is_sched_switch(&self) -> bool {
        self.has_format("name: sched_switch\n")
    }

    /// Whether it is the tracepoint `sched_waking`, with its fields.
    pub fn is_sched_waking(&self) -> bool {
        self.has_format("name: sched_waking\n")
    }

    fn has_format(&self, start: &str) -> bool {
        self.attr.has(RAW) && self.format.as_ref().is_some_and(|format| format.starts_with(start))
    }
}

/// The events of one recording. Each has an id for every counter that was opened for it.
#[derive(Clone, Default)]
pub struct Events {
    pub list: Vec<Event>,
    pub endian: Endian,
    /// Whether they come from a `perf.data`, which does not say why each was opened.
    pub are_imported: bool,
    by_id: HashMap<u64, usize>,
    /// Whether some records have no time, so that only the order of arrival is left.
    untimed: bool,
}

impl Events {
    pub fn add(&mut self, event: Event, ids: impl IntoIterator<Item = u64>) {
        self.by_id.extend(ids.into_iter().map(|id| (id, self.list.len())));
        self.untimed |= !(event.attr.has(TIME) && event.attr.sample_id_all);
        self.list.push(event);
    }

    /// Gives one more id to an event that has been added.
    pub fn add_id(&mut self, event: usize, id: u64) {
        self.by_id.extend((event < self.list.len()).then_some((id, event)));
    }

    pub fn has_off_cpu(&self) -> bool {
        self.list.iter().any(Event::is_off_cpu)
    }

    /// Whether the kernel was asked for call chains of any kind.
    pub fn have_call_chains(&self) -> bool {
        let mut attrs = self.list.iter().filter(|it| !it.is_off_cpu()).map(|it| &it.attr);
        attrs.any(|attr| attr.has(CALLCHAIN) || attr.has_branch_call_stack())
    }

    pub fn are_timed(&self) -> bool {
        !self.untimed
    }

    #[inline]
    pub fn with_id(&self, id: u64) -> Option<usize> {
        self.by_id.get(&id).copied()
    }

    /// Each counter's id and event.
    pub(crate) fn counters(&self) -> impl Iterator<Item = (u64, &Event)> {
        self.by_id.iter().map(|(&id, &index)| (id, &self.list[index]))
    }

    /// The event to charge a loss to. A ring is shared, so its losses can come under the id of
    /// the event that takes no samples.
    pub fn event_for_loss(&self, id: u64) -> usize {
        let samples = |&index: &usize| !self.list[index].attr.is_dummy();
        self.with_id(id).filter(samples).or_else(|| (0..self.list.len()).find(samples)).unwrap_or(0)
    }

    #[inline]
    fn body<'a>(&self, record: &'a [u8]) -> Option<Words<'a>> {
        let body = record.get(Header::SIZE..)?;
        Cursor::new(body, self.endian).words(body.len() as u64 / 8)
    }

    /// The event that took a sample. Events of one recording keep their id at one position.
    #[inline]
    pub fn of_sample(&self, record: &[u8]) -> Option<usize> {
        let attr = &self.list.first()?.attr;
        let index = match () {
            () if self.list.len() == 1 => return Some(0),
            () if attr.has(IDENTIFIER) => 0,
            () if attr.has(ID) => attr.words(IP | TID | TIME | ADDR),
            () => return Some(0),
        };
        self.with_id(self.body(record)?.get(index)?)
    }

    /// The event whose layout the `sample_id` of a side-band record has.
    pub fn of_side_band(&self, record: &[u8]) -> Option<&Attr> {
        let first = &self.list.first()?.attr;
        let from_end = if first.has(IDENTIFIER) { 1 } else { 1 + first.words(STREAM_ID | CPU) };
        let words = self.body(record)?;
        let id = words.len().checked_sub(from_end).and_then(|index| words.get(index));
        let event = id.filter(|_| first.has(ID | IDENTIFIER)).and_then(|id| self.with_id(id));
        Some(event.map_or(first, |index| &self.list[index].attr))
    }

    /// The time to sort a record by. It is 0 for one that describes the state at the start.
    #[inline]
    pub fn time(&self, header: Header, record: &[u8]) -> u64 {
        let time = || {
            let words = self.body(record)?;
            if header.kind == kind::SAMPLE {
                words.get(self.list[self.of_sample(record)?].attr.words(IDENTIFIER | IP | TID))
            } else {
                let after = self.of_side_band(record)?.words(ID | STREAM_ID | CPU | IDENTIFIER);
                words.get(words.len().checked_sub(after + 1)?)
            }
        };
        if self.untimed { 0 } else { time().filter(|&time| time != u64::MAX).unwrap_or(0) }
    }
}
