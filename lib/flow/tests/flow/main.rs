//! Builds code from source, and checks the crate's answers against known ones and against objdump.

/// Ends a test early, and says why, unless every tool is installed.
macro_rules! require {
    ($($tool:expr),+) => {
        $(if !$crate::support::is_installed($tool) {
            return $crate::support::skip($tool);
        })+
    };
}

mod answers;
mod arm;
mod compiled;
mod elf;
mod libraries;
mod random;
mod support;
mod text;
