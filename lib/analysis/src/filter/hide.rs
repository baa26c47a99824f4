//! Takes frames out of samples, so that neither `func` nor `sym` names a hidden function.

use std::sync::Arc;

use anyhow::Result;
use arrow_array::types::{Int32Type, UInt64Type};
use arrow_array::{ArrayRef, BooleanArray};
use perfpipe_calltree::{FrameId, NodeId, Nodes, ROOT, Stacks};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::view::{Addresses, Flags, Int32s, Text};
use perfpipe_table::{RecordBatch, RowSet, named_columns, numbers_of, with_columns};

/// What is left of a frame that is inlined in a real function.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    Both,
    /// The inlined function, which then stands for a real one.
    Inlined,
    Real,
}

/// A frame that is put together from two, by their ids among the distinct frames.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct MergedFrame {
    /// The source function and line.
    source: u32,
    /// The object and the symbol.
    real: u32,
    part: Part,
}

impl MergedFrame {
    fn of(frame: FrameId, part: Part) -> Self {
        Self { source: frame, real: frame, part }
    }

    fn renumbered(self, ids: &[u32]) -> Self {
        Self { source: ids[self.source as usize], real: ids[self.real as usize], ..self }
    }
}

/// What is left of a stack.
#[derive(Clone, Copy)]
struct Remains {
    node: NodeId,
    /// The innermost frame that is shown.
    leaf: Option<MergedFrame>,
    /// Whether the stack is empty. An outermost frame counts as real, even if it is inlined.
    is_empty: bool,
    /// Whether the stack's own leaf is shown.
    has_leaf: bool,
    /// Whether the sampled address is in the real function of `leaf`. A caller's is not known.
    has_address: bool,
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
    let mut leaf_frames = RowSet::new(fields)?;
    let own = leaf_frames.intern(batch)?.into_iter().zip(parts);
    let mut leaves: Vec<MergedFrame> = own.map(|(id, &part)| MergedFrame::of(id, part)).collect();
    let own_ips = Addresses::new(batch, IP);
    let mut ips: Vec<Option<u64>> = (0..leaves.len()).map(|row| own_ips.get(row)).collect();
    let mut changes = Vec::new();
    if let Some(stacks) = Stacks::new(batch) {
        let (ids, inlined) =
            (leaf_frames.intern(stacks.frames())?, Flags::new(stacks.frames(), INLINED));
        let mut frames = RowSet::new(named_columns(stacks.frames()).map(|(name, _)| name))?;
        let frame_ids = frames.intern(stacks.frames())?;
        let (mut merged, mut nodes) = (Distinct::default(), Nodes::default());
        let root =
            Remains { node: ROOT, leaf: None, is_empty: true, has_leaf: false, has_address: false };
        let remains = stacks.tree().map(root, |outer, frame| {
            let is_inlined = inlined.get(frame as usize);
            let has_address = outer.has_address && is_inlined;
            let hidden = Remains { is_empty: false, has_leaf: false, has_address, ..outer };
            if !is_shown[frame as usize] {
                return hidden;
            }
            let (leaf, has_address) = match outer.leaf {
                _ if !is_inlined || outer.is_empty => (MergedFrame::of(frame, Part::Both), true),
                Some(outer) => (MergedFrame { source: frame, ..outer }, has_address),
                None => (MergedFrame::of(frame, Part::Inlined), true),
            };
            let node = nodes.push(outer.node, merged.intern(leaf.renumbered(&frame_ids)));
            Remains { node, leaf: Some(leaf), is_empty: false, has_leaf: true, has_address }
        });
        for row in 0..leaves.len() {
            let Remains { leaf, has_leaf, has_address, .. } = remains[stacks.node(row) as usize];
            match leaf {
                Some(MergedFrame { part: Part::Both, .. }) if has_leaf && has_address => {
                    leaves[row].part = Part::Both;
                }
                Some(leaf) => {
                    leaves[row] = leaf.renumbered(&ids);
                    ips[row] = ips[row].filter(|_| has_address);
                }
                None => {}
            }
        }
        let image = |node: NodeId| remains[node as usize].node;
        changes.push((STACK, stacks.moved(nodes, image, table(&frames, &merged))));
    }
    let leaves = table(&leaf_frames, &leaves);
    changes.extend(
        batch.column_by_name(IP).map(|_| (IP, numbers_of::<UInt64Type, _>(&ips, |ip| *ip))),
    );
    Ok(with_columns(batch, named_columns(&leaves).chain(changes)))
}

/// A row for each merged frame, in the columns of the frames.
fn table(frames: &RowSet, merged: &[MergedFrame]) -> RecordBatch {
    let take =
        |pick: fn(&MergedFrame) -> u32| frames.take(&merged.iter().map(pick).collect::<Vec<_>>());
    let (sources, reals) = (take(|it| it.source), take(|it| it.real));
    let (rows, mut texts) =
        (Vec::from_iter(merged.iter().map(|it| it.part).enumerate()), Strings::default());
    let mut ids = |table, name| Text::new(table, name).ids(&mut texts);
    let [func, file, sym, real_func] =
        [(&sources, FUNC), (&sources, FILE), (&reals, SYM), (&reals, FUNC)]
            .map(|(table, name)| ids(table, name));
    let text = |id: &dyn Fn(usize, Part) -> u32| {
        texts.column(rows.iter().map(|&(row, part)| id(row, part)))
    };
    let (line, inlined) = (Int32s::new(&sources, LINE), Flags::new(&sources, INLINED));
    let is_inlined = |&(row, part): &(usize, Part)| {
        inlined.get(row) && (part == Part::Both || merged[row].source != merged[row].real)
    };
    let columns: [(&str, ArrayRef); 5] = [
        (SYM, text(&|row, part| if part == Part::Inlined { real_func(row) } else { sym(row) })),
        (FUNC, text(&|row, part| if part == Part::Real { sym(row) } else { func(row) })),
        (FILE, text(&|row, part| if part == Part::Real { NONE } else { file(row) })),
        (
            LINE,
            numbers_of::<Int32Type, _>(&rows, |&(row, part)| {
                line.get(row).filter(|_| part != Part::Real)
            }),
        ),
        (INLINED, Arc::new(BooleanArray::from(rows.iter().map(is_inlined).collect::<Vec<_>>()))),
    ];
    with_columns(
        &reals,
        columns.into_iter().filter(|(name, _)| reals.column_by_name(name).is_some()),
    )
}
