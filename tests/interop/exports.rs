//! What speedscope and the Firefox Profiler make of our files.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::two_threads;
use crate::support::*;

fn json_of(shell: &Shell, line: &str) -> Value {
    serde_json::from_str(&shell.out(line)).unwrap()
}

#[test]
fn speedscope_gets_each_thread_in_the_order_of_time() {
    let shell = Shell::with_rows(&two_threads());
    let file = json_of(&shell, "prender in -o a.speedscope.json && cat a.speedscope.json");
    let name = |id: &Value| text(&file["shared"]["frames"][id.as_u64().unwrap() as usize]["name"]);
    let stack = |it: &Value| it.as_array().unwrap().iter().map(name).collect::<Vec<_>>().join(";");
    let stacks =
        |it: &Value| it["samples"].as_array().unwrap().iter().map(stack).collect::<Vec<_>>();
    let [app, pool] = file["profiles"].as_array().unwrap().as_slice() else { panic!("{file}") };
    assert_eq!(stacks(app), ["main;work;tiny", "main;work;tiny", "main;parse"]);
    assert_eq!(app["weights"], json!([2_000_000, 2_000_000, 3_000_000]));
    assert_eq!(stacks(pool), ["run;<\"é\">", "[truncated];deep;[libc.so.6]"]);
    assert_eq!(pool["name"], "pool 1 7/8 (cpu-clock)");
}

#[test]
fn speedscope_opens_it() {
    need!(works("command -v speedscope"), "speedscope from npm");
    need!(
        works("command -v chromium && python3 -c 'import jsonschema, playwright'"),
        "Chromium, and Python's jsonschema and playwright"
    );
    let shell = Shell::with_rows(&two_threads());
    let seen =
        shell.out("prender --to speedscope in > a.json && python3 $F/open_speedscope.py a.json");
    assert_eq!(
        body(&seen),
        [
            "3.00ms (43%) 3.00ms (43%) parse",
            "4.00ms (57%) 0.00ns (<0.01%) work",
            "4.00ms (57%) 4.00ms (57%) tiny",
            "7.00ms (100%) 0.00ns (<0.01%) main",
        ]
    );
}

#[test]
fn the_firefox_profiler_finds_threads_stacks_and_times() {
    need!(works("profiler-cli --version"), "@firefox-devtools/profiler-cli from npm");
    let shell = Shell::with_rows(&two_threads());
    shell.run(
        "prender in -o a.firefox.json || exit
         export PROFILER_CLI_SESSION_DIR=$PWD/session PROFILER_CLI_NO_SYMBOLICATE=1
         trap 'profiler-cli stop --all' EXIT
         # It gives its daemon half a second to start, which a busy machine can miss.
         for _ in 1 2 3 4 5 6; do profiler-cli load a.firefox.json && break; sleep 1; done
         profiler-cli profile info --json > info &&
         profiler-cli thread functions --thread t-0 --json > all &&
         profiler-cli zoom push 0.025,0.035 &&
         profiler-cli thread functions --thread t-0 --json > late",
    );
    let info = json_of(&shell, "cat info");
    let threads = info["processes"][0]["threads"].as_array().unwrap().iter();
    let threads: Vec<_> =
        threads.map(|it| format!("{} {}", text(&it["tid"]), text(&it["name"]))).collect();
    assert_eq!(threads, ["7 app", "8 pool 1"]);
    let functions = |file: &str| {
        let functions = json_of(&shell, &format!("cat {file}"))["functions"].take();
        let describe = |it: &Value| {
            format!("{} {}/{}", text(&it["name"]), it["selfSamples"], it["totalSamples"])
        };
        let mut functions: Vec<String> =
            functions.as_array().unwrap().iter().map(describe).collect();
        functions.sort();
        functions
    };
    // A sample weighs its period, in units of 0.5 ms, which is the periods' common divisor.
    assert_eq!(functions("all"), ["main 0/14", "parse 6/6", "tiny 8/8", "work 0/8"]);
    assert_eq!(functions("late"), ["main 0/6", "parse 6/6"]);
}

#[test]
fn events_stay_apart_and_one_can_be_chosen() {
    let mut rows = two_threads();
    rows[0]["event"] = json!("page-faults:u");
    let shell = Shell::with_rows(&rows);
    let count = |line: &str, list: &str| json_of(&shell, line)[list].as_array().unwrap().len();
    assert_eq!(count("prender --to speedscope in", "profiles"), 3);
    assert_eq!(count("prender --to firefox in", "threads"), 3);
    assert_eq!(count("prender --to firefox -e page-faults in", "threads"), 1);
    let again = "prender --to pprof in | pimport | pfold -e page-faults";
    assert_eq!(shell.out(again), "app;main;parse 3000000\n");
    shell.refuses("prender -q --to pprof -e cycles in", 1, "no samples of event `cycles`");
}

#[test]
fn threads_of_other_hosts_and_recordings_stay_apart() {
    let names = |origins: &[(&str, &str)]| {
        let row = |(period, (host, started)): (i64, &(&str, &str))| {
            json!({
                "event": "cycles", "period": 9 - period, "comm": "app", "pid": 7, "tid": 7,
                "ip": 1, "sym": "f", "host": host, "started": format!("{started}T00:00:00Z"),
            })
        };
        let shell = Shell::with_rows(&(0..).zip(origins).map(row).collect::<Vec<_>>());
        let each = |medium: &str, list: &str, field: &str| -> Vec<String> {
            let file = json_of(&shell, &format!("prender --to {medium} in"));
            file[list].as_array().unwrap().iter().map(|it| text(&it[field])).collect()
        };
        let profiles = each("speedscope", "profiles", "name");
        let pids = BTreeSet::from_iter(each("firefox", "threads", "pid"));
        assert_eq!(pids.len(), profiles.len());
        let tracks = each("firefox", "threads", "processName");
        let bare = profiles.iter().map(|it| it.replace(" 7/7", "").replace(" (cycles)", ""));
        assert_eq!(tracks, bare.collect::<Vec<_>>());
        tracks
    };
    assert_eq!(names(&[("a", "2026-01-01"), ("a", "2026-01-01")]), ["app"]);
    assert_eq!(names(&[("a", "2026-01-01"), ("b", "2026-01-01")]), ["app on a", "app on b"]);
    assert_eq!(names(&[("a", "2026-01-01"), ("b", "2026-01-02")]), ["app on a", "app on b"]);
    assert_eq!(
        names(&[("a", "2026-01-01"), ("a", "2026-01-02")]),
        ["app from 2026-01-01T00:00:00Z", "app from 2026-01-02T00:00:00Z"]
    );
}

#[test]
fn a_summary_whose_sums_are_called_time_is_refused() {
    let shell = Shell::new();
    shell.write("in", "sym,time\na,30\nb,12\n");
    for format in ["pprof", "speedscope", "firefox"] {
        shell.refuses(&format!("prender --to {format} in"), 1, "if `time` is their weight");
    }
}
