//! `--wakers`, on programs in which it is known who ends each wait.

use super::*;
use crate::events::with_tracefs;

const TRACING: &str = "root, and tracepoints";

fn can_trace() -> bool {
    is_root() && can_sample() && works(&with_tracefs("true"))
}

#[track_caller]
fn assert_lock_report(shell: &Shell, source: &str) {
    let found = milliseconds(shell, source, "app_sym,state,waker_sym,waker_comm,uninterruptible");
    found.assert_has("look_up blocked rebuild_index waits false", 150.0);
    found.assert_has("next_request blocked rebuild_index waits false", 100.0);
    // The timer that ends a nap interrupts some thread.
    found.assert_has("nap blocked null null false", 199.0);
    assert_eq!(found.with("nap blocked"), found.with("nap blocked null null"), "{found:#?}");
    assert!(found.with("look_up runnable null") > 0.0, "{found:#?}");
}

#[test]
fn a_wait_for_a_lock_has_its_holder_and_a_sleep_has_no_waker() {
    need!(can_trace(), TRACING);
    let shell = with_waits("-O1");
    for prefix in ["", "unshare -pf --mount-proc"] {
        let busy = "timeout 5 sh -c 'while :; do :; done' > /dev/null 2>&1 & trap 'kill $!' EXIT";
        shell
            .run(&format!("{busy}; {prefix} psample -q --wall --wakers -o out -- ./waits lock 10"));
        assert_lock_report(&shell, "psym -q out");
    }
}

#[test]
fn the_wakers_stack_passes_through_every_format_and_is_drawn() {
    need!(can_trace(), TRACING);
    let shell = with_waits("-O1");
    shell.run("psample -q --wakers -o raw -- ./waits lock 10; psym -q raw -o out");
    let folded = shell.out("pfold -k '' out");
    for route in [
        "pfilter '' out --to parquet",
        "pfilter '' out --to csv",
        "pfilter '' raw --to jsonl | psym -q",
        "pagg -g out",
    ] {
        assert_eq!(shell.out(&format!("{route} | pfold -k ''")), folded, "{route}");
    }
    let in_order = |text: &str, names: &[&str]| {
        names.iter().try_fold(text, |rest, name| Some(rest.split_once(name)?.1)).is_some()
    };
    assert!(
        folded.lines().any(|it| in_order(
            it,
            &["client;look_up;", "schedule;[woken by];", "main;rebuild_index;", "try_to_wake_up"]
        )),
        "{folded}"
    );
    let tree = shell.out("pfilter 'app_sym == \"look_up\"' out | pagg -g | prender");
    assert!(
        in_order(&tree, &["schedule", "client", "[woken by]", "try_to_wake_up", "rebuild_index"]),
        "{tree}"
    );
    let inclusive = shell.rows("pagg -k sym --children out | pfilter 'sym == \"try_to_wake_up\" and children_overhead > 20'");
    assert!(inclusive.is_empty(), "{inclusive:?}");
}

#[test]
fn a_waker_outside_the_target_is_named_and_gets_no_rows() {
    need!(can_trace(), TRACING);
    let shell = with_waits("-O1");
    let printed = shell
        .out("mkfifo fifo; ./waits ring & psample -q --wall --wakers -o out -- cat fifo; echo $!");
    let found = milliseconds(&shell, "psym -q out", "comm,waker_pid,waker_comm,waker_sym");
    found.assert_has(&format!("cat {} waits ring_bell", printed.trim()), 250.0);
    assert!(found.0.keys().all(|it| it.starts_with("cat ")), "{found:#?}");
}

#[test]
fn a_wait_that_no_signal_ends_is_uninterruptible() {
    need!(can_trace(), TRACING);
    let shell = with_waits("-O1");
    shell.run("psample -q --wakers -o out -- ./waits vfork");
    let found = milliseconds(
        &shell,
        "psym -q out | pfilter 'state == \"blocked\"'",
        "uninterruptible,app_sym",
    );
    found.assert_has("true ", 95.0);
    found.assert_has("false nap", 19.0);
    assert_eq!(found.of("true nap"), 0.0);
}

#[test]
fn pimport_finds_the_same_in_a_recording_of_perfs() {
    need!(can_trace() && has_perf(), "root, tracepoints and perf");
    let shell = with_waits("-O1");
    for more in ["", "--switch-events"] {
        let record = format!(
            "perf record -q -o perf.data -m 4096 -a {more} --call-graph dwarf,2048 -e sched:sched_switch,sched:sched_waking"
        );
        shell.run(&with_tracefs(&format!(
            "{record} -- sh -c 'echo $$ > pid; exec ./waits lock 10'"
        )));
        assert_lock_report(
            &shell,
            "pimport -q --wakers perf.data | psym -q | pfilter \"pid == $(cat pid)\"",
        );
    }
    shell.run("perf record -q -o perf.data --switch-events -e cpu-clock -- true");
    shell.refuses("pimport --wakers perf.data > out", 1, "sched:sched_waking");
}

#[test]
fn without_the_privilege_it_says_which() {
    need!(can_trace(), TRACING);
    let (shell, line) =
        (Shell::new(), format!("{WITHOUT_PRIVILEGE} psample --wakers -o out -- true"));
    shell.refuses(&line, 1, "CAP_PERFMON");
    shell.refuses(&with_tracefs(&line), 1, "CAP_PERFMON");
}
