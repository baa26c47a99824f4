//! The formats that `prender` writes.

use std::path::Path;

use perfpipe_interop::{EXPORTERS, Exporter};

#[derive(Clone, Copy)]
pub enum Medium {
    Text,
    Html,
    Svg,
    /// That of another viewer.
    Export(&'static Exporter),
}

impl Medium {
    pub fn all() -> impl Iterator<Item = Self> {
        [Self::Text, Self::Html, Self::Svg].into_iter().chain(EXPORTERS.iter().map(Self::Export))
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Text => "text",
            Self::Html => "html",
            Self::Svg => "svg",
            Self::Export(exporter) => exporter.name,
        }
    }

    /// What the names of its files end in.
    fn endings(self) -> &'static [&'static str] {
        match self {
            Self::Text => &[],
            Self::Html => &[".html", ".htm"],
            Self::Svg => &[".svg"],
            Self::Export(exporter) => exporter.endings,
        }
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::all().find(|medium| medium.name().eq_ignore_ascii_case(name))
    }

    pub fn of_path(path: &Path) -> Option<Self> {
        let name = path.file_name()?.to_string_lossy().to_ascii_lowercase();
        Self::all().find(|medium| medium.endings().iter().any(|it| name.ends_with(it)))
    }
}
