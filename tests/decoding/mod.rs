//! Data addresses, branches, groups, tracepoints and waits, from recordings.

mod branches;
mod data;
mod labels;
mod long_runs;
pub mod recording;
mod tracepoints;
mod waiting;

use serde_json::Value;

use crate::events::with_tracefs;
use crate::support::*;

const CORPUS: &str = "perf and PERFPIPE_CORPUS, the folder of public recordings";
const TRACEFS: &str = "perf, and the right to mount tracefs";

/// The quoted path of a public recording, if perf is there to read it too.
fn public(name: &str) -> Option<String> {
    let corpus = std::fs::canonicalize(std::env::var_os("PERFPIPE_CORPUS")?).unwrap();
    works("perf --version").then(|| format!("'{}/perf-data/{name}.data'", corpus.display()))
}

fn sorted<T: Ord>(mut items: Vec<T>) -> Vec<T> {
    items.sort();
    items
}
