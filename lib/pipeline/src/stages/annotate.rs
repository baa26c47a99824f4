//! `pannotate`: turns samples into a table of instructions.

use std::path::PathBuf;

use anyhow::Result;
use perfpipe_analysis::keys::require;
use perfpipe_annotate::{Annotator, Samples, Selection};
use perfpipe_formats::Input;
use perfpipe_table::columns::{ADDRESS, DSO_OFFSET, DSO_PATH, UNIT};
use perfpipe_table::{EventUnits, Projection, RecordBatch, with_columns};

use crate::input::Inputs;
use crate::input::Rows;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct Annotate {
    pub annotator: Annotator,
    pub selection: Selection,
    /// An object whose functions are listed, in place of those of any samples.
    pub binary: Option<PathBuf>,
    /// The files that the annotator was told to read.
    pub files: Vec<Input>,
}

fn read_samples(rows: Rows, units: &mut EventUnits) -> Result<(Samples, Outcome)> {
    require(rows.columns(), DSO_PATH, "pannotate")?;
    if !rows.has(ADDRESS) {
        require(rows.columns(), DSO_OFFSET, "pannotate")?;
    }
    rows.check_weights()?;
    let mut samples = Samples::default();
    let outcome = rows.read(false, |batch| units.add(batch).and_then(|()| samples.add(batch)))?;
    Ok((samples, outcome))
}

impl Stage for Annotate {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::columns(Samples::columns()).with([UNIT])
    }

    fn other_files(&self) -> Vec<Input> {
        self.files.iter().cloned().chain(self.binary.clone().map(Input::Path)).collect()
    }

    fn run(self: Box<Self>, mut input: Inputs, output: Output) -> Result<Outcome> {
        let Self { mut annotator, selection, binary, .. } = *self;
        input.next_phase = Some("disassembling");
        output.table()?.fill(|output| {
            let (mut units, mut rows) = (EventUnits::default(), 0);
            let read =
                binary.is_none().then(|| read_samples(input.open()?, &mut units)).transpose()?;
            let write = |batch: &RecordBatch| {
                rows += batch.num_rows() as u64;
                input.context.show_count(rows, "rows listed");
                output.write(&with_columns(batch, units.column(batch)))
            };
            let (notices, outcome) = match (read, binary) {
                (Some((samples, outcome)), _) => {
                    (annotator.annotate(&samples, &selection, write)?, outcome)
                }
                (None, path) => {
                    let path = path.expect("there are samples unless there is a binary");
                    (annotator.annotate_file(&path, &selection, write)?, Outcome::Complete)
                }
            };
            notices.iter().for_each(|notice| log::warn!("{notice}"));
            Ok(outcome)
        })
    }
}
