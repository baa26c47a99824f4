//! The table that `pannotate` writes.

mod calls;
mod fields;
mod flow;
mod large;
mod names;
mod objects;
mod sources;
mod weights;

use serde_json::Value;

use crate::support::*;

const X86: &str = "an x86-64 machine";
const IS_X86: bool = cfg!(target_arch = "x86_64");
const SAMPLING_X86: &str = "perf events on x86-64";

/// With `split`, and a recording of it in the file `samples`.
fn sampled(flags: &str) -> Option<Shell> {
    (IS_X86 && can_sample()).then(|| {
        let shell = Shell::with_split("");
        shell.run(&format!("psample -q {flags} -o samples -- ./split 10"));
        shell
    })
}

fn of<'a>(rows: &'a [Value], sym: &str) -> Vec<&'a Value> {
    rows.iter().filter(|row| row["sym"] == sym).collect()
}

/// The values that a column has, without nulls and without repeats in a row.
fn runs<'a>(rows: impl IntoIterator<Item = &'a Value>, column: &str) -> Vec<String> {
    let cells = rows.into_iter().map(|row| &row[column]).filter(|cell| !cell.is_null());
    let mut values: Vec<String> = cells.map(text).collect();
    values.dedup();
    values
}

fn hex(cell: &Value) -> u64 {
    u64::from_str_radix(&text(cell)[2..], 16).unwrap()
}
