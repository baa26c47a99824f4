//! `pfold`: writes folded stacks.

use anyhow::Result;
use perfpipe_analysis::{Folding, Marks, folded_columns, keys};
use perfpipe_table::Projection;
use perfpipe_table::columns::COMM;
use perfpipe_table::view::Weight;

use super::stacks::{fold, warn_of_losses};
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct Fold {
    /// Those of the root frames, as the user typed them. `None` stands for `comm`, where known.
    pub keys: Option<Vec<String>>,
    pub event: Option<String>,
    pub marks: Marks,
    pub short_names: bool,
    /// What ends each line.
    pub value: fn(Weight) -> i64,
}

impl Fold {
    fn typed_keys(&self) -> impl Iterator<Item = &str> {
        self.keys.iter().flatten().map(String::as_str)
    }
}

impl Stage for Fold {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::columns_and_fields(folded_columns(self.typed_keys().chain([COMM]))).summed()
    }

    fn run(self: Box<Self>, input: Inputs, output: Output) -> Result<Outcome> {
        output.text()?.fill(|output| {
            let rows = input.open()?;
            let default = (self.keys.is_none() && rows.has(COMM)).then_some(COMM);
            let folding = Folding {
                keys: keys::resolve(self.typed_keys().chain(default), rows.columns())?,
                skips_nulls: self.keys.is_none(),
                event: self.event,
                as_text: Some(self.marks),
                short_names: self.short_names,
                ..Folding::default()
            };
            let (folded, outcome) = fold(rows, folding)?;
            warn_of_losses(folded.losses, folded.total().period);
            folded.write(output.writer(), self.value)?;
            Ok(outcome)
        })
    }
}
