//! `pimport --off-cpu` and `--wall`.

use super::recording::*;
use super::tracepoints::{format, tracepoint};
use super::*;

const STRETCH: &str = "tid,state,time,period,ip";

/// Event 1 samples context switches, and event 2 is a clock.
fn switches() -> Recording {
    let switches = Event { kind: 1, config: 3, flags: SWITCHES, ..Event::default() };
    let mut recording = Recording::new([switches, Event { kind: 1, ..Event::default() }]);
    recording.at(0, 7).exec("app");
    recording
}

#[test]
fn waits_and_running_time_fill_each_life() {
    let mut recording = switches();
    recording.at(10, 7).sample(2, 0xc1, 9, &[]);
    recording.at(12, 7).sample(1, 0xa1, 1, &[]).block().at(50, 7).enter();
    recording.at(55, 7).sample(2, 0xc2, 9, &[]).fork(8).at(58, 8).enter();
    recording.at(60, 7).preempt().at(61, 8).sample(1, 0xa2, 1, &[]).block();
    recording.at(70, 7).enter().at(100, 7).exit().block();
    let shell = recording.shell();
    let waits = ["7 blocked 12 38 0xa1", "7 preempted 60 10 null", "8 blocked 61 39 0xa2"];
    let rows = shell.rows("pimport --off-cpu data | pfilter 'event == \"off-cpu\"'");
    assert_eq!(cells(&rows, STRETCH), waits);
    let rows = shell.rows("pimport --off-cpu data | pagg -k ''");
    assert_eq!(sorted(cells(&rows, "event,period")), ["cpu-clock 18", "off-cpu 87"]);

    let rows = shell.rows("pimport --wall data | pagg -k tid");
    assert_eq!(cells(&rows, "event,tid,period"), ["wall 7 100", "wall 8 45"]);
    let rows = shell.rows("pimport --wall data | pfilter 'state == \"running\"'");
    assert_eq!(cells(&rows, "tid,period,ip"), ["7 10 0xc1", "7 7 0xc2", "7 35 null", "8 3 null"]);
    assert!(shell.rows("pimport data")[0].get("state").is_none());
}

#[test]
fn psym_warns_of_unplaced_samples_but_not_of_unplaced_waits() {
    let mut recording = switches();
    recording.at(10, 7).sample(2, 0xc1, 9, &[]).block().at(50, 7).enter().preempt();
    recording.at(60, 7).enter().block().at(70, 7).enter();
    let ran = recording.shell().run("pimport -q --off-cpu data | psym > /dev/null");
    assert!(ran.stderr.contains("no names for 25.0% of samples"), "{}", ran.stderr);
}

#[test]
fn a_sample_takes_no_more_time_than_it_can_stand_for() {
    let mut recording = switches();
    recording.at(900_000_000, 7).sample(2, 0xc1, 1000, &[]);
    let rows = recording.shell().rows("pimport --wall data");
    assert_eq!(cells(&rows, "period,ip"), ["899999000 null", "1000 0xc1"]);
}

#[test]
fn lost_records_make_no_long_waits() {
    let mut recording = switches();
    recording.at(10, 7).sample(1, 0xa1, 1, &[]).block().at(15, 8).exec("other").sample(
        2,
        0,
        1,
        &[],
    );
    // Whatever 7 did between 15 and 500 is lost.
    recording.at(500, 8).lose(40).at(530, 7).enter();
    recording.at(540, 7).sample(1, 0xa2, 1, &[]).block();
    // This time a record is missing without notice.
    recording.at(900, 7).sample(1, 0xa3, 1, &[]).preempt().at(905, 7).enter();
    let rows = recording.shell().rows("pimport --off-cpu data | pfilter 'event == \"off-cpu\"'");
    let waits: Vec<Value> = rows.iter().filter(|row| row["count"] == 1).cloned().collect();
    let expected = ["7 blocked 10 5 0xa1", "7 null 500 30 null", "7 preempted 900 5 0xa3"];
    assert_eq!(
        (cells(&waits, STRETCH), sum(&rows, "lost")),
        (expected.map(String::from).into(), 41)
    );
}

#[test]
fn a_loss_spares_threads_that_run_on_other_cpus() {
    let mut recording = switches();
    recording.at(1, 7).block().at(2, 7).enter().on_cpu(1).at(50, 8).lose(1);
    recording.on_cpu(0).at(100, 7).exit();
    assert_eq!(sum(&recording.shell().rows("pimport -q --wall data"), "period"), 100);
}

fn sched_switches(steps: &[(u64, u64, u64, u64)]) -> Shell {
    let fields = [("long prev_pid", 8), ("long prev_state", 8), ("long next_pid", 8)];
    let mut recording = Recording::new([tracepoint(5)]);
    recording.formats(&[format("sched_switch", 5, &fields, "")]);
    for &(time, own, state, next) in steps {
        recording.at(time, own).trace(1, &[own, state, next].map(u64::to_le_bytes).concat());
    }
    recording.shell()
}

#[test]
fn the_tracepoint_alone_serves_when_it_sees_every_switch() {
    let shell = sched_switches(&[
        (0, 7, 1, 0),
        (20, 0, 0, 7),
        (25, 7, 256, 8),
        (30, 8, 2, 7),
        (34, 7, 0, 0),
    ]);
    let rows = shell.rows("pimport --off-cpu data");
    assert_eq!(cells(&rows, "tid,state,period"), ["7 blocked 20", "7 preempted 5", "8 blocked 4"]);
    assert!(rows[0].get("trace_next_pid").is_none());
    let shell = sched_switches(&[(0, 7, 1, 0), (20, 7, 1, 0), (40, 7, 1, 0)]);
    shell.refuses("pimport --off-cpu data > out", 1, "--switch-events");
}

#[test]
fn inputs_without_switches_are_refused() {
    let shell = Recording::new([Event::default()]).at(0, 7).sample(1, 0, 1, &[]).shell();
    shell.refuses("pimport --off-cpu data > out", 1, "perf record --switch-events");
    shell.refuses("echo 'main 1' | pimport --wall > out", 1, "perf.data");
    assert_eq!(shell.try_run("pimport --wall --off-cpu data").status, 2);
}

fn record_naps(flags: &str) -> Option<Shell> {
    let shell = Shell::new();
    shell.build("cc -O1 -fno-omit-frame-pointer -pthread -o naps $F/naps.c");
    let record = format!("perf record -q --switch-events {flags} -o data -- ./naps");
    has_perf().then(|| shell.run(&record)).map(|_| shell)
}

/// For each thread, the nanoseconds from its first record to its exit, as perf prints them.
fn lifetimes(shell: &Shell) -> Vec<String> {
    let script =
        shell.out("perf script -i data --ns --show-task-events -F time | grep PERF_RECORD");
    let mut lives = std::collections::BTreeMap::new();
    for line in script.lines().filter(|line| !line.contains("perf-exec")) {
        let (time, record) = line.trim().split_once(": ").unwrap();
        let time: i64 = time.replace('.', "").parse().unwrap();
        let tid = record.split(')').next().unwrap().rsplit([':', '/']).next().unwrap();
        lives.entry(tid.to_owned()).or_insert((time, time)).1 = time;
    }
    lives.iter().map(|(tid, (first, last))| format!("{tid} {}", last - first)).collect()
}

#[test]
fn a_real_sleep_has_its_stack_and_length() {
    let events = "-e cpu-clock/freq=499/,context-switches/period=1/ --call-graph dwarf,4096";
    need!(is_root(), "root, for samples of context switches");
    let Some(shell) = record_naps(events) else { return skip(PERF) };
    let spent = |flag: &str, function: &str, state: &str| {
        let filter = format!("pfilter --focus '^{function}$' 'state == \"{state}\"'");
        let rows = shell.rows(&format!("pimport {flag} data | psym | {filter} | pagg -k ''"));
        sum(&rows, "period") / 1_000_000
    };
    let (napping, staying) =
        (spent("--off-cpu", "nap", "blocked"), spent("--wall", "stay", "blocked"));
    assert!((299..staying).contains(&napping), "{napping} {staying}");
    assert!(spent("--wall", "spin", "running") >= 180 && spent("--wall", "spin", "blocked") < 50);
    let rows = shell.rows("pimport --wall data | pagg -k tid");
    assert_eq!(sorted(cells(&rows, "tid,period")), lifetimes(&shell));
}

#[test]
fn lengths_need_no_stacks() {
    let Some(shell) = record_naps("-e cpu-clock:u") else { return skip(PERF) };
    let ran = shell.run("pimport --off-cpu data | pfilter 'event == \"off-cpu\"' --to jsonl");
    assert!(ran.stderr.contains("context-switches"), "{}", ran.stderr);
    let left = shell.out("perf script -i data --show-switch-events | grep -c 'SWITCH OUT'");
    let rows = parse(&ran.stdout);
    assert_eq!(format!("{}\n", rows.len()), left);
    assert!(sum(&rows, "period") > 790_000_000);
}

#[test]
fn a_public_recording_has_a_wait_for_each_switch() {
    let Some(path) = public("zstd-sched-switch-dwarf") else { return skip(CORPUS) };
    let shell = Shell::new();
    let rows = shell.rows(&format!("pimport --off-cpu {path} | pfilter 'event == \"off-cpu\"'"));
    assert!(rows.len() == 9 && rows.iter().all(|row| row["stack"].as_array().unwrap().len() > 3));
    let rows = shell.rows(&format!("cp {path} data; pimport --wall data | pagg -k tid"));
    assert_eq!(sorted(cells(&rows, "tid,period")), lifetimes(&shell));
}

const FALSE_WAITS: &str = "seems to wait; record without -C";

#[test]
fn a_recording_of_only_some_cpus_is_warned_of() {
    let shell = Shell::new();
    need!(is_root() && works("[ $(getconf _NPROCESSORS_ONLN) -gt 1 ]"), "root, and two CPUs");
    need!(has_perf(), PERF);
    let record = "perf record -q -N -B -T --switch-events -e cpu-clock";
    for (flags, input) in [
        ("-C 0 -o data", "data"),
        ("-C 0 -o - > data", "- < data"),
        ("-o data", "data"),
        ("--per-thread -o data", "data"),
    ] {
        let line = format!("{record} --sample-cpu {flags} -- taskset -c 1 sleep 0.01");
        shell.run(&line);
        // Whether `-C` also limits the switch records depends on the version of perf.
        let script = shell.out(&format!("perf script --show-switch-events -F cpu -i {input}"));
        let is_seen = script.lines().any(|it| it.contains("[001]") && it.contains("SWITCH"));
        let said = shell.run("pimport --off-cpu data > out").stderr;
        assert_eq!(said.contains(FALSE_WAITS), !is_seen, "{flags}: {said}");
        assert!(!shell.run("pimport data > out").stderr.contains(FALSE_WAITS));
    }
}

#[test]
fn without_an_index_too_few_counters_tell_of_missing_cpus() {
    const INHERIT: u64 = 2;
    for (flags, online, is_partial) in [(INHERIT, 4, true), (INHERIT, 1, false), (0, 4, false)] {
        let event = Event { kind: 1, config: 3, flags: SWITCHES | flags, ..Event::default() };
        let mut recording = Recording::new([event]);
        recording.feature(7, &[8, 0, 0, 0, online, 0, 0, 0]).at(0, 7).block().at(5, 7).enter();
        let said = recording.shell().run("pimport --wall data > out").stderr;
        assert_eq!(said.contains("covers 1 of 4 CPUs"), is_partial, "{said}");
        assert_eq!(said.contains(FALSE_WAITS), is_partial, "{said}");
    }
}
