//! What the flags and the user's defaults ask of a drawing, in any medium.

use anyhow::Result;
use perfpipe::Outcome;
use perfpipe::defaults::Settings;
use perfpipe::flags::words;
use perfpipe_analysis::{Folding, Order};
use perfpipe_render::{Fields, ListingOptions, Look, TextOptions, flame_root_keys};

use crate::Flags;

pub struct Drawing<'a> {
    pub flags: &'a Flags,
    pub settings: Settings,
}

impl<'a> Drawing<'a> {
    pub fn new(flags: &'a Flags) -> Result<Self> {
        let settings = Settings::load(&flags.appearance, flags.call_graph.as_ref(), &flags.common)?;
        Ok(Self { flags, settings })
    }

    /// For reports and diffs, whose reading ended so.
    pub fn tables(&self, look: Look, outcome: &Outcome) -> TextOptions {
        let Self { flags, settings } = self;
        let mut graph = settings.graph.clone();
        // Either flag goes over the file.
        graph.threshold =
            settings.asked_graph.threshold.or(flags.appearance.percent_limit).or(graph.threshold);
        TextOptions {
            event: flags.event.clone(),
            fields: Fields {
                chosen: words(&flags.fields).map(str::to_owned).collect(),
                with_count: flags.appearance.show_nr_samples,
                with_period: flags.appearance.show_total_period,
            },
            sort: words(&flags.sort).map(str::to_owned).collect(),
            percent_limit: settings.percent_limit,
            graph,
            is_partial: matches!(outcome, Outcome::Partial(_)),
            look,
        }
    }

    pub fn listing(&self, look: Look, outcome: &Outcome) -> ListingOptions {
        let Self { flags, settings } = self;
        ListingOptions {
            event: flags.event.clone(),
            percent_limit: settings.percent_limit,
            shown: flags.appearance.shown(),
            raw: flags.no_simplify,
            unfold: flags.unfold,
            no_source: flags.no_source,
            ascii: flags.ascii,
            is_partial: matches!(outcome, Outcome::Partial(_)),
            look,
        }
    }

    /// Whether flame graphs start at the leaves. The order in the defaults is meant for trees.
    pub fn is_reversed(&self) -> bool {
        self.flags.reverse || self.settings.asked_graph.order == Some(Order::Callee)
    }

    /// How to merge the stacks of a table with these columns, for a flame graph.
    pub fn folding(&self, columns: &[String]) -> Result<Folding> {
        Ok(Folding {
            keys: flame_root_keys(columns)?,
            skips_nulls: true,
            event: self.flags.event.clone(),
            frame_key: self.settings.graph.key,
            branch_history: self.settings.graph.branch,
            reverse: self.is_reversed(),
            ..Folding::default()
        })
    }
}
