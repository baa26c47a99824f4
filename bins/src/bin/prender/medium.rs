//! The formats that `prender` writes. A new one is a variant here, and an arm in each match.

use std::path::Path;

use anyhow::Result;
use clap::ValueEnum;
use perfpipe::{Outcome, Rows, TextOutput};
use perfpipe_formats::Input;
use perfpipe_interop::Target;
use perfpipe_table::Projection;

use crate::drawing::Drawing;
use crate::{Flags, export, flame, html, text};

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Medium {
    Text,
    Html,
    Svg,
    Pprof,
    Speedscope,
    Firefox,
}

impl Medium {
    /// What the names of its files end in.
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Text => &[],
            Self::Html => &[".html", ".htm"],
            Self::Svg => &[".svg"],
            Self::Pprof => &[".pb.gz", ".pb", ".pprof"],
            Self::Speedscope => &[".speedscope.json"],
            Self::Firefox => &[".firefox.json"],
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
            Self::Pprof => export::write(Target::Pprof, flags, rows()?, output),
            Self::Speedscope => export::write(Target::Speedscope, flags, rows()?, output),
            Self::Firefox => export::write(Target::Firefox, flags, rows()?, output),
        }
    }
}
