//! Which of an input's stored columns have to be decoded.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, StructArray};
use perfpipe_table::Projection;
use perfpipe_table::columns::{self, ADDRESS, SYM};
use perfpipe_table::lists::list_of;

use super::summary;

/// The known column that a stored name stands for, or else that name.
pub(super) fn proper_name(name: &str) -> &str {
    columns::find_loosely(name).map_or(name, |column| column.name)
}

/// Whether it is what pandas calls its index: in Parquet, in CSV, and in CSV that it read back.
pub(super) fn is_row_number(name: &str) -> bool {
    name.starts_with("__index_level_") || ["", "Unnamed: 0"].contains(&name)
}

/// Stacks whose frames are written out in full, with only the fields that are wanted. Any other
/// column stays as it is.
pub(super) fn wanted_fields(stacks: &ArrayRef, wanted: &Projection) -> ArrayRef {
    let select = || {
        let lists = stacks.as_list_opt::<i32>()?;
        let frames = lists.values().as_struct_opt()?;
        let all = frames.fields().iter().cloned().zip(frames.columns().iter().cloned());
        let (fields, columns): (Vec<_>, _) =
            all.filter(|(field, _)| wanted.has_field(proper_name(field.name()))).unzip();
        let frames = StructArray::try_new(fields.into(), columns, frames.nulls().cloned()).ok()?;
        Some(list_of(lists.offsets().clone(), Arc::new(frames), lists.nulls().cloned()))
    };
    select().unwrap_or_else(|| stacks.clone())
}

/// Polars makes such a column of a signed and an unsigned one. Arrow has no type for it.
pub(super) fn too_wide(column: &str) -> String {
    format!("column `{column}` has 128-bit integers; in Polars, cast it to Int64 before writing")
}

/// Whether the stage reads the stored column, under its own name or as a weight.
pub(super) fn is_wanted(name: &str, wanted: &Projection) -> bool {
    wanted.has_column(proper_name(name))
        || columns::summed_weight(name).is_some_and(|weight| wanted.has_column(weight))
}

/// The indices of the columns whose values are read, by the stage or by `Reader`'s own checks.
pub(super) fn needed_columns(names: &[&str], wanted: &Projection) -> Vec<usize> {
    let proper = || names.iter().map(|name| proper_name(name));
    // Any column may show that a table without weights is a summary.
    let needs_all = !summary::has_weights(proper());
    // Without addresses, a null `sym` means that the table has not been through `psym`.
    let needs_sym = !proper().any(|name| name == ADDRESS);
    let is_needed =
        |name| needs_all || is_wanted(name, wanted) || needs_sym && proper_name(name) == SYM;
    (0..names.len()).filter(|&index| is_needed(names[index])).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_readers_own_checks_get_their_columns_too() {
        let needed =
            |names: &[&str]| needed_columns(names, &Projection::columns(["dso", "period"]));
        assert_eq!(needed(&["count", "DSO", "sym", "address", "sum(period)"]), [1, 4]);
        assert_eq!(needed(&["period", "ip", "sym"]), [0, 2]);
        assert_eq!(needed(&["sym", "seconds"]), [0, 1]);
    }
}
