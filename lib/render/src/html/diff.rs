//! A diff's totals and its flame graph.

use perfpipe_analysis::{Folded, Section};
use perfpipe_table::columns::*;
use perfpipe_table::view::{Flags, Int64s};
use perfpipe_table::{RecordBatch, printable};
use serde::Serialize;

use super::color_key;
use super::facts::{Facts, percent};
use super::markup::{Names, color};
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
}

impl DiffFlame {
    pub fn new(folded: &Folded, options: &TextOptions) -> Self {
        let tree = folded.tree(options.percent_limit.unwrap_or(THINNEST));
        let layout =
            FlameLayout::new(&tree, folded.labels(), Subject::Diff, options.look.full_names);
        let event = printable(&folded.event).into_owned();
        let mut flame = Self { event, key: color_key(Subject::Diff), ..Self::default() };
        for it in &layout.boxes {
            flame.names.push(&it.name, &it.full_name);
            flame.parents.push(it.parent.unwrap_or(0));
            flame.starts.push(it.start);
            flame.widths.push(it.weight.period);
            flame.colors.push(color(it.color));
            flame.figures.push(Subject::Diff.figures(it.weight, layout.total()));
        }
        flame
    }
}

/// Adds both totals, and their change.
pub(super) fn add_totals(facts: &mut Facts, table: &RecordBatch, section: &Section) {
    let Some(&first) = section.rows.first() else { return };
    let total = |total, own| {
        let own = section.rows.iter().filter_map(|&row| Int64s::new(table, own).get(row));
        Int64s::new(table, total).get(first).or_else(|| own.reduce(i64::saturating_add))
    };
    let totals = total(BEFORE_TOTAL, BEFORE_PERIOD).zip(total(AFTER_TOTAL, AFTER_PERIOD));
    let Some((before, after)) = totals else { return };
    facts.add_period("Before", before);
    facts.add_period("After", after);
    let change = percent(after.saturating_sub(before), before);
    facts.add("Change", if before == 0 { "new".to_owned() } else { format!("{change:+.2}%") });
    if table.column_by_name(TOTAL_SIGNIFICANT).is_some_and(|it| it.is_valid(first)) {
        let is_significant = Flags::new(table, TOTAL_SIGNIFICANT).get(first);
        facts.add("Significant", if is_significant { "yes" } else { "no" }.to_owned());
    }
}
