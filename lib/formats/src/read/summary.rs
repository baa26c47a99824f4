//! Tables that lack `count` and `period`. Each row is then one sample, unless the table is a summary
//! whose figures have another name.

use std::collections::HashSet;

use arrow_array::ArrayRef;
use arrow_cast::display::array_value_to_string;

use perfpipe_table::columns::{self, *};
use perfpipe_table::convert::is_duration;

/// Words in the names that people give to sums.
const SUMS: &str = "period count samples sum total percent pct share overhead";

/// Gives a column such as `sum(period)` the name of its weight, if no other column has that.
pub(super) fn name_weights(columns: &mut [(&str, ArrayRef)]) {
    for index in 0..columns.len() {
        let is_free = |weight: &&str| columns.iter().all(|column| column.0 != *weight);
        if let Some(weight) = summed_weight(columns[index].0).filter(is_free) {
            columns[index].0 = weight;
        }
    }
}

pub(super) fn has_weights<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| [COUNT, PERIOD, DELTA].contains(&name))
}

/// The columns that may hold the figures of a table without weights.
pub(super) fn weight_candidates<'a>(columns: &[(&'a str, ArrayRef)]) -> Vec<&'a str> {
    let has = |names: &[&str]| columns.iter().any(|column| names.contains(&column.0));
    if has_weights(columns.iter().map(|column| column.0)) {
        return Vec::new();
    }
    let is_summary =
        has(&[TIME, CPU]) && !has(&[IP, STACK, STARTED, TID, PID]) && has_each_key_once(columns);
    let has_samples = has(&[IP, STACK, TIME]) && !is_summary;
    let is_figure = |(name, array): &&(&str, ArrayRef)| {
        let is_own = columns::find(name).is_none() && !name.starts_with(TRACE_PREFIX);
        let is_number = array.data_type().is_numeric() || is_duration(array.data_type());
        let lower = name.to_ascii_lowercase();
        let mut words = lower.split(|it: char| !it.is_ascii_alphabetic());
        *name == OVERHEAD
            || is_summary && [TIME, CPU].contains(name)
            || (is_own && is_number || *name == WEIGHT) && !has_samples
            || is_own
                && (name.ends_with('%') || words.any(|word| SUMS.split(' ').any(|it| it == word)))
    };
    columns.iter().filter(is_figure).map(|column| column.0).collect()
}

/// Samples repeat their names. Where none do, `time` or `cpu` is more likely a sum's name.
fn has_each_key_once(columns: &[(&str, ArrayRef)]) -> bool {
    let is_key = |name: &str| columns::find(name).is_some() && ![TIME, CPU].contains(&name);
    let keys: Vec<_> = columns.iter().filter(|it| is_key(it.0)).map(|it| &it.1).collect();
    let cells = |row| Vec::from_iter(keys.iter().map(|it| array_value_to_string(it, row).ok()));
    let (rows, mut seen) = (keys.first().map_or(0, |it| it.len()), HashSet::new());
    rows > 1 && (0..rows).all(|row| seen.insert(cells(row)))
}
