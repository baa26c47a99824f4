//! A profile is a table. This crate owns its columns and their types, and typed views of them.
//!
//! Within a process every batch has one encoding, whatever wrote the input: text is a dictionary
//! of strings, and a stack refers to the batch's dictionary of frames. The views in [`view`] and
//! [`stack`] rely on that.

mod batch;
pub mod branches;
mod coalesce;
pub mod columns;
pub mod convert;
mod escape;
pub mod intern;
pub mod json;
pub mod limits;
mod parallel;
mod rows;
mod scalar;
pub mod stack;
mod take;
mod values;
pub mod view;

pub use arrow_array::RecordBatch;
pub use batch::{batch_of, fields_of, named_columns, numbers_of, with_columns};
pub use coalesce::Coalescer;
pub use escape::{printable, write_json};
pub use parallel::Threads;
pub use rows::RowSet;
pub use scalar::{Scalars, Value};
pub use take::{distances, take};
pub use values::Values;
