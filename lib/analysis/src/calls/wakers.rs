//! The stack that ended a wait, as the continuation of the wait's own.

use anyhow::Result;
use perfpipe_calltree::{RowStacks, from_lists};
use perfpipe_table::columns::{FRAME_COLUMNS, STACK, SYM, WAKER_STACK};
use perfpipe_table::intern::Strings;
use perfpipe_table::lists::{Lists, ListsBuilder};
use perfpipe_table::view::Weights;
use perfpipe_table::{RecordBatch, RowSet, batch_of, with_columns};

use super::labels::WOKEN_BY;
use super::order::Order;

/// The batch with stacks that, read in this order, have the wait's frames, `[woken by]`, and the
/// waker's frames. `None` if it has no wakers.
pub(super) fn with_waker_stacks(batch: &RecordBatch, order: Order) -> Result<Option<RecordBatch>> {
    let wakers = batch.column_by_name(WAKER_STACK).and_then(Lists::of);
    let Some(wakers) = wakers.filter(|it| it.table().num_rows() > 0) else { return Ok(None) };
    let mut frames = RowSet::new(FRAME_COLUMNS.iter().map(|column| column.name))?;
    let stacks = RowStacks::new(batch, |table| frames.intern(table))?;
    let (of_wakers, mut names) = (frames.intern(wakers.table())?, Strings::default());
    let name = names.intern(WOKEN_BY);
    let between = frames.intern(&batch_of(1, [(SYM, names.column([name]))]))?[0];
    let (weights, mut joined) = (Weights::new(batch), ListsBuilder::default());
    for row in 0..batch.num_rows() {
        let waker = wakers.get(row).iter().map(|&frame| of_wakers[frame as usize]);
        if weights.get(row).is_zero() || waker.len() == 0 && !stacks.has_stack(row) {
            joined.push_null();
            continue;
        }
        let (own, between) = (stacks.frames(row), (waker.len() > 0).then_some(between));
        match order {
            Order::Caller => joined.entries().extend(waker.chain(between).chain(own)),
            Order::Callee => joined.entries().extend(own.chain(between).chain(waker)),
        }
        joined.end_list();
    }
    Ok(Some(from_lists(&with_columns(batch, [(STACK, joined.finish(frames.to_batch()))]))))
}
