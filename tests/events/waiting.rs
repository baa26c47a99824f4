//! `--off-cpu` and `--wall`, on programs whose waits are known.

use super::*;

const KERNEL: &str = "root, to sample context switches";

/// The milliseconds of the rows in `out` that pass pfilter with these arguments.
pub fn milliseconds(shell: &Shell, filter: &str) -> i64 {
    sum(&shell.rows(&format!("psym out | pfilter {filter} | pagg -k ''")), "period") / 1_000_000
}

/// A busy machine adds to a wait, and never takes from it.
#[track_caller]
fn assert_about(found: i64, least: i64) {
    assert!((least - least / 20..least * 2).contains(&found), "{found} ms, not about {least}");
}

/// Checks that the main thread's rows of `wall` in `out` add up to its lifetime, and gives that sum.
#[track_caller]
pub fn assert_rows_fill_lifetime(shell: &Shell) -> i64 {
    let rows = shell.rows(&format!("{ONLY_SAMPLED} out | pfilter 'tid == pid' --columns time,ip"));
    let number = |row: &Value, name: &str| row[name].as_i64().unwrap();
    // The thread begins between time 0 and its first row's time. What it runs after its last sample
    // has no address, and ends with its exit.
    let first = rows.iter().map(|row| number(row, "time")).min().unwrap();
    let unplaced = rows.iter().filter(|row| row["ip"].is_null());
    let exit = unplaced.map(|row| number(row, "time") + number(row, "period")).max().unwrap();
    let total = sum(&rows, "period");
    assert!((exit - first..=exit).contains(&total), "{total}, from {first} to {exit}");
    total
}

#[test]
fn a_sleep_is_one_row_with_its_stack_and_length() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = happenings();
    for method in ["", "--call-graph dwarf"] {
        shell.run(&format!("psample --off-cpu {method} -o out -- ./happenings nap"));
        let rows = shell.rows("psym out | pfilter 'period > 590000000'");
        assert!(rows.len() == 1 && rows[0]["event"] == "off-cpu", "{rows:?}");
        assert_eq!(rows[0]["state"], "blocked");
        assert_about(rows[0]["period"].as_i64().unwrap() / 1_000_000, 600);
        let funcs: Vec<_> =
            rows[0]["stack"].as_array().unwrap().iter().map(|it| text(&it["func"])).collect();
        // Frame pointers lose the caller of a function of libc that has no frame.
        let expected = if method.is_empty() { "nanosleep" } else { "take_a_nap main" };
        assert!(funcs.join(" ").contains(expected), "{funcs:?}");
        assert_eq!(shell.shares("cat out", "event").of("off-cpu"), 100.0);
    }
}

#[test]
fn two_threads_wait_for_one_lock() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = happenings();
    shell.run("psample --off-cpu --call-graph dwarf -o out -- ./happenings lock");
    let rows = shell.rows("psym out | pfilter --focus wait_for_lock '' | pagg -k tid");
    assert_eq!(rows.len(), 2, "{rows:?}");
    // Each waits out four of the other's turns, less the time that it takes to get there.
    rows.iter().for_each(|row| assert!(row["period"].as_i64().unwrap() > 120_000_000, "{row}"));
    assert_about(milliseconds(&shell, "--focus take_a_nap ''"), 400);
}

#[test]
fn wall_time_adds_up_to_the_lifetime() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = happenings();
    shell.run("psample --wall --call-graph dwarf -o out -- ./happenings nap");
    assert_eq!(shell.shares("cat out", "event").of("wall"), 100.0);
    assert_about(milliseconds(&shell, "--focus take_a_nap ''"), 600);
    assert_about(milliseconds(&shell, "'state == \"running\"'"), 300);
    // What a stall of the machine takes has no sample, and so no stack.
    let sampled = "psym out | pfilter 'state == \"running\" and ip is not null'";
    assert!(shell.shares(sampled, "sym").of("work") > 80.0);
    assert_rows_fill_lifetime(&shell);
}

#[test]
fn sharing_a_cpu_is_being_preempted() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = happenings();
    shell.run(
        "psample --off-cpu -e cs -c 1 -o out -- \
         taskset -c 0 sh -c './happenings nap & ./happenings nap; wait'",
    );
    let preempted = milliseconds(&shell, "'state == \"preempted\" and comm == \"happenings\"'");
    assert!(preempted > 400, "{preempted}");
    assert!(shell.shares("cat out", "event").of("cs") > 0.0);
}

#[test]
fn a_wait_is_cut_to_the_time_of_sampling() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = happenings();
    shell.run(
        "psample --off-cpu --call-graph dwarf -D 700 --duration 0.4 -o out -- ./happenings sleep",
    );
    assert_about(milliseconds(&shell, "--focus take_a_nap ''"), 400);
    for target in ["-p", "-t"] {
        shell.run(&format!(
            "./happenings sleep & pid=$!; trap 'kill $pid' EXIT
             until grep -q 'happenings) S' /proc/$pid/stat; do sleep 0.01; done
             psample --off-cpu {target} $pid --duration 0.4 -o out"
        ));
        assert_about(
            milliseconds(&shell, "'state == \"blocked\" and comm == \"happenings\"'"),
            400,
        );
    }
}

/// Runs the scripts on CPU 1. Between them a long sleep begins on `cpu`: gives its milliseconds.
fn open_wait(flags: &str, before: &str, cpu: u32, after: &str) -> i64 {
    let shell = happenings();
    shell.run(&format!(
        "{BUILD_CROWD}; trap 'kill $(cat pid)' EXIT
         taskset -c 1 psample {flags} -o out -- sh -c '{before}
             taskset -c {cpu} ./happenings sleep > /dev/null 2>&1 & echo $! > pid
             until grep -q \"happenings) S\" /proc/$!/stat; do sleep 0.01; done
             {after}; true'"
    ));
    milliseconds(&shell, "'state == \"blocked\" and comm == \"happenings\"'")
}

#[test]
fn only_a_full_ring_cuts_the_waits_that_are_open_at_the_end() {
    need!(is_root() && can_sample(), KERNEL);
    need!(has_two_cpus(), "two CPUs");
    // At this rate some kernels count samples as lost while the rings have room.
    let spin = "timeout 1 sh -c \"while :; do :; done\"";
    assert!(open_wait("--wall -F 20000", "", 0, spin) >= 950);
    // No later record on CPU 0 tells of its loss, and the sleeper may have run there unseen.
    let flood = "kill -STOP $PPID; taskset -c 0 ./crowd meet 100000";
    assert!(open_wait("--off-cpu", flood, 1, "sleep 1; kill -CONT $PPID") < 950);
}

#[test]
fn a_command_that_runs_before_psample_does_keeps_its_first_waits() {
    need!(is_root() && can_sample(), KERNEL);
    let shell = Shell::new();
    let script = "kill -STOP $PPID; sleep 0.5; kill -CONT $PPID";
    shell.run(&format!("taskset -c 0 psample --off-cpu -o out -- sh -c '{script}'"));
    assert_about(milliseconds(&shell, "'state == \"blocked\" and comm == \"sleep\"'"), 500);
}
