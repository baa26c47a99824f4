//! A slice of time holds exactly the part of each wait that lies in it.

use serde_json::{Value, json};

use super::*;

/// Waits, and running time with and without a sample, in tenths of a second.
pub fn known_rows() -> Vec<Value> {
    let row = |tid: i32, state: &str, function: &str, (time, period): (i64, i64)| {
        let mut row = sample(&format!("main {function}"), 1, period * 100_000_000);
        let more = json!({"event": "wall", "time": time * 100_000_000, "pid": 1, "tid": tid, "state": state});
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    };
    let mut unsampled = row(2, "running", "copy", (15, 10));
    unsampled["ip"] = Value::Null;
    vec![
        row(1, "blocked", "nap", (5, 30)),
        row(2, "blocked", "lock", (0, 9)),
        row(2, "running", "work", (12, 3)),
        unsampled,
    ]
}

#[test]
fn a_filter_and_an_interval_key_have_the_same_parts() {
    let shell = Shell::with_rows(&known_rows());
    let keys = "time,app_sym";
    let intervals = shell.cells(
        &format!("pagg -k {keys} --time-quantum 1s in | pfilter 'time == 1s'"),
        "app_sym,count,period",
    );
    assert_eq!(intervals, ["nap 0 1000000000", "copy 1 500000000", "work 1 300000000"]);
    let slice = "pfilter 'time >= 1s and time < 2s' in | pagg -k app_sym";
    assert_eq!(shell.cells(slice, "app_sym,count,period"), intervals);
    assert_eq!(
        sum(&shell.rows(&format!("pagg -k {keys} --time-quantum 7ms in")), "period"),
        5_200_000_000
    );
    shell.refuses("pagg -k time --time-quantum 1 in > out", 1, "a longer --time-quantum");
}

#[test]
fn a_test_and_its_opposite_share_out_every_wait() {
    let shell = Shell::with_rows(&known_rows());
    for test in ["time > 1s", "time <= 0.75s or time >= 3s", "time < 2s and period > 2s"] {
        let rows = [test.to_owned(), format!("not ({test})")]
            .map(|it| shell.rows(&format!("pfilter '{it}' in")))
            .concat();
        assert_eq!((sum(&rows, "count"), sum(&rows, "period")), (4, 5_200_000_000), "{test}");
    }
    assert_eq!(
        shell.cells("pfilter 'time < 2s and period > 2s' in", "time,period"),
        ["500000000 1500000000"]
    );
}

#[test]
fn the_rows_of_a_report_are_not_split() {
    let shell = Shell::with_rows(&known_rows());
    let report = "pagg -k time,tid --time-quantum 10s in";
    assert_eq!(
        sum(&shell.rows(&format!("{report} | pfilter 'time < 1s'")), "period"),
        5_200_000_000
    );
    assert_eq!(shell.rows(&format!("{report} | pagg -k time")).len(), 1);
}

#[test]
fn an_open_wait_reaches_a_pipe_and_each_rotated_file_and_counts_once() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let naps = "pfilter 'state == \"blocked\" and period > 10ms'";
    let parts = shell.rows(&format!("psample -q --off-cpu -- sleep 1.5 | {naps}"));
    assert!(parts.len() >= 3 && sum(&parts, "count") == 1, "{parts:?}");
    assert!((1_450..1_900).contains(&(sum(&parts, "period") / 1_000_000)), "{parts:?}");
    shell.run("psample -q --wall --rotate 1 -o spool -- sleep 2.5");
    let second = sum(&shell.rows("pagg -k '' $(ls spool/* | sed -n 2p)"), "period") / 1_000_000;
    assert!((600..1400).contains(&second), "{second}");
}
