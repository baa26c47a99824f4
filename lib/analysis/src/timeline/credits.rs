//! The own and inclusive weights of functions, for the pairs of an event and a function that occur.

use foldhash::HashMap;
use perfpipe_table::intern::NONE;
use perfpipe_table::view::Weight;

use crate::histogram::Children;

#[derive(Default)]
pub(super) struct Credits {
    pairs: Pairs,
    own: Children,
    inclusive: Children,
}

#[derive(Default)]
struct Pairs {
    ids: HashMap<(u32, u32), u32>,
    /// For each function, the event that had it last, and their pair.
    recent: Vec<(u32, u32)>,
    /// For each event, its functions and their pairs.
    of_events: Vec<Vec<(u32, u32)>>,
}

impl Pairs {
    #[inline]
    fn id(&mut self, event: u32, function: u32) -> u32 {
        match self.recent.get(function as usize) {
            Some(&(recent, id)) if recent == event => id,
            _ => self.find(event, function),
        }
    }

    #[inline(never)]
    fn find(&mut self, event: u32, function: u32) -> u32 {
        let new = self.ids.len() as u32;
        let id = *self.ids.entry((event, function)).or_insert(new);
        if id == new {
            self.of_events.resize_with(self.of_events.len().max(event as usize + 1), Vec::new);
            self.of_events[event as usize].push((function, id));
            self.recent.resize(self.recent.len().max(function as usize + 1), (NONE, NONE));
        }
        self.recent[function as usize] = (event, id);
        id
    }
}

impl Credits {
    /// Takes the functions of a stack, root first.
    #[inline]
    pub fn add(
        &mut self,
        event: u32,
        stack: impl DoubleEndedIterator<Item = u32> + Clone,
        weight: Weight,
    ) {
        self.own.add_sample(stack.clone().next_back().map(|it| self.pairs.id(event, it)), weight);
        self.inclusive.add_sample(stack.map(|it| self.pairs.id(event, it)), weight);
    }

    pub fn of_event(&self, event: usize) -> Vec<(usize, Weight, Weight)> {
        let sums = |&(function, id): &(u32, u32)| {
            (function as usize, self.own.weight(id as usize), self.inclusive.weight(id as usize))
        };
        let mut functions: Vec<_> =
            self.pairs.of_events.get(event).into_iter().flatten().map(sums).collect();
        functions.sort_unstable_by_key(|it| it.0);
        functions
    }
}
