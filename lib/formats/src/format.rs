//! The formats that a table is written in.

use std::path::Path;

/// A table's format.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Arrow,
    Parquet,
    Jsonl,
    Csv,
    Tsv,
}

impl Format {
    pub const ALL: [Format; 5] =
        [Format::Arrow, Format::Parquet, Format::Jsonl, Format::Csv, Format::Tsv];

    pub fn name(self) -> &'static str {
        match self {
            Format::Arrow => "arrow",
            Format::Parquet => "parquet",
            Format::Jsonl => "jsonl",
            Format::Csv => "csv",
            Format::Tsv => "tsv",
        }
    }

    /// The format of this name or file extension, in any letter case.
    pub fn from_name(name: &str) -> Option<Self> {
        match name.to_ascii_lowercase().as_str() {
            "arrows" | "feather" => Some(Format::Arrow),
            "pq" => Some(Format::Parquet),
            "ndjson" | "json" => Some(Format::Jsonl),
            name => Self::ALL.into_iter().find(|format| format.name() == name),
        }
    }

    /// The format that the path's extension asks for.
    pub fn of_path(path: &Path) -> Option<Self> {
        Self::from_name(path.extension()?.to_str()?)
    }

    /// Whether Arrow under this name is to be in the file format, as other tools expect of it.
    pub(crate) fn is_arrow_file(path: &Path) -> bool {
        let extension = path.extension().unwrap_or_default();
        ["arrow", "feather"].iter().any(|it| extension.eq_ignore_ascii_case(it))
    }

    pub fn is_binary(self) -> bool {
        matches!(self, Format::Arrow | Format::Parquet)
    }
}

/// The last line of a partial table in JSONL, CSV or TSV. Its quote is never closed and it has no
/// line end, so that a reader which does not know it still fails on it.
pub(crate) const TRUNCATION_LINE: &str = "\"partial: the input of this table was cut";

/// What Arrow's file format starts with. It ends with the same, without the padding.
pub(crate) const ARROW_MAGIC: &[u8; 8] = b"ARROW1\0\0";

/// The Parquet metadata key that marks a partial table.
pub(crate) const TRUNCATION_KEY: &str = "perfpipe.partial";

/// The Arrow and Parquet metadata key of [`FORMAT_VERSION`].
pub(crate) const VERSION_KEY: &str = "perfpipe.format";

/// The version of the stored form, kept in Arrow and Parquet metadata under `perfpipe.format`.
pub const FORMAT_VERSION: &str = "1";
