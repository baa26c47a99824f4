//! Data addresses, branches, groups, tracepoints and waits, from recordings.
