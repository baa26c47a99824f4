//! The formats that `prender` writes.

use std::path::Path;
use std::sync::LazyLock;

use anyhow::Result;
use clap::ValueEnum;
use clap::builder::PossibleValue;
use perfpipe::{Outcome, Rows, TextOutput};
use perfpipe_formats::Input;
use perfpipe_interop::{EXPORTERS, Exporter};
use perfpipe_table::Projection;

use crate::drawing::Drawing;
use crate::{Flags, export, flame, html, text};

#[derive(Clone, Copy, PartialEq)]
pub enum Medium {
    Text,
    Html,
    Svg,
    Export(&'static Exporter),
}

impl ValueEnum for Medium {
    fn value_variants<'a>() -> &'a [Self] {
        static ALL: LazyLock<Vec<Medium>> = LazyLock::new(|| {
            let exports = EXPORTERS.iter().map(Medium::Export);
            [Medium::Text, Medium::Html, Medium::Svg].into_iter().chain(exports).collect()
        });
        &ALL
    }

    fn to_possible_value(&self) -> Option<PossibleValue> {
        Some(PossibleValue::new(match self {
            Self::Text => "text",
            Self::Html => "html",
            Self::Svg => "svg",
            Self::Export(exporter) => exporter.name,
        }))
    }
}

impl Medium {
    /// What the names of its files end in.
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Text => &[],
            Self::Html => &[".html", ".htm"],
            Self::Svg => &[".svg"],
            Self::Export(exporter) => exporter.endings,
        }
    }

    pub fn of(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        let is_named = |medium: &Self| medium.endings().iter().any(|it| name.ends_with(it));
        Self::value_variants().iter().copied().find(is_named)
    }

    pub fn write(
        self,
        flags: &Flags,
        inputs: &[Input],
        is_piped: bool,
        output: &mut TextOutput,
    ) -> Result<Outcome> {
        let rows = || Rows::open(inputs, Projection::all(), is_piped);
        match self {
            Self::Text => text::draw(&Drawing::new(flags)?, rows()?, output),
            Self::Html => html::draw(&Drawing::new(flags)?, inputs, is_piped, output),
            Self::Svg => flame::draw(&Drawing::new(flags)?, rows()?, output),
            Self::Export(exporter) => export::write(exporter, flags, rows()?, output),
        }
    }
}
