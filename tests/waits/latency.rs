//! `--latency`, on a program with a serial and a parallel phase of the same length.

use super::*;

/// Other work on the machine makes the parallel phase less so, which the program's own clock shows.
#[track_caller]
fn assert_phases(shell: &Shell, source: &str) {
    let cpu = milliseconds(shell, source, "sym,parallelism");
    let rows = shell.rows(&format!("{source} | pagg -k sym --weigh-by latency"));
    let elapsed = |name: &str| {
        rows.iter().find(|row| row["sym"] == name).unwrap()["period"].as_f64().unwrap() / 1e6
    };
    assert_eq!(cpu.with("serial_phase"), cpu.of("serial_phase 1"), "{cpu:#?}");
    let [alone, together] = [1, 2].map(|threads| cpu.of(&format!("parallel_phase {threads}")));
    assert!(together > 20.0 && (650.0..900.0).contains(&(alone + together)), "{cpu:#?}");
    assert!((elapsed("parallel_phase") - alone - together / 2.0).abs() < 1.0, "{rows:?}");
    assert!(
        (330.0..450.0).contains(&elapsed("serial_phase")) && rows[0]["unit"] == "nanoseconds",
        "{rows:?}"
    );
}

#[test]
fn a_function_is_weighed_by_its_share_of_elapsed_time() {
    need!(can_sample() && has_two_cpus(), "two CPUs");
    let shell = with_waits("-O1");
    let prefix = if is_root() { WITHOUT_PRIVILEGE } else { "" };
    shell.run(&format!("{prefix} psample -q -e cpu-clock --latency -o out -- ./waits phases"));
    assert_phases(&shell, "psym -q out");
    assert_eq!(shell.shares("cat out", "event").0.len(), 1);
    shell.run("psample -q --wall --latency -o out -- taskset -c 0 ./waits phases");
    let found = milliseconds(
        &shell,
        "pfilter 'comm == \"waits\" and period < 100ms' out",
        "state,parallelism",
    );
    assert!(found.of("running 1") > 1000.0 && found.with(" 2") == 0.0, "{found:#?}");
    assert_eq!(found.with("preempted"), found.of("preempted null"));
}

#[test]
fn pimport_finds_the_same_from_switch_events() {
    need!(has_perf() && has_two_cpus(), PERF);
    let shell = with_waits("-O1");
    shell.run("perf record -q -o perf.data -e cpu-clock --switch-events -- ./waits phases");
    assert_phases(&shell, "pimport --latency perf.data | psym -q");
    shell.run("perf record -q -o perf.data -e cpu-clock -- true");
    shell.refuses("pimport --latency perf.data > out", 1, "--switch-events");
}
