//! All of a command's CPU time is in its recording, sampled or as the weight `unsampled`.

use crate::support::*;

const BOTH_USERS: &str = "root, to become a user, and kernel.perf_event_paranoid of 0 to 2";

/// With a copy of psample, since the build folder may be closed to an ordinary user.
fn with_both_users() -> Option<Shell> {
    let shell = Shell::with_busy();
    shell.run("cp $(command -v perfpipe) psample");
    (is_root() && works("grep -qx '[012]' /proc/sys/kernel/perf_event_paranoid")).then_some(shell)
}

/// Records the command to `out`, and gives the nanoseconds that bash says it took.
fn record(shell: &Shell, psample: &str, command: &str) -> f64 {
    let timed = format!("bash -c '{command}; times'");
    let times = shell.out(&format!("rm -f out; {psample} -o out -- {timed}"));
    let seconds = |word: &str| word.trim_start_matches("0m").trim_end_matches('s').parse::<f64>();
    times.split_whitespace().map(|word| seconds(word).unwrap() * 1e9).sum()
}

/// The figure after the label in the header of the report of `out`.
fn in_header(shell: &Shell, label: &str) -> f64 {
    let report = shell.out("psym out | pagg -k sym | prender");
    report.split_once(label).unwrap().1.split_whitespace().next().unwrap().parse().unwrap()
}

/// Gives the unsampled part.
#[track_caller]
fn assert_accounted(shell: &Shell, cpu_time: f64) -> f64 {
    let [period, unsampled] = ["(approx.):", "Unsampled:"].map(|it| in_header(shell, it));
    // The clock event also counts the time that a hypervisor takes from a virtual machine.
    let part = (period + unsampled) / cpu_time;
    assert!((0.93..1.5).contains(&part), "{period} + {unsampled} of {cpu_time}");
    unsampled / (period + unsampled)
}

#[test]
fn threads_that_live_for_less_than_a_period() {
    let Some(shell) = with_both_users() else { return skip(BOTH_USERS) };
    assert_accounted(&shell, record(&shell, "psample -e cpu-clock", "./busy brief 4000"));
    let shares = shell.shares("psym out", "sym");
    assert!(shares.of("in_thread") > shares.of("in_main") / 2.0, "{shares:?}");

    let psample = format!("{AS_USER} ./psample -e cpu-clock");
    assert!(assert_accounted(&shell, record(&shell, &psample, "./busy brief 4000")) > 0.3);
}

#[test]
fn a_setuid_child() {
    let Some(shell) = with_both_users() else { return skip(BOTH_USERS) };
    need!(
        !shell.out("findmnt -no OPTIONS -T .").contains("nosuid"),
        "a folder that honours setuid"
    );
    shell.run("install -o 1 -m 4755 busy setuid");
    let command = "./busy spin 50; ./setuid spin 600";
    assert_accounted(&shell, record(&shell, "psample -e cpu-clock", command));
    shell.shares("psym out", "comm,sym").assert_has("setuid spin_for", 50.0);

    let psample = format!("{AS_USER} ./psample -e cpu-clock");
    assert!(assert_accounted(&shell, record(&shell, &psample, command)) > 0.8);

    let attach = format!("sh -c \"sleep 0.5; {command}; sleep 0.3\" & ./psample -o out -p $!");
    shell.run(&format!("rm out; {AS_USER} sh -c '{attach}'"));
    assert!(assert_accounted(&shell, 650e6) > 0.8);
}

#[test]
fn a_child_that_outlives_the_command() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_busy();
    shell.run("psample -e cpu-clock:u -o out -- sh -c 'setsid ./busy spin 500 &'");
    assert!(in_header(&shell, "(approx.):") > 400e6);

    let ran = shell.run("psample -o out -- sh -c 'sleep 60 > /dev/null 2>&1 & echo $!'");
    shell.run(&format!("kill {}", ran.stdout));
    assert!(ran.stderr.contains("outlives the command"), "{ran:?}");
}

#[test]
fn every_view_shows_what_is_unsampled() {
    let shell = Shell::new();
    shell.write(
        "in",
        "event,dso,sym,count,period,unsampled\ncpu-clock,app,f,3,300,0\ncpu-clock,,,0,0,100\n",
    );
    for line in [
        "prender in",
        "pagg -k sym in | prender",
        "pfilter 'sym == \"f\"' in | prender",
        "pfilter --columns sym '' in --to parquet | psym | pagg -k sym | prender",
    ] {
        let report = shell.out(line);
        assert!(report.contains("# Unsampled: 100 (25.00%)"), "{line}\n{report}");
        assert_eq!(body(&report).concat().replace("app ", ""), "100.00% f", "{line}");
    }
    for line in ["prender --to svg in", "prender --style pmcstat in", "pdiff in in | prender"] {
        let out = shell.out(line).to_lowercase();
        assert!(out.contains("unsampled") && out.contains("25.0"), "{line}\n{out}");
    }
    assert!(shell.run("pfold in").stderr.contains("unsampled"));
}

#[test]
fn the_default_rate_does_not_lock_to_a_timer() {
    need!(can_sample() && works("chrt -f 1 true"), "the right to use a real-time priority");
    let shell = Shell::with_busy();
    for microseconds in [500, 1000, 2000] {
        // A real-time priority stands in for an idle machine.
        shell
            .run(&format!("psample -e cpu-clock:u -o out -- chrt -f 1 ./busy tick {microseconds}"));
        let share = shell.shares("psym out | pfilter 'sym ~ \"_part$\"'", "sym").of("short_part");
        assert!((5.0..15.0).contains(&share), "{share}% at {microseconds} us");
    }
}

#[test]
fn returns_that_the_kernel_does_not_probe_are_lost() {
    need!(has_uprobes(), "root and uprobes");
    let rows =
        Shell::with_busy().rows("psample -e ./busy:recurse%return -- ./busy deep 200 | psym");
    assert!(sum(&rows, "lost") > 0);
    assert_eq!(sum(&rows, "count") + sum(&rows, "lost"), 200);
}

#[test]
fn a_long_wait_weighs_its_length_and_is_no_cpu_time() {
    let row = |stack, period, state: &str, time: i64| {
        let mut row = sample(stack, 1, period);
        (row["event"], row["state"]) = ("wall-clock".into(), state.into());
        (row["time"], row["tid"]) = (time.into(), 7.into());
        row
    };
    let rows = [
        row("main work", 1_000_000, "running", 0),
        row("main wait", 9_000_000, "blocked", 1_000_000),
    ];
    let shell = Shell::with_rows(&rows);
    let lines = body(&shell.out("prender --style pmcstat in"));
    assert_eq!(lines[2..], ["90.0 app wait main", "10.0 app work main"]);
    let samples = &parse(&shell.out("prender --to firefox in"))[0]["threads"][0]["samples"];
    assert_eq!(samples["weight"], serde_json::json!([1, 9]));
    let cpu = samples["threadCPUDelta"].as_array().into_iter().flatten();
    assert!(cpu.filter_map(|it| it.as_f64()).sum::<f64>() <= 1000.0, "{samples}");
}
