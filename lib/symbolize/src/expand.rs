//! Writes what was looked up into tables of frames, and gives inlined functions their own.

use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, BooleanArray};
use perfpipe_calltree::{Nodes, ROOT, Stacks, from_lists};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Renumbering};
use perfpipe_table::lists::Lists;
use perfpipe_table::view::{Addresses, Flags, Int32s, Int64s, Text};
use perfpipe_table::{
    RecordBatch, batch_of, distances, named_columns, numbers_of, take, with_columns,
};

use crate::cache::{AddressCache, Lookup, SymbolizedFrame};

/// The table with each frame named as its innermost function.
pub(crate) fn innermost(
    frames: &RecordBatch,
    lookups: &[Lookup],
    cache: &mut AddressCache,
) -> RecordBatch {
    let picks = lookups.iter().map(|&lookup| cache.functions(lookup)[0]).collect();
    fill(frames, lookups, picks, cache)
}

/// The table of the frames in a column of stacks.
pub(crate) fn frames_of(column: &ArrayRef) -> Option<RecordBatch> {
    let of_lists = Lists::of(column).map(|lists| lists.table().clone());
    of_lists.or_else(|| Some(Stacks::of(column)?.frames().clone()))
}

/// A column of stacks, with a frame for each function that is inlined.
pub(crate) fn stacks(
    column: &ArrayRef,
    frames: &RecordBatch,
    lookups: &[Lookup],
    cache: &mut AddressCache,
) -> ArrayRef {
    // Frame `n` becomes the frames from `bounds[n]` to `bounds[n + 1]`.
    let (mut bounds, mut origins, mut picks) = (vec![0], Vec::new(), Vec::new());
    for (frame, &lookup) in lookups.iter().enumerate() {
        picks.extend(cache.functions(lookup));
        origins.resize(picks.len(), frame as u32);
        bounds.push(picks.len() as u32);
    }
    let has_inlined = picks.len() > lookups.len();
    if let Some(lists) = Lists::of(column).filter(|_| !has_inlined) {
        return lists.with_table(fill(frames, lookups, picks, cache));
    }
    let batch = from_lists(&batch_of(column.len(), [(STACK, column.clone())]));
    let stacks = Stacks::new(&batch).expect("it has frames");
    if !has_inlined {
        return stacks.with_frames(fill(frames, lookups, picks, cache));
    }
    let columns = named_columns(frames).map(|(name, it)| (name, take(&it, &origins)));
    let frames = batch_of(origins.len(), columns);
    let lookups: Vec<Lookup> = origins.iter().map(|&frame| lookups[frame as usize]).collect();

    let mut nodes = Nodes::with_capacity(stacks.tree().node_count() * 5 / 4);
    let images = stacks.tree().map(ROOT, |parent, frame| {
        let functions = bounds[frame as usize]..bounds[frame as usize + 1];
        functions.rev().fold(parent, |parent, function| nodes.push(parent, function))
    });
    stacks.moved(nodes, |node| images[node as usize], fill(&frames, &lookups, picks, cache))
}

/// The table with the columns of `psym`. `picks` has each row's function, as
/// [`AddressCache::functions`] gives them.
fn fill(
    frames: &RecordBatch,
    lookups: &[Lookup],
    picks: Vec<u32>,
    cache: &mut AddressCache,
) -> RecordBatch {
    let [sym, func, file] =
        [SYM, FUNC, FILE].map(|it| Text::new(frames, it).ids(&mut cache.strings));
    let [address, offset, sym_offset] =
        [ADDRESS, DSO_OFFSET, SYM_OFFSET].map(|name| Addresses::new(frames, name));
    let (sym_size, line) = (Int64s::new(frames, SYM_SIZE), Int32s::new(frames, LINE));
    let inlined = Flags::new(frames, INLINED);
    let offsets: Vec<u64> = (0..picks.len()).map(|row| offset.get(row).unwrap_or(0)).collect();

    let (mut indices, mut used) = (picks, Renumbering::new(cache.named.len()));
    indices.iter_mut().for_each(|index| *index = used.number(*index));
    let mut named: Vec<SymbolizedFrame> =
        used.ids().iter().map(|&id| cache.named[id as usize]).collect();
    // A row that keeps anything of its own gets an entry of its own.
    for (row, index) in indices.iter_mut().enumerate() {
        let origin = |distance: Option<u64>| Some(offsets[row].wrapping_sub(distance?));
        // A placeholder stays unless there is something better.
        if sym(row) != NONE && *index != NONE && named[*index as usize].sym == NONE {
            *index = NONE;
        }
        let own = match *index {
            NONE => SymbolizedFrame {
                address_origin: match lookups[row] {
                    Lookup::JitNamed => origin(address.get(row).or(offset.get(row))),
                    _ => origin(address.get(row)),
                },
                sym: sym(row),
                sym_start: origin(sym_offset.get(row)),
                sym_size: sym_size.get(row),
                func: Some(func(row)).filter(|&id| id != NONE).unwrap_or(sym(row)),
                inlined: inlined.get(row),
                file: file(row),
                line: line.get(row),
            },
            index
                if address.get(row).is_some() && named[index as usize].address_origin.is_none() =>
            {
                SymbolizedFrame {
                    address_origin: origin(address.get(row)),
                    ..named[index as usize]
                }
            }
            _ => continue,
        };
        *index = named.len() as u32;
        named.push(own);
    }

    let text = |id: fn(&SymbolizedFrame) -> u32| {
        take(&cache.strings.column(named.iter().map(id)), &indices)
    };
    let offsets_from = |origin: fn(&SymbolizedFrame) -> Option<u64>| {
        distances(&named.iter().map(origin).collect::<Vec<_>>(), &indices, &offsets)
    };
    let inlined: Vec<bool> = named.iter().map(|it| it.inlined).collect();
    let (inlined, syms) = (Arc::new(BooleanArray::from(inlined)) as ArrayRef, text(|it| it.sym));
    let has_own_funcs = named.iter().any(|it| it.func != it.sym);
    let columns = [
        (ADDRESS, offsets_from(|it| it.address_origin)),
        (SYM, syms.clone()),
        (SYM_OFFSET, offsets_from(|it| it.sym_start)),
        (SYM_SIZE, take(&numbers_of::<Int64Type, _>(&named, |it| it.sym_size), &indices)),
        (FUNC, if has_own_funcs { text(|it| it.func) } else { syms }),
        (INLINED, take(&inlined, &indices)),
        (FILE, text(|it| it.file)),
        (LINE, take(&numbers_of::<Int32Type, _>(&named, |it| it.line), &indices)),
    ];
    let has = |name| frames.column_by_name(name).is_some();
    if has(ADDRESS)
        || has(INLINED)
        || !LAST_COLUMNS.iter().any(|it| ![FILE, LINE].contains(it) && has(it))
    {
        return with_columns(frames, columns);
    }
    let (last, others): (Vec<_>, Vec<_>) =
        named_columns(frames).partition(|it| LAST_COLUMNS.contains(&it.0));
    let last =
        Vec::from_iter(last.into_iter().filter(|it| columns.iter().all(|own| own.0 != it.0)));
    with_columns(&with_columns(&batch_of(frames.num_rows(), others), columns), last)
}
