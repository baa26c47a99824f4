//! A profile is a table. This crate owns its columns and their types, and typed views of them.
//!
//! Within a process every batch has one encoding, whatever wrote the input: text is a dictionary
//! of strings, and a stack is a node of a call tree. The views in [`view`] rely on that.

mod batch;
pub mod branches;
mod call_targets;
pub mod columns;
pub mod convert;
pub mod counts;
mod escape;
pub mod intern;
pub mod json;
mod language;
pub mod limits;
pub mod lists;
pub mod metadata;
mod projection;
mod rows;
mod scalar;
pub mod stack;
mod take;
mod unit;
mod value;
mod values;
pub mod view;

pub use arrow_array::RecordBatch;
pub use batch::{batch_of, fields_of, named_columns, numbers_of, with_columns};
pub use call_targets::CallTarget;
pub use escape::{printable, write_json};
pub use language::Language;
pub use projection::Projection;
pub use rows::RowSet;
pub use scalar::Scalars;
pub use take::{distances, take};
pub use unit::{EventUnits, Unit};
pub use value::Value;
pub use values::Values;
