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

/// What is wrong with the program at this path, such as `is a Go program`. `hides_malloc` tells that the
/// address of `malloc` was not the library's.
pub fn own_allocator(path: &Path, hides_malloc: bool) -> Option<&'static str> {
    let file = path.is_file().then(|| File::open(path).ok()).flatten();
    // SAFETY: a program's file cannot be written while it runs, and it ran a moment ago.
    let bytes = file.and_then(|file| unsafe { memmap2::Mmap::map(&file) }.ok());
    let elf = bytes.as_deref().and_then(|it| object::File::parse(it).ok());
    // In a program at a fixed address, that of an imported function can be its PLT entry.
    let mut imported =
        elf.iter().flat_map(|it| it.dynamic_symbols()).filter(|it| it.is_undefined());
    if hides_malloc && !imported.any(|it| it.address() != 0 && it.name() == Ok("malloc")) {
        return Some("has its own malloc");
    }
    let elf = elf.as_ref()?;
    if elf.section_by_name(".go.buildinfo").is_some() {
        return Some("is a Go program");
    }
    let mut names = elf.symbols().filter(|it| it.is_definition()).filter_map(|it| it.name().ok());
    names.find_map(|name| Some(PREFIXED.iter().find(|it| it.0 == name)?.1))
}
