//! The keys `user_sym` and `user_dso`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

/// Stacks are leaf first. A frame is its mode, its object and its name, with `-` for a null.
fn worked_example() -> Shell {
    let frame = |text: &str| {
        let words: Vec<_> = text.split(' ').map(|it| Some(it).filter(|&it| it != "-")).collect();
        let func = words.get(3).unwrap_or(&words[2]);
        json!({"mode": words[0], "dso": words[1], "sym": words[2], "func": func, "inlined": words.len() > 3})
    };
    let row = |(frames, period): (&str, i64)| {
        let stack: Vec<Value> = frames.split(", ").map(frame).collect();
        let mut row = stack[0].clone();
        (row["event"], row["period"]) = ("cycles".into(), period.into());
        row["stack"] = if stack.len() > 1 { stack.into() } else { Value::Null };
        row
    };
    let rows = [
        (
            "kernel linux clear, kernel linux fault, user app fill tiny, user app fill, user app main",
            1,
        ),
        ("user app fill tiny, user app fill, user app main", 2),
        ("user app fill", 4),
        ("kernel ext4 sync, user libc write, user app main", 8),
        ("kernel linux fault, user libc -, user app main", 16),
        ("kernel linux idle, kernel linux start", 32),
        ("kernel linux idle", 64),
        ("guest linux fault, guest_user vm inside(int)", 128),
    ];
    Shell::with_rows(&rows.map(row))
}

fn periods(rows: &[Value]) -> BTreeMap<String, i64> {
    let mut periods = BTreeMap::new();
    for row in rows {
        let key = format!("{} {}", text(&row["user_dso"]), text(&row["user_sym"]));
        *periods.entry(key).or_default() += row["period"].as_i64().unwrap();
    }
    periods
}

#[test]
fn the_innermost_user_frame_is_found_by_every_route() {
    let shell = worked_example();
    let expected = [
        ("app fill", 7),
        ("libc write", 8),
        ("libc null", 16),
        ("null null", 96),
        ("vm inside(int)", 128),
    ];
    let expected = BTreeMap::from(expected.map(|(key, period)| (key.to_owned(), period)));
    for route in [
        "cat in",
        "pfilter '' in --to parquet",
        "pfilter '' in --to csv",
        "pfilter --columns user_sym,user_dso '' in",
        "pagg -k user_sym,user_dso,sym --children in",
        "pagg -k user_sym,user_dso -g in",
        "pagg -k mode,dso,sym -g in",
    ] {
        let rows = shell.rows(&format!("{route} | pagg -k user_dso,user_sym"));
        assert_eq!(periods(&rows), expected, "{route}");
    }
}

#[test]
fn they_are_keys_in_every_stage() {
    let shell = worked_example();
    let report = shell.out("pagg -k user_sym in | prender");
    assert!(report.contains("User Symbol") && body(&report)[0] == "50.20% inside", "{report}");
    assert_eq!(
        shell.out("pfilter 'user_dso == \"libc\"' in --to parquet | pfold -k user_sym"),
        "[unknown];main;[libc];fault 16\nwrite;main;write;sync 8\n"
    );
    let rows = shell.rows("pfilter --hide write '' in | pfilter 'user_sym == \"main\"'");
    assert_eq!(sum(&rows, "period"), 8);
    // The number of a JIT's process differs in every run.
    shell.run("sed 's/\"app\"/\"[JIT] tid 1\"/g' in > before; sed 's/\"app\"/\"[JIT] tid 2\"/g; 1p' in > after");
    for sides in ["before after", "<(pagg -k user_dso before) <(pagg -k user_dso after)"] {
        let row = &shell.rows(&format!("pdiff -k user_dso {sides}"))[0];
        let cells = json!([row["user_dso"], row["before_period"], row["after_period"]]);
        assert_eq!(cells, json!(["[JIT]", 7, 8]), "{sides}");
    }
}

#[test]
fn a_kernel_function_is_never_taken_for_the_users() {
    let shell = worked_example();
    shell.refuses("pfilter --columns mode,sym '' in | pagg -k user_sym", 1, "psample -g");
    let ran = shell.run("pfilter --columns sym,stack.sym '' in | pagg -k user_sym --to jsonl");
    assert_eq!(
        parse(&ran.stdout).iter().map(|it| &it["user_sym"]).collect::<Vec<_>>(),
        [&Value::Null]
    );
    assert!(ran.stderr.contains("lack `mode`"), "{ran:?}");
    let folded = "echo 'main;save;sync_[k] 3' | pimport";
    assert_eq!(shell.shares(folded, "user_sym").of("save"), 100.0);
}

#[test]
fn waits_and_faults_agree_with_the_stacks_that_perf_prints() {
    let shell = Shell::new();
    shell.build("cc -O1 -fno-omit-frame-pointer -o pages $F/pages.c");
    let record = "perf record -g -c 1 -e page-faults -e context-switches -o data -- ./pages";
    need!(is_root() && has_perf(), "root and perf");
    shell.run(record);
    let mut theirs = BTreeMap::<String, i64>::new();
    for sample in shell.out("perf script -i data -F ip,sym,dso").split_terminator("\n\n") {
        // The kernel has the upper half of the addresses.
        let mut frames = sample.lines().map(|line| line.split_whitespace().collect::<Vec<_>>());
        let user =
            frames.find(|it| !it.is_empty() && u64::from_str_radix(it[0], 16).unwrap() >> 63 == 0);
        let key = user.map_or("null".to_owned(), |words| {
            let dso = words.last().unwrap().trim_matches(['(', ')']).rsplit('/').next().unwrap();
            if dso == "pages" { words[1] } else { dso }.replace("[unknown]", "null")
        });
        *theirs.entry(key).or_default() += 1;
    }
    let mut ours = BTreeMap::<String, i64>::new();
    for row in shell.rows("pimport data | psym | pagg -k user_dso,user_sym") {
        // perf chooses other aliases of libc's functions.
        let key = if row["user_dso"] == "pages" { "user_sym" } else { "user_dso" };
        *ours.entry(text(&row[key])).or_default() += row["count"].as_i64().unwrap();
    }
    assert_eq!(ours, theirs);
    assert!(ours["touch"] >= 5000 && ours["libc.so.6"] >= 500, "{ours:?}");
}
