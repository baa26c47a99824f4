//! Writes what was looked up into tables of frames, and gives inlined functions their own.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, BooleanArray, UInt32Array};
use arrow_select::take::take;
use perfpipe_table::columns::*;
use perfpipe_table::intern::NONE;
use perfpipe_table::stack::{Stacks, StacksBuilder};
use perfpipe_table::view::{Addresses, Flags, Int32s, Int64s, Text};
use perfpipe_table::{RecordBatch, batch_of, named_columns, numbers_of, with_columns};

use crate::places::{Named, Need, Places};

/// The table with each frame named as its innermost function.
pub(crate) fn innermost(frames: &RecordBatch, needs: &[Need], places: &mut Places) -> RecordBatch {
    fill(frames, needs.iter().map(|&need| (need, 0)), places)
}

/// The stack column, with a frame for each function that is inlined.
pub(crate) fn stacks(
    stacks: &Stacks,
    rows: usize,
    needs: &[Need],
    places: &mut Places,
) -> Result<ArrayRef> {
    // Frame `n` becomes the frames from `bounds[n]` to `bounds[n + 1]`.
    let (mut bounds, mut origins, mut picks) = (vec![0], Vec::new(), Vec::new());
    for (frame, &need) in needs.iter().enumerate() {
        let functions = if let Need::Place(place) = need { places.named(place).len() } else { 1 };
        origins.extend(std::iter::repeat_n(frame as u32, functions));
        picks.extend((0..functions).map(|depth| (need, depth)));
        bounds.push(origins.len() as u32);
    }
    if origins.len() == needs.len() {
        return Ok(stacks.with_frames(innermost(stacks.frames(), needs, places)));
    }
    let origins = UInt32Array::from(origins);
    let columns = named_columns(stacks.frames())
        .map(|(name, array)| Ok((name, take(&array, &origins, None)?)));
    let frames = batch_of(origins.len(), columns.collect::<Result<Vec<_>>>()?);

    let mut expanded = StacksBuilder::default();
    for row in 0..rows {
        if stacks.is_null(row) {
            expanded.push_null();
            continue;
        }
        let entries = expanded.entries();
        for &frame in stacks.get(row) {
            let (first, end) = (bounds[frame as usize], bounds[frame as usize + 1]);
            entries.push(first);
            entries.extend(first + 1..end);
        }
        expanded.end_stack();
    }
    Ok(expanded.finish(fill(&frames, picks.into_iter(), places)))
}

/// The table with the columns of `psym`. Each row comes with how far out its function is.
fn fill(
    frames: &RecordBatch,
    picks: impl Iterator<Item = (Need, usize)>,
    places: &mut Places,
) -> RecordBatch {
    let [sym, func, file] =
        [SYM, FUNC, FILE].map(|it| Text::new(frames, it).ids(&mut places.strings));
    let [address, offset, sym_offset] =
        [ADDRESS, DSO_OFFSET, SYM_OFFSET].map(|name| Addresses::new(frames, name));
    let (sym_size, line) = (Int64s::new(frames, SYM_SIZE), Int32s::new(frames, LINE));
    let inlined = Flags::new(frames, INLINED);
    let own = |row, address| Named {
        address,
        sym: sym(row),
        sym_offset: sym_offset.get(row),
        sym_size: sym_size.get(row),
        func: Some(func(row)).filter(|&id| id != NONE).unwrap_or(sym(row)),
        inlined: inlined.get(row),
        file: file(row),
        line: line.get(row),
    };
    let named: Vec<Named> = picks
        .enumerate()
        .map(|(row, (need, depth))| match need {
            Need::Place(place) => {
                let named = places.named(place)[depth];
                Named { address: named.address.or(address.get(row)), ..named }
            }
            Need::Address => own(row, address.get(row).or(offset.get(row))),
            Need::Nothing | Need::Nowhere => own(row, address.get(row)),
        })
        .collect();

    let (rows, strings) = (|| named.iter(), &places.strings);
    let inlined: Vec<bool> = rows().map(|it| it.inlined).collect();
    let columns: [(&str, ArrayRef); 8] = [
        (ADDRESS, numbers_of::<UInt64Type, _>(&named, |it| it.address)),
        (SYM, strings.column(rows().map(|it| it.sym))),
        (SYM_OFFSET, numbers_of::<UInt64Type, _>(&named, |it| it.sym_offset)),
        (SYM_SIZE, numbers_of::<Int64Type, _>(&named, |it| it.sym_size)),
        (FUNC, strings.column(rows().map(|it| it.func))),
        (INLINED, Arc::new(BooleanArray::from(inlined))),
        (FILE, strings.column(rows().map(|it| it.file))),
        (LINE, numbers_of::<Int32Type, _>(&named, |it| it.line)),
    ];
    with_columns(frames, columns)
}
