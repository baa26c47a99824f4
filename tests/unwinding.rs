//! Stacks are whole where they can be, and marked where they are not.

use crate::support::*;

const FRAMED: &str = "-fno-omit-frame-pointer";
const FP: &str = "--call-graph fp";
const DWARF: &str = "--call-graph dwarf";

/// Records `stacks.c` in one of its modes into the file `out`.
fn record(mode: &str, compiler_flags: &str, flags: &str) -> Shell {
    let shell = Shell::new();
    let always = "-O1 -g -fno-builtin -fno-toplevel-reorder -falign-functions=1";
    shell.build(&format!("cc {always} {compiler_flags} -o stacks $F/stacks.c"));
    shell.run(&format!("psample -e cpu-clock {flags} -- ./stacks {mode} | psym > out"));
    shell
}

#[test]
fn a_known_program_has_its_callers_either_way() {
    need!(can_sample(), SAMPLING);
    for (compiler_flags, flags) in [(FRAMED, FP), ("", DWARF), (FRAMED, "-g"), ("", "-g")] {
        let shell = Shell::with_split(compiler_flags);
        let record = format!("psample -q {flags} -- ./split | {ONLY_SAMPLED}");
        let ran = shell.run(&format!("{record} | psym | tee out | pfold"));
        assert_eq!(ran.stderr, "done\n");
        let rows = shell.rows("pagg -k sym --children out");
        let pairs =
            rows.iter().map(|it| (text(&it["sym"]), it["children_overhead"].as_f64().unwrap()));
        let children = Shares(pairs.collect());
        for (name, share) in
            [("main", 100.0), ("heavy_caller", 45.0), ("light_caller", 15.0), ("recurse", 10.0)]
        {
            children.assert_near(name, share);
        }
        shell.shares("cat out", "caller,sym").assert_near("light_caller shared_leaf", 15.0);
        let deepest = format!("main;{}deep_leaf;spin", "recurse;".repeat(21));
        shell.stacks("cat out").assert_has(&deepest, 7.0);
    }
}

#[test]
fn a_call_that_ends_its_function_belongs_to_it() {
    need!(can_sample(), SAMPLING);
    for flags in ["-g", FP, DWARF] {
        let shell = record("noreturn", FRAMED, flags);
        let next = shell.out("objdump -d stacks | grep -B2 '<innocent>:' | head -n 1");
        assert!(next.contains("<die>"), "{next}");
        let stacks = shell.stacks("cat out");
        stacks.assert_has("main;last;die;leaf", 95.0);
        assert_eq!(stacks.with("innocent"), 0.0);
    }
}

#[test]
fn dwarf_passes_through_a_signal_handler() {
    need!(can_sample(), SAMPLING);
    let stacks = record("signal", "", DWARF).stacks("cat out");
    stacks.assert_has(";handler;leaf", 95.0);
    stacks.assert_has(";main;interrupted;raise;", 95.0);
}

#[test]
fn dwarf_passes_through_the_vdso() {
    need!(can_sample(), SAMPLING);
    let shell = record("vdso", "", DWARF);
    shell.shares("cat out", "dso").assert_has("[vdso]", 5.0);
    let stacks = shell.stacks("cat out");
    stacks.assert_has("main;read_clock", 95.0);
    assert_eq!(stacks.with("[vdso]"), 0.0, "every function there has a name");
}

#[test]
fn a_plt_stub_has_its_caller_either_way() {
    need!(can_sample(), SAMPLING);
    for flags in ["-g", FP, DWARF] {
        let stacks = record("plt", FRAMED, flags).stacks("cat out");
        stacks.assert_has("main;call_stub", 95.0);
        assert!(stacks.with("labs@plt") > 0.0, "{stacks:#?}");
        assert_eq!(stacks.with("labs@plt"), stacks.with("main;call_stub;labs@plt"));
    }
}

#[test]
fn kernel_frames_sit_on_user_frames() {
    need!(is_root() && can_sample(), "root");
    for flags in ["-g", FP, DWARF] {
        let stacks = record("kernel", FRAMED, flags).stacks("cat out");
        assert!(stacks.with("sys_getppid") > 0.0, "{stacks:#?}");
        stacks.assert_has("main;call_kernel;getppid;", 5.0);
    }
}

#[test]
fn a_cut_stack_is_marked_and_the_report_names_the_cure() {
    need!(can_sample(), SAMPLING);
    for (flags, fault, cure) in
        [(DWARF, "copy_size", "dwarf,65528"), (FP, "depth_limit", "perf_event_max_stack")]
    {
        let shell = record("deep", FRAMED, flags);
        shell
            .shares("cat out", "stack_truncated,stack_fault")
            .assert_has(&format!("true {fault}"), 95.0);
        shell.stacks("cat out").assert_has("[truncated];deep;deep;", 95.0);
        let ran = shell.run("pagg -g out | prender -g caller");
        assert!(
            ran.stdout.contains("[truncated]\n") && ran.stderr.matches(cure).count() == 1,
            "{ran:?}"
        );
    }
    let whole = format!("main;{}leaf", "deep;".repeat(201));
    record("deep", "", "--call-graph dwarf,65528").stacks("cat out").assert_has(&whole, 95.0);
}

#[test]
fn code_without_frame_pointers_is_pointed_out_once() {
    need!(can_sample(), SAMPLING);
    let shell = record("deep", "-fomit-frame-pointer", FP);
    for line in ["pagg -g out | prender", "pagg --children out | prender", "pfold out"] {
        assert_eq!(shell.run(line).stderr.matches("--call-graph dwarf").count(), 1, "{line}");
    }
}

#[test]
fn go_switches_stacks_without_false_alarms_or_callers() {
    need!(can_sample() && works("go version"), "Go");
    let shell = Shell::new();
    shell.run("GOCACHE=$PWD/built go build -o garbage $F/garbage.go");
    for flags in ["-g", FP, DWARF] {
        let stacks = shell.stacks(&format!("psample -e cpu-clock:u {flags} -- ./garbage | psym"));
        stacks.assert_has("runtime.systemstack;runtime.gcBgMarkWorker", 30.0);
        assert_eq!(stacks.with("runtime.newproc;runtime.systemstack;runtime.gc"), 0.0);
        assert!(stacks.with("[truncated]") < 5.0, "{stacks:#?}");
    }
}

#[test]
fn every_way_of_building_unwinds() {
    need!(can_sample(), SAMPLING);
    let ways = ["-no-pie", "-static", "-static-pie", "-fno-asynchronous-unwind-tables", "-m32"];
    let linkers = ["-fuse-ld=gold", "-fuse-ld=lld", "-fuse-ld=mold"];
    for flags in ways.into_iter().chain(linkers) {
        if !works(&format!("cc {flags} -o split $F/split.c && ./split 0")) {
            skip(&format!("`cc {flags}`, for one of its cases"));
            continue;
        }
        let stacks =
            Shell::with_split(flags).stacks(&format!("psample {DWARF} -- ./split 20 | psym"));
        stacks.assert_has("main;heavy_caller;shared_leaf;spin", 30.0);
        assert!(stacks.with("[truncated]") < 5.0, "{flags}: {stacks:#?}");
    }
}
