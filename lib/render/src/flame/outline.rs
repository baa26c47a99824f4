//! Every frame of a flame graph, for a search to count those that are too thin to draw.

use perfpipe_analysis::Folded;
use perfpipe_table::intern::Renumbering;
use serde::Serialize;

use super::layout::drawn_name;
use crate::embed::{Names, walk};

/// Defines the search, for the scripts after it.
pub(crate) const SCRIPT: &str = include_str!("search.js");

/// `Outline` in `search.js`.
#[derive(Default, Serialize)]
pub(crate) struct Outline {
    pub names: Names,
    pub walk: Vec<i32>,
    pub periods: Vec<i64>,
}

impl Outline {
    pub fn new(folded: &Folded, full_names: bool) -> Self {
        let (mut frames, labels) = (folded.outline(), folded.labels());
        let (mut used, mut names) = (Renumbering::new(labels.len()), Names::default());
        frames.iter_mut().for_each(|frame| frame.1 = used.number(frame.1));
        for label in used.ids().iter().map(|&id| &labels[id as usize]) {
            names.push(&drawn_name(label, full_names), &format!("{}{}", label.name, label.place));
        }
        let walk =
            walk(frames.iter().map(|frame| (frame.0, frame.1))).map(|it| it as i32).collect();
        Self { names, walk, periods: frames.iter().map(|frame| frame.2).collect() }
    }
}
