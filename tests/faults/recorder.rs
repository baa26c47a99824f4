//! What happens to a recording when its reader, its process or its disk fails.

use super::*;

#[test]
fn a_reader_that_stalls_for_three_seconds_loses_nothing() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.run(
        "cc -O1 -fno-omit-frame-pointer -pthread -o lives $F/lives.c
         psample -e cpu-clock:u -g -F 20000 -- sh -c './lives 3000; touch over' |
             (until [ -e over ]; do sleep 0.1; done; cat > out)",
    );
    assert!(shell.path("out").metadata().unwrap().len() > 1 << 20, "the pipe never filled");
    // A loss without a time is the counter's own tally, which some kernels raise with room to spare.
    let timed = |row: &serde_json::Value| !row["time"].is_null();
    let rows = shell.rows("pagg -k time --time-quantum 1s out");
    let rows: Vec<_> = rows.into_iter().filter(timed).collect();
    assert!(sum(&rows, "period") > 2_000_000_000 && sum(&rows, "lost") == 0, "{rows:?}");
}

/// Two processes, one on each of two CPUs, that fault this often each.
fn on_two_cpus(mode: &str, faults: i64) -> String {
    format!("taskset -c 0 ./crowd {mode} {faults} & taskset -c 1 ./crowd {mode} {faults}; wait")
}

/// Samples a script of so many faults, and reads nothing until it is over.
fn overflow_the_queue(flags: &str, script: &str, faults: i64) {
    let shell = with_crowd();
    // The tags make rows heavy, so that fewer fill the queue.
    let ran = shell.run(&format!(
        "{EVERY_FAULT} {flags} -g $(seq -f '--tag t%g=x' 400) -- sh -c '{script}; touch over' |
             (until [ -e over ]; do sleep 0.1; done; exec dd bs=1M 2> copied) |
             pagg -k '' -o total.arrow"
    ));
    let total = shell.rows("pagg -k '' total.arrow");
    let (count, lost) = (sum(&total, "count"), sum(&total, "lost"));
    // Starting the programs takes a few hundred faults more.
    assert!(lost > 0 && (faults..faults + 1000).contains(&(count + lost)), "{count} {lost}");
    assert!(ran.stderr.contains(&format!("{count} samples, {lost} lost")), "{ran:?}");
    let queued: u64 = shell.out("awk '/bytes/ { printf $1 }' copied").parse().unwrap();
    assert!((128 << 20..400 << 20).contains(&queued), "{queued}");
}

#[test]
fn past_the_queues_bound_every_loss_is_counted() {
    need!(can_sample(), SAMPLING);
    overflow_the_queue("", "./crowd deep 250000", 250_000);
}

#[test]
fn two_lanes_share_the_queue_and_count_every_loss() {
    need!(can_sample() && has_two_cpus(), "two CPUs");
    overflow_the_queue("--num-threads 2", &on_two_cpus("deep", 125_000), 250_000);
}

#[test]
fn rings_that_overflow_in_two_lanes_count_every_loss_once() {
    need!(can_sample() && has_two_cpus(), "two CPUs");
    let shell = with_crowd();
    // The rings fill while psample is stopped. A ring reports that only with its next record.
    let script = format!(
        "kill -STOP $PPID; {}; kill -CONT $PPID; sleep 1; {}",
        on_two_cpus("once", 20_000),
        on_two_cpus("once", 10)
    );
    let flags = "--num-threads 2 --call-graph dwarf";
    shell.run(&format!("{EVERY_FAULT} {flags} -o out -- sh -c '{script}'"));
    let rows = shell.rows("pagg -k cpu out");
    let (count, lost) = (sum(&rows, "count"), sum(&rows, "lost"));
    assert!((40_020..41_500).contains(&(count + lost)), "{rows:?}");
    let is_overflowed = |row: &&serde_json::Value| row["lost"].as_i64() > Some(10_000);
    assert_eq!(rows.iter().filter(is_overflowed).count(), 2, "{rows:?}");
}

#[test]
fn sigkill_leaves_all_but_the_last_moments_and_the_older_file() {
    need!(can_sample(), SAMPLING);
    let shell = with_crowd();
    shell.write("out.parquet", "older");
    // The samples must reach the file while nothing follows them to push them out.
    let ran = shell.try_run(&format!(
        "{EVERY_FAULT} -o out.parquet -- sh -c './crowd once 5000; echo $$ > idle; exec sleep 60' \
             > /dev/null 2>&1 &
         until [ -s idle ]; do sleep 0.02; done; sleep 1.5; kill -KILL $! $(cat idle); wait $!"
    ));
    assert_eq!((ran.status, shell.out("cat out.parquet").as_str()), (137, "older"));
    let ran = shell.try_run("psym out.parquet.partial | pagg -k sym --to jsonl");
    assert!(ran.status == 1 && ran.stderr.contains("partial"), "{ran:?}");
    let first = parse(ran.stdout.lines().next().unwrap()).remove(0);
    assert!(first["sym"] == "touch" && first["count"] == 5000, "{first}");
}

/// Runs the script with a file system of 256 KiB at `disk`, and copies what is left to `left`.
fn on_a_small_disk(shell: &Shell, script: &str) -> Ran {
    let mount = "mkdir -p disk; rm -rf left; mount -t tmpfs -o size=256k none disk";
    shell.write("script", format!("{mount}\n{script}\nstatus=$?; cp -r disk left; exit $status"));
    shell.try_run("unshare -m bash -o pipefail script")
}

const MOUNTS: &str = "mount namespaces";

#[test]
fn a_full_disk_stops_the_recording_and_keeps_its_rows_and_the_older_file() {
    need!(can_sample() && works("unshare -m mount -t tmpfs none /mnt"), MOUNTS);
    let shell = with_crowd();
    let endless = "sh -c 'while ./crowd once 5000; do sleep 0.1; done'";
    let line = format!("echo older > disk/out; {EVERY_FAULT} -o disk/out -- {endless}");
    let ran = on_a_small_disk(&shell, &line);
    assert!(ran.status == 1 && ran.stderr.contains("disk/out: No space left"), "{ran:?}");
    assert!(ran.stderr.contains("what was written is in disk/out.partial"), "{ran:?}");
    assert_eq!(shell.out("cat left/out"), "older\n");
    let ran = shell.try_run("psym left/out.partial | pagg -k sym --to jsonl");
    let first = parse(ran.stdout.lines().next().unwrap()).remove(0);
    assert!(ran.status == 1 && first["sym"] == "touch" && first["count"].as_i64() > Some(5000));

    // The cache is a convenience, and a full one ends nothing.
    let line = format!(
        "head -c 1M /dev/zero > disk/ballast 2> /dev/null
         XDG_CACHE_HOME=$PWD/disk {EVERY_FAULT} -o whole -- ./crowd once 100"
    );
    let ran = on_a_small_disk(&shell, &line);
    assert!(ran.status == 0 && ran.stderr.contains("cannot keep copies"), "{ran:?}");
    assert_eq!(tally(&shell, "whole", "touch", "pid"), (100, 1));
}

#[test]
fn a_full_disk_keeps_the_older_file_in_every_format() {
    need!(works("unshare -m mount -t tmpfs none /mnt"), MOUNTS);
    let mut random = Random(1);
    let mut name = || format!("f{:x}{:x}", random.below(1 << 30), random.below(1 << 30));
    let shell = Shell::with_rows(&Vec::from_iter((0..6000).map(|_| sample(&name(), 1, 1))));
    for (stage, file) in [
        ("pfilter ''", "out.arrow"),
        ("pfilter ''", "out.parquet"),
        ("pagg -k sym", "out.jsonl"),
        ("pagg -k sym", "out.csv"),
        ("pfold", "out"),
        ("prender", "out"),
    ] {
        let fill = format!("echo older > disk/{file}; head -c 150k /dev/zero > disk/ballast");
        let ran = on_a_small_disk(&shell, &format!("{fill}; {stage} -q in -o disk/{file}"));
        assert_eq!((ran.status, ran.stderr.lines().count()), (1, 1), "{stage} {file}: {ran:?}");
        assert!(ran.stderr.contains("No space left"), "{ran:?}");
        assert_eq!(shell.out(&format!("cat left/{file}")), "older\n");
        assert_eq!(shell.out("ls -A left"), format!("ballast\n{file}\n{file}.partial\n"));
    }
}

#[test]
fn a_full_device_is_one_line_in_every_format() {
    let shell = Shell::with_rows(&[sample("main a", 1, 1)]);
    let tables = ["arrow", "parquet", "jsonl", "csv"].map(|it| format!("pagg --to {it}"));
    let drawn = ["text", "html", "svg", "pprof", "speedscope", "firefox"];
    for stage in tables.into_iter().chain(drawn.map(|it| format!("prender --to {it}"))) {
        shell.refuses(&format!("{stage} in > /dev/full"), 1, "No space left");
        shell.refuses(&format!("{stage} in -o /dev/full"), 1, "No space left");
    }
}
