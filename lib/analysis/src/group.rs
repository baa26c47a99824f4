//! Numbers the groups that keys make, both for samples and for the frames of their stacks.
//!
//! A group has three parts, so that a frame's group costs no more than one lookup: the context
//! (`event`, and the keys that a whole sample shares), the site (the keys of one frame), and the
//! caller.

use anyhow::Result;
use perfpipe_table::columns::{CALLER, CODE_PAGE, EVENT, FUNC, INLINED, IP, SYM};
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::stack::Stacks;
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

/// What grouping needs to know about the dictionary of frames of one batch.
pub(crate) struct Frames {
    sites: Vec<u32>,
    /// Each frame's name as a caller, or `None` if it is inlined. Empty unless callers are a key.
    callers: Vec<Option<u32>>,
    last: Vec<Recent>,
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

    /// The rows to group. See [`Deriver::units`].
    pub fn units(&self, batch: &RecordBatch) -> Result<RecordBatch> {
        self.deriver.units(batch)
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

    /// Readies a dictionary of frames for [`Self::outer_frames`].
    pub fn frames(&mut self, frames: &RecordBatch) -> Result<Frames> {
        self.warn_of_missing_fields(frames);
        let sites = self.sites.intern(&self.deriver.apply(frames)?)?;
        Ok(Frames {
            last: vec![Recent::NONE; sites.len()],
            sites,
            callers: self.callers.as_mut().map_or(Vec::new(), |it| caller_names(frames, it)),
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

    /// Each frame but the leaf with its group, from the root inwards.
    #[inline]
    pub fn outer_frames(
        &mut self,
        leaf_group: u32,
        stack: &[i32],
        frames: &mut Frames,
    ) -> impl Iterator<Item = (usize, u32)> {
        let (context, groups) = (self.groups[leaf_group as usize].context, &mut self.groups);
        let (sites, callers, last) = (&frames.sites[..], &frames.callers[..], &mut frames.last[..]);
        // The second is the caller of the real function that the frames so far are inlined in.
        let (mut caller, mut host) = (NONE, NONE);
        stack.get(1..).unwrap_or_default().iter().rev().map(move |&frame| {
            let frame = frame as usize;
            if let Some(&Some(name)) = callers.get(frame) {
                (caller, host) = (host, name);
            }
            let find = || find(groups, context, sites[frame], caller);
            (frame, last[frame].group(context, caller, find))
        })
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

fn caller_names(frames: &RecordBatch, names: &mut Strings) -> Vec<Option<u32>> {
    let [sym, func] = [SYM, FUNC].map(|name| Text::new(frames, name).ids(names));
    let inlined = Flags::new(frames, INLINED);
    let name = |row| if sym(row) == NONE { func(row) } else { sym(row) };
    (0..frames.num_rows()).map(|row| (!inlined.get(row)).then(|| name(row))).collect()
}

/// For each row, the real function that called the leaf's real function.
pub(crate) fn leaf_callers(batch: &RecordBatch, names: &mut Strings) -> Vec<u32> {
    let own = Text::new(batch, CALLER).ids(names);
    let Some(stacks) = Stacks::new(batch) else { return (0..batch.num_rows()).map(own).collect() };
    let callers = caller_names(stacks.frames(), names);
    let of_stack = |row| stacks.get(row).iter().filter_map(|&it| callers[it as usize]).nth(1);
    let caller = |row| if own(row) == NONE { of_stack(row).unwrap_or(NONE) } else { own(row) };
    (0..batch.num_rows()).map(caller).collect()
}
