//! psample as an ordinary user, and when the kernel refuses.

use crate::events::total;
use crate::support::*;

/// A shell, and the words that run `./psample` there without privileges.
fn ordinary() -> Option<(Shell, &'static str)> {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").ok()?;
    let shell = Shell::with_split("-fno-omit-frame-pointer");
    // The build folder may be closed to that user.
    shell.run("cp $(command -v perfpipe) psample");
    let prefix = if is_root() { AS_USER } else { "" };
    (level.trim() == "2" && shell.try_run(&format!("{prefix} ./split 0")).status == 0)
        .then_some((shell, prefix))
}

const LEVEL: &str = "kernel.perf_event_paranoid of 2, and a way to drop root";

#[test]
fn an_ordinary_user_samples_user_mode_and_is_told_once() {
    let Some((shell, user)) = ordinary() else { return skip(LEVEL) };
    for flags in ["", "-g", "--call-graph dwarf"] {
        let ran = shell.run(&format!("{user} ./psample -e cpu-clock {flags} -- ./split > out"));
        assert_eq!(ran.stderr.matches("user mode").count(), 1, "{ran:?}");
        assert_eq!(shell.shares("cat out", "event,mode").of("cpu-clock:u user"), 100.0);
        shell.shares("psym out", "sym").assert_split();
        if !flags.is_empty() {
            shell.stacks("psym out").assert_has("main;heavy_caller;shared_leaf", 42.0);
        }
    }
}

#[test]
fn an_ordinary_user_gets_the_lengths_of_waits_and_is_told_of_their_stacks() {
    let Some((shell, user)) = ordinary() else { return skip(LEVEL) };
    shell.build("cc -O1 -pthread -o happenings $F/happenings.c");
    for (flag, event) in [("--off-cpu", "off-cpu"), ("--wall", "wall")] {
        let ran = shell.run(&format!("{user} ./psample {flag} -- ./happenings nap > out"));
        assert_eq!(ran.stderr.matches("without kernel frames").count(), 1, "{ran:?}");
        let rows = shell.rows("pagg -k state out");
        let time =
            |state| total(&rows, "period", &[("event", event), ("state", state)]) / 1_000_000;
        assert!((595..1200).contains(&time("blocked")), "{rows:?}");
        assert_eq!(time("running") >= 280, event == "wall", "{rows:?}");
    }
}

#[test]
fn a_refusal_names_its_cause_and_leaves_no_child() {
    let Some((shell, user)) = ordinary() else { return skip(LEVEL) };
    for (flags, words) in [
        ("-a", "kernel.perf_event_paranoid is 2"),
        ("-e cpu-clock:k", "perf_event_paranoid=1"),
        ("-e ./split:main", "needs root"),
        ("-p 2147483647", "no such process"),
    ] {
        shell.refuses(&format!("{user} ./psample -q {flags} -- touch ran > out"), 1, words);
        assert!(!shell.path("ran").exists());
    }
    if is_root() {
        shell.refuses(&format!("{user} ./psample -q -p $$ > out; exit"), 1, "another user");
    }
}

#[test]
fn a_seccomp_filter_is_blamed_on_the_container() {
    need!(cfg!(target_arch = "x86_64") && can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build("cc -o filtered $F/filtered.c");
    shell.refuses("./filtered psample -- true > out", 1, "container");
    // There /proc is that of the outer namespace, and has another process under psample's id.
    if works("unshare --pid --fork true") {
        shell.refuses("unshare --pid --fork ./filtered psample -- true > out", 1, "seccomp");
    }
}
