//! Names stay right whatever processes and their files go through.

use crate::support::*;

/// Builds `lives.c` as `program`, with a function `PROGRAM_work`.
fn build(program: &str, flags: &str) -> String {
    let name = program.split('.').next().unwrap();
    format!("cc -O1 -g -pthread -DNAME={name}_work {flags} -o {program} $F/lives.c")
}

fn with_programs(programs: &[&str], flags: &str) -> Shell {
    let shell = Shell::new();
    programs.iter().for_each(|program| drop(shell.run(&build(program, flags))));
    shell
}

const SAMPLE: &str = "psample -e cpu-clock:u --call-graph dwarf -o out";

#[test]
fn fork_exec_and_a_renamed_thread() {
    need!(can_sample(), SAMPLING);
    // Both programs are at the same addresses.
    let shell = with_programs(&["first", "other"], "-no-pie");
    shell.run(&format!("{SAMPLE} -- ./first family ./other"));
    let shares = shell.shares("psym out", "comm,dso,sym");
    for row in
        ["first first early", "re named first late", "first first forked", "other other other"]
    {
        shares.assert_has(&format!("{row}_work"), 15.0);
    }
    shell.stacks("psym out").assert_has("main;forked_work", 15.0);
}

#[test]
fn another_library_at_the_same_address() {
    need!(can_sample(), SAMPLING);
    let shell = with_programs(&["first.so", "other.so"], "-shared -fPIC");
    let ran = shell.run(&format!("{}; {SAMPLE} -q -- ./host libraries", build("host", "")));
    let addresses: Vec<&str> = ran.stdout.lines().collect();
    assert_eq!(addresses[0], addresses[1]);
    let stacks = shell.stacks("psym out");
    stacks.assert_has("run_library;first_work", 35.0);
    stacks.assert_has("run_library;other_work", 35.0);
}

#[test]
fn a_reused_pid() {
    need!(can_sample() && works("unshare -pf --mount-proc true"), "pid namespaces");
    let shell = with_programs(&["first", "other"], "-no-pie");
    let each = "for p in first other; do echo 99 > /proc/sys/kernel/ns_last_pid; ./$p 200; done";
    shell.run(&format!("unshare -pf --mount-proc {SAMPLE} -- sh -c '{each}'"));
    let shares = shell.shares("psym out", "pid,comm,sym");
    shares.assert_has("100 first first_work", 35.0);
    shares.assert_has("100 other other_work", 35.0);
}

#[test]
fn an_exec_whose_records_were_lost_in_an_overflow() {
    need!(can_sample() && works("taskset -c 0 true"), SAMPLING);
    let shell = with_programs(&["first", "other"], "-no-pie");
    // The ring is full by the time of the exec, and psample wakes soon after it.
    let sample = "psample -e cpu-clock:u -F 10000 -o out -- taskset -c 0 ./first exec ./other";
    let stall =
        "sleep 0.2; kill -STOP $!; until pgrep -P $! -x other; do sleep 0.05; done; kill -CONT $!";
    shell.run(&format!("{sample} & {stall}; wait"));
    assert!(sum(&shell.rows("pagg -k '' out"), "lost") > 1000);
    shell.shares("psym out", "comm,sym").assert_has("other other_work", 15.0);
}

#[test]
fn a_rebuilt_program_is_named_from_the_cache_or_not_at_all() {
    need!(can_sample(), SAMPLING);
    for flags in ["", "-Wl,--build-id=none"] {
        let shell = with_programs(&["first", "other"], flags);
        shell.run(&format!("{SAMPLE} -- ./first 300; cat other > first"));
        shell.stacks("psym out").assert_has("main;first_work", 90.0);
        shell.shares("psym out", "srcfile").assert_has("lives.c", 90.0);
        assert_eq!(shell.out("stat -c %a cache/perfpipe"), "700\n");

        let ran = shell.run("rm -r cache; psym out > named");
        shell.shares("cat named", "dso,sym").assert_has("first null", 90.0);
        assert!(ran.stderr.contains("/first (another build): pass --symfs"), "{ran:?}");
    }
}

#[test]
fn a_program_that_is_replaced_during_the_run() {
    need!(can_sample(), SAMPLING);
    let shell = with_programs(&["first", "other"], "");
    shell.run(&format!("{SAMPLE} -- sh -c './first 500; mv other first; ./first 500'; rm first"));
    let stacks = shell.stacks("psym out");
    stacks.assert_has("main;first_work", 40.0);
    stacks.assert_has("main;other_work", 40.0);
}

#[test]
fn a_deleted_program() {
    need!(can_sample(), SAMPLING);
    let shell = with_programs(&["first", "other"], "");
    shell.run(&format!("{SAMPLE} -- ./first vanish"));
    shell.stacks("psym out").assert_has("main;first_work", 90.0);
    let attach =
        "./other 60000 & until [ $(cat /proc/$!/comm) = other ]; do sleep 0.01; done; rm other";
    shell.run(&format!("{attach}; {SAMPLE} -p $! --duration 0.5; kill $!"));
    shell.shares("psym out", "dso,sym").assert_has("other (deleted) other_work", 90.0);
}

#[test]
fn a_deleted_program_whose_main_thread_has_exited() {
    need!(can_sample(), SAMPLING);
    let shell = with_programs(&["first"], "");
    let attach = "./first leave & until grep -q ') Z' /proc/$!/stat; do sleep 0.01; done; rm first";
    shell.run(&format!("{attach}; {SAMPLE} -p $! --duration 0.5; kill $!"));
    shell.stacks("psym out").assert_has("survivor;first_work", 90.0);
}

#[test]
fn a_container_that_has_exited() {
    need!(can_sample() && works("unshare -mpf mount -t tmpfs none /mnt"), "mount namespaces");
    let shell = with_programs(&["first", "other"], "");
    // The host has another program at the same path.
    let inside = "mount -t tmpfs none box; cp first box/app; box/app 600";
    shell.run(&format!("mkdir box; cp other box/app; {SAMPLE} -- unshare -mpf sh -c '{inside}'"));
    shell.stacks("psym out").assert_has("main;first_work", 90.0);
}

#[test]
fn without_the_cache_a_missing_file_is_explained_and_symfs_cures_it() {
    need!(can_sample(), SAMPLING);
    let shell = with_programs(&["first"], "");
    shell.run(&format!("{SAMPLE} -N -- ./first 300; mkdir -p root$PWD; mv first root$PWD"));
    assert!(shell.run("psym out > named").stderr.contains("/first (not found)"));
    shell.shares("psym --symfs root named", "sym").assert_has("first_work", 90.0);
    shell.refuses("psym --symfs absent out", 1, "absent is not a folder");
}

#[test]
fn stripped_code_has_a_row_per_function_until_its_debug_file_is_given() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    let address = shell.out("nm split | awk '/ shared_leaf/ { sub(/^0+/, \"\", $1); print $1 }'");
    shell.run("mkdir debug; objcopy --only-keep-debug split debug/split.debug; strip split");
    let ran = shell.run(&format!("{SAMPLE} -q -- ./split; psym out > named"));
    shell.shares("cat named", "sym").assert_near(&format!("sub_{}", address.trim()), 60.0);
    assert!(ran.stderr.contains("/split (stripped): no debug package"), "{ran:?}");
    shell.shares("psym --debug-dir debug out", "sym").assert_split();
}

#[test]
fn naming_twice_changes_nothing_and_the_flags_limit_the_detail() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run("psample --call-graph dwarf -o out -- ./split 20");
    assert!(shell.out("psym out --to jsonl") == shell.out("psym out | psym --to jsonl"));
    shell.shares("psym out", "func,inlined,srcfile").assert_has("spin true split.c", 90.0);
    shell.shares("psym --no-lines out", "func,line").assert_has("spin null", 90.0);
    shell.shares("psym --no-inline out", "func,inlined").assert_has("_leaf false", 90.0);
}
