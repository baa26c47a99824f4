//! Branch records as the start of call chains.

use anyhow::Result;
use perfpipe_calltree::{Stacks, from_lists};
use perfpipe_table::branches::Branches;
use perfpipe_table::columns::*;
use perfpipe_table::lists::ListsBuilder;
use perfpipe_table::view::Flags;
use perfpipe_table::{RecordBatch, RowSet, with_columns};

use crate::FrameKey;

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

    let (mut built, mut stack, mut history) = (ListsBuilder::default(), Vec::new(), Vec::new());
    for (row, &leaf) in leaves.iter().enumerate() {
        stack.clear();
        if let Some((stacks, ids)) = stacks.as_ref().zip(of_stacks.as_ref()) {
            stack.extend(stacks.get(row).map(|frame| ids[frame as usize]));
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
        stack.splice(real..real + 1 + overlap, history.iter().copied());
        built.push(&stack);
    }
    Ok(from_lists(&with_columns(batch, [(STACK, built.finish(table))])))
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
