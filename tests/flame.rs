//! Folded stacks and flame graphs.

use serde_json::json;

use crate::support::*;

fn mixed() -> Shell {
    let stack = json!([
        {"mode": "kernel", "dso": "[kernel.kallsyms]", "func": "do_syscall_64"},
        {"mode": "user", "dso": "libz.so"},
        {"mode": "user", "dso": "[JIT] tid 7", "func": "a;b 12"},
        {"mode": "user", "dso": "app", "sym": "main", "func": "tiny<int>(int)", "inlined": true},
        {"mode": "user", "dso": "app", "sym": "main", "func": "main"},
    ]);
    Shell::with_rows(&[
        json!({"event": "cycles:u", "count": 2, "period": 60, "ip": "0x1", "comm": "my app", "tid": 7, "stack": stack}),
        json!({"event": "cycles:u", "period": 30, "comm": "my app", "tid": 8, "sym": "</title><script>alert(1)</script>&"}),
        json!({"event": "cycles:u", "period": 10, "comm": "my app", "tid": 8, "stack": [{"func": "cut"}], "stack_truncated": true}),
    ])
}

#[test]
fn folded_text() {
    let shell = mixed();
    let expected = "\
my app;</title><script>alert(1)</script>& 30
my app;[truncated];cut 10
my app;main;tiny<int>(int);a:b_12;[libz.so];do_syscall_64 60
";
    assert_eq!(shell.out("pfold in"), expected);
    assert_eq!(shell.out("pagg -k comm,sym -g --children in | pfold"), expected);
    let marked = shell.out("pfold --all --short-names --value count -k tid,comm in");
    let first = "7;my app;main;tiny_[i];a:b 12_[j];[libz.so];do_syscall_64_[k] 2";
    assert_eq!(marked.lines().next(), Some(first));
    assert!(shell.out("pfold -k '' in").contains("\nmain;"));
}

#[test]
fn several_events_need_a_choice() {
    let shell = Shell::with_rows(&[
        json!({"event": "cycles:u", "sym": "a"}),
        json!({"event": "faults", "sym": "b"}),
    ]);
    shell.refuses("pfold in", 1, "-e: cycles:u, faults");
    shell.refuses("prender --to svg in", 1, "-e: cycles:u, faults");
    assert_eq!(shell.out("pfold -e cycles in"), "a 1\n");
    shell.refuses("pfold -e cycle in", 1, "no samples of event `cycle`");
}

#[test]
fn inferno_draws_it() {
    need!(works("command -v inferno-flamegraph"), "inferno");
    let ran = mixed().run("pfold --all in | inferno-flamegraph");
    assert!(
        ran.stdout.contains("<title>do_syscall_64 (60 samples, 60.00%)")
            && !ran.stderr.contains("Ignored"),
        "{}",
        ran.stderr
    );
}

#[test]
fn a_flame_graph_zooms_and_searches_in_a_browser() {
    need!(
        works("python3 -c 'import playwright' && command -v chromium"),
        "Chromium and Playwright"
    );
    let shell = mixed();
    shell.run("prender in -o up.svg; prender --reverse --to svg in > down.svg");
    let seen = parse(&shell.out("python3 $F/browse.py up.svg down.svg"));
    assert_eq!(seen[0]["faults"], json!([]));
    assert_eq!(seen[0]["details"], "main (60.00%, 2 samples, period 60)");
    assert_eq!(seen[0]["widths"], json!([60, 100, 60]));
    assert_eq!(seen[0]["shown_in_zoom"], 7);
    assert_eq!(seen[0]["matched"], "Matched: 70.00%");
    assert_eq!(seen[0]["colours"], 4);
    assert_eq!((&seen[0]["grows_up"], &seen[1]["grows_up"]), (&json!(true), &json!(false)));
    assert_eq!(seen[1]["faults"], json!([]));
}

#[test]
fn branch_history_is_refused_without_branches() {
    let shell = Shell::with_rows(&[sample("main a", 1, 1)]);
    for medium in ["svg", "html"] {
        shell.refuses(&format!("prender -g branch --to {medium} in"), 1, "psample -b");
    }
}
