//! Busy machines, and machines that are short of something.

use super::*;

/// Fails if anything was lost, or if a sample lacks its process or its object.
#[track_caller]
fn assert_all_attributed(shell: &Shell) {
    for row in shell.rows("pagg -k comm,dso out") {
        let is_known = row["comm"].as_str().is_some_and(|it| !it.starts_with(':'))
            && row["dso"].as_str().is_some_and(|it| it != "[unknown]");
        assert!(is_known && row["lost"] == 0, "{row}");
    }
}

#[test]
fn two_thousand_short_processes() {
    need!(can_sample(), SAMPLING);
    let shell = with_crowd();
    let each = "for n in $(seq 2000); do ./crowd once 3; done";
    shell.run(&format!("{EVERY_FAULT} -o out -- sh -c '{each}'"));
    assert_eq!(tally(&shell, "out", "touch", "pid"), (6000, 2000));
    assert_all_attributed(&shell);
}

#[test]
fn processes_that_hop_between_lanes() {
    need!(can_sample() && has_two_cpus(), "two CPUs");
    let shell = with_crowd();
    // Each maps its program on one CPU, and at once runs it on the other. The last ends the run.
    let each = "for n in $(seq 300); do taskset -c $((n % 2)) ./crowd hop $((1 - n % 2)); done";
    shell.run(&format!("{EVERY_FAULT} --num-threads 2 -o out -- sh -c '{each}'"));
    assert_eq!(tally(&shell, "out", "touch", "pid"), (900, 300));
    assert_eq!(tally(&shell, "out", "touch", "cpu"), (900, 2));
    assert_all_attributed(&shell);
}

#[test]
fn five_hundred_threads() {
    need!(can_sample(), SAMPLING);
    let shell = with_crowd();
    // With copies of this size the whole burst fits into a ring, however late that is emptied.
    shell.run(&format!("{EVERY_FAULT} --call-graph dwarf,1024 -o out -- ./crowd threads 500"));
    assert_eq!(tally(&shell, "out", "touch", "tid"), (10_000, 500));
    assert_all_attributed(&shell);
}

const WAITING: &str = "./crowd wait 500 > counted & pid=$!; trap 'kill $pid 2> /dev/null' EXIT
                       until [ -e ready ]; do sleep 0.02; done;";

#[test]
fn attaching_while_threads_spawn() {
    need!(can_sample() && works("[ $(ulimit -Hn) -gt $((1500 * $(nproc --all))) ]"), SAMPLING);
    let shell = with_crowd();
    // The columns are written once every counter is open.
    shell.run(&format!(
        "{WAITING} {EVERY_FAULT} -p $pid -o out &
         until [ -s out.partial ]; do sleep 0.02; done; touch go; wait $!"
    ));
    let brief: i64 = shell.out("cat counted").trim().parse().unwrap();
    assert_eq!(tally(&shell, "out", "touch", "tid"), (10_000, 500));
    assert_eq!(tally(&shell, "out", "touch_briefly", "tid"), (5 * brief, brief));
    assert_all_attributed(&shell);
}

/// Runs the script where the list of online CPUs is the file `online`.
fn with_cpus(shell: &Shell, list: &str, script: &str) -> Ran {
    shell.write("online", format!("{list}\n"));
    shell.write("script", format!("mount --bind online /sys/devices/system/cpu/online\n{script}"));
    shell.try_run("unshare -m bash -o pipefail script")
}

#[test]
fn an_offline_cpu() {
    let bind = "touch x; unshare -m mount --bind x /sys/devices/system/cpu/online";
    need!(can_sample() && works(&format!("taskset -c 1 true && {bind}")), "two CPUs, and mounts");
    let shell = with_crowd();
    // The one that is missing is the first, so CPUs cannot be taken for a count.
    for target in ["", "-a -N"] {
        let line = format!(
            "taskset -c 1 {EVERY_FAULT} {target} -o out -- sh -c 'echo $$ > pid; exec ./crowd once 700'"
        );
        let ran = with_cpus(&shell, "1", &line);
        assert_eq!(ran.status, 0, "{ran:?}");
        shell.run("pfilter \"pid == $(cat pid)\" out -o own");
        assert_eq!(tally(&shell, "own", "touch", "cpu"), (700, 1));
        assert_eq!(shell.shares("cat out", "cpu").of("1"), 100.0);
    }
    let ran = with_cpus(&shell, "1", "psample -C 0 -o out -- true");
    assert!(ran.status == 1 && ran.stderr.contains("CPU 0 is not online"), "{ran:?}");
    let ran = with_cpus(&shell, "1", "psample -o out -- sh -c 'echo 0-1 > online'");
    assert!(ran.status == 0 && ran.stderr.contains("CPU 0 came online"), "{ran:?}");
}

const ORDINARY: &str = "root, to become a user, and kernel.perf_event_paranoid of 0 to 2";

/// A shell, and the words that run a command there as a user whose quotas no other test shares.
fn as_user(id: u32) -> Option<(Shell, String)> {
    let shell = with_crowd();
    // The build folder may be closed to that user.
    shell.run("cp $(command -v perfpipe) psample");
    let user = format!("setpriv --reuid={id} --regid={id} --clear-groups");
    let check =
        format!("grep -qx '[012]' /proc/sys/kernel/perf_event_paranoid && {user} ./crowd once 0");
    (shell.try_run(&check).status == 0).then_some((shell, user))
}

#[test]
fn too_little_locked_memory_shrinks_the_rings_or_is_named() {
    let Some((shell, user)) = as_user(65531) else { return skip(ORDINARY) };
    let sample = format!("ulimit -l 0; {user} ./{EVERY_FAULT} -N");
    shell.run(&format!("{sample} --call-graph dwarf,1024 -- ./crowd once 100 > out"));
    assert_eq!(tally(&shell, "out", "touch", "pid"), (100, 1));

    // The first takes the user's whole allowance, and the second comes while it runs.
    need!(works("grep -qx 516 /proc/sys/kernel/perf_event_mlock_kb"), "the usual allowance");
    let second = format!("./{EVERY_FAULT} -N -- touch ran");
    let line = format!("{sample} -q -- sh -c 'exec {second} > /dev/null' > out");
    shell.refuses(&line, 1, "raise `ulimit -l`");
    assert!(!shell.path("ran").exists());
}

#[test]
fn too_few_descriptors_are_lived_with_or_named() {
    let Some((shell, user)) = as_user(65532) else { return skip(ORDINARY) };
    let sample = format!("{user} ./{EVERY_FAULT} -N -q");
    let cpus: usize = shell.out("getconf _NPROCESSORS_ONLN").trim().parse().unwrap();
    let mut statuses = Vec::new();
    for limit in (4..28).chain([2 * cpus + 30]) {
        let ran =
            shell.try_run(&format!("(ulimit -n {limit}; exec {sample} -- ./crowd once 100) > out"));
        if ran.status == 0 {
            assert_eq!(tally(&shell, "out", "touch", "pid"), (100, 1), "{limit}");
        } else {
            assert_eq!((ran.status, ran.stderr.lines().count()), (1, 1), "{limit}: {ran:?}");
            assert!(ran.stderr.contains("ulimit -n"), "{limit}: {ran:?}");
        }
        statuses.push(ran.status);
    }
    assert_eq!((statuses[0], statuses[statuses.len() - 1]), (1, 0));

    // A soft limit is raised, and a hard one is named.
    let waiting = format!("{user} {WAITING}");
    let attach = format!("{sample} -p $pid --duration 0.1 > out");
    shell.refuses(&format!("{waiting} ulimit -n 200; {attach}"), 1, "the limit is 200");
    need!(works("[ $(ulimit -Hn) -gt $((1500 * $(nproc --all))) ]"), "a high hard limit");
    shell.run(&format!("rm ready; {waiting} ulimit -Sn 20; {attach}"));
}

#[test]
fn a_folder_may_hold_more_files_than_may_be_open() {
    let shell = Shell::with_rows(&[sample("main a", 1, 1)]);
    shell.run("mkdir all; pagg in -o one.arrow; pagg in -o one.parquet
               for n in $(seq 40); do cp one.arrow all/$n.arrow; cp one.parquet all/$n.parquet; done");
    assert_eq!(sum(&shell.rows("ulimit -n 12; pagg all"), "count"), 80);
}
