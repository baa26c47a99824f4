//! Works out a sample's Python frames without BPF, from readings of the thread around that time.
//!
//! A reading comes up to a millisecond after a sample, when the thread may be somewhere else. But
//! each activation keeps a pointer into the bytecode that it runs, which the sample has. That gives
//! its function and line without a race, and a reading that has that function gives its callers.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::HashMap;

use super::code::Code;
use super::evidence::Evidence;
use super::stack::{PythonFrame, PythonStack};

/// How many readings of a thread are kept, and how many on each side of a sample are compared.
const KEPT: usize = 64;
const NEAR: usize = 12;

/// A reading that is further away than this many nanoseconds says nothing of a sample.
pub const MAX_DISTANCE: u64 = 50_000_000;

#[derive(Default)]
pub struct ThreadReadings {
    /// The thread's id in its own namespace, and its state.
    pub own_id: Option<i32>,
    pub state: u64,
    /// With their times, oldest first.
    readings: VecDeque<(u64, Rc<PythonStack>)>,
    /// When it was last tried.
    pub tried_at: u64,
    /// When it was first read on time, and not for the sake of a sample that was long past.
    pub followed_since: Option<u64>,
    /// The time of its latest sample, if there has been no time for a reading since.
    pub unread_since: Option<u64>,
}

#[derive(Default)]
pub struct Readings {
    pub threads: HashMap<i32, ThreadReadings>,
    /// The last reading that had each code.
    last_seen: HashMap<*const Code, (Rc<Code>, Rc<PythonStack>)>,
}

/// The frames of one activation in a reading, from some frame outwards.
#[derive(Clone, Copy)]
struct Segment<'a> {
    stack: &'a PythonStack,
    start: usize,
}

impl<'a> Segment<'a> {
    fn frames(self) -> &'a [PythonFrame] {
        let rest = &self.stack.frames[self.start..];
        &rest[..rest.partition_point(|it| it.activation == rest[0].activation)]
    }

    fn outer(self) -> Option<Self> {
        let start = self.start + self.frames().len();
        (start < self.stack.frames.len()).then_some(Self { start, ..self })
    }

    /// How many activations there are from it to the root.
    fn depth(self) -> usize {
        self.stack.activations - self.frames()[0].activation
    }

    /// Whether its first frame runs what the evidence says, if that says anything.
    fn fits(self, evidence: &Evidence) -> bool {
        evidence.place.as_ref().is_none_or(|place| self.stack.frames[self.start].runs(&place.0))
    }

    fn has_callers_of(self, other: Self) -> bool {
        let codes = |it: Self| it.frames().iter().map(|frame| frame.code.as_ref().map(Rc::as_ptr));
        codes(self).eq(codes(other))
    }
}

impl Readings {
    pub fn add(&mut self, tid: i32, time: u64, stack: PythonStack) {
        let (stack, readings) =
            (Rc::new(stack), &mut self.threads.entry(tid).or_default().readings);
        for code in stack.frames.iter().filter_map(|frame| frame.code.as_ref()) {
            self.last_seen.insert(Rc::as_ptr(code), (Rc::clone(code), Rc::clone(&stack)));
        }
        readings.drain(..readings.len().saturating_sub(KEPT - 1));
        readings.insert(readings.partition_point(|it| it.0 <= time), (time, stack));
    }

    /// A child begins with the frames of one of its parent's threads.
    pub fn for_child(&self) -> Self {
        Self { threads: HashMap::default(), last_seen: self.last_seen.clone() }
    }

    pub fn sweep(&mut self, now: u64) {
        const MAX_IDLE: u64 = 10_000_000_000;
        self.threads.retain(|_, thread| now.saturating_sub(thread.tried_at) < MAX_IDLE);
        self.last_seen.retain(|_, seen| !seen.0.is_idle(now));
    }

    /// The frames of a sample whose activations have this evidence, and whether that confirms them.
    /// `is_complete` says that there are no other activations, and `exists` whether a code still does.
    pub fn frames(
        &self,
        near: &[&PythonStack],
        evidence: &mut [Evidence],
        is_complete: bool,
        exists: impl Fn(&Code) -> bool,
    ) -> (Vec<PythonFrame>, bool) {
        let (mut frames, mut is_confirmed) = (Vec::new(), true);
        let mut outer: Option<Segment> = None;
        let is_near = |code: &Code| near.iter().flat_map(|it| &it.frames).any(|it| it.runs(code));
        for activation in 0..evidence.len() {
            let own = &mut evidence[activation];
            if outer.is_none_or(|it| !it.fits(own)) {
                // Other objects take the memory of freed bytecode, and pointers to them prove nothing.
                own.place.take_if(|it| !is_near(&it.0) && !exists(&it.0));
            }
            let own = &evidence[activation];
            let segment = outer.filter(|it| it.fits(own)).or_else(|| {
                let best = best_segment(near, &evidence[activation..], is_complete);
                is_confirmed &= own.place.is_some() && best.is_some_and(|it| it.1);
                best.map(|it| it.0).or_else(|| {
                    let code = &own.place.as_ref()?.0;
                    let stack = &*self.last_seen.get(&Rc::as_ptr(code))?.1;
                    Some(Segment {
                        stack,
                        start: stack.frames.iter().position(|it| it.runs(code))?,
                    })
                })
            });
            outer = segment.and_then(Segment::outer);
            let first = frames.len();
            let found = segment.iter().flat_map(|it| it.frames());
            frames.extend(found.map(|frame| PythonFrame { activation, ..frame.clone() }));
            if let Some((frame, place)) = frames.get_mut(first).zip(own.place.as_ref()) {
                frame.offset = Some(place.1);
            }
        }
        if evidence.is_empty() {
            outer = near.first().map(|stack| Segment { stack, start: 0 });
            is_confirmed = false;
        }
        let beyond = outer.iter().flat_map(|it| &it.stack.frames[it.start..]);
        frames.extend(
            beyond.map(|frame| PythonFrame { activation: evidence.len(), ..frame.clone() }),
        );
        (frames, is_confirmed)
    }

    /// The readings around that time, nearest first.
    pub fn near(&self, tid: i32, time: u64, distance: u64) -> Vec<&PythonStack> {
        let Some(ThreadReadings { readings, .. }) = self.threads.get(&tid) else {
            return Vec::new();
        };
        let next = readings.partition_point(|it| it.0 < time);
        let around = readings.range(next.saturating_sub(NEAR)..readings.len().min(next + NEAR));
        let mut near: Vec<_> = around.filter(|it| it.0.abs_diff(time) < distance).collect();
        near.sort_by_key(|it| it.0.abs_diff(time));
        near.into_iter().map(|it| &*it.1).collect()
    }
}

/// The segment that best fits the first of these activations, and whether all that fit as well have
/// the same callers.
fn best_segment<'a>(
    near: &[&'a PythonStack],
    evidence: &[Evidence],
    is_complete: bool,
) -> Option<(Segment<'a>, bool)> {
    let own = &evidence[0];
    let mut best: Option<(Segment, [bool; 3], bool)> = None;
    for &stack in near {
        for (start, frame) in stack.frames.iter().enumerate() {
            let segment = Segment { stack, start };
            let is_first = || start == 0 || stack.frames[start - 1].activation != frame.activation;
            let has_depth =
                || if is_complete { segment.depth() == evidence.len() } else { start == 0 };
            let has_address = || own.words.contains(&frame.address);
            if !segment.fits(own)
                || own.place.is_none() && !(has_depth() && (is_first() || has_address()))
            {
                continue;
            }
            let has_caller = evidence
                .get(1)
                .is_none_or(|it| segment.outer().is_some_and(|outer| outer.fits(it)));
            let score = [has_address(), has_caller, has_depth()];
            match &mut best {
                Some((_, high, _)) if score < *high => {}
                Some((first, high, agrees)) if score == *high => {
                    *agrees &= first.has_callers_of(segment)
                }
                _ => best = Some((segment, score, true)),
            }
        }
    }
    best.map(|(segment, _, agrees)| (segment, agrees))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pointer_into_freed_bytecode_is_no_evidence() {
        let [callback, main, other] = [0x1000, 0x2000, 0x3000].map(Code::starting_at);
        let reading = |codes: [&Rc<Code>; 2]| {
            let frames = codes.into_iter().enumerate().map(|(activation, code)| PythonFrame {
                address: 0,
                code: Some(Rc::clone(code)),
                offset: Some(2),
                activation,
            });
            PythonStack { frames: frames.collect(), activations: 2, ..PythonStack::default() }
        };
        let mut readings = Readings::default();
        readings.add(1, 0, reading([&callback, &other]));
        readings.add(1, 2 * MAX_DISTANCE, reading([&callback, &main]));
        let near = readings.near(1, 2 * MAX_DISTANCE, MAX_DISTANCE);
        let instructions = |places: [&Rc<Code>; 2], exists: bool| -> Vec<u64> {
            let mut evidence =
                places.map(|code| Evidence { place: Some((Rc::clone(code), 8)), words: &[] });
            let frames = readings.frames(&near, &mut evidence, true, |_| exists).0.into_iter();
            frames.map(|it| it.code.unwrap().start + u64::from(it.offset.unwrap())).collect()
        };
        assert_eq!(instructions([&callback, &other], true), [0x1008, 0x3008]);
        assert_eq!(instructions([&callback, &other], false), [0x1008, 0x2002]);
        assert_eq!(instructions([&other, &main], false), [0x1002, 0x2008]);
    }
}
