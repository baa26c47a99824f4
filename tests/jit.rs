//! Generated code is named from perf maps and jitdump files.

use std::path::PathBuf;

use crate::support::*;

const SAMPLE: &str = "psample -q -e cpu-clock:u -o out";

/// The perf map of the process that printed its id, which is removed at the end.
struct Map(PathBuf);

impl Map {
    fn of(ran: &Ran) -> Self {
        Self(format!("/tmp/perf-{}.map", ran.stdout.lines().last().unwrap().trim()).into())
    }
}

impl Drop for Map {
    fn drop(&mut self) {
        drop(std::fs::remove_file(&self.0));
    }
}

fn with_lives() -> Option<Shell> {
    let shell = Shell::new();
    shell.build("cc -O1 -g -pthread -o lives $F/lives.c");
    (can_sample() && cfg!(target_arch = "x86_64")).then_some(shell)
}

const MACHINE: &str = "perf events on x86-64";

#[test]
fn a_growing_map_names_a_reused_address_as_it_was_at_the_time() {
    let Some(shell) = with_lives() else { return skip(MACHINE) };
    let _map = Map::of(&shell.run(&format!("{SAMPLE} -- ./lives jit")));
    let shares = shell.shares("cat out", "sym");
    shares.assert_has("old code (with spaces)", 40.0);
    shares.assert_has("new code", 40.0);
}

#[test]
fn a_map_that_is_written_at_exit_serves_a_saved_recording() {
    let Some(shell) = with_lives() else { return skip(MACHINE) };
    let map = Map::of(&shell.run(&format!("{SAMPLE} -- ./lives late-jit")));
    shell.shares("psym out", "sym").assert_has("listed at exit", 90.0);
    if is_root() {
        let ran = shell.run(&format!("chown 65534 {}; psym out > named", map.0.display()));
        assert!(ran.stderr.contains("belongs to another user"), "{ran:?}");
        shell.shares("cat named", "sym").assert_has("null", 90.0);
    }
    drop(map);
    let advice = shell.run("psym out > named").stderr;
    assert!(
        advice.contains("(no JIT map): have the runtime") && advice.contains("psym on it again")
    );
}

#[test]
fn the_map_of_an_earlier_process_with_the_same_pid_names_nothing() {
    let Some(shell) = with_lives() else { return skip(MACHINE) };
    let map = "/tmp/perf-$$.map";
    let stale = format!("echo 0 7fffffffffff stale > {map}; touch -d yesterday {map}");
    let line =
        format!("{SAMPLE} --duration 0.4 -- sh -c '{stale}; exec stdbuf -o0 ./lives late-jit'");
    let _map = Map::of(&shell.run(&line));
    shell.shares("psym out", "dso,sym").assert_has("null", 90.0);
}

#[test]
fn an_import_ignores_a_map_from_before_or_after_the_process() {
    let Some(shell) = with_lives().filter(|_| has_perf()) else { return skip("perf on x86-64") };
    let map = Map::of(&shell.run("perf record -q -e cpu-clock:u -o data -- ./lives late-jit"));
    let named = || shell.shares("pimport data | psym", "sym").with("listed at exit");
    assert!(named() > 90.0);
    for date in ["1 hour ago", "1 hour"] {
        shell.run(&format!("touch -d '{date}' {}", map.0.display()));
        assert_eq!(named(), 0.0, "{date}");
    }
}

#[test]
fn a_jitdump_on_another_clock_is_not_read_by_time() {
    need!(has_perf() && works("node --version"), "perf and node");
    let node = "node --perf-prof --no-turbo-inlining $F/hot.js";
    for (clock, is_warned) in [("mono", false), ("realtime", true)] {
        let shell = Shell::new();
        shell.run(&format!("perf record -q -k {clock} -e cpu-clock:u -o data -- {node}"));
        assert_eq!(shell.run("pimport data -o out").stderr.contains("-k mono"), is_warned);
        shell.shares("psym out", "sym").assert_has("hotFunction", 50.0);
    }
}

#[test]
fn root_trusts_the_map_of_the_processs_own_user() {
    let Some(shell) = with_lives().filter(|_| is_root()) else { return skip("root") };
    let _map = Map::of(&shell.run(&format!("{SAMPLE} -- {AS_USER} ./lives jit")));
    shell.shares("cat out", "sym").assert_has(" code", 90.0);
}

#[test]
fn a_container_has_its_own_map_under_its_own_pid() {
    let Some(shell) = with_lives() else { return skip(MACHINE) };
    need!(works("unshare -mpf mount -t tmpfs none /mnt"), "mount namespaces");
    let inside = "exec 3< lives; mount -t tmpfs none /tmp; exec /dev/fd/3 jit";
    let ran = shell.run(&format!("{SAMPLE} -- unshare -mpf sh -c '{inside}'"));
    assert_eq!(ran.stdout, "1\n");
    shell.shares("cat out", "sym").assert_has(" code", 90.0);
}

#[test]
fn generated_code_keeps_its_name_in_any_memory_and_in_a_child_that_outlives_its_parent() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), MACHINE);
    let shell = Shell::new();
    shell.build("cc -O1 -o generated $F/runtimes/generated.c");
    for way in ["memfd stay", "file stay", "anonymous fork", "memfd fork"] {
        shell.run(&format!("{SAMPLE} -- sh -c './generated {way} | cat'"));
        assert!(shell.shares("cat out", "sym").of("generated_loop") > 90.0, "{way}");
    }
}

#[test]
fn node_with_a_map_and_with_jitdump() {
    need!(can_sample() && works("node --version"), "node");
    for (flag, stacks) in [("--perf-basic-prof", "-g"), ("--perf-prof", "--call-graph dwarf,65528")]
    {
        let shell = Shell::new();
        let node =
            format!("node {flag} --no-turbo-inlining --interpreted-frames-native-stack $F/hot.js");
        let map = Map::of(&shell.run(&format!("{SAMPLE} {stacks} -- {node}")));
        // The source alone has to name them.
        let stacks = shell.stacks(&format!("rm -f jit-*.dump {}; psym out", map.0.display()));
        let order = ["node::Start", "callingFunction", "hotFunction"];
        let is_whole =
            |stack: &str| order.map(|it| stack.find(it)).is_sorted() && stack.contains(order[0]);
        let whole = stacks.0.iter().filter(|(stack, _)| is_whole(stack));
        assert!(whole.map(|(_, share)| share).sum::<f64>() > 60.0, "{flag}");
    }
}

#[test]
fn a_jitdump_that_is_flushed_after_the_sampling_serves_a_saved_recording() {
    need!(can_sample() && works("node --version"), "node");
    let shell = Shell::new();
    let node = "node --perf-prof --no-turbo-inlining $F/hot.js & sleep 0.6";
    shell.run(&format!("{node}; {SAMPLE} -p $! --duration 0.4; wait"));
    shell.shares("psym out", "sym").assert_has("hotFunction", 80.0);
}

#[test]
fn java_with_a_map_written_at_exit() {
    let flags = "-XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit";
    need!(
        can_sample()
            && works(
                "java -XX:+UnlockDiagnosticVMOptions -XX:-DumpPerfMapAtExit -version && javac -version"
            ),
        "a JDK, 16 or later"
    );
    let shell = Shell::new();
    let _map = Map::of(
        &shell.run(&format!("javac -d . $F/Hot.java; {SAMPLE} --no-runtimes -- java {flags} Hot")),
    );
    shell.shares("psym out", "sym").assert_has(" Hot.", 50.0);
    // `record` has named the other frames by then, and goes over the file again.
    let command = format!("sh -c 'echo $$ > pid; exec java {flags} Hot'");
    let ran = shell
        .run(&format!("perfpipe record --no-runtimes -- {command}; rm /tmp/perf-$(cat pid).map"));
    shell.shares("cat perfpipe.arrow", "sym").assert_has(" Hot.", 50.0);
    assert!(!ran.stderr.contains("JIT") && !shell.path("perfpipe.arrow.old").exists(), "{ran:?}");
}
