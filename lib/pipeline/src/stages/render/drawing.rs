//! What the flags and the user's defaults ask of a drawing, in any medium.

use anyhow::Result;
use perfpipe_analysis::{Folding, Order, keys};
use perfpipe_render::{
    Fields, GraphSpec, Listing, ListingBuilder, ListingOptions, Look, TextOptions, flame_root_keys,
};
use perfpipe_table::columns::BRANCHES;

use crate::outcome::Outcome;

/// Whose layout to follow.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Style {
    #[default]
    Perf,
    Pmcstat,
}

/// What `prender` and `pview` share: what their flags say, and else what the file of defaults does.
#[derive(Clone, Default)]
pub struct Settings {
    pub style: Style,
    pub percent_limit: Option<f64>,
    /// The file's spec, and over it each word that `-g` gives.
    pub graph: GraphSpec,
    /// What `-g` alone says.
    pub asked_graph: GraphSpec,
    /// `None` has colours on a terminal.
    pub color: Option<bool>,
    /// Without colours.
    pub look: Look,
}

impl Settings {
    /// The look of text, which may have colours.
    pub fn text_look(&self, is_terminal: bool) -> Look {
        Look { color: self.color.unwrap_or(is_terminal), ..self.look }
    }

    /// Refuses `-g branch` for a table without branches. The file's `branch` passes such tables by.
    pub(crate) fn check_branches(&self, columns: &[String]) -> Result<()> {
        if self.asked_graph.branch {
            keys::require(columns, BRANCHES, "-g branch")?;
        }
        Ok(())
    }
}

pub struct Drawing {
    pub settings: Settings,
    pub event: Option<String>,
    pub fields: Fields,
    pub sort: Vec<String>,
    /// Whether `-g` was given.
    pub has_graph_flag: bool,
    /// That of the flag alone, which also goes over the file's threshold for trees.
    pub percent_limit: Option<f64>,
    /// The flags of listings. The rest comes from the other fields.
    pub listing: ListingOptions,
    /// Listings show source lines in place of instructions.
    pub source_only: bool,
    /// Text begins with where and how the recording was made.
    pub header: bool,
    pub width: Option<u16>,
    pub reverse: bool,
    pub title: Option<String>,
}

impl Drawing {
    pub(super) fn finish_listing(&self, builder: ListingBuilder) -> anyhow::Result<Listing> {
        let listing = builder.finish()?;
        Ok(if self.source_only { listing.into_source_lines() } else { listing })
    }

    /// For reports and diffs, whose reading ended so.
    pub(super) fn tables(&self, look: Look, outcome: &Outcome) -> TextOptions {
        let mut graph = self.settings.graph.clone();
        graph.threshold =
            self.settings.asked_graph.threshold.or(self.percent_limit).or(graph.threshold);
        TextOptions {
            event: self.event.clone(),
            fields: self.fields.clone(),
            sort: self.sort.clone(),
            percent_limit: self.settings.percent_limit,
            graph,
            is_partial: outcome.is_partial(),
            look,
        }
    }

    pub(super) fn listing(&self, look: Look, outcome: &Outcome) -> ListingOptions {
        let (event, percent_limit) = (self.event.clone(), self.settings.percent_limit);
        ListingOptions {
            event,
            percent_limit,
            is_partial: outcome.is_partial(),
            look,
            ..self.listing
        }
    }

    /// Whether flame graphs start at the leaves. The order in the defaults is meant for trees.
    pub(super) fn is_reversed(&self) -> bool {
        self.reverse || self.settings.asked_graph.order == Some(Order::Callee)
    }

    /// How to merge the stacks of a table with these columns, for a flame graph.
    pub(super) fn folding(&self, columns: &[String]) -> Result<Folding> {
        Ok(Folding {
            keys: flame_root_keys(columns)?,
            skips_nulls: true,
            event: self.event.clone(),
            frame_key: self.settings.graph.key,
            branch_history: self.settings.graph.branch,
            reverse: self.is_reversed(),
            ..Folding::default()
        })
    }
}
