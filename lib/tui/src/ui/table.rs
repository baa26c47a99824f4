//! The table, with the call trees that are open under its lines.

use std::hash::{DefaultHasher, Hash, Hasher};

use foldhash::HashMap;
use perfpipe_calltree::PrunedNode;
use perfpipe_render::StyledText;
use perfpipe_render::{Look, Shape, Shown, columns_of, elide};
use perfpipe_table::view::Weight;
use perfpipe_table::{Unit, printable};
use ratatui::buffer::Buffer;
use ratatui::layout::Rect;

use super::paint::{BOLD, Cursor, plain, put};
use crate::data::answer::Answer;
use crate::data::line_id::LineId;
use crate::data::lines::Lines;
use crate::data::query::Direction;
use crate::data::trees::LineTree;
use crate::options::{Options, Style};

/// A line of the table, or a frame of the tree under it.
pub struct Item {
    pub line: usize,
    pub id: LineId,
    pub frame: Option<Box<Frame>>,
}

pub struct Frame {
    /// Stands for the names from the line down to here.
    path: u64,
    /// The item that it folds into.
    parent: usize,
    /// The lines that lead to it.
    guides: String,
    /// Only the first frame of a run without branches shows its weight, and its parent's.
    weights: Option<[Weight; 2]>,
    /// Whether what is beyond it shows, if there is anything.
    is_open: Option<bool>,
    name: String,
    pub full_name: String,
}

/// Which branches of a line's tree are open.
#[derive(Default)]
struct Unfolding {
    all: bool,
    chosen: HashMap<u64, bool>,
}

#[derive(Default)]
pub struct TableView {
    pub items: Vec<Item>,
    pub cursor: Cursor,
    unfoldings: HashMap<LineId, Unfolding>,
}

impl Item {
    fn identity(&self) -> (LineId, Option<u64>) {
        (self.id, self.frame.as_ref().map(|frame| frame.path))
    }
}

impl TableView {
    pub fn current(&self) -> Option<&Item> {
        self.items.get(self.cursor.at)
    }

    /// Makes the items anew. The cursor stays with its own, unless it rests on the top line.
    pub fn follow(&mut self, answer: &Answer) {
        let is_held = |it: &&Item| self.cursor.at > 0 || answer.query.expanded.contains_key(&it.id);
        let before = self.current().filter(is_held).map(Item::identity);
        self.items.clear();
        self.unfoldings.retain(|id, _| answer.query.expanded.contains_key(id));
        for (line, &id) in answer.lines.iter().flat_map(|lines| lines.ids.iter().enumerate()) {
            self.items.push(Item { line, id, frame: None });
            answer.trees.get(&id).inspect(|tree| self.push_tree(line, id, tree));
        }
        let index = |wanted| self.items.iter().position(|item| item.identity() == wanted);
        match before.and_then(|(id, path)| index((id, path)).or_else(|| index((id, None)))) {
            Some(index) => self.cursor.follow(index),
            None => self.cursor = Cursor::default(),
        }
    }

    fn push_tree(&mut self, line: usize, id: LineId, line_tree: &LineTree) {
        let (tree, unfolding) = (&line_tree.tree, self.unfoldings.entry(id).or_default());
        // Each has its node, the node and item that it hangs from, that node's path, and its guides.
        let mut pending = Vec::new();
        let mut last = Some((line_tree.top(), self.items.len() - 1, 0, String::new()));
        loop {
            if let Some((parent, item, path, guides)) = last.take() {
                let children = tree.children(parent).iter().rev();
                pending.extend(children.map(|node| (node, parent, item, path, guides.clone())));
            }
            let Some((mut node, parent, item, path, guides)) = pending.pop() else { return };
            let onward = |path: u64, node: &PrunedNode| {
                let mut hasher = DefaultHasher::new();
                (path, line_tree.full_name(node), line_tree.shown_name(node)).hash(&mut hasher);
                hasher.finish()
            };
            let (siblings, mut path) = (tree.children(parent), onward(path, node));
            let is_last = siblings.last().is_some_and(|last| std::ptr::eq(last, node));
            let is_alone = guides.is_empty() && siblings.len() == 1;
            let is_open = unfolding.chosen.get(&path).copied().unwrap_or(unfolding.all || is_alone);
            let (head, below) =
                (self.items.len(), format!("{guides}{} ", if is_last { ' ' } else { '│' }));
            let frame = |node: &PrunedNode, path| Frame {
                path,
                parent: head,
                guides: below.clone(),
                weights: None,
                is_open: None,
                name: line_tree.shown_name(node).to_owned(),
                full_name: line_tree.full_name(node).to_owned(),
            };
            let first = Frame {
                parent: item,
                guides: format!("{guides}{}", if is_last { '└' } else { '├' }),
                weights: Some([node.total, parent.total]),
                is_open: (!node.children.is_empty()).then_some(is_open),
                ..frame(node, path)
            };
            self.items.push(Item { line, id, frame: Some(first.into()) });
            if !is_open {
                continue;
            }
            while let [only] = tree.children(node)
                && only.total == node.total
            {
                (node, path) = (only, onward(path, only));
                self.items.push(Item { line, id, frame: Some(frame(node, path).into()) });
            }
            last = Some((node, head, path, below));
        }
    }

    /// Opens or closes the branch under the cursor. One that cannot close sends it to its parent.
    pub fn fold(&mut self, answer: &Answer, is_open: bool) {
        let Some(Item { id, frame: Some(frame), .. }) = self.current() else { return };
        let (id, path, parent) = (*id, frame.path, frame.parent);
        if frame.is_open == Some(!is_open) {
            self.unfoldings.entry(id).or_default().chosen.insert(path, is_open);
            self.follow(answer);
        } else if !is_open {
            self.cursor.at = parent;
        }
    }

    pub fn unfold_all(&mut self, id: LineId) {
        self.unfoldings.insert(id, Unfolding { all: true, ..Unfolding::default() });
    }

    /// The full name of what the cursor is on.
    pub fn detail(&self, answer: &Answer) -> Option<String> {
        let (item, lines) = self.current().zip(answer.lines.as_ref())?;
        let name = match &item.frame {
            Some(frame) => frame.full_name.clone(),
            None => lines.last_key(item.line)?,
        };
        Some(printable(&name).into_owned())
    }

    pub fn draw(
        &mut self,
        buffer: &mut Buffer,
        area: Rect,
        answer: &mut Answer,
        options: &Options,
        has_trees: bool,
    ) {
        let Some(lines) = &mut answer.lines else { return };
        let has_marks = has_trees && answer.query.style == Style::Perf;
        let mark = |mark: &str| plain(if has_marks { mark } else { "" });
        lines.table.fit(usize::from(area.width).saturating_sub(columns_of(&mark("  ").0)));
        put(buffer, area, 0, &[mark("  "), (lines.table.titles(), BOLD)], false);
        let window = self.cursor.window(self.items.len(), area.height.saturating_sub(1));
        for (y, index) in (1..).zip(window) {
            let item = &self.items[index];
            let tree = answer.trees.get(&item.id);
            let spans = match (&item.frame, tree) {
                (Some(frame), Some(tree)) => {
                    let look = Look { width: Some(area.width.into()), ..options.look };
                    let is_fractal = options.graph.shape == Shape::Fractal;
                    frame.spans(
                        tree.direction,
                        lines,
                        (answer.query.shown, answer.unit, is_fractal),
                        &look,
                    )
                }
                (_, None) => [vec![mark("▸ ")], lines.table.line(item.line)].concat(),
                (None, Some(_)) => [vec![mark("▾ ")], lines.table.line(item.line)].concat(),
            };
            put(buffer, area, y, &spans, index == self.cursor.at);
        }
    }
}

impl Frame {
    fn spans(
        &self,
        direction: Direction,
        lines: &Lines,
        (shown, unit, is_fractal): (Shown, Option<Unit>, bool),
        look: &Look,
    ) -> Vec<StyledText> {
        let [own, parent] = self.weights.unwrap_or_default();
        let total = if is_fractal { parent.period as f64 } else { lines.total };
        let percent = 100.0 * own.period as f64 / total.max(1.0);
        let (value, widest) = match shown {
            Shown::Percent => (format!("{percent:.2}%"), "100.00%".len()),
            Shown::Count => (own.count.to_string(), lines.samples.to_string().len()),
            Shown::Period => match unit {
                Some(unit) => (unit.format(own.period), "99.9 ms".len()),
                None => (own.period.to_string(), lines.total.to_string().len()),
            },
        };
        let (mark, value) = match (self.weights, self.is_open) {
            (None, _) => ("", ""),
            (_, None) => ("─", value.as_str()),
            (_, Some(true)) => ("▾", value.as_str()),
            (_, Some(false)) => ("▸", value.as_str()),
        };
        // A deep frame loses its outer guides, so that its name still shows.
        let width = look.width.unwrap_or(usize::MAX);
        let excess = self.guides.chars().count() + mark.chars().count();
        let guides: String = self.guides.chars().skip(excess.saturating_sub(width / 2)).collect();
        let lead = format!("    {guides}{mark} ");
        let arrow = if direction == Direction::Callers { " ← " } else { " → " };
        let room = width.saturating_sub(columns_of(&lead) + widest + columns_of(arrow));
        vec![
            (lead, look.faint()),
            (format!("{value:>widest$}"), look.heat(percent)),
            (arrow.to_owned(), look.faint()),
            plain(elide(&self.name, room)),
        ]
    }
}
