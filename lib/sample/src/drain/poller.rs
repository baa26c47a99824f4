//! Reads the counters now and then, so that live views and rotated files learn what is unsampled.

use crate::clock::now;
use crate::counters::Counters;
use crate::target_clock::TargetClock;
use crate::unsampled::{CounterReading, UnsampledTracker};

/// The nanoseconds between readings of the counters, and of the CPU clock. A pause is at least
/// `PAUSE_FACTOR` times as long as the reading took.
const PAUSE: u64 = 1_000_000_000;
const CLOCK_PAUSE: u64 = 50_000_000;
const PAUSE_FACTOR: u64 = 200;

pub(crate) struct CounterPoller {
    unsampled: UnsampledTracker,
    clock: TargetClock,
    /// What the clock read when sampling began.
    start: u64,
    due: u64,
    /// The most that the clock has read since then, and when to read it next. A process takes its
    /// time with it when it is gone.
    most: u64,
    clock_due: u64,
}

impl CounterPoller {
    pub fn new(unsampled: UnsampledTracker, start: u64, clock: TargetClock) -> Self {
        Self { unsampled, clock, start, due: now() + PAUSE, most: 0, clock_due: 0 }
    }

    /// For sampling that begins after a delay.
    pub fn restart(&mut self) {
        (self.start, self.due, self.most) = (self.clock.read(), now() + PAUSE, 0);
    }

    /// The target's CPU time since sampling began.
    pub fn cpu_time(&mut self) -> u64 {
        let began = now();
        self.most = self.most.max(self.clock.read().saturating_sub(self.start));
        self.clock_due = began + CLOCK_PAUSE.max((now() - began) * PAUSE_FACTOR);
        self.most
    }

    pub fn read_if_due(&mut self, counters: &Counters, is_complete: bool) {
        let began = now();
        if began >= self.due {
            let (cpu_time, counts, time) = (self.cpu_time(), counters.counts(), now());
            self.unsampled.add(CounterReading {
                time,
                counts,
                cpu_time,
                is_complete,
                is_last: false,
            });
            self.due = time + PAUSE.max((time - began) * PAUSE_FACTOR);
        } else if began >= self.clock_due {
            self.cpu_time();
        }
    }

    /// Once the counters have stopped. `cpu_time` is from just before.
    pub fn read_last(&self, counters: &Counters, is_complete: bool, cpu_time: u64, time: u64) {
        let counts = counters.counts();
        self.unsampled.add(CounterReading { time, counts, cpu_time, is_complete, is_last: true });
    }
}
