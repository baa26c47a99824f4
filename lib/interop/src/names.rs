//! Names that imports and exports agree on.

/// The event that counts samples, by the convention of Go's profiles.
pub(crate) const SAMPLES: &str = "samples";

/// The root of a truncated stack, in formats that have no other way to mark one.
pub(crate) const TRUNCATED: &str = "[truncated]";
