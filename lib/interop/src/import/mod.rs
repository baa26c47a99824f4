//! Reads `perf script` text, folded stacks and pprof profiles as tables of samples.

mod folded;
mod frames;
mod labels;
mod layout;
mod lines;
mod pprof;
mod protobuf;
mod rows;
mod script;
mod sniff;
mod units;

use std::fs::File;
use std::io::{Cursor, Read};

use anyhow::Result;
use perfpipe_table::RecordBatch;

pub use self::layout::Layout;
use self::rows::Rows;
use self::sniff::{Format, sniff};

/// How to read.
#[derive(Clone, Copy, Debug, Default)]
pub struct Reading {
    /// Whether rows have stacks, if only of one frame.
    pub stacks: bool,
    /// Whether a folded line ends in two counts, which become the events `before` and `after`.
    pub two_counts: bool,
    /// Whether the first frame of a folded line is the thread's name.
    pub comm_root: bool,
    /// Folded counts are scaled for at least this many places, as those of other inputs need.
    pub decimal_places: u32,
}

/// An open input whose format is known.
pub struct Foreign {
    name: String,
    content: Content,
    is_live: bool,
}

enum Content {
    Script(script::Dialect, Box<dyn Read>),
    Folded(Box<folded::Stacks>),
    Pprof(Box<pprof::Pprof>),
}

/// Takes the batches of an input.
type Emit<'a> = &'a mut dyn FnMut(RecordBatch) -> Result<()>;

impl Foreign {
    /// Takes over a file or a pipe from which `head` has been read. `name` is for warnings.
    pub fn open(name: String, head: Vec<u8>, rest: File, reading: Reading) -> Result<Self> {
        let is_live = !rest.metadata()?.is_file();
        let content = match sniff(Box::new(Cursor::new(head).chain(rest)))? {
            (Format::Script(dialect), input) => Content::Script(dialect, input),
            (Format::Folded, input) => Content::Folded(folded::read(input, reading)?.into()),
            (Format::Binary, input) => Content::Pprof(pprof::Pprof::decode(input)?.into()),
        };
        Ok(Self { name, content, is_live })
    }

    /// A batch without rows that has its columns, apart from those of stacks.
    pub fn columns(&self) -> RecordBatch {
        match &self.content {
            Content::Script(..) => script::Samples::new(false).take(),
            Content::Folded(_) => Rows::new(false).take(),
            Content::Pprof(pprof) => pprof.columns(),
        }
    }

    /// What [`Reading::decimal_places`] must be for its sake.
    pub fn decimal_places(&self) -> u32 {
        if let Content::Folded(stacks) = &self.content { stacks.places } else { 0 }
    }

    /// Gives `emit` the rows, in at least one batch. Lines that cannot be read are an error, after
    /// all the others have been given.
    pub fn import(
        self,
        reading: Reading,
        mut emit: impl FnMut(RecordBatch) -> Result<()>,
    ) -> Result<()> {
        match self.content {
            Content::Script(dialect, input) => {
                let parser = script::Parser::new(dialect, reading, self.is_live);
                parser.import(&self.name, input, &mut emit)
            }
            Content::Folded(stacks) => folded::import(&self.name, *stacks, reading, &mut emit),
            Content::Pprof(pprof) => pprof.import(reading, &mut emit),
        }
    }
}
