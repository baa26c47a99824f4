//! A diff's flame graph.

use perfpipe_analysis::Folded;
use perfpipe_table::printable;
use serde::Serialize;

use super::markup::color;
use super::markup::color_key;
use crate::embed::Names;
use crate::flame::outline::Outline;
use crate::{FlameLayout, Subject, TextOptions};

/// Thinner frames are left out.
const THINNEST: f64 = 0.01;

/// `DiffFlame` in `page/data.js`: the boxes of a [`FlameLayout`].
#[derive(Default, Serialize)]
pub(super) struct DiffFlame {
    event: String,
    key: Vec<(&'static str, String)>,
    names: Names,
    parents: Vec<usize>,
    starts: Vec<i64>,
    widths: Vec<i64>,
    colors: Vec<String>,
    figures: Vec<String>,
    outline: Outline,
}

impl DiffFlame {
    pub fn new(folded: &Folded, options: &TextOptions) -> Self {
        let tree = folded.tree(options.percent_limit.unwrap_or(THINNEST));
        let layout =
            FlameLayout::new(&tree, folded.labels(), Subject::Diff, options.look.full_names);
        let event = printable(&folded.event).into_owned();
        let full_period = Subject::Diff.full_period(layout.total(), folded.given_total);
        let outline = Outline::new(folded, options.look.full_names);
        let mut flame =
            Self { event, key: color_key(Subject::Diff, &[]), outline, ..Self::default() };
        for it in &layout.boxes {
            flame.names.push(&it.name, &it.full_name);
            flame.parents.push(it.parent.unwrap_or(0));
            flame.starts.push(it.start);
            flame.widths.push(it.weight.period);
            flame.colors.push(color(it.color));
            flame.figures.push(Subject::Diff.figures(it.weight, full_period, folded.unit));
        }
        flame
    }
}
