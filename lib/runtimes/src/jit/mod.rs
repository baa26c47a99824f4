//! Names for generated code, from the perf maps and jitdump files that runtimes write.

mod code;
mod jitdump;
mod open;
mod perf_map;
mod symbols;

pub use code::JitCode;
pub use open::{is_stale, open_trusted};
pub(crate) use open::{open_code, open_names};
pub use perfpipe_binary::JitSymbol;
