//! Branch records as rows and as keys.

mod history;

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow_select::take::take;
use perfpipe_table::branches::{Branches, MISPREDICTED};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::stack::StacksBuilder;
use perfpipe_table::view::{Addresses, Flags, Text, Weights};
use perfpipe_table::{RecordBatch, batch_of, named_columns, with_columns};

pub use self::history::with_branch_history;
use crate::derive::Deriver;
use crate::reshape::with_periods;

/// Each key of an end of a branch: whether that is `from` or `to`, and the key of its frame.
const END_KEYS: [(&str, usize, &str); 8] = [
    (SYMBOL_FROM, 0, SYM),
    (SYMBOL_TO, 1, SYM),
    (DSO_FROM, 0, DSO),
    (DSO_TO, 1, DSO),
    (ADDR_FROM, 0, SYMOFF),
    (ADDR_TO, 1, SYMOFF),
    (SRCLINE_FROM, 0, SRCLINE),
    (SRCLINE_TO, 1, SRCLINE),
];

pub(crate) fn is_key(key: &str) -> bool {
    key == MISPREDICT || END_KEYS.iter().any(|it| it.0 == key)
}

/// The key of a frame that this one takes from an end of a branch.
pub(crate) fn key_of_end(key: &str) -> Option<&'static str> {
    END_KEYS.iter().find(|it| it.0 == key).map(|it| it.2)
}

/// A row for each branch of each row, with that branch alone and a period of 1 for each sample.
/// A row without branches stays only for its losses, or if it has these keys already.
pub(crate) fn row_per_branch(batch: &RecordBatch) -> Result<RecordBatch> {
    let Some(branches) = Branches::new(batch) else { return Ok(batch.clone()) };
    let weights = Weights::new(batch);
    let keys: Vec<ArrayRef> =
        named_columns(batch).filter(|it| is_key(it.0)).map(|it| it.1).collect();
    let (mut origins, mut lists) = (Vec::new(), StacksBuilder::default());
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
    Ok(with_periods(&rows, counts))
}

/// Derives keys from the newest branch of each row.
pub(crate) struct BranchKeys {
    /// Those that have keys.
    ends: Vec<End>,
    mispredict: bool,
}

struct End {
    /// Its place in [`Branches::ends`].
    place: usize,
    /// Each key, with that of the frame.
    keys: Vec<(&'static str, &'static str)>,
    of_frames: Deriver,
}

impl BranchKeys {
    /// `None` if none of the keys is of branches.
    pub fn new(keys: &[String]) -> Result<Option<Self>> {
        let wanted = |name: &str| keys.iter().any(|key| key == name);
        if !keys.iter().any(|key| is_key(key)) {
            return Ok(None);
        }
        let mut ends = Vec::new();
        for place in [0, 1] {
            let keys = END_KEYS.into_iter().filter(|it| it.1 == place && wanted(it.0));
            let keys: Vec<_> = keys.map(|(name, _, of_frame)| (name, of_frame)).collect();
            let of_frames: Vec<String> = keys.iter().map(|it| it.1.to_owned()).collect();
            if !keys.is_empty() {
                ends.push(End { place, keys, of_frames: Deriver::new(&of_frames, None)? });
            }
        }
        Ok(Some(Self { ends, mispredict: wanted(MISPREDICT) }))
    }

    /// See [`Deriver::shortened`].
    pub fn shortened(&self, name: &str, column: &ArrayRef) -> Option<ArrayRef> {
        self.ends.iter().find_map(|end| {
            end.of_frames.shortened(end.keys.iter().find(|key| key.0 == name)?.1, column)
        })
    }

    pub fn fix_names(&mut self) {
        self.ends.iter_mut().for_each(|end| end.of_frames.fix_names());
    }

    /// Where the table has a value for a key already, that value stays.
    pub fn columns(&mut self, table: &RecordBatch) -> Result<Vec<(&'static str, ArrayRef)>> {
        let branches = Branches::new(table);
        let none = batch_of::<&str>(0, []);
        let newest = |row| Some(*branches.as_ref()?.get(row).first()? as usize);
        let mut columns = Vec::new();
        for End { place, keys, of_frames } in &mut self.ends {
            let frames =
                of_frames.apply(branches.as_ref().map_or(&none, |it| &it.ends()[*place]))?;
            for &(name, field) in &*keys {
                let mut strings = Strings::default();
                let texts = texts(&frames, field, &mut strings);
                let own = Text::new(table, name).ids(&mut strings);
                let id = |row| match own(row) {
                    NONE => newest(row).map_or(NONE, |branch| texts[branch]),
                    own => own,
                };
                columns.push((name, strings.column((0..table.num_rows()).map(id))));
            }
        }
        if self.mispredict {
            let own = Flags::new(table, MISPREDICT);
            let flags = Flags::new(branches.as_ref().map_or(&none, Branches::table), MISPREDICTED);
            let flag = |row| own.known(row).or_else(|| flags.known(newest(row)?));
            let flags = BooleanArray::from_iter((0..table.num_rows()).map(flag));
            columns.push((MISPREDICT, Arc::new(flags)));
        }
        Ok(columns)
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
