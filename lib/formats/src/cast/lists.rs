//! Any encoding of a list of frames or of branches, as indexes into a dictionary of them.

use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, Int32Array, RecordBatch, StructArray};
use arrow_schema::DataType;
use arrow_select::take::take;
use serde_json::value::RawValue;

use crate::cells::Cells;
use perfpipe_table::RowSet;
use perfpipe_table::branches::{flatten, nest};
use perfpipe_table::convert::{strictly, to_text};
use perfpipe_table::intern::Strings;
use perfpipe_table::limits::check_depth;
use perfpipe_table::lists::{ListsBuilder, assemble, list_of};
use perfpipe_table::view::Text;
use perfpipe_table::{batch_of, named_columns};

const NULL_ENTRY: &str = "a list holds a null where a frame or a branch should be";

/// What a list holds.
pub(super) struct Entries {
    /// What they should look like, for a message.
    pub expected: &'static str,
    /// Gives the fields of a table of them their types.
    pub normalize: fn(&RecordBatch) -> Result<RecordBatch>,
}

pub(super) fn to_lists(array: &ArrayRef, of: &Entries) -> Result<ArrayRef> {
    match array.data_type() {
        DataType::List(_) => from_list(array, of),
        DataType::LargeList(entry)
        | DataType::ListView(entry)
        | DataType::LargeListView(entry)
        | DataType::FixedSizeList(entry, _) => {
            from_list(&strictly(array, &DataType::List(entry.clone()))?, of)
        }
        DataType::Dictionary(_, values) if values.is_nested() => {
            let dictionary = array.as_any_dictionary();
            Ok(take(&to_lists(dictionary.values(), of)?, dictionary.keys(), None)?)
        }
        _ => from_json(&to_text(array)?, of),
    }
}

fn from_list(array: &ArrayRef, of: &Entries) -> Result<ArrayRef> {
    let list = array.as_list::<i32>();
    let entries = list.values();
    let (keys, frames): (Int32Array, _) = if entries.is_empty() && entries.data_type().is_null() {
        (Vec::<i32>::new().into(), (of.normalize)(&batch_of::<&str>(0, []))?)
    } else if let Some(dictionary) = entries.as_dictionary_opt::<Int32Type>() {
        // These keys have been checked, and there are millions.
        ensure!(dictionary.null_count() == 0, NULL_ENTRY);
        let frames = Arc::new(StructArray::from(entry_table(dictionary.values(), of)?));
        let entries = Arc::new(dictionary.with_values(frames));
        return Ok(list_of(list.offsets().clone(), entries, list.nulls().cloned()));
    } else if let Some(dictionary) = entries.as_any_dictionary_opt() {
        let keys = arrow_cast::cast(dictionary.keys(), &DataType::Int32)?;
        ensure!(keys.null_count() == 0, NULL_ENTRY);
        (keys.as_primitive().clone(), entry_table(dictionary.values(), of)?)
    } else {
        let every = flatten(&entry_table(entries, of)?);
        let mut distinct = RowSet::new(named_columns(&every).map(|(name, _)| name))?;
        let ids = distinct.intern(&every)?;
        let keys = Int32Array::from_iter_values(ids.into_iter().map(|id| id as i32));
        (keys, nest(&distinct.to_batch()))
    };
    Ok(assemble(list.offsets().clone(), keys, list.nulls().cloned(), frames))
}

fn entry_table(frames: &ArrayRef, of: &Entries) -> Result<RecordBatch> {
    let Some(frames) = frames.as_struct_opt() else {
        bail!("{}, found a list of {}", of.expected, frames.data_type());
    };
    ensure!(frames.null_count() == 0, NULL_ENTRY);
    (of.normalize)(&frames.into())
}

/// Lists written as JSON arrays. Each distinct text of an entry is parsed once.
fn from_json(array: &ArrayRef, of: &Entries) -> Result<ArrayRef> {
    let text = Text::of(array);
    let mut seen = Strings::default();
    let mut frames = Cells::default();
    let mut stacks = ListsBuilder::default();
    for row in 0..array.len() {
        let Some(json) = text.get(row) else {
            stacks.push_null();
            continue;
        };
        let entries: Vec<&RawValue> = serde_json::from_str(json).context(of.expected)?;
        check_depth(entries.len())?;
        for frame in entries {
            let id = seen.intern(frame.get());
            if id as usize == frames.rows() {
                frames.push_json(frame.get()).context(of.expected)?;
            }
            stacks.entries().push(id);
        }
        stacks.end_list();
    }
    Ok(stacks.finish((of.normalize)(&frames.finish()?)?))
}
