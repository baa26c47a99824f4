//! Keeps a spreadsheet from running a cell of CSV as a formula.

/// Whether a cell needs a `'` in front so that a spreadsheet does not run it. A cell that already
/// looks guarded gets one more, which makes [`unguard`] exact.
pub(crate) fn needs_guard(cell: &str) -> bool {
    cell.trim_start_matches('\'').starts_with(['=', '+', '-', '@', '\t', '\r'])
}

/// The cell without the `'` that guarded it.
pub(crate) fn unguard(cell: &str) -> &str {
    cell.strip_prefix('\'').filter(|rest| needs_guard(rest)).unwrap_or(cell)
}
