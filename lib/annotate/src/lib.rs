//! Turns samples into a table of instructions, with their loops.
//!
//! [`Samples`] sums the weights at each distinct address. An [`Annotator`] finds the functions
//! that hold those addresses, and hands out their rows in batches, heaviest function first. Every
//! weight ends up in some row: where there is no code to show, the row says why.

mod access;
mod batch;
mod branch_counts;
mod call_targets;
mod callees;
mod code_fault;
mod leaves;
mod listing;
mod loop_lines;
mod notice;
mod objects;
mod parallel;
mod profile;
mod program;
mod sampled_function;
mod samples;
mod select;
mod source;
mod source_columns;
mod source_lines;

use std::path::Path;

use anyhow::{Context, Result};
use perfpipe_binary::Finder;
use perfpipe_table::RecordBatch;

use self::batch::BatchBuilder;
use self::listing::Lister;
use self::objects::ObjectCache;
use self::profile::Profile;
use self::sampled_function::SampledFunction;
use self::source::SourceFiles;

pub use self::notice::Notice;
pub use self::samples::Samples;
pub use self::select::Selection;
pub use self::source::SourcePaths;
pub use perfpipe_flow::Syntax;

/// The bytes of code in a batch: some thousands of rows, and a few milliseconds of work.
const BATCH_BYTES: u64 = 32 << 10;

/// How instructions are written, and where their source is.
#[derive(Clone, Debug, Default)]
pub struct Options {
    pub syntax: Syntax,
    pub sources: SourcePaths,
}

/// Makes annotation tables. It keeps the objects that it has opened, so a second one comes sooner.
pub struct Annotator {
    objects: ObjectCache,
    options: Options,
}

impl Annotator {
    pub fn new(finder: Finder, options: Options) -> Self {
        Self { objects: ObjectCache::new(finder), options }
    }

    pub fn finder(&self) -> &Finder {
        &self.objects.finder
    }

    /// Gives `take` the table of the selected functions, in one batch or more. Returns what the
    /// user should be told about it.
    pub fn annotate(
        &mut self,
        samples: &Samples,
        selection: &Selection,
        take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Vec<Notice>> {
        let profile = Profile::of_samples(samples, &mut self.objects)?;
        self.write(profile, selection, take)
    }

    /// Like [`Self::annotate`] for the functions of a file, in address order and without weights.
    pub fn annotate_file(
        &self,
        path: &Path,
        selection: &Selection,
        take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Vec<Notice>> {
        let object = self.objects.at(path).with_context(|| path.display().to_string())?;
        self.write(Profile::of_file(object), selection, take)
    }

    fn write(
        &self,
        mut profile: Profile,
        selection: &Selection,
        mut take: impl FnMut(&RecordBatch) -> Result<()>,
    ) -> Result<Vec<Notice>> {
        let mut notices = selection.apply(&mut profile)?;
        notices.extend(notice::without_code(&profile));
        let files = SourceFiles::new(&self.options.sources);
        let new_lister = || Lister::new(&profile, &files, self.options.syntax);
        let batches = batches(&profile.functions);
        parallel::in_order(&batches, new_lister, |lister, it| lister.list(it), |it| take(&it))?;
        take(&BatchBuilder::last(&profile))?;
        notices.extend(notice::newer_sources(files.take_newer()));
        notices
            .extend(files.take_withheld().map(|(file, object)| Notice::Withheld { file, object }));
        let missing = files.take_missing();
        notices.extend((!missing.is_empty()).then_some(Notice::MissingSources(missing)));
        Ok(notices)
    }
}

fn batches(functions: &[SampledFunction]) -> Vec<&[SampledFunction]> {
    let mut size = 0u64;
    let fills_batch = |sampled: &SampledFunction| {
        size = size.saturating_add(sampled.size());
        size >= BATCH_BYTES && std::mem::take(&mut size) > 0
    };
    functions.split_inclusive(fills_batch).collect()
}
