//! `prender`: draws a table.

mod drawing;
mod export;
mod flame;
mod html;
mod kinds;
mod medium;
mod text;

use anyhow::{Result, ensure};
use perfpipe_interop::Exporter;
use perfpipe_table::Projection;

pub use self::drawing::{Drawing, Settings, Style};
pub use self::medium::Medium;
use crate::error::Usage;
use crate::input::Inputs;
use crate::outcome::Outcome;
use crate::output::{Output, Sink};
use crate::stage::Stage;

pub struct Render {
    pub medium: Medium,
    pub drawing: Drawing,
}

impl Stage for Render {
    fn needs(&self, _: &Projection) -> Projection {
        match self.medium {
            Medium::Export(exporter) => exporter.projection(),
            // Any column of a report is a key, and only its columns tell whether a table is one.
            _ => Projection::all(),
        }
    }

    fn run(self: Box<Self>, mut input: Inputs, output: Output) -> Result<Outcome> {
        let Self { medium, drawing } = *self;
        input.next_phase = Some("drawing");
        output.text()?.fill(|output| {
            if let Medium::Export(Exporter { is_binary: true, endings, .. }) = medium {
                let way_out = "binary output would go to the terminal; write it with -o FILE";
                ensure!(!output.is_terminal(), Usage(format!("{way_out}{}", endings[0])));
            }
            match medium {
                Medium::Text => text::draw(&drawing, input.open()?, output),
                Medium::Html => html::draw(&drawing, &input, output),
                Medium::Svg => flame::draw(&drawing, input.open()?, output),
                Medium::Export(it) => {
                    export::write(it, drawing.event.as_deref(), input.open()?, output)
                }
            }
        })
    }
}
