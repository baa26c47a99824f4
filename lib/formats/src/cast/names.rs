//! Stacks that are lists of names, as a notebook makes them.

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, UInt32Array};
use arrow_schema::{DataType, Field};
use arrow_select::take::take;
use perfpipe_table::columns::{FUNC, STACK, SYM};
use perfpipe_table::convert::{strictly, to_text};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::limits::check_depth;
use perfpipe_table::lists::{Lists, ListsBuilder};
use perfpipe_table::view::Text;
use perfpipe_table::{batch_of, with_columns};

pub(super) const EXPECTED: &str =
    "expected a list of names or of frames, leaf first, like [\"work\",\"main\"]";

pub(super) fn is_text(data_type: &DataType) -> bool {
    match data_type {
        DataType::Dictionary(_, values) => values.is_string(),
        other => other.is_string(),
    }
}

/// Whether the column holds lists of strings, or their text.
pub(super) fn are_names(array: &ArrayRef) -> bool {
    match array.data_type() {
        DataType::List(entry) | DataType::LargeList(entry) => is_text(entry.data_type()),
        other if is_text(other) => to_text(array).is_ok_and(|text| {
            let text = Text::of(&text);
            let mut starts = text.dictionary().map(|it| it.trim_start_matches(['[', ' ']));
            starts.find(|it| *it != "]").is_some_and(|it| it.starts_with(['"', '\'', 'n', 'N']))
        }),
        _ => false,
    }
}

/// Each name becomes a frame's `sym` and `func`. A null is an unknown frame.
pub(super) fn to_stacks(array: &ArrayRef) -> Result<ArrayRef> {
    let (mut names, mut stacks) = (Strings::default(), ListsBuilder::default());
    let mut push = |stack: Option<Vec<u32>>| {
        let Some(ids) = stack else {
            stacks.push_null();
            return Ok(());
        };
        // The unknown frame is the first, since `NONE` is the last of all numbers.
        stacks.entries().extend(ids.iter().map(|id| id.wrapping_add(1)));
        stacks.end_list();
        check_depth(ids.len())
    };
    if let DataType::List(entry) | DataType::LargeList(entry) = array.data_type() {
        let lists = strictly(array, &DataType::List(Field::clone(entry).into()))?;
        let (lists, entries) = (lists.as_list::<i32>(), to_text(lists.as_list::<i32>().values())?);
        let id = Text::of(&entries).ids(&mut names);
        for (row, bounds) in lists.offsets().windows(2).enumerate() {
            let entries = bounds[0] as usize..bounds[1] as usize;
            push(lists.is_valid(row).then(|| entries.map(&id).collect()))?;
        }
    } else {
        let text = to_text(array)?;
        for row in 0..array.len() {
            let stack = Text::of(&text).get(row).map(|it| parse(it).context(EXPECTED));
            let intern = |name: Option<String>| names.intern_optional(name.as_deref());
            push(stack.transpose()?.map(|stack| stack.into_iter().map(intern).collect()))?;
        }
    }
    let column = names.column([NONE].into_iter().chain(0..names.len() as u32));
    Ok(stacks.finish(batch_of(column.len(), [(SYM, column.clone()), (FUNC, column)])))
}

/// A list in JSON, or as Python and NumPy print it, which is what pandas writes to CSV.
fn parse(text: &str) -> Option<Vec<Option<String>>> {
    if let Ok(names) = serde_json::from_str(text) {
        return Some(names);
    }
    let (mut rest, mut names) = (text.trim().strip_prefix('[')?.strip_suffix(']')?, Vec::new());
    loop {
        rest = rest.trim_start_matches([',', ' ', '\n']);
        let Some(first) = rest.chars().next() else { return Some(names) };
        let name;
        (name, rest) = match first {
            '"' | '\'' => rest[1..].split_once(first).map(|(name, rest)| (Some(name), rest))?,
            _ => (None, rest.strip_prefix("None")?),
        };
        // An escape would need Python's own rules.
        names.push(name.map(str::to_owned));
        name.is_none_or(|it| !it.contains('\\')).then_some(())?;
    }
}

/// The batch with the `sym` and `func` of its stacks' leaves.
pub(crate) fn with_leaves(batch: &RecordBatch) -> Result<RecordBatch> {
    let Some(stacks) = batch.column_by_name(STACK).and_then(Lists::of) else {
        return Ok(batch.clone());
    };
    let leaf = |row| stacks.get(row).first().map(|&frame| frame as u32);
    let leaves = UInt32Array::from_iter((0..batch.num_rows()).map(leaf));
    let column = |name| Some((name, stacks.table().column_by_name(name)?));
    let columns = [SYM, FUNC].into_iter().filter_map(column);
    let columns = columns.map(|(name, frames)| Ok((name, take(frames, &leaves, None)?)));
    Ok(with_columns(batch, columns.collect::<Result<Vec<_>>>()?))
}
