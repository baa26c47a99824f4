//! `pfilter --set`, arithmetic in tests, and `pdiff --per`.

use serde_json::json;

use crate::support::*;

fn table() -> Shell {
    let shell = Shell::new();
    shell.write("in", "sym,count,bytes\nserde::de::read,3,1500\nApp::run,2,\nmain,1,10\n");
    shell
}

#[test]
fn a_new_column_is_a_key_like_any_other() {
    let (shell, set) = (table(), r#"--set crate='extract(sym, "^(\w+)::")'"#);
    assert_eq!(
        shell.cells(&format!("pfilter {set} in | pagg -k crate"), "crate,count"),
        ["serde 3", "App 2", "null 1"]
    );
    let team =
        r#"--set team='if(crate in ("serde", "tokio"), "others", coalesce(lower(crate), "ours"))'"#;
    assert_eq!(
        shell.cells(&format!("pfilter {set} {team} 'team != \"app\"' in"), "team"),
        ["others", "ours"]
    );
    for (value, expected) in [
        ("1 + bytes * 2", "3001 null 21"),
        ("(bytes - 10) / (count - 1)", "745.0 null null"),
        ("bytes > 100 or count == 2", "true true false"),
        (r#"concat(count, ":", replace(sym, "::.*", ""))"#, "3:serde 2:App 1:main"),
        (r#""web""#, "web web web"),
    ] {
        assert_eq!(
            shell.cells(&format!("pfilter --set new='{value}' in"), "new").join(" "),
            expected,
            "{value}"
        );
    }
    for test in [
        "bytes / count > 100",
        "(bytes + 1) * 2 > 100",
        "count * 100 < bytes",
        "bytes > 2 * 50",
        "((count)) == 3",
    ] {
        assert_eq!(shell.cells(&format!("pfilter '{test}' in"), "count"), ["3"], "{test}");
    }
}

#[test]
fn a_wrong_value_is_explained() {
    for (set, status, words) in [
        ("new", 2, "NAME=EXPRESSION"),
        ("sym=1", 2, "a column `sym` of its own"),
        ("new=upper(sym)", 2, "no function `upper`, only extract"),
        ("new=extract(sym)", 2, "expected extract(TEXT"),
        ("new=sym + 1", 2, "concat(A, B) joins text"),
        ("new=", 2, "expected a key"),
    ] {
        table().refuses(&format!("pfilter --set '{set}' in > out"), status, words);
    }
}

#[test]
fn a_tag_keeps_its_text_under_a_name_that_has_gained_a_meaning() {
    let shell =
        Shell::with_rows(&[json!({"sym": "a", "run": "first", "size": "large", "latency": 0.5})]);
    shell.run("pfilter '' in -o stored.arrow && pfilter '' stored.arrow -o stored.parquet");
    assert_eq!(
        shell.cells("pagg -k run,size,latency stored.parquet", "run,size,latency"),
        ["first large 0.5"]
    );
}

#[test]
fn twice_the_work_in_the_same_time_is_half_the_cost() {
    let shell = Shell::new();
    for (file, requests) in [("before", 100), ("after", 200)] {
        let rows = format!(
            "cpu-clock,serve,1000000,{requests}\n./app:handle,handle,{requests},{requests}\n"
        );
        shell.write(file, format!("event,sym,period,requests\n{rows}"));
    }
    for per in ["./app:handle", "requests"] {
        let rows = shell.cells(
            &format!("pdiff -k sym --per {per} before after | pfilter 'sym == \"serve\"'"),
            "before_period,after_period,delta",
        );
        assert_eq!(rows, ["10000 5000 -50.0"]);
    }
    shell.refuses(
        "pdiff -k sym --per ./app:handle --fail-above 5 after before > out",
        1,
        "grew by 100.00 points",
    );
    shell.refuses("pdiff -k sym --per jobs before after > out", 1, "--tag jobs=NUMBER");
    shell.refuses("pdiff -k sym --per period before after > out", 1, "one value for each run");
}

#[test]
fn a_missing_file_and_a_function_as_a_key_are_named() {
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    shell.refuses("pfilter --hide x nosuch.arrow", 1, "nosuch.arrow: ");
    shell.refuses("pagg -k 'lower(sym)' in", 2, "pfilter --set");
}

#[test]
fn a_cost_of_less_than_one_per_unit_is_not_rounded_away() {
    let shell = Shell::new();
    shell.write("before", "event,sym,period,jobs\nfaults,f,2000,10000\n");
    shell.write("after", "event,sym,period,jobs\nfaults,f,3200,10000\n");
    let diff = "pdiff -k sym --per jobs before after";
    assert_eq!(
        shell.cells(diff, "event,before_period,after_period"),
        ["faults:x100000 20000 32000"]
    );
    assert!(shell.out(&format!("{diff} | prender")).contains("Change: +60.00%"));
}

#[test]
fn children_by_an_added_key_are_explained() {
    let shell = Shell::with_rows(&[sample("main work", 1, 1)]);
    let line = "pfilter --set name='lower(sym)' in | pagg --children -k name";
    assert!(shell.run(&format!("{line} > out")).stderr.contains("--focus"));
    assert!(!shell.run(&format!("{line},sym > out")).stderr.contains("--focus"));
}

#[test]
fn waits_are_cut_at_times_that_are_computed() {
    let shell = Shell::new();
    shell.write("in", "event,state,time,count,period\noff-cpu,blocked,0,1,500000000\n");
    for test in [
        "time >= 100ms + 100ms and time < 2 * 200ms",
        "time - 200ms >= 0 and 400ms - time > 0",
        "time / 1000000 >= 200 and time / 1000000 < 400",
    ] {
        assert_eq!(
            shell.cells(&format!("pfilter '{test}' in"), "time,period"),
            ["200000000 200000000"]
        );
    }
    let phases =
        shell.cells("pfilter --set 'is_early=if(time < 200ms, 1, 0)' in", "is_early,period");
    assert_eq!(phases, ["1 200000000", "0 300000000"]);
}

#[test]
fn a_leak_that_is_gone_passes_the_gate_and_a_new_one_fails_it() {
    let shell = Shell::new();
    shell.write("clean", "event,sym,period\nalloc_space,f,1000\n");
    shell.write("leaky", "event,sym,period\nalloc_space,f,1000\ninuse_space,f,1000\n");
    shell.run("pdiff -k sym --fail-above 5 leaky clean > out");
    shell.refuses(
        "pdiff -q -k sym --fail-above 5 clean leaky > out",
        1,
        "inuse_space` grew from 0",
    );
}
