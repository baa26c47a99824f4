//! Gives frames their names, lines and inlined functions.
//!
//! A [`Symbolizer`] looks each distinct address up once, however many batches it is in, and loads
//! an object when one of its frames first lacks a name.

mod cache;
mod data;
mod expand;
mod placeholder;
mod stripped;
mod unnamed;

use anyhow::Result;
use perfpipe_binary::{Detail, Finder};
use perfpipe_calltree::lists_column;
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::*;
use perfpipe_table::{Projection, RecordBatch, with_columns};

use self::cache::AddressCache;
use self::data::Variables;
pub use self::placeholder::has_placeholders;
pub use self::unnamed::UnnamedObject;
use self::unnamed::UnnamedSamples;

/// Processes and their objects come and go, and a stream may run for days. With this many objects
/// or addresses, those that are no longer sampled are dropped.
const MANY_OBJECTS: usize = 1024;
const MANY_ADDRESSES: usize = 1 << 21;

/// Names the frames of one table, a batch at a time.
pub struct Symbolizer {
    finder: Finder,
    cache: AddressCache,
    variables: Variables,
    unnamed: UnnamedSamples,
    most_objects: usize,
}

impl Symbolizer {
    /// What it reads, if the next stage reads `next`.
    pub fn needs(next: &Projection) -> Projection {
        let own = [DSO_PATH, BUILD_ID, FILE_ID, DSO_OFFSET, SYM, FUNC, FILE, COUNT, STATE];
        let data = [DATA_DSO_PATH, DATA_BUILD_ID, DATA_FILE_ID, DATA_OFFSET, DATA_SYM];
        let names_data = next.has_column(DATA_SYM) || next.has_column(DATA_SYM_OFFSET);
        next.clone().with(own).with(data.into_iter().filter(|_| names_data))
    }

    /// Only the columns and fields of `wanted` get their values. Without any that come from debug
    /// info, none is read.
    pub fn new(finder: Finder, asked: Detail, wanted: &Projection) -> Self {
        let has_frames = [STACK, WAKER_STACK, BRANCHES].iter().any(|it| wanted.has_column(it));
        let needs = |name| wanted.has_column(name) || has_frames && wanted.has_field(name);
        // A sample with inlined frames also counts as a caller, which has no `ip`.
        let tells_inlined = has_frames && wanted.has_column(IP);
        let symbols_only = !tells_inlined && ![FUNC, INLINED, FILE, LINE].into_iter().any(needs);
        let detail = Detail { symbols_only, ..asked };
        let (cache, variables) = (AddressCache::new(detail), Variables::new(detail));
        let (unnamed, most_objects) = (UnnamedSamples::default(), MANY_OBJECTS);
        Self { finder, cache, variables, unnamed, most_objects }
    }

    /// The batch with names on its leaves, stacks, branches and data addresses. What has a real name
    /// is left alone. Stacks may be lists or a call tree.
    pub fn symbolize(&mut self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.make_room();
        let (mut leaves, branches) = (self.cache.request(batch)?, Branches::new(batch));
        let mut stacks = Vec::new();
        for name in [STACK, WAKER_STACK] {
            if let Some(table) = batch.column_by_name(name).and_then(expand::frames_of) {
                stacks.push((name, self.cache.request(&table)?, table));
            }
        }
        let ends = branches.iter().flat_map(|it| it.ends()).map(|end| self.cache.request(end));
        let mut ends = ends.collect::<Result<Vec<_>>>()?;
        let frames = stacks.iter_mut().map(|it| &mut it.1);
        let lookups = [&mut leaves].into_iter().chain(frames).chain(&mut ends).flatten();
        self.cache.look_up(&self.finder, lookups);
        self.unnamed.add(batch, &leaves);
        let named = expand::innermost(batch, &leaves, &mut self.cache);
        let mut lists = Vec::new();
        for (name, frames, table) in stacks {
            let column = expand::stacks(&batch[name], &table, &frames, &mut self.cache);
            // Only `stack` may be a call tree.
            lists.push((
                name,
                (name != STACK).then(|| lists_column(&column)).flatten().unwrap_or(column),
            ));
        }
        if let Some(branches) = branches {
            let name =
                |end: usize| expand::innermost(&branches.ends()[end], &ends[end], &mut self.cache);
            lists.push((BRANCHES, branches.with_ends([0, 1].map(name))));
        }
        self.variables.name(with_columns(&named, lists), &self.finder)
    }

    fn make_room(&mut self) {
        let (objects, addresses) = self.cache.size();
        if objects > self.most_objects || addresses > MANY_ADDRESSES {
            self.unnamed.keep_counts(&self.cache);
            self.most_objects = MANY_OBJECTS + self.cache.forget();
        }
        if self.variables.objects() > MANY_OBJECTS {
            self.variables = Variables::new(self.cache.detail);
        }
    }

    /// Whether a JIT's map has gained a name for an address that got none.
    pub fn has_late_jit_names(&self) -> bool {
        self.cache.has_late_jit_names(&self.finder)
    }

    /// The objects whose unnamed samples are more than `percent` of all so far, worst first.
    pub fn unnamed(&self, percent: f64) -> Vec<UnnamedObject> {
        self.unnamed.unnamed(&self.cache, percent)
    }
}
