//! Finds runtimes among the files that a process has mapped.

use std::ffi::OsString;

use perfpipe_binary::{Machine, Program};

use crate::runtime::Library;
use crate::{dotnet, hotspot, node, python};

type Recognize = fn(&Program) -> Option<Library>;

/// For each runtime, how the name of its shared library begins, and how to recognize its file.
const RUNTIMES: [(&str, Recognize); 4] = [
    ("libpython", python::recognize),
    ("libjvm.", hotspot::recognize),
    ("libnode.", node::recognize),
    ("libcoreclr.", dotnet::recognize),
];

/// Whether a file of this name is worth a look. Any executable can have a runtime linked in.
pub fn may_hold_runtime(name: &str) -> bool {
    !name.contains(".so") || RUNTIMES.iter().any(|runtime| name.starts_with(runtime.0))
}

/// The runtime that the file holds.
pub fn recognize(program: &Program) -> Option<Library> {
    let is_64_bit = matches!(program.machine(), Machine::X86_64 | Machine::Aarch64);
    RUNTIMES.iter().filter(|_| is_64_bit).find_map(|runtime| runtime.1(program))
}

/// The variables that a launched command needs for its runtimes to name their code.
pub fn environment(command: &[OsString]) -> Vec<(&'static str, OsString)> {
    node::environment(command)
}
