//! Lays out reports, call trees, flame graphs and listings, as text, SVG or HTML, or for a screen.
//! Nothing here opens an object or a source file.

mod call_graph;
mod cells;
mod column;
mod counts;
mod diff;
mod embed;
mod fields;
mod flame;
mod frame_names;
mod graph_spec;
mod grid;
mod html;
pub mod listing;
mod look;
mod numbers;
mod options;
mod parallel;
mod pmcstat;
mod screen_table;
mod selection;
mod text;

pub use call_graph::DEFAULT_THRESHOLD;
pub use counts::CountsWriter;
pub use diff::diff_facts;
pub use fields::{FieldError, Fields};
pub use flame::{
    FlameBox, FlameLayout, FlameOptions, Subject, drawn_name, flame_root_keys, write_flame_graph,
};
pub use frame_names::{FrameNames, TreeNames};
pub use graph_spec::{GraphSpec, Shape, Shown};
pub use html::{Contents, HtmlOptions, write_html};
pub use listing::{Listing, ListingBuilder, ListingOptions, write_listing};
pub use look::{Levels, Look, StyledText, columns_of, elide};
pub use numbers::{counted, unsampled_share};
pub use options::TextOptions;
pub use pmcstat::{pmcstat_keys, write_pmcstat};
pub use screen_table::ScreenTable;
pub use text::write_report;
