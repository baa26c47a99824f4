//! Reads what language runtimes say about the code that they run.
//!
//! Each runtime has a module, and a line in the list of `discovery.rs`. [`recognize`] tells from an
//! executable or a library whether it holds one, and a [`Runtime`] then serves each process that
//! has loaded it.
//!
//! [`jit`] reads the perf maps and jitdump files that most JIT compilers can write. [`names`] and
//! [`code`] open any object that a frame can name: they read a JIT's files themselves, and leave
//! all other objects to a [`Finder`].

mod bpf;
mod discovery;
mod dotnet;
mod frame;
mod hotspot;
pub mod jit;
mod leftovers;
mod memory;
mod node;
mod python;
mod runtime;
mod shared;
mod unsupported;

pub use bpf::Capturer;
pub use discovery::{environment, may_hold_runtime, recognize};
pub use frame::{Frame, Function, NativeFrame, SourceFrame};
pub use runtime::{Library, Occasion, Process, Runtime, Sample, Stack, Stepped};
pub use shared::Shared;

use perfpipe_binary::{Detail, Finder, Miss, Names, ObjectCode, ObjectId, ObjectKind};

/// Like [`Finder::names`], and also for JIT code.
pub fn names(finder: &Finder, id: &ObjectId, detail: Detail) -> Result<Names, Miss> {
    match id.kind() {
        ObjectKind::Jit => jit::open_names(finder.search(), id),
        _ => finder.names(id, detail),
    }
}

/// Like [`Finder::code`], and also for JIT code.
pub fn code(finder: &Finder, id: &ObjectId) -> Result<ObjectCode, Miss> {
    match id.kind() {
        ObjectKind::Jit => jit::open_code(finder.search(), id),
        _ => finder.code(id),
    }
}
