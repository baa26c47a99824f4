//! Gives frames their names, lines and inlined functions.
//!
//! A [`Symbolizer`] looks each distinct address up once, however many batches it is in, and loads
//! an object when one of its frames first lacks a name.

mod account;
mod expand;
mod places;

use anyhow::Result;
use perfpipe_binary::{Detail, Finder};
use perfpipe_table::columns::STACK;
use perfpipe_table::stack::Stacks;
use perfpipe_table::{RecordBatch, with_columns};

use self::account::Account;
pub use self::account::Nameless;
use self::places::Places;

/// Names the frames of one table, a batch at a time.
pub struct Symbolizer {
    places: Places,
    account: Account,
}

impl Symbolizer {
    pub fn new(finder: Finder, detail: Detail) -> Self {
        Self { places: Places::new(finder, detail), account: Account::default() }
    }

    /// The batch with names on its leaves and in its stacks. A frame that has one is left alone.
    pub fn symbolize(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        let stacks = Stacks::new(batch);
        let leaves = self.places.request(batch)?;
        let frames = stacks.as_ref().map(|it| self.places.request(it.frames())).transpose()?;
        self.places.look_up();
        self.account.add(batch, &leaves);
        let named = expand::innermost(batch, &leaves, &mut self.places);
        let Some((stacks, frames)) = stacks.zip(frames) else { return Ok(named) };
        let stacks = expand::stacks(&stacks, batch.num_rows(), &frames, &mut self.places)?;
        Ok(with_columns(&named, [(STACK, stacks)]))
    }

    /// The objects whose unnamed samples are more than `percent` of all so far, worst first.
    pub fn nameless(&self, percent: f64) -> Vec<Nameless> {
        self.account.nameless(&self.places, percent)
    }
}
