//! The faults that `docs/faults.md` lists, and the limits that it states.

mod damage;
mod limits;
mod machine;
mod names;
mod objects;
mod parsers;
mod paths;
mod recorder;

use crate::support::*;

/// What follows gets 1 GiB of address space and 60 s of processor time. Each further arena would
/// reserve 64 MiB, so that the cap would depend on the number of cores.
const CAPPED: &str = "ulimit -v 1048576 -t 60 -c 0; export MALLOC_ARENA_MAX=1;";

const PYARROW: &str = "pyarrow";

fn has_pyarrow() -> bool {
    works("python3 -c 'import pyarrow'")
}

/// With `crowd`, whose page faults are known exactly.
fn with_crowd() -> Shell {
    let shell = Shell::new();
    shell.build(BUILD_CROWD);
    shell
}

/// A sample for each page fault.
const EVERY_FAULT: &str = "psample -e page-faults:u -c 1";

/// The samples in one function, and the distinct values that a key has among them.
#[track_caller]
fn tally(shell: &Shell, file: &str, function: &str, key: &str) -> (i64, i64) {
    let keep =
        format!("pfilter 'comm == \"crowd\" and dso == \"crowd\" and sym == \"{function}\"'");
    let rows = shell.rows(&format!("psym -q {file} | {keep} | pagg -k sym --distinct {key}"));
    let rows: Vec<_> = rows.into_iter().filter(|row| row["count"] != 0).collect();
    (sum(&rows, "count"), sum(&rows, &format!("distinct_{key}")))
}

/// Fails if a stage gave up for a reason of its own, and not the input's.
#[track_caller]
fn assert_no_breakdown(stderr: &str) {
    for words in ["a fault in perfpipe", "panicked", "out of memory", "overflowed"] {
        assert!(!stderr.contains(words), "{stderr}");
    }
}

/// The same numbers in every run.
struct Random(u64);

impl Random {
    fn below(&mut self, limit: usize) -> usize {
        self.0 = self.0.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (self.0 >> 33) as usize % limit.max(1)
    }
}

/// A line that prints where a function is in its file, as a `dso_offset`.
fn offset_of(program: &str, function: &str) -> String {
    format!("objdump -dF {program} | sed -n 's/.*<{function}> (File Offset: \\(.*\\)):$/\\1/p'")
}
