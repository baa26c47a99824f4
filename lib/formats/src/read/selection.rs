//! Which of an input's stored columns have to be decoded.

use perfpipe_table::Projection;
use perfpipe_table::columns::{self, ADDRESS, SYM};

use super::summary;

/// The known column that a stored name stands for, or else that name.
pub(super) fn proper_name(name: &str) -> &str {
    columns::find_loosely(name).map_or(name, |column| column.name)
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
