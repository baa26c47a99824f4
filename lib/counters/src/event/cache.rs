//! Cache events: a cache, then an operation and a result in either order, as in `LLC-load-misses`.

use anyhow::{Result, ensure};

const LOAD: usize = 0;
const STORE: usize = 1;
const PREFETCH: usize = 2;

/// In the kernel's order, each with the operations that it has. The first name is the usual one.
const CACHES: [(&[&str], &[usize]); 7] = [
    (&["L1-dcache", "l1-data", "l1-d", "l1d"], &[LOAD, STORE, PREFETCH]),
    (&["L1-icache", "l1-instruction", "l1-i", "l1i"], &[LOAD, PREFETCH]),
    (&["LLC", "l2"], &[LOAD, STORE, PREFETCH]),
    (&["dTLB", "d-tlb", "data-tlb"], &[LOAD, STORE, PREFETCH]),
    (&["iTLB", "i-tlb", "instruction-tlb"], &[LOAD]),
    (&["branch", "branches", "bpu", "btb", "bpc"], &[LOAD]),
    (&["node"], &[LOAD, STORE, PREFETCH]),
];

const OPERATIONS: [&[&str]; 3] = [
    &["load", "loads", "read"],
    &["store", "stores", "write"],
    &["prefetch", "prefetches", "speculative-read", "speculative-load"],
];

const RESULTS: [&[&str]; 2] = [&["refs", "reference", "ops", "access"], &["misses", "miss"]];

/// Takes one of the words, with the hyphen after it, and tells which list it was in.
fn take<'a>(rest: &mut &str, lists: impl IntoIterator<Item = &'a [&'a str]>) -> Option<usize> {
    let after = |word: &&str| {
        let (start, after) = rest.split_at_checked(word.len())?;
        let next = after.strip_prefix('-').filter(|next| !next.is_empty());
        next.or(after.is_empty().then_some(after)).filter(|_| start.eq_ignore_ascii_case(word))
    };
    let mut lists = lists.into_iter().enumerate();
    let (index, after) = lists.find_map(|(index, it)| Some((index, it.iter().find_map(after)?)))?;
    *rest = after;
    Some(index)
}

/// The `config` of the event, if it is a cache event.
pub(crate) fn config(name: &str) -> Result<Option<u64>> {
    let mut rest = name;
    let Some(cache) = take(&mut rest, CACHES.map(|it| it.0)) else { return Ok(None) };
    let early = take(&mut rest, RESULTS);
    let operation = take(&mut rest, OPERATIONS).unwrap_or(LOAD);
    let result = early.or_else(|| take(&mut rest, RESULTS)).unwrap_or(0);
    if !rest.is_empty() {
        return Ok(None);
    }
    let (names, operations) = CACHES[cache];
    ensure!(
        operations.contains(&operation),
        "there is no event `{name}`: {0} has no {1}; try {0}-loads",
        names[0],
        OPERATIONS[operation][1]
    );
    Ok(Some((cache | operation << 8 | result << 16) as u64))
}

/// Every cache event, under its usual name.
pub(crate) fn names() -> impl Iterator<Item = String> {
    CACHES.into_iter().flat_map(|(names, operations)| {
        operations.iter().flat_map(move |&operation| {
            let (cache, words) = (names[0], OPERATIONS[operation]);
            [format!("{cache}-{}", words[1]), format!("{cache}-{}-misses", words[0])]
        })
    })
}
