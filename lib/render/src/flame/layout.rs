//! Where the boxes of a flame graph lie, and what they show, in any medium.

use std::sync::Arc;

use anyhow::Result;
use perfpipe_analysis::{CodeKind, Label, keys, shorten};
use perfpipe_calltree::{PrunedNode, PrunedTree};
use perfpipe_table::columns::COMM;
use perfpipe_table::columns::{TableKind, table_kind};
use perfpipe_table::view::Weight;

use super::subject::{Color, Subject};

/// The keys whose values are the outermost frames, for a table with these columns.
pub fn flame_root_keys(columns: &[String]) -> Result<Vec<String>> {
    Ok(match table_kind(columns) {
        TableKind::Samples => columns.iter().filter(|it| *it == COMM).cloned().collect(),
        _ => {
            let is_root =
                |it: &String| keys::is_of_samples(it) && !keys::is_time_origin(it, columns);
            keys::of_lines(columns)?.into_iter().filter(is_root).collect()
        }
    })
}

/// What a frame's box says.
pub fn drawn_name(Label { name, place, code, .. }: &Label, full_names: bool) -> String {
    let short = if full_names || *code == CodeKind::None { name.into() } else { shorten(name) };
    format!("{short}{place}")
}

/// A frame where it is drawn. Its names are the user's text, which is not yet printable.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FlameBox {
    /// The root has 0.
    pub depth: usize,
    /// The period to its left. It is as wide as `weight.period`.
    pub start: i64,
    pub weight: Weight,
    /// The index of its parent among the boxes, and of its label among the labels. The root has
    /// neither.
    pub parent: Option<usize>,
    pub label: Option<usize>,
    /// The name to draw.
    pub name: Arc<str>,
    pub full_name: Arc<str>,
    /// A light colour, for dark text.
    pub color: Color,
}

/// The boxes of a flame graph, with siblings in the order of their names.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct FlameLayout {
    /// The root is first, and a box comes before those on top of it.
    pub boxes: Vec<FlameBox>,
    /// One more than the greatest depth.
    pub rows: usize,
}

impl FlameLayout {
    /// For a tree whose nodes point at these labels.
    pub fn new(tree: &PrunedTree, labels: &[Label], subject: Subject, full_names: bool) -> Self {
        let label = |node: &PrunedNode| labels.get(node.label as usize);
        let (mut boxes, mut pending) = (Vec::new(), vec![(tree.root(), None, 0, 0)]);
        // The names of each label, and last those of the root.
        let mut names: Vec<Option<(Arc<str>, Arc<str>)>> = vec![None; labels.len() + 1];
        let mut children: Vec<&PrunedNode> = Vec::new();
        while let Some((node, parent, start, depth)) = pending.pop() {
            children.extend(tree.children(node));
            children.sort_by_key(|child| label(child).map(|label| (&label.name, &label.place)));
            let mut left = start;
            for child in children.drain(..) {
                pending.push((child, Some(boxes.len()), left, depth + 1));
                left += child.total.period;
            }
            let (name, place, code) = label(node)
                .map_or(("all", "", CodeKind::None), |it| (&it.name, &it.place, it.code));
            let (shown, full_name) = names[labels.len().min(node.label as usize)]
                .get_or_insert_with(|| {
                    let shown =
                        label(node).map_or(name.to_owned(), |it| drawn_name(it, full_names));
                    (shown.into(), [name, place].concat().into())
                });
            boxes.push(FlameBox {
                depth,
                start,
                weight: node.total,
                parent,
                label: parent.map(|_| node.label as usize),
                name: Arc::clone(shown),
                full_name: Arc::clone(full_name),
                color: subject.color(code, name, node.total),
            });
        }
        Self { rows: boxes.iter().map(|it| it.depth + 1).max().unwrap_or(1), boxes }
    }

    /// The weight of the root.
    pub fn total(&self) -> Weight {
        self.boxes[0].weight
    }
}
