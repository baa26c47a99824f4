//! Event syntax, and events of every kind, live.

mod cgroups;
mod counting;
mod hardware;
mod oracle;
mod pmus;
mod syntax;
mod tracing;
pub mod waiting;

use serde_json::Value;

use crate::support::*;

/// With `happenings`, whose counts and times are known.
pub fn happenings() -> Shell {
    let shell = Shell::new();
    shell.build("cc -O1 -g -fno-omit-frame-pointer -no-pie -pthread -o happenings $F/happenings.c");
    shell
}

const TRACEFS: &str = "root, and a way to mount tracefs";

/// The line, run where tracefs is mounted and no other process sees that.
pub fn with_tracefs(line: &str) -> String {
    apart(&format!(
        "mountpoint -q /sys/kernel/tracing || mount -t tracefs nodev /sys/kernel/tracing || exit
         {line}"
    ))
}

fn without_tracefs(line: &str) -> String {
    apart(&format!("umount -qal -t tracefs,debugfs; {line}"))
}

fn apart(line: &str) -> String {
    format!("unshare -m bash -o pipefail -c '{}'", line.replace('\'', r"'\''"))
}

fn can_trace() -> bool {
    can_sample() && works(&with_tracefs("test -d /sys/kernel/tracing/events/syscalls"))
}

/// Whether a PMU of cores exists. Not psample's own verdict.
fn has_counters() -> bool {
    works("cd /sys/bus/event_source/devices; test -d cpu || ls */cpus")
}

/// The sum of a column over the rows in which each key has its value.
pub fn total(rows: &[Value], column: &str, keys: &[(&str, &str)]) -> i64 {
    let holds = |row: &&Value| keys.iter().all(|(key, value)| text(&row[key]) == *value);
    rows.iter().filter(holds).map(|row| row[column].as_i64().unwrap()).sum()
}
