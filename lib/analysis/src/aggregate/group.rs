//! Numbers the groups that keys make, both for samples and for the frames of their stacks.
//!
//! A group has three parts, so that a frame's group costs no more than one lookup: the context
//! (`event`, and the keys that a whole sample shares), the site (the keys of one frame), and the
//! caller.

use anyhow::Result;
use perfpipe_calltree::{CallTree, NodeId, Stacks};
use perfpipe_table::columns::{CALLER, CODE_PAGE, EVENT, FUNC, INLINED, IP, SYM};
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::view::{Flags, Text};
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns};

use crate::derive::Deriver;
use crate::keys::{is_of_frames, is_of_samples, sources};

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Parts {
    context: u32,
    site: u32,
    caller: u32,
}

/// The group that a site or a frame was last in. Samples in a row tend to share their context.
#[derive(Clone, Copy)]
struct Recent {
    context: u32,
    caller: u32,
    group: u32,
}

impl Recent {
    const NONE: Self = Self { context: NONE, caller: NONE, group: NONE };

    #[inline]
    fn group(&mut self, context: u32, caller: u32, find: impl FnOnce() -> u32) -> u32 {
        if (self.context, self.caller) != (context, caller) {
            *self = Self { context, caller, group: find() };
        }
        self.group
    }
}

/// Not inlined, to keep the loops over frames small.
#[inline(never)]
fn find(groups: &mut Distinct<Parts>, context: u32, site: u32, caller: u32) -> u32 {
    groups.intern(Parts { context, site, caller })
}

pub(crate) struct Grouper {
    keys: Vec<String>,
    deriver: Deriver,
    contexts: RowSet,
    sites: RowSet,
    /// The names of callers, if they are a key.
    callers: Option<Strings>,
    groups: Distinct<Parts>,
    /// The last group that each site was in.
    last: Vec<Recent>,
    warned: bool,
}

/// What grouping needs to know about the stacks of one batch.
pub(crate) struct FrameGroups<'a> {
    tree: CallTree<'a>,
    /// For each frame, its site and the group that it was last in.
    frames: Vec<(u32, Recent)>,
    /// For each node. Empty unless callers are a key.
    callers: Vec<u32>,
}

impl Grouper {
    /// For keys that [`crate::keys::resolve`] gave. Groups are always apart for each event.
    pub fn new(keys: &[String], time_quantum: Option<i64>) -> Result<Self> {
        let names = || keys.iter().map(String::as_str).filter(|key| ![EVENT, CALLER].contains(key));
        Ok(Self {
            keys: keys.to_vec(),
            deriver: Deriver::new(keys, time_quantum)?,
            contexts: RowSet::new(names().filter(|key| !is_of_frames(key)).chain([EVENT]))?,
            sites: RowSet::new(names().filter(|key| is_of_frames(key)))?,
            callers: keys.iter().any(|key| key == CALLER).then(Strings::default),
            groups: Distinct::default(),
            last: Vec::new(),
            warned: false,
        })
    }

    pub fn len(&self) -> usize {
        self.groups.len()
    }

    /// Whether the frames of one stack can be in different groups.
    pub fn tells_frames_apart(&self) -> bool {
        self.keys.iter().any(|key| !is_of_samples(key))
    }

    /// The rows to group. See [`Deriver::expand_branches`].
    pub fn expand_branches(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.deriver.expand_branches(batch)
    }

    /// The group of each row.
    pub fn rows(&mut self, batch: &RecordBatch) -> Result<Vec<u32>> {
        let batch = self.deriver.apply(batch)?;
        let (contexts, sites) = (self.contexts.intern(&batch)?, self.sites.intern(&batch)?);
        let callers = self.callers.as_mut().map(|names| leaf_callers(&batch, names));
        self.last.resize(self.sites.len(), Recent::NONE);
        let group = |(row, (context, site)): (usize, (u32, u32))| {
            let caller = callers.as_ref().map_or(NONE, |callers| callers[row]);
            let find = || find(&mut self.groups, context, site, caller);
            self.last[site as usize].group(context, caller, find)
        };
        Ok(contexts.into_iter().zip(sites).enumerate().map(group).collect())
    }

    /// Readies the stacks of a batch for [`Self::of_node`].
    pub fn frames<'a>(&mut self, stacks: &Stacks<'a>) -> Result<FrameGroups<'a>> {
        self.warn_of_missing_fields(stacks.frames());
        let sites = self.sites.intern(&self.deriver.apply(stacks.frames())?)?;
        Ok(FrameGroups {
            tree: stacks.tree(),
            frames: sites.into_iter().map(|site| (site, Recent::NONE)).collect(),
            callers: self.callers.as_mut().map_or(Vec::new(), |names| node_callers(stacks, names)),
        })
    }

    fn warn_of_missing_fields(&mut self, frames: &RecordBatch) {
        let has = |name: &&str| frames.column_by_name(name).is_some();
        let derives = |key: &str| !sources(key).is_empty() && sources(key).iter().all(has);
        let mut keys = self.keys.iter().map(String::as_str);
        let missing = keys.find(|key| {
            is_of_frames(key) && ![IP, CODE_PAGE].contains(key) && !has(key) && !derives(key)
        });
        if let Some(key) = missing.filter(|_| frames.num_rows() > 0 && !self.warned) {
            log::warn!("the frames in `stack` lack `{key}`, so callers count as unknown for it");
            self.warned = true;
        }
    }

    /// What all frames of a sample in this group have in common.
    #[inline]
    pub fn context(&self, group: u32) -> u32 {
        self.groups[group as usize].context
    }

    /// The group of a caller's frame, in a sample of this context.
    #[inline]
    pub fn of_node(&mut self, frames: &mut FrameGroups, context: u32, node: NodeId) -> u32 {
        let caller = frames.callers.get(node as usize).copied().unwrap_or(NONE);
        let (site, recent) = &mut frames.frames[frames.tree.frame(node) as usize];
        recent.group(context, caller, || find(&mut self.groups, context, *site, caller))
    }

    /// A row for each of these groups: the keys in their order, then `event`.
    pub fn table(&self, groups: &[u32]) -> RecordBatch {
        let part = |pick: fn(&Parts) -> u32| -> Vec<u32> {
            groups.iter().map(|&group| pick(&self.groups[group as usize])).collect()
        };
        let contexts = self.contexts.take(&part(|it| it.context));
        let sites = self.sites.take(&part(|it| it.site));
        let callers = self.callers.as_ref().map(|it| (CALLER, it.column(part(|it| it.caller))));
        let mut columns: Vec<_> =
            named_columns(&contexts).chain(named_columns(&sites)).chain(callers).collect();
        columns.sort_by_key(|(name, _)| {
            self.keys.iter().position(|key| key == name).unwrap_or(usize::MAX)
        });
        self.deriver.shorten(&batch_of(groups.len(), columns))
    }

    /// [`Self::table`] of every group.
    pub fn all(&self) -> RecordBatch {
        self.table(&(0..self.len() as u32).collect::<Vec<_>>())
    }
}

/// For each node, the name of the real function that called the node's real function.
fn node_callers(stacks: &Stacks, names: &mut Strings) -> Vec<u32> {
    let [sym, func] = [SYM, FUNC].map(|name| Text::new(stacks.frames(), name).ids(names));
    let inlined = Flags::new(stacks.frames(), INLINED);
    let pairs = stacks.tree().map((NONE, NONE), |(caller, own), frame| match frame as usize {
        frame if inlined.get(frame) => (caller, own),
        frame => (own, if sym(frame) == NONE { func(frame) } else { sym(frame) }),
    });
    pairs.into_iter().map(|(caller, _)| caller).collect()
}

/// For each row, the real function that called the leaf's real function.
pub(crate) fn leaf_callers(batch: &RecordBatch, names: &mut Strings) -> Vec<u32> {
    let own = Text::new(batch, CALLER).ids(names);
    let Some(stacks) = Stacks::new(batch) else { return (0..batch.num_rows()).map(own).collect() };
    // Two real frames decide, so walking up from each leaf is less work than a pass over the tree.
    let [sym, func] = [SYM, FUNC].map(|name| Text::new(stacks.frames(), name).ids(names));
    let inlined = Flags::new(stacks.frames(), INLINED);
    let name = |frame| if sym(frame) == NONE { func(frame) } else { sym(frame) };
    let caller = |row| match own(row) {
        NONE => stacks
            .get(row)
            .map(|it| it as usize)
            .filter(|&it| !inlined.get(it))
            .nth(1)
            .map_or(NONE, name),
        own => own,
    };
    (0..batch.num_rows()).map(caller).collect()
}
