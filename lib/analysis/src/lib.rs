//! Keys, filters, histograms, diffs and call graphs. Everything here takes batches and gives values:
//! files, pipes and terminals belong to the caller.

mod aggregate;
mod calls;
mod clock;
mod derive;
mod diff;
mod events;
mod expr;
mod filter;
pub mod keys;
pub mod merged;
mod reshape;
mod shorten;
pub mod timeline;
pub mod waits;

pub use aggregate::histogram::{Aggregation, Histogram};
pub use aggregate::order::RowOrder;
pub use aggregate::report::{Report, ReportBuilder, Section};
pub use calls::folded::{Folded, Folding, Marks, StackCollapser, folded_columns};
pub use calls::graph::CallGraph;
pub use calls::health::StackHealth;
pub use calls::history::with_branch_history;
pub use calls::keyed::KeyedCalls;
pub use calls::labels::{CodeKind, FrameKey, Label};
pub use calls::order::Order;
pub use clock::CommonClock;
pub use diff::{Comparison, Diff, Side, diff_columns};
pub use events::{GrandTotal, UNKNOWN, choose_event};
pub use expr::pattern::regex;
pub use expr::syntax::Expression;
pub use expr::tokens::ExpressionError;
pub use filter::{Filter, Filtering, FramePatterns};
pub use regex::Regex;
pub use shorten::{shorten, shorten_apart};
pub use timeline::Timeline;
