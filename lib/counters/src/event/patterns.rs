//! Matches names against patterns, and against near misses.

use std::ffi::CString;

/// Whether a shell's pattern matches all of the name.
pub(crate) fn matches_glob(pattern: &str, name: &str) -> bool {
    let (Ok(pattern), Ok(name)) = (CString::new(pattern), CString::new(name)) else { return false };
    // SAFETY: both strings end in a NUL.
    unsafe { libc::fnmatch(pattern.as_ptr(), name.as_ptr(), 0) == 0 }
}

/// Asks whether the nearest names were meant: those a few edits away, or else those that contain
/// it.
pub(crate) fn suggestion(name: &str, known: impl IntoIterator<Item = String>) -> Option<String> {
    let name = name.to_lowercase();
    let most = (name.len() / 3).clamp(1, 3);
    let distance = |known: &str| {
        let known = known.to_lowercase();
        let is_close = known.len().abs_diff(name.len()) <= most;
        let edits = is_close.then(|| strsim::osa_distance(&known, &name)).filter(|&it| it <= most);
        edits.or_else(|| (name.len() >= 4 && known.contains(&name)).then_some(most + 1))
    };
    let mut near: Vec<_> = known.into_iter().filter_map(|it| Some((distance(&it)?, it))).collect();
    near.sort_by_key(|(distance, name)| (*distance, name.len()));
    near.dedup();
    let least = near.first()?.0;
    let best = near.iter().take_while(|it| it.0 == least).take(3).map(|it| format!("`{}`", it.1));
    Some(format!("did you mean {}?", best.collect::<Vec<_>>().join(" or ")))
}
