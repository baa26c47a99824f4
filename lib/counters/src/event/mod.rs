//! Events as perf writes them, and the numbers that the kernel knows them by.

mod breakpoint;
pub(crate) mod cache;
pub(crate) mod catalog;
pub(crate) mod code;
pub(crate) mod modifiers;
pub(crate) mod patterns;
pub(crate) mod pfm;
mod pmu;
pub(crate) mod spec;
mod syntax;
pub(crate) mod terms;
pub(crate) mod tracefs;
pub(crate) mod unavailable;
pub(crate) mod uprobe;
