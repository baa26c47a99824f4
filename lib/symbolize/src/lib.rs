//! Gives frames their names, lines and inlined functions.
//!
//! A [`Symbolizer`] looks each distinct address up once, however many batches it is in, and loads
//! an object when one of its frames first lacks a name.

mod account;
mod data;
mod expand;
mod places;

use anyhow::Result;
use perfpipe_binary::{Detail, Finder};
use perfpipe_calltree::Stacks;
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::{BRANCHES, STACK};
use perfpipe_table::{RecordBatch, with_columns};

use self::account::Account;
pub use self::account::Nameless;
use self::data::Variables;
use self::places::Places;

/// Processes and their objects come and go, and a stream may run for days. With this many objects
/// or addresses, those that are no longer sampled are dropped.
const MANY_OBJECTS: usize = 1024;
const MANY_PLACES: usize = 1 << 21;

/// Names the frames of one table, a batch at a time.
pub struct Symbolizer {
    finder: Finder,
    places: Places,
    variables: Variables,
    account: Account,
    most_objects: usize,
}

impl Symbolizer {
    pub fn new(finder: Finder, detail: Detail) -> Self {
        let (places, variables) = (Places::new(detail), Variables::new(detail));
        let (account, most_objects) = (Account::default(), MANY_OBJECTS);
        Self { finder, places, variables, account, most_objects }
    }

    /// The batch with names on its leaves, stacks, branches and data addresses. What has a name is
    /// left alone.
    pub fn symbolize(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.make_room();
        let (stacks, branches) = (Stacks::new(batch), Branches::new(batch));
        let mut leaves = self.places.request(batch)?;
        let mut frames = stacks.as_ref().map(|it| self.places.request(it.frames())).transpose()?;
        let ends = branches.iter().flat_map(|it| it.ends()).map(|end| self.places.request(end));
        let mut ends = ends.collect::<Result<Vec<_>>>()?;
        let needs = [&mut leaves].into_iter().chain(&mut frames).chain(&mut ends).flatten();
        self.places.look_up(&self.finder, needs);
        self.account.add(batch, &leaves);
        let named = expand::innermost(batch, &leaves, &mut self.places);
        let mut lists = Vec::new();
        if let Some((stacks, frames)) = stacks.zip(frames) {
            lists.push((STACK, expand::stacks(&stacks, &frames, &mut self.places)));
        }
        if let Some(branches) = branches {
            let name =
                |end: usize| expand::innermost(&branches.ends()[end], &ends[end], &mut self.places);
            lists.push((BRANCHES, branches.with_ends([0, 1].map(name))));
        }
        self.variables.name(with_columns(&named, lists), &self.finder)
    }

    fn make_room(&mut self) {
        let (objects, places) = self.places.size();
        if objects > self.most_objects || places > MANY_PLACES {
            self.account.settle(&self.places);
            self.most_objects = MANY_OBJECTS + self.places.forget();
        }
        if self.variables.objects() > MANY_OBJECTS {
            self.variables = Variables::new(self.places.detail);
        }
    }

    /// The objects whose unnamed samples are more than `percent` of all so far, worst first.
    pub fn nameless(&self, percent: f64) -> Vec<Nameless> {
        self.account.nameless(&self.places, percent)
    }
}
