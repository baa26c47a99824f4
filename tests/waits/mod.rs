//! What a program waits for, who ends its waits, and which work holds up the whole.

mod latency;
mod processes;
pub mod slices;
mod stacks;
mod wakers;

use crate::support::*;

const KERNEL: &str = "root, to sample context switches";

fn with_waits(flags: &str) -> Shell {
    let shell = Shell::new();
    shell.build(&format!("cc -g -w -pthread {flags} -o waits $F/waits.c"));
    shell
}

/// The milliseconds of each line of the line's report, by its keys with a space between them.
fn milliseconds(shell: &Shell, line: &str, keys: &str) -> Shares {
    let rows = shell.rows(&format!("{line} | pagg -k {keys}"));
    let periods = rows.iter().map(|row| row["period"].as_f64().unwrap() / 1e6);
    Shares(cells(&rows, keys).into_iter().zip(periods).collect())
}
