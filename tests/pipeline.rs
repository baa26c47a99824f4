//! What every stage promises: signals, closed pipes, truncated streams, files and terminals.

use crate::support::*;

/// Runs the pipeline as a job of its own, as an interactive shell does, and sends it `signals`
/// once its command runs.
fn interrupted(shell: &Shell, pipeline: &str, signals: &str) -> Ran {
    shell.try_run(&format!(
        "set -m; {pipeline} & group=$(jobs -p); set +m
         until [ -e began ]; do sleep 0.02; done; sleep 0.5; {signals}; wait %1"
    ))
}

const FOREVER: &str = "sh -c 'touch began; exec ./split 100000'";

#[test]
fn a_known_program_reports_its_shares() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let ran = shell.run("psample -- ./split | psym | tee named | pagg -k dso,sym | prender");
    shell.shares("cat named", "sym").assert_split();
    assert!(body(&ran.stdout)[0].ends_with("% split shared_leaf"), "{}", ran.stdout);
    assert!(
        ran.stderr.lines().any(|line| line == "done")
            && !ran.stdout.lines().any(|line| line == "done")
    );
    let samples = sum(&shell.rows("pagg named"), "count");
    assert!(ran.stderr.contains(&format!("psample: {samples} samples, ")), "{ran:?}");
}

#[test]
fn ctrl_c_ends_the_sampling_and_not_the_report() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let pipeline = format!("psample -- {FOREVER} | psym | pagg -k dso_size,sym | prender");
    let ran = interrupted(&shell, &pipeline, "kill -INT -- -$group");
    assert_eq!(ran.status, 0, "{ran:?}");
    assert!(body(&ran.stdout)[0].ends_with("% 4096 shared_leaf"), "{ran:?}");
}

#[test]
fn timeout_gives_a_whole_report() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell
        .shares("timeout --preserve-status 1.5 psample -- ./split 100000 | psym", "sym")
        .assert_split();
}

#[test]
fn a_second_signal_aborts() {
    let shell = Shell::new();
    let pipeline = "(trap '' INT; touch began; sleep 3) | pagg";
    let twice = "kill -INT $!; sleep 0.4; kill -0 $! && echo alive; kill -INT $!";
    let ran = interrupted(&shell, pipeline, twice);
    assert_eq!((ran.status, ran.stdout.as_str()), (130, "alive\n"), "{ran:?}");
}

#[test]
fn head_ends_the_whole_pipeline_in_silence() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let ran = shell.run("psample -q -- ./split 100000 | psym --to jsonl | head -n 2");
    assert_eq!((ran.stdout.lines().count(), ran.stderr.as_str()), (2, ""));
    // Nothing is sampled, so nothing is written that could fail.
    shell.run("psample -- sleep 1000 | psym | sleep 0.3");
}

#[test]
fn a_killed_source_gives_a_partial_report_that_says_so() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let pipeline = format!("psample -q -- {FOREVER} | psym | pagg -k sym | prender");
    let kill = "child=$(pgrep -P $group); kill -KILL $group $child";
    let ran = interrupted(&shell, &pipeline, kill);
    assert_eq!(ran.status, 1, "{ran:?}");
    assert!(ran.stdout.starts_with("# Partial") && ran.stdout.contains("shared_leaf"), "{ran:?}");
    for stage in ["psym", "pagg", "prender"] {
        assert!(ran.stderr.contains(&format!("{stage}: standard input is truncated")), "{ran:?}");
    }
}

#[test]
fn a_missing_command_is_one_line_from_each_stage() {
    need!(can_sample(), SAMPLING);
    let line = "psample -q -- ./absent | psym | pagg | prender; echo ${PIPESTATUS[*]}";
    let ran = Shell::new().run(line);
    assert_eq!((ran.stdout.as_str(), ran.stderr.lines().count()), ("1 1 1 1\n", 4), "{ran:?}");
    assert!(ran.stderr.starts_with("psample: cannot run `./absent`: command not found"));
}

#[test]
fn a_failing_command_gives_a_whole_stream_and_its_status() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    for (ending, status) in [("exit 7", 7), ("kill -SEGV $$", 139)] {
        let source = format!("psample -- sh -c './split 10; {ending}'");
        let out = shell.out(&format!("{source} | psym | prender; echo ${{PIPESTATUS[*]}}"));
        assert!(out.contains("shared_leaf") && out.ends_with(&format!("{status} 0 0\n")), "{out}");
    }
}

#[test]
fn a_daemon_that_the_command_leaves_does_not_hold_the_pipe() {
    need!(can_sample(), SAMPLING);
    let daemon = "sleep 1000 <&- 2>&- & echo $! > daemon";
    let line = format!("psample -- sh -c '{daemon}' 2> /dev/null | pagg -k comm > report");
    Shell::new().run(&format!("{line} && kill $(cat daemon)"));
}

#[test]
fn empty_input_is_an_error_and_an_empty_table_is_not() {
    let shell = Shell::new();
    for stage in ["pimport", "psym", "pagg", "pfold", "prender"] {
        shell.refuses(&format!("true | {stage}"), 1, "empty");
    }
    shell.write("in.csv", "comm,dso,sym\n");
    assert_eq!(shell.out("pagg in.csv | prender"), "# No samples\n");
    assert_eq!(shell.out("pfold in.csv"), "");
}

#[test]
fn a_forgotten_psym_is_named_once() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run(&format!("psample -- ./split 10 | {ONLY_SAMPLED} -o raw"));
    for line in ["pagg raw | prender", "prender raw", "pfold raw", "pagg -k srcline raw"] {
        let ran = shell.run(line);
        assert_eq!((ran.stderr.lines().count(), ran.stderr.matches("`psym`").count()), (1, 1));
    }
    assert_eq!(shell.run("pagg -k comm,dso raw | prender").stderr, "");
    assert_eq!(shell.run("pagg -q raw").stderr, "");
    shell.refuses("pagg -k address raw", 1, "it comes from psym");
}

#[test]
fn a_terminal_gets_no_binary_and_gets_colour() {
    need!(works("script -qec true /dev/null"), "util-linux's script");
    let shell = Shell::with_rows(&[sample(&"long_name_".repeat(20), 1, 1)]);
    let on_terminal = |line: &str| shell.try_run(&format!("script -qec '{line}' /dev/null"));
    let ran = on_terminal("psample -- touch ran");
    assert!(ran.status == 2 && ran.stdout.contains("-o FILE") && !shell.path("ran").exists());
    assert!(on_terminal("pagg --to csv").stdout.contains("no input"));
    assert!(on_terminal("prender in").stdout.contains("\x1b[31m100.00%"));
    let plain = on_terminal("stty cols 60 rows 20; NO_COLOR=1 prender in").stdout;
    assert!(!plain.contains('\x1b') && plain.contains('…'), "{plain}");
    assert_eq!(plain.lines().map(|line| line.trim_end().chars().count()).max(), Some(60));
}

#[test]
fn outputs_that_cannot_be_written_fail_and_a_fifo_is_written_in_place() {
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    for stage in ["pagg", "pfold", "prender"] {
        shell.refuses(&format!("{stage} in > /dev/full"), 1, "No space left");
        shell.refuses(&format!("{stage} in -o absent/out"), 1, "cannot write absent/out");
    }
    let out = shell.out("mkfifo out.csv; pagg -k sym in -o out.csv & cat out.csv; test -p out.csv");
    assert!(out.starts_with("sym,event,count,period,lost,overhead\nmain,"), "{out}");
}

#[test]
fn two_stages_cannot_write_one_file() {
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    let first = "(cat in; until [ -e second ]; do sleep 0.02; done) | pagg -o out &";
    let second = "until [ -e out.partial ]; do sleep 0.02; done; sleep 0.1; pagg in -o out";
    shell.refuses(
        &format!("{first} {second}; code=$?; touch second; wait; exit $code"),
        1,
        "another process",
    );
    assert_eq!(sum(&shell.rows("pagg out"), "count"), 1);
}

#[test]
fn wrong_usage_is_one_line_and_status_2() {
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    for (line, words) in [
        ("pagg --kays sym in", "--keys"),
        ("pagg --to xml in", "parquet"),
        ("pagg -k symb in", "did you mean `sym`"),
        ("pagg -k period in", "is a measure"),
        ("pagg --time-quantum 0 in", "from 1ns"),
        ("prender -F nothing in", "it has comm"),
        ("prender --percent-limit 200 in", "0 to 100"),
        ("prender -g graf in", "graph, fractal, flat, folded, none"),
        ("prender in -o report.csv", "the stage before"),
        ("psample -e cylces", "did you mean `cycles`"),
        ("psample -F 9 -c 9", "cannot be used with"),
        ("psample --tag sym=x", "of its own"),
        ("psample --call-graph dwarf,1000000", "65528"),
    ] {
        shell.refuses(line, 2, words);
    }
}
