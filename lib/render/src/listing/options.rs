//! What to show of a listing, in any medium.

use crate::graph_spec::Shown;
use crate::look::Look;

/// What to show of a listing.
#[derive(Clone, Debug, Default)]
pub struct ListingOptions {
    /// The one event to show.
    pub event: Option<String>,
    /// Functions below this percentage of every event are left out.
    pub percent_limit: Option<f64>,
    /// What the figures are. Percentages are of the function.
    pub shown: Shown,
    /// Shows addresses and the full text, without the gutter.
    pub raw: bool,
    /// Shows cold blocks too.
    pub unfold: bool,
    pub no_source: bool,
    /// Folds the coldest code of a function until about this many instructions are left.
    pub most_instructions: Option<usize>,
    pub ascii: bool,
    /// Says that the input was truncated.
    pub is_partial: bool,
    pub look: Look,
}
