//! The own and inclusive weights of functions, for the pairs of an event and a function that occur.

use foldhash::HashMap;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use super::Step;
use crate::histogram::Children;

#[derive(Default)]
pub(super) struct Credits {
    /// In the order of [`Step::functions`].
    sums: [Sums; 2],
    /// For each step, the event that had it last, and the pairs of its functions with that.
    recent: Vec<(u32, [u32; 2])>,
}

#[derive(Default)]
struct Sums {
    pairs: HashMap<(u32, u32), u32>,
    /// For each event, its functions and their pairs.
    of_events: Vec<Vec<(u32, u32)>>,
    own: Children,
    inclusive: Children,
}

impl Sums {
    #[cold]
    fn pair(&mut self, event: u32, function: u32) -> u32 {
        let new = self.pairs.len() as u32;
        let id = *self.pairs.entry((event, function)).or_insert(new);
        if id == new {
            self.of_events.resize_with(self.of_events.len().max(event as usize + 1), Vec::new);
            self.of_events[event as usize].push((function, id));
        }
        id
    }
}

impl Credits {
    /// Takes a stack of indexes into `steps`, root first.
    pub fn add(&mut self, event: u32, steps: &[Step], stack: &[u32], weight: Weight) {
        self.recent.resize(steps.len(), (NONE, [NONE; 2]));
        for &step in stack {
            let recent = &mut self.recent[step as usize];
            if recent.0 != event {
                let functions = steps[step as usize].functions;
                *recent = (event, [0, 1].map(|it| self.sums[it].pair(event, functions[it])));
            }
        }
        for (which, sums) in self.sums.iter_mut().enumerate() {
            let pair = |&step: &u32| self.recent[step as usize].1[which];
            sums.own.add_sample(stack.last().map(pair), weight);
            sums.inclusive.add_sample(stack.iter().map(pair), weight);
        }
    }

    pub fn of_event(&self, event: usize, which: usize) -> Vec<(usize, Weight, Weight)> {
        let Sums { of_events, own, inclusive, .. } = &self.sums[which];
        let sums = |&(function, id): &(u32, u32)| {
            (function as usize, own.weight(id as usize), inclusive.weight(id as usize))
        };
        let mut functions: Vec<_> = of_events.get(event).into_iter().flatten().map(sums).collect();
        functions.sort_unstable_by_key(|it| it.0);
        functions
    }
}
