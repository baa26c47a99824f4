//! Divides one thread's life into intervals of running and waiting.

use perfpipe_table::stack::Quality;

/// The nanoseconds that a context switch takes at most.
const SWITCH_TIME: u64 = 100_000;

/// The values of the column `state`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum State {
    Running,
    Blocked,
    Preempted,
    /// Woken, and still without a CPU.
    Runnable,
}

impl State {
    pub fn name(self) -> &'static str {
        match self {
            State::Running => "running",
            State::Blocked => "blocked",
            State::Preempted => "preempted",
            State::Runnable => "runnable",
        }
    }
}

/// What a thread is doing, as far as the records tell.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum Phase {
    /// Only its next record will tell.
    #[default]
    Unknown,
    /// It was forked and has not run yet, or it is not sampled at all.
    Born,
    /// It has called exec, so it runs, unless it is not sampled at all.
    Started,
    /// As `/proc` had it a moment after the start, which a record may yet correct.
    Presumed(State),
    Running,
    Waiting(Option<State>),
}

/// A time of waiting or of running that is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Interval {
    pub start: u64,
    pub length: u64,
    pub state: Option<State>,
    /// Whether it is the time before the thread first ran.
    pub is_birth: bool,
    /// Whether an earlier part of it has a row already.
    pub is_continued: bool,
}

impl Interval {
    pub fn running(start: u64, length: u64) -> Self {
        Self { start, length, state: Some(State::Running), is_birth: false, is_continued: false }
    }
}

/// Where a thread left the CPU.
#[derive(Clone, Copy)]
pub(crate) struct SwitchOut {
    pub ip: Option<u64>,
    pub leaf: u32,
    pub quality: Quality,
    /// Only `sched_switch` tells.
    pub state: Option<State>,
    /// Whether the stack has code that a jitdump did not list.
    pub is_unlisted: bool,
    /// If the stack was read from outside, when. A wait that was over by then has another.
    pub read_at: u64,
}

#[derive(Default)]
pub(crate) struct Timeline {
    pub phase: Phase,
    /// Everything before this time is in a row, is in `ran`, or has been dropped.
    pub since: u64,
    /// Running time that no row has taken yet.
    pub ran: u64,
    pub cpu: Option<i32>,
    pub switch_out: Option<SwitchOut>,
    /// The stack at `switch_out`.
    pub stack: Vec<u32>,
    /// Whether no signal could end its last wait, if that is known.
    pub is_uninterruptible: Option<bool>,
    /// Whether a part of the open wait has a row already.
    pub is_continued: bool,
    /// When it was woken before it had left its CPU, if that was just before its last switch.
    pub woken_early: Option<u64>,
    /// How many waits were dropped because their end never came.
    pub unfinished: u64,
    /// Its first sample since it was last known to wait or to run.
    pub first_sample: Option<u64>,
}

impl Timeline {
    /// Moves on to a time, and gives the interval up to there.
    fn advance(&mut self, time: u64) -> (u64, u64) {
        let start = self.since;
        self.first_sample = None;
        self.since = start.max(time);
        (start, self.since - start)
    }

    fn wait(&mut self, time: u64, state: Option<State>) -> Option<Interval> {
        let (start, length) = self.advance(time);
        (length > 0).then_some(Interval {
            start,
            length,
            state,
            is_birth: self.phase == Phase::Born,
            is_continued: std::mem::take(&mut self.is_continued),
        })
    }

    /// The state of the wait that is open, if one is.
    fn open_wait(&self) -> Option<Option<State>> {
        match self.phase {
            Phase::Waiting(state) => Some(state),
            Phase::Presumed(State::Blocked) => Some(Some(State::Blocked)),
            _ => None,
        }
    }

    /// Whether a wake-up would end its wait.
    pub fn is_blocked(&self) -> bool {
        matches!(self.open_wait(), Some(None | Some(State::Blocked)))
    }

    /// Whether it has a wait that has been open, or without a row, since before this time.
    pub fn waits_since(&self, time: u64) -> bool {
        self.open_wait().is_some() && self.since <= time
    }

    /// Gives the open wait up to this time, and leaves the rest of it open.
    pub fn split(&mut self, time: u64) -> Option<Interval> {
        let part = self.wait(time, self.open_wait()?)?;
        (self.is_continued, self.woken_early) = (true, None);
        Some(part)
    }

    pub fn wake(&mut self, time: u64) -> Option<Interval> {
        if !self.is_blocked() {
            self.woken_early = Some(time).filter(|_| self.phase == Phase::Running);
            return None;
        }
        let wait = self.wait(time, Some(State::Blocked));
        self.phase = Phase::Waiting(Some(State::Runnable));
        wait
    }

    /// Whether a sample at this time shows that it runs. A counter can interrupt the switch
    /// itself, a moment before the record of the thread's entering.
    pub fn is_running_at(&mut self, time: u64, can_be_early: bool) -> bool {
        match self.phase {
            Phase::Running | Phase::Started => true,
            Phase::Waiting(_) => false,
            _ if !can_be_early => true,
            _ => time.saturating_sub(*self.first_sample.get_or_insert(time)) > SWITCH_TIME,
        }
    }

    /// Records that the thread is on a CPU at this time.
    pub fn run(&mut self, time: u64) {
        let (_, length) = self.advance(time);
        match std::mem::replace(&mut self.phase, Phase::Running) {
            Phase::Waiting(_) => self.unfinished += 1,
            _ => self.ran += length,
        }
    }

    pub fn leave(&mut self, time: u64, state: Option<State>) {
        self.run(time);
        (self.phase, self.is_continued) = (Phase::Waiting(state), false);
        self.woken_early.take_if(|woken| time.saturating_sub(*woken) > SWITCH_TIME);
    }

    pub fn enter(&mut self, time: u64) -> Option<Interval> {
        let was_woken = self.woken_early.take().is_some();
        let wait = match self.phase {
            Phase::Waiting(Some(State::Blocked)) if was_woken => {
                self.wait(time, Some(State::Runnable))
            }
            Phase::Waiting(state) => self.wait(time, state),
            Phase::Presumed(State::Blocked) => self.wait(time, Some(State::Blocked)),
            Phase::Presumed(_) | Phase::Born => self.wait(time, Some(State::Preempted)),
            Phase::Unknown => self.wait(time, None),
            // The record of its leaving is missing, so nothing is known of that interval.
            Phase::Running | Phase::Started => None,
        };
        self.advance(time);
        self.phase = Phase::Running;
        wait
    }

    /// Ends the interval that is open, after which nothing is known.
    pub fn close(&mut self, time: u64) -> Option<Interval> {
        let wait = match self.phase {
            Phase::Waiting(state) => self.wait(time, state),
            Phase::Presumed(State::Blocked) => self.wait(time, Some(State::Blocked)),
            Phase::Presumed(_) | Phase::Running => {
                self.run(time);
                None
            }
            Phase::Unknown | Phase::Born | Phase::Started => None,
        };
        self.phase = Phase::Unknown;
        wait
    }

    pub fn exit(&mut self, time: u64) {
        if !matches!(self.phase, Phase::Unknown | Phase::Born | Phase::Started) {
            self.run(time);
        }
        self.phase = Phase::Unknown;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn from(phase: Phase) -> Timeline {
        Timeline { phase, since: 100, ..Default::default() }
    }

    fn span(wait: Option<Interval>) -> Option<(u64, u64, Option<State>)> {
        wait.map(|wait| (wait.start, wait.length, wait.state))
    }

    #[test]
    fn running_and_waiting_make_the_lifetime() {
        let mut timeline = from(Phase::Born);
        assert_eq!(span(timeline.enter(103)), Some((100, 3, Some(State::Preempted))));
        timeline.leave(110, Some(State::Blocked));
        assert_eq!(span(timeline.enter(150)), Some((110, 40, Some(State::Blocked))));
        timeline.exit(155);
        assert_eq!((timeline.ran, timeline.close(200)), (12, None));
    }

    #[test]
    fn a_wake_up_divides_a_wait_even_if_it_comes_before_the_switch() {
        let mut timeline = from(Phase::Running);
        timeline.leave(110, Some(State::Blocked));
        assert_eq!(span(timeline.wake(150)), Some((110, 40, Some(State::Blocked))));
        assert_eq!(span(timeline.enter(153)), Some((150, 3, Some(State::Runnable))));
        assert_eq!(timeline.wake(160), None);
        timeline.leave(161, Some(State::Blocked));
        assert_eq!(span(timeline.enter(165)), Some((161, 4, Some(State::Runnable))));
    }

    #[test]
    fn only_the_first_part_of_a_wait_is_a_new_one() {
        let mut timeline = from(Phase::Presumed(State::Blocked));
        let parts = [timeline.split(200), timeline.split(300), timeline.enter(350)];
        let parts = parts.map(|it| it.map(|it| (it.start, it.length, it.is_continued)).unwrap());
        assert_eq!(parts, [(100, 100, false), (200, 100, true), (300, 50, true)]);
    }

    #[test]
    fn a_missing_record_makes_no_wait() {
        let mut timeline = from(Phase::Waiting(None));
        timeline.leave(500, None);
        assert_eq!(span(timeline.enter(510)), Some((500, 10, None)));
        assert_eq!((timeline.enter(900), timeline.ran, timeline.unfinished), (None, 0, 1));
    }

    #[test]
    fn time_before_the_start_does_not_count() {
        let mut timeline = from(Phase::Unknown);
        timeline.leave(20, None);
        assert_eq!(timeline.enter(30), None);
        timeline.leave(40, None);
        assert_eq!((span(timeline.close(130)), timeline.ran), (Some((100, 30, None)), 0));
    }

    #[test]
    fn a_record_corrects_what_was_presumed() {
        let mut timeline = from(Phase::Presumed(State::Blocked));
        timeline.leave(105, None);
        assert_eq!((timeline.ran, timeline.unfinished), (5, 0));
        assert_eq!(from(Phase::Born).close(200), None);
    }
}
