//! Brings columns from any tool into the one encoding that stages work on, exactly or not at all.

mod lists;
mod names;

use anyhow::{Context, Result, bail};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use perfpipe_table::branches::{CYCLES, FROM, MISPREDICTED, TO, structures};
use perfpipe_table::columns::{self, Kind, SYM};
use perfpipe_table::convert::{self, is_duration, nanoseconds, strictly, to_text};
use perfpipe_table::view::Text;
use perfpipe_table::{batch_of, fields_of, named_columns};

use self::lists::Entries;
use self::names::is_text;
pub(crate) use self::names::with_leaves;
use crate::cells::Cells;

const FRAMES: Entries = Entries { expected: names::EXPECTED, normalize: normalize_frames };

const BRANCHES: Entries = Entries {
    expected: r#"expected a list of branches, like [{"from":{"sym":"main"},"to":{"sym":"run"}}]"#,
    normalize: to_branches,
};

/// The batch with known columns in their own types, and any other strings as dictionaries.
pub(crate) fn normalize(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = named_columns(batch).map(|(name, array)| {
        let array = match columns::find(name) {
            Some(column) if columns::may_be_duration(name) && is_duration(array.data_type()) => {
                nanoseconds(&array).and_then(|array| to_kind(&array, column.kind))
            }
            Some(_) if columns::COMMON_WORDS.contains(&name) && is_text(array.data_type()) => {
                to_text(&array)
            }
            Some(column) if columns::COMMON_WORDS.contains(&name) => nanoseconds(&array)
                .and_then(|it| to_kind(&it, column.kind))
                .or_else(|_| to_own_type(&array)),
            Some(column) => to_kind(&array, column.kind),
            None => to_own_type(&array),
        };
        Ok((name, array.with_context(|| format!("column `{name}`"))?))
    });
    Ok(batch_of(batch.num_rows(), columns.collect::<Result<Vec<_>>>()?))
}

/// Like [`normalize`] for frames. Lists within them could nest without end.
fn normalize_frames(frames: &RecordBatch) -> Result<RecordBatch> {
    match [columns::STACK, columns::WAKER_STACK, columns::BRANCHES]
        .iter()
        .find(|it| frames.column_by_name(it).is_some())
    {
        Some(name) => bail!("a frame cannot have a field `{name}`; rename it"),
        None => normalize(frames),
    }
}

/// A user's column keeps its type, apart from how it is encoded.
fn to_own_type(array: &ArrayRef) -> Result<ArrayRef> {
    let plain = match array.data_type() {
        DataType::Dictionary(_, values) => values.as_ref(),
        other => other,
    };
    match plain {
        // Parquet stores a duration as a bare number, which is then read as nanoseconds.
        DataType::Duration(_) => strictly(array, &DataType::Duration(TimeUnit::Nanosecond)),
        _ if plain.is_string() || plain.is_null() => to_text(array),
        _ => Ok(cast(array, plain)?),
    }
}

/// The column as a known kind.
fn to_kind(array: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
    match kind {
        Kind::Stack if names::are_names(array) => names::to_stacks(array),
        Kind::Stack => lists::to_lists(array, &FRAMES),
        Kind::Branches => lists::to_lists(array, &BRANCHES),
        _ => convert::to_kind(array, kind),
    }
}

/// A table of branches with all four fields, null where they are missing, and then the user's own.
fn to_branches(table: &RecordBatch) -> Result<RecordBatch> {
    let nulls = new_null_array(&DataType::Null, table.num_rows());
    let given = |name| table.column_by_name(name).unwrap_or(&nulls);
    let mut columns = vec![
        (FROM, to_frames(given(FROM))?),
        (TO, to_frames(given(TO))?),
        (MISPREDICTED, to_kind(given(MISPREDICTED), Kind::Bool)?),
        (CYCLES, to_kind(given(CYCLES), Kind::Int64)?),
    ];
    for (name, array) in named_columns(table) {
        if !columns.iter().any(|(known, _)| *known == name) {
            columns.push((name, to_own_type(&array)?));
        }
    }
    Ok(batch_of(table.num_rows(), columns))
}

/// From structures, or from JSON objects.
fn to_frames(array: &ArrayRef) -> Result<ArrayRef> {
    let mut frames = match array.as_struct_opt() {
        Some(frames) => fields_of(frames),
        None => {
            let (json, mut cells) = (to_text(array)?, Cells::default());
            for row in 0..array.len() {
                cells
                    .push_json(Text::of(&json).get(row).unwrap_or("{}"))
                    .context(BRANCHES.expected)?;
            }
            cells.finish()?
        }
    };
    // Parquet has no structures without fields.
    if frames.num_columns() == 0 {
        frames = batch_of(array.len(), [(SYM, new_null_array(&DataType::Null, array.len()))]);
    }
    Ok(structures(normalize_frames(&frames)?))
}
