//! Lays out reports and call trees as text, and stacks as a flame graph. Nothing here opens an
//! object or a source file.

mod fields;
mod flame;
mod graph;
mod grid;
mod look;
mod pmcstat;
mod text;

pub use fields::{FieldError, Fields};
pub use flame::{FlameOptions, write_flame_graph};
pub use graph::{GraphSpec, Shape, Shown};
pub use look::Look;
pub use pmcstat::{pmcstat_keys, write_pmcstat};
pub use text::{TextOptions, write_report};
