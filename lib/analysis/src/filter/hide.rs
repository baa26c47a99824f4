//! Takes frames out of samples, so that neither `func` nor `sym` names a hidden function.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::{Int32Type, UInt64Type};
use arrow_array::{ArrayRef, BooleanArray};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::stack::{Stacks, StacksBuilder};
use perfpipe_table::view::{Addresses, Flags, Int32s, Text};
use perfpipe_table::{RecordBatch, RowSet, named_columns, numbers_of, with_columns};

/// What is left of a frame that is inlined in a real function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Both,
    /// The inlined function, which then stands for a real one.
    Guest,
    Host,
}

/// A frame that is put together from two, by their ids among the distinct frames.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Graft {
    /// The source function and line.
    source: u32,
    /// The object and the symbol.
    host: u32,
    part: Part,
}

/// The batch with only the frames that are shown. The first in each stack is the new leaf, and an
/// inlined frame that lost its real function joins the next one out. `parts` is for the rows
/// without stacks.
pub(super) fn without_hidden(
    batch: &RecordBatch,
    parts: &[Part],
    is_shown: &[bool],
) -> Result<RecordBatch> {
    let fields = named_columns(batch).map(|(name, _)| name).filter(|name| is_frame_field(name));
    let mut places = RowSet::new(fields)?;
    let own = places.intern(batch)?.into_iter().zip(parts);
    let mut leaves: Vec<Graft> =
        own.map(|(id, &part)| Graft { source: id, host: id, part }).collect();
    let own_ips = Addresses::new(batch, IP);
    let mut ips: Vec<Option<u64>> = (0..leaves.len()).map(|row| own_ips.get(row)).collect();
    let mut changes = Vec::new();
    if let Some(stacks) = Stacks::new(batch) {
        let (ids, inlined) =
            (places.intern(stacks.frames())?, Flags::new(stacks.frames(), INLINED));
        let mut frames = RowSet::new(named_columns(stacks.frames()).map(|(name, _)| name))?;
        let frame_ids = frames.intern(stacks.frames())?;
        let (mut grafts, mut shown, mut left) =
            (Distinct::default(), StacksBuilder::default(), Vec::new());
        for row in 0..leaves.len() {
            let (stack, mut host) = (stacks.get(row), None);
            left.clear();
            for (depth, &frame) in
                stack.iter().enumerate().rev().filter(|(_, it)| is_shown[**it as usize])
            {
                let is_real = !inlined.get(frame as usize) || depth + 1 == stack.len();
                let part = if is_real || host.is_some() { Part::Both } else { Part::Guest };
                host = host.filter(|_| !is_real).or(Some((depth, part)));
                left.extend(host.map(|(outer, part)| (depth, outer, part)));
            }
            let graft = |ids: &[u32], &(depth, outer, part): &(usize, usize, Part)| {
                let id = |depth: usize| ids[stack[depth] as usize];
                Graft { source: id(depth), host: id(outer), part }
            };
            shown
                .entries()
                .extend(left.iter().rev().map(|it| grafts.intern(graft(&frame_ids, it))));
            if stacks.is_null(row) {
                shown.push_null()
            } else {
                shown.end_stack()
            }
            match left.last() {
                Some(&(0, outer, Part::Both))
                    if stack[..outer].iter().all(|&it| inlined.get(it as usize)) =>
                {
                    leaves[row].part = Part::Both;
                }
                Some(leaf) => {
                    leaves[row] = graft(&ids, leaf);
                    // A real caller's address in the process is not known.
                    ips[row] = ips[row]
                        .filter(|_| stack[..leaf.1].iter().all(|&it| inlined.get(it as usize)));
                }
                None => {}
            }
        }
        changes.push((STACK, shown.finish(table(&frames, &grafts))));
    }
    let leaves = table(&places, &leaves);
    changes.extend(
        batch.column_by_name(IP).map(|_| (IP, numbers_of::<UInt64Type, _>(&ips, |ip| *ip))),
    );
    Ok(with_columns(batch, named_columns(&leaves).chain(changes)))
}

/// A row for each graft, in the columns of the frames.
fn table(frames: &RowSet, grafts: &[Graft]) -> RecordBatch {
    let take = |pick: fn(&Graft) -> u32| frames.take(&grafts.iter().map(pick).collect::<Vec<_>>());
    let (sources, hosts) = (take(|it| it.source), take(|it| it.host));
    let (rows, mut texts) =
        (Vec::from_iter(grafts.iter().map(|it| it.part).enumerate()), Strings::default());
    let mut ids = |table, name| Text::new(table, name).ids(&mut texts);
    let [func, file, sym, host_func] =
        [(&sources, FUNC), (&sources, FILE), (&hosts, SYM), (&hosts, FUNC)]
            .map(|(table, name)| ids(table, name));
    let text = |id: &dyn Fn(usize, Part) -> u32| {
        texts.column(rows.iter().map(|&(row, part)| id(row, part)))
    };
    let (line, inlined) = (Int32s::new(&sources, LINE), Flags::new(&sources, INLINED));
    let is_inlined = |&(row, part): &(usize, Part)| {
        inlined.get(row) && (part == Part::Both || grafts[row].source != grafts[row].host)
    };
    let columns: [(&str, ArrayRef); 5] = [
        (SYM, text(&|row, part| if part == Part::Guest { host_func(row) } else { sym(row) })),
        (FUNC, text(&|row, part| if part == Part::Host { sym(row) } else { func(row) })),
        (FILE, text(&|row, part| if part == Part::Host { NONE } else { file(row) })),
        (
            LINE,
            numbers_of::<Int32Type, _>(&rows, |&(row, part)| {
                line.get(row).filter(|_| part != Part::Host)
            }),
        ),
        (INLINED, Arc::new(BooleanArray::from(rows.iter().map(is_inlined).collect::<Vec<_>>()))),
    ];
    with_columns(
        &hosts,
        columns.into_iter().filter(|(name, _)| hosts.column_by_name(name).is_some()),
    )
}
