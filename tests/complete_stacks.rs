//! Plain `-g` gives complete stacks for programs as they are shipped, and no wrong callers.

use std::collections::HashSet;

use crate::support::*;

const FRAMED: &str = "-fno-omit-frame-pointer";
const FRAMELESS: &str = "-fomit-frame-pointer";
const BUILD_RECURSION: &str = "cc -O2 -o recursion $F/recursion.c";

const PYTHON: &str = "/usr/bin/python3 work.py";
const PERL: &str = "perl work.pl";
const XZ: &str = "xz -kf bytes";

/// With the files that those commands read.
fn with_work() -> Shell {
    let shell = Shell::new();
    shell.run("cp $F/shipped/* .; head -c 1500000 $(command -v perfpipe) > bytes");
    shell
}

/// Records the command into the file `out`, and gives the shares of its stacks.
fn stacks(shell: &Shell, flags: &str, command: &str) -> Shares {
    shell.run(&format!("psample -e cpu-clock:u {flags} -- {command} | psym --no-inline > out"));
    shell.stacks("cat out")
}

fn hard(mode: &str, compiler_flags: &str, flags: &str) -> Shares {
    let shell = Shell::new();
    let always = "-O2 -pthread -fno-stack-clash-protection";
    shell.build(&format!("cc {always} {compiler_flags} -o hard $F/hard_stacks.c"));
    stacks(&shell, flags, &format!("./hard {mode}"))
}

#[track_caller]
fn assert_complete(stacks: &Shares) {
    assert!(stacks.with("[truncated]") < 3.0, "{stacks:#?}");
}

#[test]
fn a_distributions_programs_reach_their_roots() {
    need!(can_sample() && works("/usr/bin/python3 -V && perl -v && xz -V"), "python3, perl and xz");
    let shell = with_work();
    shell.run("cp $(command -v perfpipe) psample");
    for command in [PYTHON, PERL, XZ, "g++ -c work.cc"] {
        let user = if is_root() && command == PYTHON { AS_USER } else { "" };
        assert_complete(&shell.stacks(&format!("{user} ./psample -g -- {command} | psym")));
    }
}

/// The percentage of gdb's stacks that a sample has too, frame for frame. No sample may contradict
/// one. A thread leaves the CPU as gdb stops it, so a sample of the switch has the same stack.
fn share_like_gdb(shell: &Shell, command: &str) -> f64 {
    // Under Go's preemption of a leaf without a frame, we know its caller but not the return address.
    let gdb = "env GODEBUG=asyncpreemptoff=1 gdb -q -batch -x $F/backtraces.py --args";
    shell.run(&format!(
        "STOPS=20 psample -g --no-runtimes -e cpu-clock -e cs/period=1/ -- {gdb} {command} > out"
    ));
    let places = |row: &serde_json::Value| {
        let frames =
            row["stack"].as_array().into_iter().flatten().filter(|it| it["mode"] == "user");
        let place =
            |it: &serde_json::Value| format!("{}+{}", text(&it["dso"]), text(&it["dso_offset"]));
        (frames.map(place).collect::<Vec<_>>().join(" "), row["stack_truncated"] == true)
    };
    let rows = shell.rows("pfilter 'event ~ \"^cs\" and comm != \"gdb\"' out");
    let ours: HashSet<(String, bool)> = rows.iter().map(places).collect();
    // On Go's system stacks gdb finds other roots, some of which are false.
    let root = "$(awk '{ print $NF }' backtraces | sort | uniq -c | sort -rn | awk 'NR == 1 { print $2 }')";
    let theirs = shell.out(&format!("grep -F {root} backtraces"));
    let is_same = |line: &&str| {
        let starts_it = |it: &(String, bool)| it.1 && !it.0.is_empty() && line.starts_with(&it.0);
        let is_same = ours.contains(&(line.to_string(), false));
        assert!(is_same || ours.iter().any(starts_it), "{command}: no sample has {line}");
        is_same
    };
    assert!(theirs.lines().count() >= 5, "{command}: {theirs}");
    100.0 * theirs.lines().filter(is_same).count() as f64 / theirs.lines().count() as f64
}

#[test]
fn every_frame_is_the_one_that_gdb_finds() {
    let tools =
        "gdb -batch -ex 'python pass' && /usr/bin/python3 -V && perl -v && xz -V && go version";
    need!(is_root() && can_sample() && works(tools), "root, gdb, python3, perl, xz and Go");
    let shell = with_work();
    shell.build(BUILD_RECURSION);
    shell.build("go build -o calls $F/calls.go");
    for command in [PYTHON, PERL, XZ, "./calls 1000", "./recursion descend 1000 400000"] {
        let share = share_like_gdb(&shell, command);
        assert!(share >= 60.0, "{command}: {share}");
    }
}

#[test]
fn a_deep_stack_is_joined_only_where_that_is_proved() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build(BUILD_RECURSION);
    let wrong = |stacks: &Shares| {
        let is_wrong = |it: &str| {
            [(";left;", "right_leaf"), (";right;", "left_leaf")]
                .iter()
                .any(|(caller, leaf)| it.contains(caller) && it.ends_with(leaf))
        };
        stacks.0.iter().filter(|it| is_wrong(it.0)).map(|it| it.1).sum::<f64>()
    };
    for arguments in ["descend 10 200000", "wander 3 200000"] {
        let stacks = stacks(&shell, "-g", &format!("./recursion {arguments}"));
        let (complete, wrong) = (stacks.with("main;"), wrong(&stacks));
        assert!(complete >= 75.0 && wrong == 0.0, "{arguments}: {complete} {wrong}");
        shell.shares("cat out", "stack_truncated,stack_fault").assert_has("false joined", 40.0);
        // The frames in the middle are there too: 800 levels, and one more.
        assert!(stacks.with(&"descend;".repeat(790)) > 0.0);
        assert!(arguments.starts_with("wander") || stacks.with(&"descend;".repeat(802)) == 0.0);
    }
    let sudden = stacks(&shell, "-g", "./recursion sudden 2000 1000000");
    assert!(sudden.with("[truncated]") > 50.0 && wrong(&sudden) <= 0.5, "{}", wrong(&sudden));
    let switched = stacks(&shell, "-g", "./recursion switch 0 300000");
    assert!(switched.with("right_leaf") > 50.0 && wrong(&switched) == 0.0, "{}", wrong(&switched));
    let forced = stacks(&shell, "--call-graph dwarf,65528", "./recursion descend 5 100000");
    assert!(forced.with("[truncated]") > 50.0);
}

#[test]
fn the_kernels_limit_truncates_no_stack_with_frame_pointers() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build(&format!("{BUILD_RECURSION} {FRAMED}"));
    let stacks = stacks(&shell, "-g", "./recursion descend 10 200000");
    assert!(stacks.with("main;") >= 75.0 && stacks.with(&"descend;".repeat(790)) > 0.0);
}

#[test]
fn no_hint_names_the_flag_that_is_in_use() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build(BUILD_RECURSION);
    for (flag, remedy) in [
        ("-g", "sample more often"),
        ("--call-graph dwarf,65528", "psample -g"),
        ("--call-graph dwarf,4096", "dwarf,65528"),
        ("--call-graph fp", "psample -g"),
    ] {
        shell.run(&format!(
            "psample {flag} -- ./recursion sudden 100 1000000 | psym -o out.parquet"
        ));
        let hint = shell.run("pagg -g out.parquet | prender").stderr;
        assert!(hint.contains(remedy) && !hint.contains(flag), "{flag}: {hint}");
    }
}

/// Its thread needs no copy for over a second, and then the C library's frames need one.
#[test]
fn stacks_stay_the_same_as_the_copy_shrinks_and_grows() {
    need!(can_sample(), SAMPLING);
    let stacks = hard("phases", FRAMED, "-g");
    assert!(stacks.with("[truncated]") < 5.0, "{stacks:#?}");
    stacks.assert_has("main;sort;qsort", 10.0);
    let of_thread = stacks.0.keys().filter(|it| it.ends_with(";work;hot"));
    assert_eq!(of_thread.count(), 1, "{stacks:#?}");
}

#[test]
fn a_small_quota_lowers_the_copy_and_says_so() {
    need!(is_root() && can_sample(), "root, to become a user with a quota");
    let shell = Shell::new();
    shell.build(BUILD_RECURSION);
    shell.run("cp $(command -v perfpipe) psample");
    // No other test uses this user's quota.
    let user = AS_USER.replace("65534", "65533");
    let ran = shell
        .run(&format!("ulimit -l 0; {user} ./psample -g -- ./recursion descend 5 100000 > out"));
    assert_eq!(ran.stderr.matches("raise `ulimit -l`").count(), 1, "{ran:?}");
    shell.stacks("psym out").assert_has("main;", 3.0);
}

#[test]
fn a_buffer_that_was_never_touched_keeps_its_callers() {
    need!(can_sample(), SAMPLING);
    for (compiler_flags, least) in [(FRAMED, 97.0), (FRAMELESS, 50.0)] {
        hard("buffer", compiler_flags, "-g").assert_has("main;roomy;hot", least);
    }
    hard("buffer", FRAMED, "--call-graph dwarf,65528").assert_has("main;roomy;hot", 97.0);
}

#[test]
fn a_fiber_ends_at_its_own_root_and_another_stack_is_not_guessed() {
    need!(can_sample(), SAMPLING);
    for compiler_flags in [FRAMED, FRAMELESS] {
        let stacks = hard("fiber", compiler_flags, "-g");
        stacks.assert_has("fiber_main;hot", 97.0);
        assert_complete(&stacks);
    }
    let stacks = hard("altstack", FRAMELESS, "-g");
    stacks.assert_has("handler;hot", 97.0);
    stacks.assert_has("[truncated]", 97.0);
}

#[test]
fn assembly_and_generated_code_keep_their_callers() {
    need!(cfg!(target_arch = "x86_64") && can_sample(), "x86-64");
    for compiler_flags in [FRAMED, FRAMELESS] {
        for flags in ["-g", "--call-graph dwarf"] {
            let stacks = hard("assembly", compiler_flags, flags);
            stacks.assert_has("main;bare_caller;", 97.0);
            stacks.assert_has("misdescribed", 20.0);
        }
        let stacks = hard("generated", compiler_flags, "-g");
        stacks.assert_has("main;run_generated;[[JIT]", 95.0);
        stacks.assert_has("];sort;qsort", 10.0);
    }
    hard("pushing", FRAMED, "-g").assert_has("main;run_generated;[[JIT]", 95.0);
}

#[test]
fn a_32_bit_system_call_keeps_its_callers() {
    need!(is_root() && works("cc -m32 -o split $F/split.c && ./split 0"), "root and `cc -m32`");
    let shell = Shell::new();
    shell.build("cc -O2 -m32 -o stacks $F/stacks.c");
    let stacks = shell.stacks("psample -g -- ./stacks kernel | psym");
    stacks.assert_has("main;call_kernel", 95.0);
    stacks.assert_has("getppid;", 10.0);
}

#[test]
fn a_script_of_short_commands_has_complete_stacks() {
    need!(is_root() && can_sample(), "root");
    let script = "for i in $(seq 600); do /bin/true; done";
    let stacks = Shell::new().stacks(&format!("psample -g -- sh -c '{script}' | psym"));
    assert!(stacks.with("[truncated]") < 5.0, "{stacks:#?}");
}

#[test]
fn attaching_to_hundreds_of_busy_threads_loses_nothing() {
    need!(is_root() && can_sample(), "root");
    let shell = Shell::new();
    shell.build("cc -O2 -pthread -o spinners $F/spinners.c");
    // On one CPU, so that other tests go on.
    shell.run(
        "taskset -c 0 ./spinners 200 & pid=$!; trap 'kill $pid' EXIT
         until [ -e ready ]; do sleep 0.02; done; psample -g -p $pid --duration 0.3 -o out",
    );
    let rows = shell.rows("pagg -k '' out");
    assert!(sum(&rows, "lost") == 0 && sum(&rows, "count") > 300, "{rows:?}");
}

#[test]
fn a_program_without_any_tables_is_unwound_by_its_epilogues() {
    need!(cfg!(target_arch = "x86_64") && can_sample(), "x86-64");
    let shell = Shell::new();
    shell.build("cc -O2 -fno-asynchronous-unwind-tables -fno-unwind-tables -o split $F/split.c");
    let stacks = stacks(&shell, "-g", "./split");
    assert_complete(&stacks);
    stacks.assert_has(&format!("main;{}deep_leaf", "recurse;".repeat(21)), 7.0);
}

#[test]
fn a_return_probe_hides_no_caller() {
    need!(has_uprobes(), "root and uprobes");
    let shell = Shell::with_split(FRAMELESS);
    shell.run("psample -g -e cpu-clock:u -e ./split:heavy_caller%return -- ./split | psym > out");
    let stacks = shell.stacks("pfilter 'event ~ \"^cpu-clock\"' out");
    assert_complete(&stacks);
    stacks.assert_has("main;heavy_caller;shared_leaf", 40.0);
}

#[test]
fn a_stripped_go_program_has_every_caller() {
    need!(can_sample() && works("go version"), "Go");
    let shell = Shell::new();
    shell.build("go build -ldflags '-s -w' -o calls $F/calls.go");
    let stacks = stacks(&shell, "-g", "./calls 200");
    assert_complete(&stacks);
    for (leaf, callers) in
        [("main.leaf", "main.main;main.round"), ("crypto/sha256.Sum256", "main.round;main.hash")]
    {
        stacks.assert_has(&format!("{callers};{leaf}"), 5.0);
        assert_eq!(stacks.with(leaf), stacks.with(&format!("{callers};{leaf}")));
    }
}

#[test]
fn a_go_function_without_a_frame_keeps_its_caller() {
    need!(can_sample() && works("go env GOARCH | grep -x amd64"), "Go for x86-64");
    let shell = Shell::new();
    shell.build("cp $F/go_thunk/* .; GO111MODULE=off go build -ldflags '-s -w' -o thunk");
    for flags in ["-g", "--call-graph dwarf"] {
        stacks(&shell, flags, "./thunk").assert_has("main.main;main.caller;main.thunk", 80.0);
    }
    // The copy is of the system stack, so only the kernel's chain leads on.
    stacks(&shell, "-g", "./thunk system").assert_has("runtime.main;main.main;", 80.0);
}

#[test]
fn c_that_go_calls_has_its_go_callers() {
    need!(can_sample() && works("go version"), "Go");
    let shell = Shell::new();
    shell.build("CGO_ENABLED=1 go build -buildmode=pie -ldflags '-s -w' -o cgo $F/cgo.go");
    for flags in ["-g", "--call-graph dwarf"] {
        let callers =
            "main.main;main.viaC;main._Cfunc_spin.abi0;runtime.cgocall;runtime.asmcgocall";
        let stacks = stacks(&shell, flags, "./cgo");
        assert!(
            stacks.with(callers).max(stacks.with(&callers.replace(".abi0", ""))) > 90.0,
            "{stacks:#?}"
        );
    }
}
