//! Any encoding of a table of branches, in the types of its four fields.

use anyhow::{Context, Result};
use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, RecordBatch, new_null_array};
use arrow_schema::DataType;

use super::stacks::Entries;
use super::{normalize_frames, to_kind, to_own_type, to_text};
use crate::read::cells::Cells;
use perfpipe_table::branches::{CYCLES, FROM, MISPREDICTED, TO, structures};
use perfpipe_table::columns::{Kind, SYM};
use perfpipe_table::view::Text;
use perfpipe_table::{batch_of, fields_of, named_columns};

const EXPECTED: &str =
    r#"expected a list of branches, like [{"from":{"sym":"main"},"to":{"sym":"run"}}]"#;

pub(super) const BRANCHES: Entries = Entries { expected: EXPECTED, normalize: to_branches };

/// It has all four fields, null where they are missing, and then the user's own.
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
                cells.push_json(Text::of(&json).get(row).unwrap_or("{}")).context(EXPECTED)?;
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
