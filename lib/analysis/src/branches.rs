//! Branch records as rows, as keys and as the start of call chains.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::{ArrayRef, BooleanArray, Int64Array, UInt32Array};
use arrow_select::take::take;
use perfpipe_table::branches::{Branches, MISPREDICTED};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::stack::{Stacks, StacksBuilder};
use perfpipe_table::view::{Addresses, Flags, Text, Weights};
use perfpipe_table::{RecordBatch, RowSet, batch_of, named_columns, with_columns};

use crate::FrameKey;
use crate::derive::Deriver;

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

/// Whether the key is null until `psym` has run.
pub(crate) fn is_name(key: &str) -> bool {
    END_KEYS.iter().any(|it| it.0 == key && it.2 != DSO)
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
        let (count, mut lost) = (weights.get(row).count, weights.lost(row));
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
        if branches.get(row).is_empty() && (is_counted || weights.lost(row) != 0) {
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
        (PERIOD, counts),
        (LOST, Arc::new(Int64Array::from(losses))),
        (BRANCHES, lists.finish(branches.table().clone())),
    ];
    Ok(with_columns(&batch_of(origins.len(), others.collect::<Result<Vec<_>>>()?), changes))
}

/// Derives keys from the newest branch of each row.
pub(crate) struct BranchKeys {
    keys: Vec<(&'static str, usize, &'static str)>,
    mispredict: bool,
    of_frames: Box<Deriver>,
}

impl BranchKeys {
    /// `None` if none of the keys is of branches.
    pub fn new(keys: &[String]) -> Result<Option<Self>> {
        let wanted = |name: &str| keys.iter().any(|key| key == name);
        if !keys.iter().any(|key| is_key(key)) {
            return Ok(None);
        }
        let ends: Vec<_> = END_KEYS.into_iter().filter(|it| wanted(it.0)).collect();
        let of_frames: Vec<String> = ends.iter().map(|it| it.2.to_owned()).collect();
        let of_frames = Deriver::new(&of_frames, None)?.into();
        Ok(Some(Self { keys: ends, mispredict: wanted(MISPREDICT), of_frames }))
    }

    /// Where the table has a value for a key already, that value stays.
    pub fn columns(&mut self, table: &RecordBatch) -> Result<Vec<(&'static str, ArrayRef)>> {
        let branches = Branches::new(table);
        let none = batch_of::<&str>(0, []);
        let newest = |row| Some(*branches.as_ref()?.get(row).first()? as usize);
        let mut columns = Vec::new();
        for &(name, end, field) in &self.keys {
            let frames = branches.as_ref().map_or(&none, |it| &it.ends()[end]);
            let mut strings = Strings::default();
            let texts = texts(&self.of_frames.apply(frames)?, field, &mut strings);
            let own = Text::new(table, name).ids(&mut strings);
            let id = |row| match own(row) {
                NONE => newest(row).map_or(NONE, |branch| texts[branch]),
                own => own,
            };
            columns.push((name, strings.column((0..table.num_rows()).map(id))));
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

/// The batch with each row's branches in its stack: the sampled function, then where each branch
/// arrived and left, newest first, then the callers. What repeats, as `key` sees it, stands once.
pub fn with_branch_history(batch: &RecordBatch, key: FrameKey) -> Result<RecordBatch> {
    let Some(branches) = Branches::new(batch) else { return Ok(batch.clone()) };
    let mut frames = RowSet::new(FRAME_COLUMNS.iter().map(|column| column.name))?;
    let stacks = Stacks::new(batch);
    let of_stacks = stacks.as_ref().map(|it| frames.intern(it.frames())).transpose()?;
    let leaves = frames.intern(batch)?;
    let [from, to] = [frames.intern(&branches.ends()[0])?, frames.intern(&branches.ends()[1])?];
    let table = frames.to_batch();
    let telling: &[&str] = match key {
        FrameKey::Function => &[DSO, FUNC, SYM],
        FrameKey::Srcline => &[DSO, FUNC, SYM, FILE, LINE],
        FrameKey::Address => &[DSO, FUNC, SYM, SYM_OFFSET, DSO_OFFSET],
    };
    let (looks, inlined) = (RowSet::new(telling)?.intern(&table)?, Flags::new(&table, INLINED));

    let (mut built, mut stack, mut history) = (StacksBuilder::default(), Vec::new(), Vec::new());
    for (row, &leaf) in leaves.iter().enumerate() {
        stack.clear();
        if let Some((stacks, ids)) = stacks.as_ref().zip(of_stacks.as_ref()) {
            stack.extend(stacks.get(row).iter().map(|&frame| ids[frame as usize]));
        }
        if stack.is_empty() {
            stack.push(leaf);
        }
        let real = stack.iter().position(|&it| !inlined.get(it as usize)).unwrap_or(0);
        history.clear();
        history.push(stack[real]);
        for &branch in branches.get(row) {
            for frame in [to[branch as usize], from[branch as usize]] {
                history.push(frame);
                drop_repeat(&mut history, |frame| looks[frame as usize]);
            }
        }
        let (last, callers) = (history[history.len() - 1], &stack[real + 1..]);
        let overlaps =
            callers.first().is_some_and(|&it| looks[it as usize] == looks[last as usize]);
        let overlap = usize::from(overlaps && history.len() > 1);
        built.entries().extend(stack[..real].iter().chain(&history).chain(&callers[overlap..]));
        built.end_stack();
    }
    Ok(with_columns(batch, [(STACK, built.finish(table))]))
}

/// If the path ends with the same run of frames twice, as a loop leaves it, drops the second.
fn drop_repeat(path: &mut Vec<u32>, look: impl Fn(u32) -> u32) {
    const LONGEST_LOOP: usize = 64;
    let repeats = |&length: &usize| {
        let (earlier, last) = path[path.len() - 2 * length..].split_at(length);
        earlier.iter().zip(last).all(|(&a, &b)| look(a) == look(b))
    };
    if let Some(length) = (1..=LONGEST_LOOP.min(path.len() / 2)).find(repeats) {
        path.truncate(path.len() - length);
    }
}
