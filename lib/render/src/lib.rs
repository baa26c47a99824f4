//! Lays out reports, call trees, flame graphs and listings, as text, SVG or HTML, or for a screen.
//! Nothing here opens an object or a source file.

mod diff;
mod embed;
mod fields;
mod flame;
mod graph;
mod grid;
mod html;
pub mod listing;
mod look;
mod parallel;
mod pmcstat;
mod selection;
mod spelling;
mod table;
mod text;

pub use diff::diff_facts;
pub use fields::{FieldError, Fields};
pub use flame::{
    FlameBox, FlameLayout, FlameOptions, Subject, drawn_name, flame_root_keys, write_flame_graph,
};
pub use graph::{DEFAULT_THRESHOLD, GraphSpec, Shape, Shown, frame_names};
pub use html::{Contents, HtmlOptions, write_html};
pub use listing::{Listing, ListingBuilder, ListingOptions, write_listing};
pub use look::{Levels, Look, columns_of, elide};
pub use pmcstat::{pmcstat_keys, write_pmcstat};
pub use spelling::{counted, unsampled_share};
pub use table::Table;
pub use text::{TextOptions, write_report};
