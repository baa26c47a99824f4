//! The language in which `pfilter` tests rows and computes columns.

mod functions;
pub mod pattern;
pub mod predicate;
pub mod syntax;
mod thresholds;
pub mod tokens;
