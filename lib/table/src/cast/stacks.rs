//! Any encoding of a list of frames, as indexes into a dictionary of frames.

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, Int32Array, RecordBatch};
use arrow_schema::DataType;
use arrow_select::take::take;
use serde_json::value::RawValue;

use super::{normalize, strictly, to_text};
use crate::intern::Strings;
use crate::read::cells::Cells;
use crate::rows::RowSet;
use crate::schema::{batch_of, named_columns};
use crate::stack::{StacksBuilder, assemble};
use crate::view::Text;

const NULL_FRAME: &str = "a stack holds a null where a frame should be";

pub(super) fn to_stacks(array: &ArrayRef) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => from_list(array),
        DataType::LargeList(entry)
        | DataType::ListView(entry)
        | DataType::LargeListView(entry)
        | DataType::FixedSizeList(entry, _) => {
            from_list(&strictly(array, &DataType::List(entry.clone()))?)
        }
        DataType::Dictionary(_, values) if values.is_nested() => {
            let dictionary = array.as_any_dictionary();
            Ok(take(&to_stacks(dictionary.values())?, dictionary.keys(), None)?)
        }
        _ => from_json(&to_text(array)?),
    }
}

fn from_list(array: &ArrayRef) -> Result<ArrayRef> {
    let list = array.as_list::<i32>();
    let entries = list.values();
    let (keys, frames): (Int32Array, _) = if entries.is_empty() && entries.data_type().is_null() {
        (Vec::<i32>::new().into(), batch_of::<&str>(0, []))
    } else if let Some(dictionary) = entries.as_any_dictionary_opt() {
        let keys = arrow_cast::cast(dictionary.keys(), &DataType::Int32)?;
        ensure!(keys.null_count() == 0, NULL_FRAME);
        (keys.as_primitive().clone(), frame_table(dictionary.values())?)
    } else {
        let every = frame_table(entries)?;
        let mut distinct = RowSet::new(named_columns(&every).map(|(name, _)| name))?;
        let ids = distinct.intern(&every)?;
        (Int32Array::from_iter_values(ids.into_iter().map(|id| id as i32)), distinct.to_batch())
    };
    Ok(assemble(list.offsets().clone(), keys, list.nulls().cloned(), frames))
}

fn frame_table(frames: &ArrayRef) -> Result<RecordBatch> {
    let Some(frames) = frames.as_struct_opt() else {
        bail!("expected frames with fields such as `func`, found a list of {}", frames.data_type());
    };
    ensure!(frames.null_count() == 0, NULL_FRAME);
    normalize(&frames.into())
}

/// Stacks written as JSON arrays. Each distinct text of a frame is parsed once.
fn from_json(array: &ArrayRef) -> Result<ArrayRef> {
    const EXPECTED: &str = "expected a JSON list of frames, like [{\"func\":\"main\"}]";
    let text = Text::of(array);
    let mut seen = Strings::default();
    let mut frames = Cells::default();
    let mut stacks = StacksBuilder::default();
    for row in 0..array.len() {
        let Some(json) = text.get(row) else {
            stacks.push_null();
            continue;
        };
        for frame in serde_json::from_str::<Vec<&RawValue>>(json).context(EXPECTED)? {
            let id = seen.intern(frame.get());
            if id as usize == frames.rows() {
                frames.push_json(frame.get()).context(EXPECTED)?;
            }
            stacks.entries().push(id);
        }
        stacks.end_stack();
    }
    Ok(stacks.finish(normalize(&frames.finish()?)?))
}
