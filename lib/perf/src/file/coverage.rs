//! Which CPUs a recording watched. On the others, a thread that runs looks as if it waited.

use foldhash::{HashMap, HashSet};

use crate::attr::sample_type;
use crate::cursor::Cursor;
use crate::events::{Event, Events};

/// The CPU of a counter that follows its thread everywhere.
const ANY: u64 = u64::MAX;

#[derive(Default)]
pub(super) struct CpuCoverage {
    online: u32,
    /// The CPU of each counter, by its id. An old perf does not tell.
    cpus: HashMap<u64, u64>,
}

impl CpuCoverage {
    /// Takes the feature `HEADER_NRCPUS`.
    pub fn read_count(&mut self, mut body: Cursor) -> Option<()> {
        (_, self.online) = (body.u32()?, body.u32()?);
        Some(())
    }

    /// Takes a `PERF_RECORD_ID_INDEX`.
    pub fn read_index(&mut self, mut body: Cursor) -> Option<()> {
        for _ in 0..body.u64()? {
            let entry = body.words(4)?;
            self.cpus.insert(entry.get(0)?, entry.get(2)?);
        }
        Some(())
    }

    /// How many CPUs report their switches and how many are online, if some report none.
    pub fn partial(&self, events: &Events) -> Option<(usize, usize)> {
        let online = self.online as usize;
        let watched = self.watched(events).filter(|watched| (1..online).contains(watched))?;
        Some((watched, online))
    }

    /// At most how many CPUs report their switches.
    fn watched(&self, events: &Events) -> Option<usize> {
        let has_records = events.list.iter().any(|event| event.attr.context_switch);
        let reports =
            |it: &Event| if has_records { it.attr.context_switch } else { it.is_sched_switch() };
        let counters: Vec<_> = events.counters().filter(|(_, event)| reports(event)).collect();
        let cpus = counters.iter().map(|(id, _)| self.cpus.get(id).copied());
        match cpus.collect::<Option<HashSet<u64>>>() {
            Some(cpus) => (!cpus.contains(&ANY)).then_some(cpus.len()),
            // Only a counter on one CPU can be inherited, and `-C` has samples name their CPU.
            None => {
                let is_bound = |it: &Event| it.attr.inherit && it.attr.has(sample_type::CPU);
                counters.iter().all(|(_, event)| is_bound(event)).then_some(counters.len())
            }
        }
    }
}
