//! Keys, filters, histograms, diffs and call trees. Everything here takes batches and gives values: files, pipes
//! and terminals belong to the caller.

mod branches;
mod calls;
mod clock;
mod derive;
mod diff;
mod events;
mod filter;
mod folded;
mod group;
mod health;
mod histogram;
mod joined;
mod keyed_calls;
pub mod keys;
mod labels;
mod order;
mod report;
mod reshape;
mod shorten;
pub mod timeline;
mod tree;
mod trie;
mod unit;

pub use branches::with_branch_history;
pub use calls::{CallGraph, Order};
pub use clock::CommonClock;
pub use diff::{Comparison, Diff, Side, diff_columns};
pub use events::{GrandTotal, choose_event};
pub use filter::{Expression, ExpressionError, Filter, Filtering, FramePatterns, regex};
pub use folded::{Folded, Folder, Folding, Marks, folded_columns};
pub use health::StackHealth;
pub use histogram::{Aggregation, Histogram};
pub use keyed_calls::KeyedCalls;
pub use labels::{Code, FrameKey, Label};
pub use order::RowOrder;
pub use regex::Regex;
pub use report::{Report, ReportBuilder, Section, TableKind};
pub use shorten::{shorten, shorten_apart};
pub use timeline::Timeline;
pub use tree::{Node, Threshold, Tree};
pub use unit::Unit;

/// How a name that is not known prints.
pub const UNKNOWN: &str = "[unknown]";
