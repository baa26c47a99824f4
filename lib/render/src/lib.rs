//! Lays out reports, call trees and listings as text, and stacks as a flame graph. Nothing here opens an
//! object or a source file.

mod fields;
mod flame;
mod graph;
mod grid;
mod html;
pub mod listing;
mod look;
mod parallel;
mod pmcstat;
mod table;
mod text;

pub use fields::{FieldError, Fields};
pub use flame::{FlameBox, FlameLayout, FlameOptions, Subject, write_flame_graph};
pub use graph::{DEFAULT_THRESHOLD, GraphSpec, Shape, Shown, frame_names};
pub use html::{Contents, HtmlOptions, write_html};
pub use listing::{Listing, ListingBuilder, ListingOptions, write_listing};
pub use look::{Levels, Look, columns_of, elide};
pub use pmcstat::{pmcstat_keys, write_pmcstat};
pub use table::Table;
pub use text::{TextOptions, diff_facts, write_report};
