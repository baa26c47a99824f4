//! Counts the sampled threads that are on a CPU, by the records of context switches.

use foldhash::HashMap;

/// A CPU, or in a recording without CPUs the thread itself.
type Place = Result<i32, i32>;

#[derive(Default)]
pub(crate) struct RunningThreads {
    /// The thread at each place that any record has told of. Going by CPU, a record that is lost
    /// misleads only until that CPU's next.
    places: HashMap<Place, Option<i32>>,
    count: i32,
}

impl RunningThreads {
    fn set(&mut self, place: Place, thread: Option<i32>) {
        // 0 is the idle task, or a thread of another namespace.
        let thread = thread.filter(|&tid| tid > 0);
        let before = self.places.insert(place, thread).flatten();
        self.count += i32::from(thread.is_some()) - i32::from(before.is_some());
    }

    pub fn switch(&mut self, cpu: Option<i32>, tid: i32, leaves: bool) {
        self.set(cpu.ok_or(tid), (!leaves).then_some(tid));
    }

    /// A thread's counters go before its last switch.
    pub fn exit(&mut self, cpu: Option<i32>, tid: i32) {
        if self.places.get(&cpu.ok_or(tid)).is_none_or(|it| *it == Some(tid)) {
            self.set(cpu.ok_or(tid), None);
        }
    }

    /// Says that records of this CPU, or of any, were lost.
    pub fn invalidate(&mut self, cpu: Option<i32>) {
        self.places.retain(|place, _| cpu.is_some_and(|cpu| *place != Ok(cpu)));
        self.count = self.places.values().flatten().count() as i32;
    }

    /// How many are running at a sample of this one.
    pub fn at_sample(&mut self, cpu: Option<i32>, tid: i32) -> i32 {
        // It has been running since before the first record.
        if !self.places.contains_key(&cpu.ok_or(tid)) {
            self.set(cpu.ok_or(tid), Some(tid));
        }
        // A counter can interrupt the switch itself.
        self.count + i32::from(self.places[&cpu.ok_or(tid)].is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn threads_count_from_their_first_record_to_their_last() {
        let mut running = RunningThreads::default();
        assert_eq!(running.at_sample(Some(0), 7), 1);
        running.switch(Some(1), 8, false);
        assert_eq!(running.at_sample(Some(0), 7), 2);
        running.exit(Some(1), 8);
        assert_eq!([running.at_sample(Some(1), 8), running.at_sample(Some(0), 7)], [2, 1]);
        running.switch(Some(0), 7, true);
        running.switch(Some(1), 7, false);
        assert_eq!(running.at_sample(Some(1), 7), 1);
    }
}
