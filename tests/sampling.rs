//! psample's targets, events and rates.

use serde_json::json;

use crate::support::*;

/// With `lives threads` running as `$pid` while the line does.
fn beside_threads(line: &str) -> Shell {
    let shell = Shell::new();
    shell.run(&format!(
        "cc -O1 -g -o lives $F/lives.c -pthread; ./lives threads & pid=$!; trap 'kill $pid' EXIT
         echo $pid > pid; until [ $(ls /proc/$pid/task | wc -l) -ge 2 ]; do sleep 0.01; done; {line}"
    ));
    shell
}

#[test]
fn attaching_samples_every_thread_once() {
    need!(can_sample(), SAMPLING);
    let shell = beside_threads("psample -e task-clock -c 1000000 -p $pid,$pid --duration 1 -o all");
    let shares = shell.shares("psym all", "sym");
    shares.assert_has("early_work", 15.0);
    shares.assert_has("late_work", 15.0);
    // Each short thread runs for 20 ms, and would have 40 samples if it had two counters.
    let threads = shell.rows("psym all | pagg -k sym,tid");
    let mut short: Vec<i64> = (threads.iter().filter(|row| row["sym"] == "late_work"))
        .map(|row| row["count"].as_i64().unwrap())
        .collect();
    short.sort_unstable();
    assert!(short.len() > 3 && (15..=25).contains(&short[short.len() / 2]), "{short:?}");
}

#[test]
fn a_thread_is_sampled_alone() {
    need!(can_sample(), SAMPLING);
    let shell = beside_threads("psample -t $pid -o one -- sleep 0.5");
    let pid = shell.out("cat pid");
    assert_eq!(shell.shares("cat one", "tid").of(pid.trim()), 100.0);
}

#[test]
fn the_whole_system_and_one_cpu() {
    need!(is_root() && can_sample(), "root");
    let shell = beside_threads(
        "taskset -apc 0 $pid; psample -N --duration 0.5 -o all; psample -N -C 0 --duration 0.5 -o one",
    );
    let pid = shell.out("cat pid");
    for file in ["all", "one"] {
        let shares = shell.shares(&format!("psym {file}"), "pid,comm,sym");
        assert!(shares.of(&format!("{} lives early_work", pid.trim())) > 0.0, "{shares:?}");
    }
    assert_eq!(shell.shares("cat one", "cpu").of("0"), 100.0);
    shell.refuses("psample -C 60000 > out", 1, "CPU 60000 is not online");
}

#[test]
fn events_keep_their_names_modes_and_periods() {
    need!(is_root() && can_sample(), "root");
    let shell = Shell::with_split("");
    let command = "sh -c './split 5; dd if=/dev/zero of=/dev/null bs=1M count=2000'";
    shell.run(&format!(
        "psample -e cpu-clock:u,cpu-clock:k -e faults -c 100000 -o out -- {command}"
    ));
    for row in shell.rows("pagg -k mode out").iter().filter(|row| row["count"] != 0) {
        let mode = if row["event"] == "cpu-clock:u" { "user" } else { "kernel" };
        assert!(row["mode"] == mode && row["overhead"] == 100.0, "{row}");
        assert_eq!(row["period"], row["count"].as_i64().unwrap() * 100_000);
    }
    let kernel = shell.shares("psym out", "event,dso,sym");
    assert!(kernel.with("cpu-clock:k [kernel.kallsyms] ") > 99.0, "{kernel:?}");
    assert!(kernel.with("cpu-clock:k [kernel.kallsyms] null") < 1.0, "{kernel:?}");
    let faults = shell.rows("psample -e page-faults -c 1 -- ./split 1 | pagg -k ''");
    assert!(faults[0]["event"] == "page-faults" && faults[0]["count"] == faults[0]["period"]);
    assert!(sum(&faults, "count") > 20);
}

#[test]
fn delay_and_duration_bound_the_samples_and_tags_label_them() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let rows = shell.rows(
        "psample --delay 300 --duration 0.5 --tag host=a=b -o out -- ./split 99999; psym out",
    );
    let times = || rows.iter().map(|row| row["time"].as_i64().unwrap() / 1_000_000);
    let (first, last) = (times().min().unwrap(), times().max().unwrap());
    assert!(first >= 300 && (100..1500).contains(&(last - first)), "{first} {last}");
    assert!(rows.iter().all(|row| row["host"] == "a=b" && row["started"].is_string()));
}

#[test]
fn a_rate_above_the_limit_is_lowered() {
    need!(can_sample(), SAMPLING);
    let ran = Shell::new().run("psample -e cpu-clock:u -F 100000000 -- true | pagg -k comm");
    assert!(ran.stderr.contains("perf_event_max_sample_rate"), "{ran:?}");
}

#[test]
fn a_dry_run_prints_the_kernels_numbers() {
    let rows = parse(&Shell::new().out("psample --dry-run -e cycles:ppu,branch-misses -e cs:k"));
    let fields =
        ["event", "type", "config", "config1", "precise_ip", "exclude_user", "exclude_kernel"];
    let picked: Vec<_> = rows.iter().map(|row| json!(fields.map(|field| &row[field]))).collect();
    let expected = [
        json!(["cycles:ppu", 0, 0, 0, 2, false, true]),
        json!(["branch-misses", 0, 5, 0, 0, false, false]),
        json!(["cs:k", 1, 3, 0, 0, true, false]),
    ];
    assert_eq!(picked, expected);
}

#[test]
fn the_command_gets_its_signals_and_limits_as_they_were() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let probe = "grep -h -e ^SigIgn -e ^SigBlk -e 'open files' /proc/self/status /proc/self/limits";
    let setup = "ulimit -Sn 200; trap '' INT";
    let sampled = shell.run(&format!("{setup}; psample -q -- {probe} > out")).stderr;
    assert_eq!(sampled, shell.out(&format!("{setup}; {probe}")));
}

#[test]
fn the_commands_status_survives_a_parent_that_ignores_its_children() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let (parent, probe) = ("env --ignore-signal=CHLD", "grep SigIgn /proc/self/status");
    let ran = shell.try_run(&format!("{parent} psample -q -- sh -c 'exit 3' > out"));
    assert_eq!(ran.status, 3, "{ran:?}");
    let sampled = shell.run(&format!("{parent} psample -q -- {probe} > out")).stderr;
    assert_eq!(sampled, shell.out(&format!("{parent} {probe}")));
}

#[test]
fn each_lane_has_a_thread_that_drains_and_one_that_replays() {
    need!(can_sample(), SAMPLING);
    need!(has_two_cpus(), "two CPUs");
    let names = "sh -c 'sleep 1; cat /proc/$PPID/task/*/comm'";
    for (flags, shards) in [("--num-threads 2", 2), ("--num-threads 9 -C 0,1", 2), ("-C 1", 1)] {
        let line = format!("psample -qN -e cpu-clock:u -F 10 {flags} -- {names} > out");
        let ran = Shell::new().try_run(&line);
        need!(ran.status == 0 || is_root() || !flags.contains("-C"), "the whole system");
        let counts = ["drain\n", "replay\n"].map(|name| ran.stderr.matches(name).count());
        assert_eq!(counts, [shards; 2], "{flags}: {ran:?}");
    }
}

#[test]
fn several_lanes_give_every_sample_once_with_its_stack() {
    need!(can_sample(), SAMPLING);
    need!(has_two_cpus(), "two CPUs");
    let shell = Shell::new();
    shell.build("cc -O2 -g -o pages $F/pages.c");
    // The second process maps its files on one CPU, and goes on on the other.
    let both = "taskset -c 0 ./pages & taskset -c 0 ./pages & sleep 0.2; taskset -pc 1 $!; wait";
    let flags = "--num-threads 2 -e page-faults -c 1 --call-graph dwarf,2048";
    let said = shell.run(&format!("psample {flags} -- sh -c '{both}' | psym -o run.arrow")).stderr;
    let all = sum(&shell.rows("pagg -k '' run.arrow"), "count");
    assert!(said.contains(&format!("{all} samples")), "{said}");
    let rows = shell.rows("pfilter 'sym == \"touch\"' run.arrow | pagg -k caller --distinct cpu");
    let found = ["caller", "count", "distinct_cpu"].map(|column| text(&rows[0][column]));
    assert_eq!(found, ["main", "10000", "2"]);
}

#[test]
fn a_command_that_outlasts_the_sampling_ends_with_what_it_started() {
    need!(can_sample(), SAMPLING);
    // `cat` ends only when the last process that holds the pipe does.
    let line = "psample --duration 0.5 -o run.arrow -- sh -c '(sleep 60; echo left); :' 2>&1 | cat";
    assert!(!Shell::new().out(line).contains("left"));
}
