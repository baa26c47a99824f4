//! The language in which `pfilter` tests rows.

pub mod pattern;
pub mod predicate;
pub mod syntax;
pub mod tokens;
