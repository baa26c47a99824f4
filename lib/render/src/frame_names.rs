//! What the frames of call trees are shown as.

use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use perfpipe_analysis::{CodeKind, Label, shorten};
use perfpipe_calltree::PrunedTree;
use perfpipe_table::printable;

/// The names of some labels. Each is made once, however many trees have it.
pub struct FrameNames<'a> {
    labels: &'a [Label],
    full_names: bool,
    names: Vec<OnceLock<Name>>,
}

struct Name {
    /// The function's name without arguments and parameters, if it has any.
    short_function: Option<String>,
    /// The texts to show, with the short name and with the full one.
    short: Option<String>,
    full: String,
}

/// The names in one tree. They are short, except where different functions would then look alike.
pub struct TreeNames<'a> {
    names: &'a FrameNames<'a>,
    in_full: HashSet<u32>,
}

impl<'a> FrameNames<'a> {
    pub fn new(labels: &'a [Label], full_names: bool) -> Self {
        Self { labels, full_names, names: labels.iter().map(|_| OnceLock::new()).collect() }
    }

    fn name(&self, id: u32) -> &Name {
        self.names[id as usize].get_or_init(|| {
            let label = &self.labels[id as usize];
            let inlined = if label.code == CodeKind::Inlined { " (inlined)" } else { "" };
            let text = |name: &str| printable(&[name, &label.place, inlined].concat()).into_owned();
            let short =
                (!self.full_names).then(|| shorten(&label.name)).filter(|it| *it != label.name);
            Name {
                short: short.as_deref().map(text),
                short_function: short.map(Into::into),
                full: text(&label.name),
            }
        })
    }

    /// For a tree whose nodes point at the labels.
    pub fn in_tree(&'a self, tree: &PrunedTree) -> TreeNames<'a> {
        let ids = || tree.nodes().iter().map(|node| node.label);
        let full = |id: u32| self.labels[id as usize].name.as_str();
        let short = |id: u32| self.name(id).short_function.as_deref();
        // For each short name, the function that has it, or `None` if there are several.
        let mut owners: HashMap<&str, Option<&str>> =
            ids().filter_map(|id| Some((short(id)?, Some(full(id))))).collect();
        let mut in_full = HashSet::default();
        if !owners.is_empty() {
            for id in ids() {
                if let Some(owner) = owners.get_mut(short(id).unwrap_or(full(id))) {
                    owner.take_if(|owner| *owner != full(id));
                }
            }
            in_full.extend(ids().filter(|&id| short(id).is_some_and(|it| owners[it].is_none())));
        }
        TreeNames { names: self, in_full }
    }
}

impl<'a> TreeNames<'a> {
    /// The text for a label of the tree, which is printable.
    pub fn get(&self, label: u32) -> &'a str {
        let name = self.names.name(label);
        name.short.as_ref().filter(|_| !self.in_full.contains(&label)).unwrap_or(&name.full)
    }
}
