//! What a key on the command line means for a given table.

use perfpipe_table::branches::MISPREDICTED;
use perfpipe_table::columns::{self, *};

/// The keys of a report when none are given, unless it is of waits.
pub const DEFAULT: [&str; 3] = [COMM, DSO, SYM];

/// Every wait has the scheduler for its leaf, so the usual keys would say nothing.
pub const DEFAULT_OF_WAITS: [&str; 2] = [APP_SYM, STATE];

/// The keys of a report of a table with these columns, when none are given.
pub fn default_for(columns: &[String]) -> &'static [&'static str] {
    let has = |name| columns.iter().any(|column| column == name);
    match table_kind(columns) == TableKind::Samples && has(STATE) {
        true if has(STACK) => &DEFAULT_OF_WAITS,
        true => &[COMM, STATE],
        false => &DEFAULT,
    }
}

/// perf's names for our columns.
const ALIASES: [(&str, &str); 12] = [
    ("symbol", SYM),
    ("symbol_size", SYM_SIZE),
    ("tgid", PID),
    ("addr", IP),
    ("symbol_daddr", DATA_SYM),
    ("dso_daddr", DATA_DSO),
    ("dcacheline", CACHELINE),
    ("mem", MEM_LEVEL),
    ("local_weight", WEIGHT),
    ("sample", COUNT),
    ("samples", COUNT),
    ("overhead_children", CHILDREN_OVERHEAD),
];

/// A key that a table cannot be grouped by.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum KeyError {
    #[error("unknown key `{name}`; {}the keys are {}", hint(.name, .near), .known.join(", "))]
    Unknown { name: String, near: Option<String>, known: Vec<String> },
    #[error("`{0}` is a measure, not a key; measures are summed for each key")]
    Measure(String),
    #[error("`stack` is no key; -g keeps a row for each stack")]
    Stack,
    #[error("`waker_stack` is no key; use waker_sym, or -g to keep a row for each stack")]
    WakerStack,
    #[error("`branches` is no key; symbol_from, symbol_to and mispredict count them")]
    Branches,
    #[error("the input has no column `{column}`, which {wanted_by} needs; it comes from {made_by}")]
    Missing { column: &'static str, wanted_by: String, made_by: &'static str },
}

fn hint(name: &str, near: &Option<String>) -> String {
    if name.contains('(') {
        return "compute one with `pfilter --set NAME=EXPRESSION`. Otherwise ".to_owned();
    }
    near.as_ref().map_or(String::new(), |near| format!("did you mean `{near}`? Otherwise "))
}

/// Our name for a column that has perf's name, or is in another letter case.
pub fn proper_name(name: &str) -> &str {
    let known = columns::all().map(|column| (column.name, column.name));
    let mut names = ALIASES.into_iter().chain(known);
    names.find(|(other, _)| other.eq_ignore_ascii_case(name)).map_or(name, |(_, proper)| proper)
}

/// The columns that a key is derived from, if it is one of those.
pub(crate) fn sources(key: &str) -> &'static [&'static str] {
    columns::find(key).map_or(&[], |column| column.sources)
}

/// The columns, or the fields of some frame, that a key's value is made of. A column is its own.
fn made_of(key: &str) -> Vec<&str> {
    match columns::find(key).and_then(|column| column.rule) {
        None | Some(Rule::Mispredicted) => vec![key],
        Some(Rule::BranchFrom(key) | Rule::BranchTo(key)) => made_of(key),
        Some(Rule::UserFrame(fields)) => fields.to_vec(),
        Some(Rule::Caller | Rule::AppFrame) => vec![SYM, FUNC],
        Some(_) => sources(key).to_vec(),
    }
}

/// Every column and every field of frames that deriving the key may read.
fn reads(key: &str) -> impl Iterator<Item = &str> {
    let more: &[&str] = match columns::find(key).and_then(|column| column.rule) {
        Some(Rule::CodePage) => &[DSO_PATH, BUILD_ID, DSO_OFFSET],
        Some(Rule::RoundedDown(_)) => &[PID],
        Some(Rule::UserFrame(_)) => &[MODE, INLINED],
        Some(Rule::AppFrame) => &[MODE, INLINED, DSO, LANGUAGE],
        Some(Rule::Caller) => &[INLINED],
        Some(Rule::BranchFrom(SYMOFF) | Rule::BranchTo(SYMOFF)) => &[ADDRESS, DSO_OFFSET],
        Some(Rule::Mispredicted) => &[MISPREDICTED],
        _ => &[],
    };
    sources(key).iter().chain(more).copied().chain(made_of(key))
}

/// The columns that tell the lines of a table apart. Samples are summed by the default keys.
pub fn of_lines(columns: &[String]) -> Result<Vec<String>, KeyError> {
    match table_kind(columns) {
        TableKind::Samples => return resolve(default_for(columns).iter().copied(), columns),
        TableKind::Listing => return resolve([DSO, SYM], columns),
        TableKind::Report | TableKind::Diff => {}
    }
    let has_stacks = columns.iter().any(|column| column == STACK);
    let of_stacks = |name: &str| {
        [BRANCHES, WAKER_STACK].contains(&name) || has_stacks && STACK_COLUMNS.contains(&name)
    };
    // Stages put the keys that were asked for before `event` and the measures.
    let mut asked = columns.iter().take_while(|it| *it != EVENT && !is_measure(it));
    let is_unit_asked = asked.any(|name| name == UNIT);
    let is_of_event = |name: &str| name == EVENT || name == UNIT && !is_unit_asked;
    let is_key = |name: &&String| !is_measure(name) && !is_of_event(name) && !of_stacks(name);
    Ok(columns.iter().filter(is_key).cloned().collect())
}

/// The columns that explain a key, and so come along with it.
pub(crate) fn companion(key: &str) -> impl Iterator<Item = &'static str> + use<> {
    let is_loop = key == LOOP;
    [LOOP_LINES, LOOP_TRIPS, LOOP_VECTOR_BITS].into_iter().filter(move |_| is_loop)
}

/// Whether the column only says where a report's intervals of `time` count from. `pagg` puts it
/// after the measures, and the keys that were asked for before them.
pub fn is_time_origin(name: &str, columns: &[String]) -> bool {
    let place = |name| columns.iter().position(|column| column == name);
    name == STARTED
        && place(TIME).is_some()
        && place(OVERHEAD).is_some_and(|it| Some(it) < place(name))
}

/// The keys, each with the column that explains it, if the table has that.
pub fn with_companions(mut keys: Vec<String>, columns: &[String]) -> Vec<String> {
    let companions = keys.iter().flat_map(|key| companion(key)).map(str::to_owned);
    let added: Vec<_> =
        companions.filter(|it| columns.contains(it) && !keys.contains(it)).collect();
    keys.extend(added);
    keys
}

/// Every column that these keys may turn out to need, and `event`, `unit` and the weights.
pub fn columns_for<'a>(keys: impl IntoIterator<Item = &'a str>) -> Vec<String> {
    let of_key = |key: &'a str| {
        let proper = proper_name(key);
        // `state` and `ip` tell which rows last for their periods.
        let others = companion(proper)
            .chain([STARTED, STATE, IP].into_iter().filter(move |_| proper == TIME));
        [key, proper].into_iter().chain(reads(proper)).chain(others.map(|name| -> &'a str { name }))
    };
    keys.into_iter()
        .flat_map(of_key)
        .chain([EVENT, UNIT])
        .chain(WEIGHTS)
        .map(str::to_owned)
        .collect()
}

/// Whether each frame of a stack has a value of its own for the key.
pub(crate) fn is_of_frames(key: &str) -> bool {
    let is_field = |name: &&str| is_frame_field(name) || *name == IP;
    is_field(&key) || !sources(key).is_empty() && sources(key).iter().all(is_field)
}

/// Whether the key is about a sample as a whole, as `comm` is, and not about its code.
pub fn is_of_samples(key: &str) -> bool {
    !is_of_frames(key) && key != CALLER
}

/// Whether the key's values are null until `psym` has run.
pub fn needs_psym(key: &str) -> bool {
    let is_made_by_psym =
        |name: &str| columns::find(name).is_some_and(|it| it.made_by.starts_with("psym"));
    made_of(key).into_iter().any(is_made_by_psym)
}

/// Whether the key is derived from `stack`, under any of its names.
pub fn needs_stacks(key: &str) -> bool {
    sources(proper_name(key)).contains(&STACK)
}

/// Whether the key's values are names of functions, which a report may shorten.
pub fn names_functions(key: &str) -> bool {
    made_of(key).into_iter().any(|name| [SYM, FUNC].contains(&name))
}

/// Whether the key's values name source files.
pub(crate) fn names_files(key: &str) -> bool {
    made_of(key).into_iter().any(|name| name == FILE)
}

/// Fails unless a table with these columns has the known column `name`.
pub fn require(columns: &[String], name: &str, wanted_by: &str) -> Result<(), KeyError> {
    match columns::find(name) {
        Some(known) if !columns.iter().any(|column| column == name) => Err(KeyError::Missing {
            column: known.name,
            wanted_by: wanted_by.to_owned(),
            made_by: known.made_by,
        }),
        _ => Ok(()),
    }
}

/// The proper names of the keys, each once, for a table with these columns.
pub fn resolve<'a>(
    keys: impl IntoIterator<Item = &'a str>,
    columns: &[String],
) -> Result<Vec<String>, KeyError> {
    let mut resolved = Vec::new();
    for key in keys {
        let key = match as_column(key, columns) {
            key if is_measure(key) => return Err(KeyError::Measure(key.to_owned())),
            STACK => return Err(KeyError::Stack),
            WAKER_STACK => return Err(KeyError::WakerStack),
            BRANCHES => return Err(KeyError::Branches),
            _ => resolve_column(key, columns)?.to_owned(),
        };
        if !resolved.contains(&key) {
            resolved.push(key);
        }
    }
    Ok(resolved)
}

/// A column of the table keeps its name, even if that is also an alias.
fn as_column<'a>(typed: &'a str, columns: &[String]) -> &'a str {
    if columns.iter().any(|column| column == typed) { typed } else { proper_name(typed) }
}

/// The proper name of a key or of any other column, for a table with these columns.
pub(crate) fn resolve_column<'a>(typed: &'a str, columns: &[String]) -> Result<&'a str, KeyError> {
    let key = as_column(typed, columns);
    let wanted_by = format!("the key `{typed}`");
    match sources(key) {
        _ if columns.iter().any(|column| column == key) => {}
        [] if columns::find(key).is_some() => require(columns, key, &wanted_by)?,
        [] => return Err(unknown(typed, columns)),
        sources => sources.iter().try_for_each(|source| require(columns, source, &wanted_by))?,
    }
    Ok(key)
}

fn unknown(name: &str, columns: &[String]) -> KeyError {
    let own = columns.iter().map(String::as_str).filter(|it| columns::find(it).is_none());
    let has = |name: &str| columns.iter().any(|column| column == name);
    // Those of data, branches, waits, counts and listings are listed only where the table has them.
    let optional = [OPTIONAL_COLUMNS, COUNT_COLUMNS, ANNOTATION_COLUMNS];
    let is_optional = |name: &str| optional.into_iter().flatten().any(|it| it.name == name);
    let applies = |key: &&str| match sources(key).first() {
        Some(source) => !is_optional(source) || has(source) || has(key),
        None => !is_optional(key) || has(key),
    };
    let known = columns::all().map(|column| column.name).filter(applies).chain(own);
    let aliases = ALIASES
        .into_iter()
        .filter(|(_, proper)| !is_measure(proper) && applies(proper))
        .map(|it| it.0);
    let known = known
        .filter(|it| !is_measure(it) && ![STACK, WAKER_STACK, BRANCHES].contains(it))
        .chain(aliases);
    let known: Vec<String> = known.map(str::to_owned).collect();
    let distance = |key: &&String| strsim::damerau_levenshtein(key, name);
    let near = known.iter().min_by_key(distance).filter(|key| distance(key) <= name.len() / 3);
    KeyError::Unknown { name: name.to_owned(), near: near.cloned(), known }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn resolved(keys: &[&str], columns: &[&str]) -> Result<Vec<String>, String> {
        let columns: Vec<String> = columns.iter().map(|it| it.to_string()).collect();
        resolve(keys.iter().copied(), &columns).map_err(|error| error.to_string())
    }

    #[test]
    fn an_alias_gives_way_to_a_column_of_its_name() {
        assert_eq!(resolved(&["Symbol", "sym"], &["sym"]).unwrap(), ["sym"]);
        assert_eq!(resolved(&["symbol"], &["sym", "symbol"]).unwrap(), ["symbol"]);
    }

    #[test]
    fn a_derived_key_names_the_stage_that_makes_its_source() {
        let error = resolved(&["srcline"], &["sym"]).unwrap_err();
        assert!(error.contains("`file`") && error.ends_with("psym"), "{error}");
        assert_eq!(resolved(&["srcline"], &["srcline"]).unwrap(), ["srcline"]);
    }

    #[test]
    fn an_unknown_key_suggests_a_near_one_and_lists_the_users_own() {
        let error = resolved(&["dso_siez"], &["host"]).unwrap_err();
        assert!(error.contains("did you mean `dso_size`") && error.contains("host"), "{error}");
        assert!(!error.contains("loop_depth"), "{error}");
    }
}
