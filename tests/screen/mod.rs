//! `pview` in a real pseudo-terminal, whose output an emulator turns into a screen.

mod browsing;
mod listings;
mod live;
mod pty;
mod subcommands;
mod terminal;

use serde_json::{Value, json};

use crate::support::*;

/// Two threads of one command and one of another, with 100 samples in ten seconds.
fn profile() -> Vec<Value> {
    let row = |functions, count: i64, comm: &str, tid: i32, second: i64, dso: &str| {
        let mut row = sample(functions, count, 1000 * count);
        let offset = format!("{:#x}", 0x10 * second);
        let more = json!({
            "comm": comm, "pid": 1, "tid": tid, "time": second * 1_000_000_000, "dso": dso,
            "sym_offset": offset, "ip": format!("{:#x}", 0x7000 + 0x10 * second),
        });
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row["stack"][0]["dso"] = dso.into();
        row
    };
    vec![
        row("main parse copy", 45, "app", 7, 0, "libc.so"),
        row("main print copy", 15, "app", 8, 2, "libc.so"),
        row("main parse", 30, "app", 7, 4, "app"),
        row("start idle", 10, "helper", 9, 10, "app"),
    ]
}
