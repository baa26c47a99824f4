//! Brings columns from any tool into the one encoding that stages work on, exactly or not at all.

mod stacks;

use anyhow::{Context, Result, bail};
use arrow_array::{Array, ArrayRef, RecordBatch};
use arrow_cast::cast;
use arrow_schema::{DataType, TimeUnit};
use perfpipe_table::columns::{self, Kind};
use perfpipe_table::convert::{self, is_duration, nanoseconds, strictly, to_text};
use perfpipe_table::{batch_of, named_columns};

use self::branches::BRANCHES;
use self::stacks::FRAMES;
mod branches;

/// The batch with known columns in their own types, and any other strings as dictionaries.
pub(crate) fn normalize(batch: &RecordBatch) -> Result<RecordBatch> {
    let columns = named_columns(batch).map(|(name, array)| {
        let array = match columns::find(name) {
            Some(column) if columns::may_be_duration(name) && is_duration(array.data_type()) => {
                nanoseconds(&array).and_then(|array| to_kind(&array, column.kind))
            }
            Some(column) => to_kind(&array, column.kind),
            None => to_own_type(&array),
        };
        Ok((name, array.with_context(|| format!("column `{name}`"))?))
    });
    Ok(batch_of(batch.num_rows(), columns.collect::<Result<Vec<_>>>()?))
}

/// Like [`normalize`] for frames. Lists within them could nest without end.
fn normalize_frames(frames: &RecordBatch) -> Result<RecordBatch> {
    match [columns::STACK, columns::BRANCHES].iter().find(|it| frames.column_by_name(it).is_some())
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
pub(crate) fn to_kind(array: &ArrayRef, kind: Kind) -> Result<ArrayRef> {
    match kind {
        Kind::Stack => stacks::to_lists(array, &FRAMES),
        Kind::Branches => stacks::to_lists(array, &BRANCHES),
        _ => convert::to_kind(array, kind),
    }
}
