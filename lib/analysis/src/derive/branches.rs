//! Branch records as rows and as keys.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow_select::take::take;
use perfpipe_table::branches::{Branches, MISPREDICTED};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::view::{Addresses, Flags, Text, Weights};
use perfpipe_table::{RecordBatch, batch_of, named_columns, with_columns};

use super::text_keys::TextKey;
use crate::reshape::with_periods;

fn is_key(name: &str) -> bool {
    find(name).is_some_and(|column| column.sources == [BRANCHES])
}

/// A row for each branch of each row, with that branch alone and a period of 1 for each sample.
/// A row without branches stays only for its losses, or if it has these keys already.
pub(super) fn row_per_branch(batch: &RecordBatch) -> Result<RecordBatch> {
    let Some(branches) = Branches::new(batch) else { return Ok(batch.clone()) };
    let weights = Weights::new(batch);
    let keys: Vec<ArrayRef> =
        named_columns(batch).filter(|it| is_key(it.0)).map(|it| it.1).collect();
    let (mut origins, mut lists) = (Vec::new(), ListsBuilder::default());
    let (mut counts, mut losses) = (Vec::new(), Vec::new());
    for row in 0..batch.num_rows() {
        let (count, mut lost) = (weights.get(row).count, weights.losses(row).lost);
        let mut add = |count| {
            origins.push(row as u32);
            counts.push(count);
            losses.push(std::mem::take(&mut lost));
        };
        for &branch in branches.get(row) {
            lists.push(&[branch as u32]);
            add(count);
        }
        let is_counted = keys.iter().any(|key| key.is_valid(row));
        if branches.get(row).is_empty() && (is_counted || weights.losses(row).lost != 0) {
            lists.push_null();
            add(if is_counted { count } else { 0 });
        }
    }
    let origins = UInt32Array::from(origins);
    let others = named_columns(batch).filter(|(name, _)| *name != BRANCHES);
    let others = others.map(|(name, array)| Ok((name, take(&array, &origins, None)?)));
    let counts: ArrayRef = Arc::new(Int64Array::from(counts));
    let changes = [
        (COUNT, counts.clone()),
        (LOST, Arc::new(Int64Array::from(losses))),
        (BRANCHES, lists.finish(branches.table().clone())),
    ];
    let rows = with_columns(&batch_of(origins.len(), others.collect::<Result<Vec<_>>>()?), changes);
    Ok(with_periods(&rows, counts, None))
}

/// A key of the newest branch of each row.
pub(super) struct BranchKey {
    pub name: &'static str,
    /// The place of its end in [`Branches::ends`], and the key of that frame. `None` for `mispredict`.
    end: Option<(usize, &'static str)>,
    /// If that key is derived too.
    pub of_frames: Option<TextKey>,
}

impl BranchKey {
    /// `None` if the column is no key of branches.
    pub fn new(column: &Column) -> Option<Self> {
        let end = match column.rule? {
            Rule::BranchFrom(key) => Some((0, key)),
            Rule::BranchTo(key) => Some((1, key)),
            Rule::Mispredicted => None,
            _ => return None,
        };
        Some(Self {
            name: column.name,
            end,
            of_frames: end.and_then(|it| TextKey::new(find(it.1)?)),
        })
    }

    /// Where the table has a value for the key already, that value stays.
    pub fn values(&mut self, table: &RecordBatch) -> Result<ArrayRef> {
        let (branches, none) = (Branches::new(table), batch_of::<&str>(0, []));
        let newest = |row| Some(*branches.as_ref()?.get(row).first()? as usize);
        let Some((end, key)) = self.end else {
            let own = Flags::new(table, self.name);
            let flags = Flags::new(branches.as_ref().map_or(&none, Branches::table), MISPREDICTED);
            let flag = |row| own.known(row).or_else(|| flags.known(newest(row)?));
            return Ok(Arc::new(BooleanArray::from_iter((0..table.num_rows()).map(flag))));
        };
        let frames = branches.as_ref().map_or(&none, |it| &it.ends()[end]);
        let derived = self.of_frames.as_mut().map(|it| it.values(frames)).transpose()?;
        let mut strings = Strings::default();
        let texts = texts(&with_columns(frames, derived.map(|it| (key, it))), key, &mut strings);
        let own = Text::new(table, self.name).ids(&mut strings);
        let id = |row| match own(row) {
            NONE => newest(row).map_or(NONE, |branch| texts[branch]),
            own => own,
        };
        Ok(strings.column((0..table.num_rows()).map(id)))
    }
}

/// Each frame's text for a key. A place in no symbol is told by its address.
fn texts(frames: &RecordBatch, key: &str, strings: &mut Strings) -> Vec<u32> {
    let text = Text::new(frames, key).ids(strings);
    let [address, offset] = [ADDRESS, DSO_OFFSET].map(|name| Addresses::new(frames, name));
    let id = |row| match (text(row), address.get(row).or(offset.get(row))) {
        (NONE, Some(address)) if key == SYMOFF => strings.intern(&format!("{address:#x}")),
        (text, _) => text,
    };
    (0..frames.num_rows()).map(id).collect()
}
