//! Each parser as a function of bytes, with inputs to start from. An error is a fine answer; a
//! panic, a hang or a failed assertion is a finding.

mod code;
mod profiles;
mod records;
mod words;

use std::fs::File;
use std::os::fd::AsRawFd;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use anyhow::Result;
use rustix::fs::{MemfdFlags, memfd_create};

pub use self::code::{ELF, FLOW_GRAPH, JITDUMP, PERF_MAP};
pub use self::profiles::{
    BCC, BPFTRACE, CPUPROFILE, DTRACE, FOLDED, PERF_SCRIPT, PMCSTAT, PPROF, SPEEDSCOPE, TEXT_TABLE,
};
pub use self::records::{PERF_DATA, SIMPLEPERF, TRACEPOINT_FORMAT};
pub use self::words::{EVENT, EXPRESSION};

pub struct Parser {
    pub name: &'static str,
    pub read: fn(&[u8]) -> Result<()>,
    /// Inputs that `read` accepts.
    pub seeds: fn() -> Vec<Vec<u8>>,
}

/// A file in memory, and a path that opens it for as long as it is held.
fn file_of(bytes: &[u8]) -> (File, PathBuf) {
    let file = File::from(memfd_create("input", MemfdFlags::CLOEXEC).unwrap());
    file.write_all_at(bytes, 0).unwrap();
    let path = format!("/proc/self/fd/{}", file.as_raw_fd());
    (file, path.into())
}

fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|&seed| seed.into()).collect()
}

/// The file `out` that each shell line makes, if the machine has its tools. `$F` is the folder of
/// the tests' fixtures.
fn made_by(lines: &[&str]) -> Vec<Vec<u8>> {
    let make = |line: &&str| {
        let script =
            format!("d=$(mktemp -d); trap 'rm -r $d' EXIT; cd $d && ({line}) >&2 && cat out");
        let fixtures = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures");
        let mut shell = Command::new("sh");
        let output = shell.args(["-c", &script]).env("F", fixtures).stdin(Stdio::null()).output();
        output.ok().filter(|it| it.status.success()).map(|it| it.stdout)
    };
    lines.iter().filter_map(make).collect()
}

fn words(numbers: &[u64]) -> Vec<u8> {
    numbers.iter().flat_map(|number| number.to_le_bytes()).collect()
}
