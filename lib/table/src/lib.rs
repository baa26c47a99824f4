//! A profile is a table. This crate owns its columns and their types, typed views of them, and
//! the five formats that a table travels in.
//!
//! [`Reader`] gives every batch in one encoding, whatever wrote the input: text is a dictionary
//! of strings, and a stack is a list of indexes into the batch's dictionary of frames. The views
//! in [`view`] and [`stack`] rely on that.

pub mod branches;
mod cast;
mod coalesce;
pub mod columns;
mod escape;
mod format;
pub mod intern;
pub mod limits;
mod parallel;
mod read;
mod rows;
mod schema;
mod seal;
mod spread;
pub mod stack;
mod value;
pub mod view;
mod write;

pub use arrow_array::RecordBatch;
pub use cast::{instant, nanoseconds};
pub use coalesce::Coalescer;
pub use escape::{printable, write_json};
pub use format::Format;
pub use parallel::Threads;
pub use read::{FolderKinds, Input, Reader, Wanted, decode_text, seekable};
pub use rows::RowSet;
pub use schema::{batch_of, named_columns, numbers_of, with_columns};
pub use spread::{distances, spread};
pub use value::{Value, Values};
pub use write::{Ending, SafeFile, TableFile, Writer};

/// The version of the stored form, kept in Arrow and Parquet metadata under `perfpipe.format`.
pub const FORMAT_VERSION: &str = "1";
