//! The text of `perf script`, with whichever fields it was given.

mod builder;
mod dialect;
mod frame;
mod header;
mod parser;
#[cfg(test)]
mod tests;

use anyhow::{Context, Result};
use perfpipe_table::RecordBatch;

use self::builder::SampleBuilder;
use self::dialect::Dialect;
use self::parser::Parser;
use super::folded;
use super::head::{Head, Stream};
use super::importer::{Emit, Importer, OpenInput, Reading};

pub(super) const IMPORTER: Importer = Importer {
    name: "perf script",
    recognizes: |head| dialect_of(head).is_some(),
    open: |stream, _| {
        let dialect = dialect_of(&stream.head).context("this is not the text of `perf script`")?;
        Ok(Box::new(Script { dialect, stream }))
    },
    yields_to_tables: true,
};

/// Whether the line looks like a sample or a frame.
pub(super) fn is_sample(line: &[u8]) -> bool {
    Dialect::of(&[line]).is_some()
}

/// In case of doubt, lines that all end in a number are folded stacks.
fn dialect_of(head: &Head) -> Option<Dialect> {
    let lines: Vec<&[u8]> = head.lines().filter(|_| !head.is_binary()).collect();
    Dialect::of(&lines).filter(|it| it.is_certain || !lines.iter().all(|it| folded::is_stack(it)))
}

struct Script {
    dialect: Dialect,
    stream: Stream,
}

impl OpenInput for Script {
    fn columns(&self) -> RecordBatch {
        SampleBuilder::new(false, &self.dialect).take()
    }

    fn import(self: Box<Self>, name: &str, reading: Reading, emit: Emit) -> Result<()> {
        let parser = Parser::new(self.dialect, reading, self.stream.is_live);
        parser.import(name, self.stream.rewind(), emit)
    }
}
