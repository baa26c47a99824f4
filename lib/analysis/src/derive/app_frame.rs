//! Keys of the program's own innermost function: the one that waits, or that wakes another.

use arrow_array::ArrayRef;
use perfpipe_calltree::{ROOT, Stacks};
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, FUNC, LANGUAGE, MODE, STACK, SYM};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::lists::Lists;
use perfpipe_table::view::Text;

use crate::shorten;

/// The objects of the C and C++ libraries, by their names up to the version.
const LIBRARIES: [&str; 17] = [
    "ld",
    "ld-linux",
    "ld-linux-aarch64",
    "ld-linux-x86",
    "ld-musl-aarch64",
    "ld-musl-x86_64",
    "libc",
    "libc++",
    "libc++abi",
    "libdl",
    "libgcc_s",
    "libgomp",
    "libm",
    "libomp",
    "libpthread",
    "librt",
    "libstdc++",
];

/// How the names start that a standard library puts into the program itself: by templates and
/// headers in C++, and by static linking in C, Rust and Go.
const PREFIXES: [&str; 14] = [
    "__",
    "_IO_",
    "pthread_",
    "sem_",
    "std::",
    "core::",
    "alloc::",
    "runtime.",
    "runtime/",
    "sync.",
    "syscall.",
    "internal/",
    "time.",
    "os.",
];

/// The other functions of a static C library in which a thread can block.
const BLOCKING_CALLS: [&str; 24] = [
    "accept",
    "accept4",
    "clock_nanosleep",
    "connect",
    "epoll_pwait",
    "epoll_wait",
    "fdatasync",
    "flock",
    "fsync",
    "nanosleep",
    "pause",
    "poll",
    "ppoll",
    "pselect",
    "read",
    "recv",
    "select",
    "send",
    "sleep",
    "syscall",
    "usleep",
    "wait4",
    "waitpid",
    "write",
];

fn is_library_object(dso: &str) -> bool {
    let version = dso
        .match_indices('-')
        .find(|it| dso[it.0 + 1..].starts_with(|it: char| it.is_ascii_digit()));
    let stem = dso[..version.map_or(dso.len(), |it| it.0)].split('.').next().unwrap_or_default();
    LIBRARIES.contains(&stem) && dso.contains(".so")
        || dso.starts_with("[kernel.")
        || dso.starts_with("[vdso")
}

fn is_library_function(name: &str) -> bool {
    let name = shorten(name);
    // Rust names a method `<Type as Trait>::method`.
    let name = name.trim_start_matches(['<', '&']).trim_start_matches("mut ");
    PREFIXES.iter().any(|it| name.starts_with(it))
        || BLOCKING_CALLS.contains(&name)
        || name.ends_with("@plt")
}

/// How well a frame stands for the program. Of those with the highest rank, the innermost is taken.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Library,
    Native,
    Language,
}

/// The rank of each frame, and the id of its name.
fn candidates(frames: &RecordBatch, strings: &mut Strings) -> Vec<(Rank, u32)> {
    let holds = |name, test: fn(&str) -> bool| {
        let text = Text::new(frames, name);
        let verdicts: Vec<bool> = text.dictionary().map(test).collect();
        move |row| text.key(row).is_some_and(|key| verdicts[key])
    };
    let is_system = holds(MODE, |it| !matches!(it, "user" | "guest_user"));
    let (is_in_library, has_language) = (holds(DSO, is_library_object), holds(LANGUAGE, |_| true));
    let names =
        [SYM, FUNC].map(|it| (Text::new(frames, it).ids(strings), holds(it, is_library_function)));
    let candidate = |row| {
        let named = || names.iter().filter(|(id, _)| id(row) != NONE);
        // The program's own code can be inlined into a library's template, as a thread's lambda is.
        match named().find(|(_, is_library)| has_language(row) || !is_library(row)) {
            Some((id, _)) if has_language(row) => (Rank::Language, id(row)),
            _ if is_system(row) || is_in_library(row) => (Rank::Library, NONE),
            Some((id, _)) => (Rank::Native, id(row)),
            None if named().next().is_some() => (Rank::Library, NONE),
            None => (Rank::Native, NONE),
        }
    };
    (0..frames.num_rows()).map(candidate).collect()
}

/// The key for each row, from that column of stacks. `None` for a table without it. Where the table
/// has a value already, that value stays.
pub(super) fn app_functions(table: &RecordBatch, key: &str, stacks: &str) -> Option<ArrayRef> {
    const NOTHING: (Rank, u32) = (Rank::Library, NONE);
    let (column, mut strings) = (table.column_by_name(stacks)?, Strings::default());
    let better =
        |outer: (Rank, u32), inner: (Rank, u32)| if inner.0 >= outer.0 { inner } else { outer };
    let rows = 0..table.num_rows();
    let found: Vec<u32> = if let Some(lists) = Lists::of(column).filter(|_| stacks != STACK) {
        let frames = candidates(lists.table(), &mut strings);
        let of_row = |row| {
            lists.get(row).iter().rev().map(|&it| frames[it as usize]).fold(NOTHING, better).1
        };
        rows.clone().map(of_row).collect()
    } else {
        let stacks = Stacks::of(column)?;
        let frames = candidates(stacks.frames(), &mut strings);
        let nodes =
            stacks.tree().map(NOTHING, |outer, frame| better(outer, frames[frame as usize]));
        let lacks_stacks = rows.clone().any(|row| stacks.node(row) == ROOT);
        let leaves = if lacks_stacks { candidates(table, &mut strings) } else { Vec::new() };
        let of_row = |row| match stacks.node(row) {
            ROOT => leaves[row].1,
            node => nodes[node as usize].1,
        };
        rows.clone().map(of_row).collect()
    };
    let own = Text::new(table, key).ids(&mut strings);
    Some(strings.column(rows.map(|row| if own(row) == NONE { found[row] } else { own(row) })))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn libraries_are_known_whatever_their_version() {
        let libraries = [
            "libc.so.6",
            "libc-2.31.so",
            "ld-linux-x86-64.so.2",
            "libstdc++.so.6.0.30",
            "ld-2.17.so",
            "libc.musl-x86_64.so.1",
        ];
        assert_eq!(libraries.map(is_library_object), [true; 6]);
        assert_eq!(
            ["libcurl.so.4", "libmagic.so.1", "ld.lld", "ld", "app"].map(is_library_object),
            [false; 5]
        );
    }

    #[test]
    fn what_a_standard_library_puts_into_the_program_is_known() {
        let library = [
            "void std::this_thread::sleep_for<long>(std::chrono::duration<long> const&)",
            "<std::sys::sync::mutex::futex::Mutex>::lock_contended",
            "<&std::fs::File as std::io::Read>::read",
            "__gthread_mutex_lock",
            "runtime.futex",
        ];
        assert_eq!(library.map(is_library_function), [true; 5]);
        let own = [
            "std::string load<int>(int)",
            "read_config",
            "<app::Log as std::io::Write>::write",
            "main.main",
        ];
        assert_eq!(own.map(is_library_function), [false; 4]);
    }
}
