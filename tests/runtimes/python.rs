//! CPython.

use std::iter::repeat;

use super::*;

/// Every build that `scripts/test` installs, Debian's stripped one, and the one on `PATH`.
fn interpreters() -> Option<Vec<String>> {
    let names = ["3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.14t", "3.15"];
    let conda = names.iter().map(|name| installed(&format!("python-{name}"), "bin/python3"));
    let others = ["/usr/bin/python3", "$(python3 -c 'import sys; print(sys.executable)')"];
    conda.chain(others.map(|it| Some(it.to_owned()))).collect()
}

/// Runs the check for each interpreter, with and without BPF.
fn for_each_way(check: impl Fn(&Shell, &str, &str, bool)) {
    let Some(interpreters) = interpreters() else { return skip(RUNTIMES) };
    for python in &interpreters {
        for (prefix, is_privileged) in privileges() {
            let line = format!("{prefix} {SAMPLE} -- {python} $F/runtimes");
            check(&Shell::new(), &line, python, is_privileged);
        }
    }
}

/// A test for the samples after psample has recognised the interpreter. That takes some time, and
/// more if its file is not cached or the machine stalls.
#[track_caller]
fn once_followed(shell: &Shell) -> String {
    format!("time > 250ms and {}", since(shell, "^<module>$"))
}

#[test]
fn known_shares_and_lines_are_found_in_every_version() {
    for_each_way(|shell, record, python, is_privileged| {
        let (seconds, points) = if is_privileged { (0.6, 3.0) } else { (1.5, 5.0) };
        // Other tests on the same CPUs can disturb a run by as much. A bias shows in every run.
        let mut runs = (0..3).map(|_| {
            (shell.out(&format!("{record}/shares.py {seconds}")), shell.stacks("psym -q out"))
        });
        let close = runs.find(|it| error_of_shares(&it.0, &it.1, record) < points);
        let (_, stacks) = close.unwrap_or_else(|| panic!("{record}: never within {points} points"));
        let followed = shell.stacks(&format!("psym -q out | pfilter '{}'", once_followed(shell)));
        let is_replaced = followed.with("_PyEval_EvalFrameDefault") < 1.0;
        assert!(is_replaced && !followed.0.is_empty(), "{record}: {followed:#?}");
        let has_classes = !python.contains("python-3.9") && !python.contains("python-3.10");
        let heavy = if has_classes { "Model.heavy" } else { "heavy" };
        stacks.assert_has(&format!(";<module>;main;{heavy};spin"), 25.0);
        let at = |name: &str| format!("shares.py {}", line_of("shares.py", name));
        let frames = commonest(shell, "python");
        assert!(frames[0].ends_with(&at("spin's line")), "{record}: {frames:?}");
        assert!(frames[1].ends_with(&at("heavy's line")), "{record}: {frames:?}");
    });
}

#[test]
fn native_code_is_under_the_function_that_called_it() {
    for_each_way(|shell, record, _, is_privileged| {
        let points = if is_privileged { 1.0 } else { 5.0 };
        shell.run(&format!("{record}/turns.py 0.6"));
        // The first samples of a process are read late for root too.
        let followed = format!("stack_fault is null and {}", once_followed(shell));
        let stacks = shell.stacks(&format!("psym -q out | pfilter '{followed}'"));
        for (callers, leaf) in
            [("main;first;by_crc;", "crc32"), ("main;second;by_adler;", "adler32")]
        {
            let own = stacks.0.iter().filter(|it| it.0.contains(leaf));
            let right: f64 = own.filter(|it| it.0.contains(callers)).map(|it| it.1).sum();
            assert!(right > 5.0 && right > stacks.with(leaf) - points, "{record}: {stacks:#?}");
        }
    });
}

#[test]
fn threads_generators_tasks_callbacks_and_children_have_their_frames() {
    for_each_way(|shell, record, _, _| {
        shell.run(&format!("{record}/tasks.py"));
        let stacks = pure(shell, "python");
        // Each has a fifth of that. The imports take what the machine makes of them.
        let least = stacks.with(";spin") / 10.0;
        for chain in [
            "run;in_thread",
            "main;in_generator",
            "awaiting;in_task",
            "main;größe_測定",
            "main;in_child",
        ] {
            let share = stacks.with(&format!("{chain};spin"));
            assert!(share > least, "{record}: {chain}: {stacks:#?}");
        }
    });
}

#[test]
fn a_child_has_its_frames_from_its_start() {
    let Some(python) = installed("python-3.13", "bin/python3") else { return skip(RUNTIMES) };
    let (shell, workers) = (Shell::new(), format!("{python} $F/runtimes/workers.py"));
    for (prefix, _) in privileges() {
        shell.run(&format!("{prefix} {SAMPLE} -- {workers} work"));
        let stacks = pure(&shell, "python");
        let [first, second] = ["work;first", "work;second"].map(|it| stacks.with(it));
        assert!(second > 40.0 && first > second / 6.0, "{prefix}: {first} {second}");
        for mode in ["wait", "process"] {
            shell.run(&format!("{prefix} psample -q --off-cpu -o out -- {workers} {mode}"));
            let rows = shell.rows("psym -q out | pfilter 'app_sym == \"nap\"'");
            assert!(sum(&rows, "period") > 250_000_000, "{prefix}: {mode}");
        }
    }
}

#[test]
fn a_waker_is_not_blamed_for_what_it_runs_next() {
    let Some(shell) = with_shares() else { return skip("root, and the distribution's python3") };
    shell.run(&format!("psample -q --wakers -o out -- {DEBIAN} $F/runtimes/relay.py"));
    let waits =
        "psym -q out | pfilter 'app_sym == \"receive\" and period > 10ms and waker_tid > 0'";
    let wakers = shell.shares(waits, "waker_sym");
    assert!(wakers.of("send") > 60.0 && wakers.of("innocent") == 0.0, "{wakers:?}");
}

#[test]
fn a_running_process_has_the_frames_that_py_spy_reads() {
    let Some(interpreters) = interpreters().filter(|_| is_root()) else { return skip(RUNTIMES) };
    let is_known = |it: &&String| !it.contains("python-3.14") && !it.contains("python-3.15");
    for python in interpreters.iter().filter(is_known) {
        let (shell, command) = (Shell::new(), format!("{python} $F/runtimes/parked.py"));
        let both = format!("{SAMPLE} -p $pid --duration 0.2 && py-spy dump --json -p $pid");
        let dump = shell.out(&once_it_makes("parked", &command, &both));
        let dump: serde_json::Value = serde_json::from_str(&dump).unwrap();
        let theirs = cells(dump[0]["frames"].as_array().unwrap(), "name,filename,line");
        let ours = commonest(&shell, "python");
        assert_eq!((ours.len(), theirs.len()), (5, 5), "{python}: {ours:?}");
        assert!(ours.iter().zip(&theirs).all(|it| it.0.ends_with(it.1)), "{ours:?} {theirs:?}");
    }
}

#[test]
fn a_program_with_numpy_has_one_tree_from_its_root_to_blas() {
    let Some(python) = installed("python-3.14", "bin/python3") else { return skip(RUNTIMES) };
    // Small rings, as an ordinary user gets with many CPUs, have no room for the frame of BLAS.
    let limits = ["", "ulimit -l 1024;"];
    for (limit, (prefix, _)) in limits.iter().flat_map(|it| repeat(it).zip(privileges())) {
        let shell = Shell::new();
        let train = format!("{python} $F/runtimes/train.py 1.5");
        let prefix = format!("{limit} OPENBLAS_NUM_THREADS=1 {prefix}");
        shell.run(&format!("{prefix} {SAMPLE} -- {train}"));
        let stacks = shell.stacks("psym -q out");
        let is_right =
            |stack: &str| stack.contains("Py_RunMain") && stack.contains(";train;Layer.");
        let blas = stacks.0.iter().filter(|it| it.0.contains("dgemm_kernel"));
        let right: f64 = blas.filter(|it| is_right(it.0)).map(|it| it.1).sum();
        let all = stacks.with("dgemm_kernel");
        let least = if limit.is_empty() { 0.95 } else { 0.9 };
        assert!(right > 3.0 && right > least * all, "{prefix}: {right} of {all}");
        // The imports have deep native stacks too.
        let truncated = if limit.is_empty() { "[truncated]" } else { "[truncated];<module>;train" };
        assert!(stacks.with(truncated) < 3.0, "{prefix}: {}", stacks.with(truncated));
    }
}

const DEBIAN: &str = "/usr/bin/python3";

fn with_shares() -> Option<Shell> {
    let shell = Shell::new();
    shell.run("cp $F/runtimes/shares.py .");
    (can_sample() && is_root() && works(&format!("{DEBIAN} -V"))).then_some(shell)
}

#[test]
fn it_is_found_for_any_user_in_a_container_and_among_all_processes() {
    let Some(shell) = with_shares() else { return skip("root, and the distribution's python3") };
    need!(works("unshare -mpf mount -t tmpfs none /mnt"), "mount namespaces");
    let inside = format!("mount -t tmpfs none /mnt; cp {DEBIAN} /mnt/app; /mnt/app shares.py 0.6");
    let own = format!("{DEBIAN} shares.py 0.6");
    for line in [
        format!("cp $(command -v perfpipe) psample; {AS_USER} ./{SAMPLE} -- {own}"),
        format!("{SAMPLE} -- unshare -mpf sh -c '{inside}'"),
        format!("unshare -mpf --mount-proc {SAMPLE} -- {own}"),
        format!(
            "{SAMPLE} -a -- sh -c 'echo $$ > pid; exec {own}'; pfilter \"pid == $(cat pid)\" out -o mine; mv mine out"
        ),
    ] {
        let printed = shell.out(&format!("rm -f out; {line}"));
        assert_printed_shares(&printed, &shell.stacks("psym -q out"), 8.0, &line);
        let late = shell.shares("cat out", "stack_fault").of("read_late");
        assert!(line.contains(AS_USER) || late < 20.0, "{line}: {late}");
    }
}

#[test]
fn a_wait_has_the_function_that_waits() {
    let Some(shell) = with_shares() else { return skip("root, and the distribution's python3") };
    shell.write(
        "nap.py",
        "import time\ndef nap():\n    time.sleep(0.1)\nfor _ in range(6):\n    nap()\n",
    );
    for flag in ["--wall", "--off-cpu"] {
        let record = format!("psample -q {flag} -- {DEBIAN} nap.py | psym -q | pfold -k ''");
        let stacks = Shares::of_folded(&shell.out(&record));
        assert!(
            stacks.0.iter().any(|it| it.0.contains("<module>;nap;")
                && it.0.contains("nanosleep")
                && *it.1 > 60.0),
            "{stacks:#?}"
        );
    }
}

#[test]
fn without_runtimes_or_without_stacks_the_interpreter_itself_is_shown() {
    let Some(shell) = with_shares() else { return skip("root, and the distribution's python3") };
    for flags in ["-g --no-runtimes", ""] {
        shell.run(&format!("psample -q -e cpu-clock {flags} -o out -- {DEBIAN} shares.py 0.3"));
        shell
            .shares("psym -q out", "language,sym")
            .assert_has("null _PyEval_EvalFrameDefault", 15.0);
    }
}

#[test]
fn an_unknown_version_or_damaged_frames_give_no_names() {
    need!(can_sample(), SAMPLING);
    for (version, warnings) in [("0x031400f0", 1), ("0x030b05f0", 0)] {
        for (prefix, _) in privileges() {
            let shell = Shell::new();
            shell.build(&format!(
                "cc -O1 -rdynamic -DVERSION={version} -o app $F/runtimes/impostor.c"
            ));
            let ran = shell
                .run(&format!("{prefix} psample -e cpu-clock -g -o out -- sh -c './app; ./app'"));
            assert_eq!(ran.stderr.matches("runs CPython 3.20").count(), warnings, "{ran:?}");
            let named = "pfilter -q --frames 'language is not null and sym is not null' out";
            assert_eq!(sum(&shell.rows(named), "count"), 0);
            assert!(sum(&shell.rows("pfilter '' out --columns comm"), "count") > 500);
        }
    }
}

#[test]
fn the_trampolines_of_x_perf_are_unwound_and_name_no_function_twice() {
    let Some(python) = installed("python-3.13", "bin/python3") else { return skip(RUNTIMES) };
    for (flag, chain) in [("", "<module>;main;light;spin"), ("--no-runtimes", ";py::spin:")] {
        let shell = Shell::new();
        let run = format!("sh -c 'echo $$ > pid; exec {python} -X perf $F/runtimes/shares.py 0.5'");
        shell.run(&format!("{SAMPLE} {flag} -- {run}; rm /tmp/perf-$(cat pid).map"));
        let stacks = shell.stacks(&format!("psym -q out | pfilter '{}'", since(&shell, "spin")));
        stacks.assert_has(chain, 12.0);
        stacks.assert_has("Py_RunMain", 85.0);
    }
}
