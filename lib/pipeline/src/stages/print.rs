//! Lines that are known without reading anything, such as the events of `psample --list`.

use anyhow::Result;
use perfpipe_table::Projection;

use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct Print(pub Vec<Vec<u8>>);

impl Stage for Print {
    fn needs(&self, _: &Projection) -> Projection {
        Projection::all()
    }

    fn run(self: Box<Self>, _: Inputs, output: Output) -> Result<Outcome> {
        output.text()?.fill(|output| {
            for line in self.0 {
                output.writer().write_all(&[&line[..], b"\n"].concat())?;
            }
            Ok(Outcome::Complete)
        })
    }
}
