//! Chooses a reading for a sample whose copy of the stack ends before the first activation.
//!
//! Native code with large frames, such as numpy and BLAS, does that. The sample then has no evidence,
//! and the nearest reading is often of another line. But where the copy ends tells one such call from
//! another, and the readings that coincide with a sample show how often each line is in that call.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::quality::FixedState;

use super::stack::PythonStack;

/// The nanoseconds within which a reading and a sample are taken to coincide.
pub const COINCIDENT: u64 = 40_000;

/// How many of the nearest readings are considered.
const CANDIDATES: usize = 8;

/// A line that has this part of the greatest likelihood is never passed over, as nearness is evidence too.
const CERTAIN: f64 = 0.5;

/// The start of a function's bytecode, and a line of it.
type Line = (u64, Option<u32>);

fn line_of(reading: &PythonStack) -> Option<Line> {
    let frame = reading.frames.first()?;
    frame.code.as_ref().map(|code| (code.start, code.line(frame.offset)))
}

/// A call is known by the stack pointer of the outermost frame in the copy.
#[derive(Default)]
pub struct Callers {
    /// The samples that coincided with a reading of each line, and those of them in each call.
    samples: HashMap<Line, u32>,
    in_call: HashMap<(Line, u64), u32>,
}

impl Callers {
    pub fn add(&mut self, reading: &PythonStack, call: Option<u64>) {
        let Some(line) = line_of(reading) else { return };
        *self.samples.entry(line).or_default() += 1;
        if let Some(call) = call {
            *self.in_call.entry((line, call)).or_default() += 1;
        }
    }

    /// The share of its time that the reading's line spends in this call.
    fn likelihood(&self, reading: &PythonStack, call: u64) -> f64 {
        let share = |line| {
            Some(f64::from(*self.in_call.get(&(line, call))?) / f64::from(self.samples[&line] + 1))
        };
        line_of(reading).and_then(share).unwrap_or(0.0)
    }

    /// Moves the chosen one to the front of the readings, which are nearest first. This is rejection
    /// sampling: always to take the likeliest would give one line the time of all that make the call.
    pub fn choose(&self, near: &mut [&PythonStack], call: u64, time: u64) {
        let likelihoods = || near.iter().take(CANDIDATES).map(|it| self.likelihood(it, call));
        let certain = CERTAIN * likelihoods().fold(0.0, f64::max);
        let random = |index| FixedState::default().hash_one((time, index)) as f64 / u64::MAX as f64;
        if let Some(index) = likelihoods().enumerate().position(|it| it.1 >= certain * random(it.0))
        {
            near[..=index].rotate_right(1);
        }
    }
}
