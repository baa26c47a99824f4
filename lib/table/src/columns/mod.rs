//! The columns that perfpipe knows. Their types, roles, titles and meanings are in two tables,
//! `stored.rs` and `derived.rs`, from which `schemas/` and the manual's lists are generated.

mod column;
mod derived;
mod stored;

pub use self::column::{Column, Formatter, Kind, Quantity, Role, Rule, TableKind, stack_type};
pub use self::derived::*;
pub use self::stored::*;

/// The columns that add up, in the order of `Weights::all`.
pub const WEIGHTS: [&str; 4] = [COUNT, PERIOD, LOST, UNSAMPLED];

/// A stack, and the columns that say how it ends.
pub const STACK_COLUMNS: [&str; 3] = [STACK, STACK_TRUNCATED, STACK_FAULT];

/// The columns that follow all others in a table of samples, so that those keep their positions.
pub const LAST_COLUMNS: [&str; 14] = [
    FILE,
    LINE,
    LANGUAGE,
    PPID,
    CMDLINE,
    WAKER_PID,
    WAKER_TID,
    WAKER_COMM,
    WAKER_STACK,
    UNINTERRUPTIBLE,
    PARALLELISM,
    LATENCY,
    SIZE,
    LIFETIME,
];

/// What the columns of a tracepoint's fields start with.
pub const TRACE_PREFIX: &str = "trace_";

/// Each group of columns, and the table that has it.
pub const GROUPS: [(&[Column], TableKind); 8] = [
    (SAMPLE_COLUMNS, TableKind::Samples),
    (FRAME_COLUMNS, TableKind::Samples),
    (OPTIONAL_COLUMNS, TableKind::Samples),
    (DERIVED_COLUMNS, TableKind::Report),
    (ANNOTATION_COLUMNS, TableKind::Listing),
    (DIFF_COLUMNS, TableKind::Diff),
    (REPORT_COLUMNS, TableKind::Report),
    (COUNT_COLUMNS, TableKind::Report),
];

/// Common words, which tables also have as tags and as users' own columns. Such a column keeps its
/// type if its values are not numbers.
pub const COMMON_WORDS: [&str; 7] = [RUN, SIZE, LIFETIME, LATENCY, PARALLELISM, PPID, FIELD];

/// Every known column.
pub fn all() -> impl Iterator<Item = &'static Column> {
    GROUPS.into_iter().flat_map(|group| group.0)
}

/// The known column of that name.
pub fn find(name: &str) -> Option<&'static Column> {
    all().find(|column| column.name == name)
}

/// The known column that a header cell means, whatever its letter case and padding.
pub fn find_loosely(cell: &str) -> Option<&'static Column> {
    all().find(|column| column.name.eq_ignore_ascii_case(cell.trim()))
}

/// What heads the column in a report. A user's column has its own name.
pub fn title(name: &str) -> &str {
    find(name).map_or(name, |column| column.title)
}

/// What the column's numbers measure.
pub fn quantity(name: &str) -> Quantity {
    find(name).map_or(Quantity::Plain, |column| column.quantity)
}

/// The column's role. One that is named like a measure is one: `distinct_tid`, `children_bytes`.
pub fn role(name: &str) -> Role {
    const PREFIXES: [&str; 4] = ["children_", "distinct_", "before_", "after_"];
    match find(name) {
        Some(column) => column.role,
        None if PREFIXES.iter().any(|prefix| name.starts_with(prefix)) => Role::Measure,
        None => Role::Key,
    }
}

/// Whether the column is a weight or a measure. Every other column tells rows apart.
pub fn is_measure(name: &str) -> bool {
    role(name) != Role::Key
}

/// Whether frames have a field of that name.
pub fn is_frame_field(name: &str) -> bool {
    FRAME_COLUMNS.iter().any(|column| column.name == name)
}

/// Whether text formats write the column in hexadecimal, if it is a uint64.
pub fn is_address(name: &str) -> bool {
    name.starts_with(TRACE_PREFIX) || find(name).is_some_and(|column| column.kind == Kind::Address)
}

/// The weight whose sum SQL, pyarrow or a pivot table calls this, such as `sum(period)`.
pub fn summed_weight(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    let words = name.split(|it: char| !it.is_ascii_alphanumeric());
    match words.filter(|it| !["", "of"].contains(it)).collect::<Vec<_>>()[..] {
        ["sum", weight] | [weight, "sum"] => WEIGHTS.into_iter().find(|it| *it == weight),
        ["count"] | ["count", "star" | "1" | "all"] => Some(COUNT),
        _ => None,
    }
}

/// Whether the known column may hold a length of time, which is then in nanoseconds.
pub fn may_be_duration(name: &str) -> bool {
    matches!(quantity(name), Quantity::Nanoseconds | Quantity::Period) || name == WEIGHT
}

/// Whether a table with these columns is a report, a diff or a listing, and holds no samples.
pub fn is_result<'a>(mut names: impl Iterator<Item = &'a str>) -> bool {
    names.any(|name| [OVERHEAD, DELTA, FLOW].contains(&name))
}

/// Whether a table with these columns holds samples whose leaves are named only in their stacks.
pub fn lacks_leaves<'a>(mut names: impl Iterator<Item = &'a str> + Clone) -> bool {
    names.clone().any(|name| name == STACK)
        && !is_result(names.clone())
        && !names.any(is_frame_field)
}

/// Whether a table that `has` these columns holds frames that never met `psym`.
pub fn is_raw(has: impl Fn(&str) -> bool) -> bool {
    has(DSO_PATH) && has(DSO_OFFSET) && !has(ADDRESS)
}

/// What a table with these columns holds.
pub fn table_kind(columns: &[String]) -> TableKind {
    let has = |name| columns.iter().any(|column| column == name);
    match () {
        () if has(DELTA) => TableKind::Diff,
        () if has(OVERHEAD) => TableKind::Report,
        () if has(FLOW) => TableKind::Listing,
        () if has(IP) => TableKind::Samples,
        () => TableKind::Report,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_name_stands_once_and_each_source_is_known() {
        for column in all() {
            assert_eq!(all().filter(|it| it.name == column.name).count(), 1, "{}", column.name);
            assert!(column.sources.iter().all(|it| find(it).is_some()), "{}", column.name);
        }
    }

    #[test]
    fn the_weights_are_the_columns_of_that_role() {
        let weights = all().filter(|it| it.role == Role::Weight).map(|it| it.name);
        assert_eq!(weights.collect::<Vec<_>>(), WEIGHTS);
        let roles = ["distinct_tid", BEFORE_TOTAL, "host"].map(role);
        assert_eq!(roles, [Role::Measure, Role::EventMeasure, Role::Key]);
    }
}
