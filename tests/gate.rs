//! `pdiff` as a gate: functions match across builds, and only real growth fails.

use crate::support::*;

fn write_run(shell: &Shell, name: &str, rows: &str) {
    shell.run("mkdir -p before after");
    shell.write(
        name,
        format!("event,sym,count,period,lost,unsampled\n{}\n", rows.replace(' ', "\n")),
    );
}

#[test]
fn a_function_is_one_row_whatever_its_build_calls_it() {
    let shell = Shell::new();
    shell.write(
        "a",
        "main;scale.isra.0 10\nmain;f.llvm.123 20\nmain;App$$Lambda$1/0x0000000800c01.run 5\n",
    );
    shell.write(
        "b",
        "main;scale 8\nmain;scale.cold 2\nmain;f.llvm.99 30\nmain;App$$Lambda$7/0x00007f01.run 5\n",
    );
    shell.run("pimport a -o a.arrow; pimport b -o b.arrow");
    for flags in ["", "-g"] {
        let line = format!("pdiff -k sym {flags} a.arrow b.arrow");
        let mut rows = shell.cells(&line, "sym,before_period,after_period");
        rows.sort();
        assert_eq!(rows, ["App$$Lambda.run 5 5", "f 20 30", "scale 10 10"], "{flags}");
    }
}

#[test]
fn growth_fails_only_beyond_the_spread_of_the_runs() {
    for (growth, status) in [(3, 0), (-40, 0), (60, 1)] {
        let shell = Shell::new();
        for period in [90, 95, 100, 105, 110] {
            for (side, period) in [("before", period), ("after", period + growth)] {
                write_run(
                    &shell,
                    &format!("{side}/{period}.csv"),
                    &format!("cpu-clock,f,1000,{period}000,0,0"),
                );
            }
        }
        let ran = shell.try_run("pdiff -k sym --fail-above 2 before after --to csv");
        assert_eq!(ran.status.min(1), status, "{growth}: {ran:?}");
    }
}

#[test]
fn a_run_that_could_hide_growth_fails() {
    let shell = Shell::new();
    write_run(&shell, "before.csv", "cpu-clock,f,1000,1000,0,0 faults,f,9,9,0,0");
    let gate = |after: &str| {
        write_run(&shell, "after.csv", after);
        shell.try_run("pdiff -k sym --fail-above 5 before.csv after.csv --to csv")
    };
    assert_eq!(gate("cpu-clock,f,990,990,0,0 cpu-clock,,0,0,10,0 faults,f,9,9,0,0").status, 0);
    write_run(
        &shell,
        "idle.csv",
        "cpu-clock,f,1000,1000,0,0 cpu-clock,,0,0,0,900 faults,f,9,9,0,0",
    );
    shell.run("pdiff -k sym --fail-above 5 before.csv <(pfilter 'unsampled == 0' idle.csv) > out");
    for (after, words) in [
        ("cpu-clock,f,500,500,0,0 cpu-clock,,0,0,1500,0 faults,f,9,9,0,0", "lost 75.0%"),
        ("cpu-clock,f,1000,1000,0,0 cpu-clock,,0,0,0,900 faults,f,9,9,0,0", "unsampled"),
        ("cpu-clock:u,f,5000,5000,0,0 faults,f,9,9,0,0", "cpu-clock"),
        ("faults,f,9,9,0,0", "cpu-clock has samples in 1 of 1 runs before and in 0"),
        ("", "after.csv"),
    ] {
        let ran = gate(after);
        assert!(ran.status != 0 && ran.stderr.contains(words), "{after}\n{ran:?}");
    }
}
