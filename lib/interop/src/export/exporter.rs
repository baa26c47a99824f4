//! What describes an export format, and an export in progress.

use std::io::Write;

use anyhow::Result;
use perfpipe_table::metadata::Metadata;
use perfpipe_table::view::Losses;
use perfpipe_table::{Projection, RecordBatch};

use super::samples::{Contents, Samples};

/// Finds where a segment of an object starts in its file. The arguments are the object's path, its
/// build id, and a file offset within the segment. `None` if the object is not found.
pub type SegmentStart<'a> = &'a dyn Fn(&str, Option<&str>, u64) -> Option<u64>;

/// An export format.
#[derive(Debug)]
pub struct Exporter {
    /// Its value for `prender --to`.
    pub name: &'static str,
    /// What the names of its files end in, in lower case. The first is the usual one.
    pub endings: &'static [&'static str],
    /// Whether it must be kept off a terminal.
    pub is_binary: bool,
    pub(super) contents: Contents,
    pub(super) write: fn(&Samples, SegmentStart, &mut dyn Write) -> Result<()>,
}

impl Exporter {
    /// The columns and the fields of frames that it needs.
    pub fn projection(&self) -> Projection {
        self.contents.projection()
    }
}

impl PartialEq for Exporter {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

/// Collects the rows of a table, and then writes them in one format.
pub struct Export {
    exporter: &'static Exporter,
    samples: Samples,
}

impl Export {
    /// For a table with these columns.
    pub fn new(exporter: &'static Exporter, columns: &[String], source: Metadata) -> Result<Self> {
        Ok(Self { exporter, samples: Samples::new(exporter.contents, columns, source)? })
    }

    pub fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        self.samples.add(batch)
    }

    /// Leaves out every other event. `cycles` also matches `cycles:u`.
    pub fn choose(&mut self, event: &str) -> Result<()> {
        self.samples.choose(event)
    }

    /// Each event that is written, with its total period and its lost and unsampled weights.
    pub fn losses(&self) -> impl Iterator<Item = (&str, i64, Losses)> {
        self.samples.losses()
    }

    pub fn write(&self, segments: SegmentStart, out: &mut dyn Write) -> Result<()> {
        (self.exporter.write)(&self.samples, segments, out)
    }
}
