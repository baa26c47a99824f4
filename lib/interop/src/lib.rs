//! Reads and writes the formats of other profilers.
//!
//! [`Foreign`] reads any format of [`IMPORTERS`] as a table of samples, and [`Export`] writes such a
//! table in any format of [`EXPORTERS`]. A new format is a file of its own and a line in its list.

mod export;
mod import;
mod names;
mod proto;

pub use export::{EXPORTERS, Export, Exporter, SegmentStart, exporter_named, exporter_of_path};
pub use import::{Foreign, HEAD_BYTES, IMPORTERS, Importer, Layout, Reading, foreign_format};
