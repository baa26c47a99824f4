//! Builds objects from source, and checks the crate's answers against binutils and LLVM.

/// Ends a test early, and says why, unless every tool is installed.
macro_rules! require {
    ($($tool:expr),+) => {
        $(if !$crate::support::is_installed($tool) {
            return $crate::support::skip($tool);
        })+
    };
}

mod agreement;
mod cache;
mod damage;
mod debug_files;
mod debuginfod;
mod identity;
mod kernel;
mod languages;
mod linking;
mod plt;
mod support;
mod symbols;
