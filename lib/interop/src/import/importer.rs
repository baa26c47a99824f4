//! What describes an import format.

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::metadata::Metadata;

use super::head::{Head, Stream};

/// The options of an import.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// Whether rows have stacks, if only of one frame.
    pub stacks: bool,
    /// Whether a folded line ends in two counts, which become the events `before` and `after`.
    pub two_counts: bool,
    /// Whether the first frame of a folded line is the thread's name.
    pub comm_root: bool,
    /// Folded counts are scaled for at least this many decimal places, to match other inputs.
    pub decimal_places: u32,
}

/// An import format.
#[derive(Debug)]
pub struct Importer {
    pub name: &'static str,
    /// Whether an input that starts like this has the format.
    pub(super) recognizes: fn(&Head) -> bool,
    /// Reads as much of a recognized input as it takes to know its columns.
    pub(super) open: fn(Stream, Reading) -> Result<Box<dyn OpenInput>>,
    /// Whether the rows of CSV or TSV can pass for it, so that a header decides against it.
    pub(super) yields_to_tables: bool,
}

/// Takes the batches of an input.
pub(super) type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

/// An input whose columns are known. `Foreign` documents the methods.
pub(super) trait OpenInput: Send {
    fn columns(&self) -> RecordBatch;

    fn decimal_places(&self) -> u32 {
        0
    }

    fn metadata(&self) -> Metadata {
        Metadata::default()
    }

    /// `name` is for warnings.
    fn import(self: Box<Self>, name: &str, reading: Reading, emit: Emit) -> Result<()>;
}
