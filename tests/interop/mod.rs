//! Other tools' formats, in and out.

mod corpus;
mod exports;
mod folded;
mod json;
mod pprof;
mod script;
mod tracers;

use serde_json::{Value, json};

use crate::support::sample;

/// Two threads with times, an inlined function, a frame without a name and a truncated stack.
fn two_threads() -> Vec<Value> {
    let at = |mut row: Value, comm: &str, tid: i32, milliseconds: i64| {
        let more = json!({
            "event": "cpu-clock", "comm": comm, "pid": 7, "tid": tid, "host": "web 1",
            "time": milliseconds * 1_000_000, "stack_truncated": false,
        });
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    };
    let mut rows = vec![
        at(sample("main parse", 1, 3_000_000), "app", 7, 40),
        at(sample("main work tiny", 1, 2_000_000), "app", 7, 10),
        at(sample("main work tiny", 1, 2_000_000), "app", 7, 20),
        at(sample("run <\"é\">", 1, 1_000_000), "pool 1", 8, 15),
        at(sample("deep nameless", 1, 500_000), "pool 1", 8, 25),
    ];
    for row in &mut rows[1..3] {
        row["stack"][0] =
            json!({"dso": "app", "sym": "work", "func": "tiny", "inlined": true, "line": 3});
    }
    rows[4]["stack"][0] = json!({"dso": "libc.so.6", "dso_offset": "0x1234"});
    rows[4]["stack_truncated"] = json!(true);
    rows
}
