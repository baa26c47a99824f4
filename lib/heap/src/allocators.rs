//! Recognises programs that load the library, but take their memory elsewhere.

use std::fs::File;
use std::path::Path;

use object::{Object, ObjectSymbol};

/// A function of each allocator that programs link in under a prefix, as Rust's often do.
const PREFIXED: [(&str, &str); 5] = [
    ("_rjem_malloc", "has its own jemalloc"),
    ("_rjem_mallocx", "has its own jemalloc"),
    ("je_mallocx", "has its own jemalloc"),
    ("mi_malloc_aligned", "has its own mimalloc"),
    ("sn_rust_alloc", "has its own snmalloc"),
];

/// What is wrong with the program at this path, such as `is a Go program`.
pub fn own_allocator(path: &Path) -> Option<&'static str> {
    let file = path.is_file().then(|| File::open(path).ok())??;
    // SAFETY: a program's file cannot be written while it runs, and it ran a moment ago.
    let bytes = unsafe { memmap2::Mmap::map(&file) }.ok()?;
    let elf = object::File::parse(&*bytes).ok()?;
    if elf.section_by_name(".go.buildinfo").is_some() {
        return Some("is a Go program");
    }
    let mut names = elf.symbols().filter(|it| it.is_definition()).filter_map(|it| it.name().ok());
    names.find_map(|name| Some(PREFIXED.iter().find(|it| it.0 == name)?.1))
}
