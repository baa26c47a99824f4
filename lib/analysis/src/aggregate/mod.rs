//! Sums weights by key, for `pagg` and for the lines of a report.

pub mod children;
mod distinct;
pub mod group;
pub mod histogram;
mod joined;
pub mod kept;
mod kept_lists;
mod loops;
pub mod order;
mod output;
pub mod report;
mod weigh;
