//! Reads what language runtimes say about the code that they run.
//!
//! [`jit`] reads the perf maps and jitdump files that most JIT compilers can write. [`names`] and
//! [`code`] open any object that a frame can name: they read a JIT's files themselves, and leave
//! all other objects to a [`Finder`].

pub mod jit;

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
