//! HotSpot.

use super::*;

/// A heap that causes no page faults after the start. In a virtual machine they can take two thirds
/// of the time, and an ordinary user cannot sample them.
const HEAP: &str = "-XX:+UseG1GC -Xms64m -Xmx64m -XX:+AlwaysPreTouch";

/// The folders with `java` and `jstack`: the distribution's, and one for each later layout.
fn jdks() -> Option<Vec<String>> {
    let conda = ["21", "23", "25"].map(|name| installed(&format!("jdk-{name}"), "bin"));
    conda.into_iter().chain([works("javac -version").then(|| "/usr/bin".to_owned())]).collect()
}

fn with_classes() -> Shell {
    let shell = Shell::new();
    shell.build("javac --release 17 -g -d . $F/runtimes/Shares.java $F/runtimes/Parked.java");
    shell
}

#[test]
fn known_shares_are_found_and_stacks_reach_main() {
    let Some(jdks) = jdks() else { return skip(RUNTIMES) };
    for (jdk, (prefix, _)) in jdks.iter().zip(privileges().into_iter().cycle()) {
        let shell = with_classes();
        let printed = shell.out(&format!("{prefix} {SAMPLE} -- {jdk}/java {HEAP} Shares 2.5"));
        let running = since(&shell, "^Shares.main$");
        let stacks =
            shell.stacks(&format!("psym -q out | pfilter 'comm == \"java\" and {running}'"));
        let in_java = shell.stacks("psym -q out | pfilter 'comm == \"java\"'");
        assert_printed_shares(&printed, &in_java, 5.0, jdk);
        stacks.assert_has(";Shares.main;", 92.0);
        stacks.assert_has(";Shares.step;java.util.HashMap.merge", 3.0);
        stacks.assert_has(
            "Deflater.deflateBytesBytes;Java_java_util_zip_Deflater_deflateBytesBytes;",
            5.0,
        );
        let lines =
            shell.shares("pfilter -q --frames 'srcfile == \"Shares.java\"' out", "sym,line");
        lines.assert_has(
            &format!("Shares.compression {}", line_of("Shares.java", "compression's")),
            5.0,
        );
        let collector = shell.stacks("psym -q out | pfilter 'comm ~ \"^GC Thread\"'");
        assert!(
            !collector.0.is_empty() && collector.with("[truncated]") < 20.0,
            "{jdk}: {collector:#?}"
        );
    }
}

#[test]
fn a_running_jvm_has_the_frames_that_jstack_prints() {
    let Some(jdks) = jdks() else { return skip(RUNTIMES) };
    let modes = ["", "-Xint", "-XX:TieredStopAtLevel=1"];
    for (jdk, mode) in jdks.iter().flat_map(|jdk| modes.map(|mode| (jdk, mode))) {
        let shell = with_classes();
        let both = format!("sleep 0.2; {SAMPLE} -p $pid --duration 0.2 && {jdk}/jstack $pid");
        let dump = shell.out(&once_it_makes("parked", &format!("{jdk}/java {mode} Parked"), &both));
        let main = dump.split("\"main\"").nth(1).unwrap().split("\n\n").next().unwrap();
        // `at java.lang.Iterable.forEach(java.base@17/Iterable.java:75)`
        let parse = |line: &str| {
            let (name, place) =
                line.trim().strip_prefix("at ")?.trim_end_matches(')').split_once('(')?;
            Some(format!("{name} {}", place.rsplit('/').next()?.replace(':', " ")))
        };
        let is_shown = |frame: &String| !frame.contains("$$Lambda");
        let theirs: Vec<_> = main.lines().filter_map(parse).filter(is_shown).collect();
        let without_folder = |frame: String| {
            let (name, place) = frame.split_once(' ').unwrap();
            format!("{name} {}", place.rsplit('/').next().unwrap())
        };
        let ours = commonest(&shell, "java").into_iter().filter(is_shown).map(without_folder);
        assert_eq!((Vec::from_iter(ours), 5), (theirs.clone(), theirs.len()), "{jdk} {mode}");
    }
}

#[test]
fn compiled_methods_are_named_without_stacks_too() {
    need!(can_sample() && works("javac -version"), "a JDK, 16 or later");
    let shell = with_classes();
    let attach = "psample -q -p $pid --duration 0.5 -o out";
    shell.run(&once_it_makes("warm", &format!("java {HEAP} Shares 9"), attach));
    shell.shares("cat out", "language,sym").assert_has("java Shares.recursion", 8.0);
}

#[test]
fn allocations_just_before_the_exit_have_their_frames() {
    need!(can_sample() && works("javac -version"), RUNTIMES);
    let shell = Shell::new();
    shell.build("javac -d . $F/runtimes/Buffers.java");
    shell.run("psample -q --heap -o out -- java Buffers");
    let stacks =
        shell.stacks("psym -q out | pfilter 'event == \"alloc_space\" and size == 100000'");
    stacks.assert_has("Buffers.main", 95.0);
}
