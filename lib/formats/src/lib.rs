//! The five formats that a table travels in: Arrow, Parquet, JSONL, CSV and TSV.
//!
//! [`Reader`] gives every batch in the encoding that `perfpipe_table` expects, whatever wrote the
//! input. [`TableFile`] and [`SafeFile`] replace a file only once the new one is complete.

mod cast;
mod cells;
mod checksum;
mod coalesce;
mod format;
mod formula;
mod read;
mod schema;
mod signature;
mod text;
mod write;

pub use coalesce::Coalescer;
pub use format::{FORMAT_VERSION, Format};
pub use read::{FolderKinds, Input, Reader, is_header, seekable};
pub use signature::Signature;
pub use text::{decode_text, without_joined_bom};
pub use write::{Ending, SafeFile, TableFile, Writer};
