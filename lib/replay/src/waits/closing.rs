//! Ends the open waits where records were lost, and where the recording ends.

use crate::columns::rows::WAITING;
use crate::processes::timeline::{Phase, Timeline};
use crate::replay::Replay;

impl Replay {
    /// Says when sampling ended, which is where [`Self::settle`] closes the open waits.
    pub fn end_at(&mut self, time: u64) {
        self.waits.end = Some(time);
    }

    /// Says that switch records up to this time were dropped on their way here.
    pub fn doubt_waits(&mut self, time: u64) {
        self.cut_waits(None, time);
    }

    /// Takes note of a record from that CPU.
    pub(crate) fn hear(&mut self, cpu: Option<i32>, time: Option<u64>) {
        if let Some((cpu, time)) = cpu.zip(time) {
            self.waits.heard.insert(cpu, time);
        }
    }

    /// Records of a CPU, or of any, were lost up to that time. Any thread but those that ran on
    /// other CPUs may have run there, so what is open ends where the losses may have begun.
    pub(crate) fn cut_waits(&mut self, cpu: Option<i32>, until: u64) {
        if self.plans.waiting.is_none() {
            return;
        }
        let heard = match cpu {
            Some(cpu) => self.waits.heard.get(&cpu),
            None => self.waits.heard.values().min(),
        };
        let is_elsewhere = |line: &Timeline| {
            line.phase == Phase::Running && line.cpu.zip(cpu).is_some_and(|(own, cpu)| own != cpu)
        };
        self.close_waits(heard.copied().unwrap_or(0), |line| !is_elsewhere(line));
        self.waits.whole_since = until;
    }

    fn close_waits(&mut self, time: u64, is_wanted: impl Fn(&Timeline) -> bool) {
        let is_open = |line: &Timeline| line.phase != Phase::Unknown && is_wanted(line);
        for task in self.tasks.living(|thread| thread.timeline.as_deref().is_some_and(is_open)) {
            self.step(task, |line| line.close(time));
        }
    }

    /// Closes what is open at the end. `is_whole` tells that no records are missing there.
    pub(crate) fn settle_waits(&mut self, is_whole: bool) {
        if self.plans.waiting.is_none() {
            return;
        }
        let latest = self.waits.heard.values().max().copied();
        let end = self.waits.end.or(latest).unwrap_or(0);
        // Where most waits had no recorded end, the open ones may well be over too.
        let is_credible = self.totals.unfinished_waits <= self.totals.waits;
        match is_whole && is_credible {
            true => self.close_waits(end, |_| true),
            false if is_credible => self.cut_waits(None, end),
            false => self.close_waits(0, |_| true),
        }
        if self.totals.unfinished_waits > 0 {
            self.lose(WAITING, self.totals.unfinished_waits, None, None);
        }
    }
}
