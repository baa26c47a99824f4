//! Code that is not mapped from a plain file at its path has names, stacks and listings.

use crate::support::*;

const SAMPLE: &str = "./psample -q -e cpu-clock:u --call-graph dwarf -o out";

/// With `loader`, and with `plugin.so` built with these flags.
fn with_plugin(flags: &str) -> Shell {
    let shell = Shell::new();
    shell.build("cc -O1 -fomit-frame-pointer -o loader $F/loader.c -ldl");
    shell.build("cc -O1 -shared -fPIC -o remap.so $F/remap.c");
    shell.build(&plugin("plugin.so", "work", flags));
    // The build folder may be closed to an ordinary user.
    shell.run("cp $(command -v perfpipe) psample");
    shell
}

fn plugin(file: &str, function: &str, flags: &str) -> String {
    let usual = "-O1 -g -fomit-frame-pointer -shared -fPIC -e enter";
    format!("cc {usual} -DNAME={function} {flags} -o {file} $F/plugin.c")
}

/// Ways to sample the loader with these arguments: from its start, and once it is ready.
fn launch_and_attach(sample: &str, loader: &str) -> [String; 2] {
    let wait = "until [ -e ready ]; do sleep 0.01; done";
    [
        format!("{sample} -- {loader} 400"),
        format!("rm -f ready; {loader} 9000 & {wait}; {sample} -p $! --duration 0.4; kill $!"),
    ]
}

/// Runs the line without privileges, and leaves only its own files in the cache.
fn run_as_user(shell: &Shell, line: &str) {
    shell.write("line", line);
    shell.run(&format!("rm -rf cache out; {} bash line", if is_root() { AS_USER } else { "" }));
    shell.run("chown -R $(id -u) cache");
}

fn can_sample_as_user() -> bool {
    let level = std::fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    level.is_ok_and(|it| it.trim().parse::<i32>().unwrap() <= 2)
        && (!is_root() || works(&format!("{AS_USER} true")))
}

/// Yama lets a user read the memory of descendants only.
fn can_read_memory() -> bool {
    works("! grep -v 0 /proc/sys/kernel/yama/ptrace_scope")
}

const MEMORY: &str = "perf events as an ordinary user, and kernel.yama.ptrace_scope of 0";

/// The function has the samples, a stack that reaches `main`, and a listing.
#[track_caller]
fn assert_named(shell: &Shell, function: &str, least: f64) {
    let stacks = shell.stacks("psym out");
    let is_complete = |it: &str| it.contains("main;run;enter;") && it.ends_with(function);
    let share: f64 = stacks.0.iter().filter(|it| is_complete(it.0)).map(|it| it.1).sum();
    assert!(share >= least, "{function} is under {least}: {stacks:#?}");
    let listed = shell.cells("pannotate out", "sym");
    assert!(listed.iter().filter(|it| *it == function).count() > 4, "{listed:?}");
}

#[test]
fn an_ordinary_user_gets_a_deleted_library_from_its_descriptor() {
    need!(can_sample_as_user(), SAMPLING);
    for (how, flags) in [("memfd", "-DLOCAL"), ("unlinked", "-DLOCAL -Wl,--build-id=none")] {
        let shell = with_plugin(flags);
        for line in launch_and_attach(SAMPLE, &format!("./loader {how} plugin.so")) {
            run_as_user(&shell, &line);
            assert_named(&shell, "local_work", 80.0);
        }
    }
}

#[test]
fn an_ordinary_user_gets_a_deleted_library_from_memory_without_its_data() {
    need!(can_sample_as_user() && can_read_memory(), MEMORY);
    for (how, flags) in [("memfd", ""), ("unlinked", "-Wl,--build-id=none,--hash-style=sysv")] {
        let shell = with_plugin(flags);
        for line in launch_and_attach(SAMPLE, &format!("./loader {how},closed plugin.so")) {
            run_as_user(&shell, &line);
            assert_named(&shell, "work", 80.0);
            shell.run("ls cache/perfpipe/image-* && ! grep -r secret-42 cache out");
        }
    }
}

#[test]
fn an_image_from_memory_never_hides_the_complete_file() {
    need!(can_sample_as_user() && can_read_memory(), MEMORY);
    let shell = with_plugin("-DLOCAL -Wl,--build-id=0x0011223344556677");
    run_as_user(&shell, &format!("{SAMPLE} -- ./loader memfd,closed plugin.so 300"));
    shell.shares("psym out", "sym").assert_has("sub_", 80.0);
    // Nor does it take names from another library that has its build id.
    shell.build(&plugin("other.so", "other", "-DLOCAL -Wl,--build-id=0x0011223344556677"));
    shell.run(&format!("mv out image; {SAMPLE} -- ./loader plain ./other.so 100"));
    shell.shares("psym image", "sym").assert_has("sub_", 80.0);

    shell.run("rm cache/perfpipe/0011*");
    shell.run(&format!("{SAMPLE} -- ./loader plain ./plugin.so 300; rm plugin.so"));
    for table in ["out", "image"] {
        shell.shares(&format!("psym {table}"), "sym").assert_has("local_work", 80.0);
    }
}

/// With two libraries after `front` in `archive`, each on a page of its own.
fn with_archive(front: &str, flags: &str) -> Shell {
    let shell = with_plugin(flags);
    shell.build(&plugin("other.so", "other", "-Wl,--build-id=none"));
    let append = "truncate -s %64K archive; cat $file >> archive; rm $file";
    shell.run(&format!("{front} > archive; for file in plugin.so other.so; do {append}; done"));
    shell
}

fn assert_members_named(shell: &Shell) {
    assert_named(shell, "work", 25.0);
    assert_named(shell, "other", 25.0);
}

#[test]
fn libraries_inside_an_archive() {
    need!(can_sample(), SAMPLING);
    for (front, how) in
        [("echo PK", "archive"), ("echo PK", "whole-archive"), ("cat loader", "archive")]
    {
        let shell = with_archive(front, "");
        let loader = format!("./loader {how} archive");
        for line in launch_and_attach(&format!("{SAMPLE} -N"), &loader) {
            shell.run(&line);
            assert_members_named(&shell);
        }
        shell.run(&format!("mv out uncached; {SAMPLE} -- {loader} 400; cat loader > archive"));
        assert_members_named(&shell);
        shell.shares("psym out", "dso,sym").assert_has("archive work", 25.0);
        assert_eq!(shell.shares("XDG_CACHE_HOME=/none psym uncached", "sym").with("work"), 0.0);
    }
}

#[test]
fn libraries_inside_a_deleted_archive() {
    need!(can_sample_as_user() && can_read_memory(), MEMORY);
    let shell = with_archive("echo PK", "");
    for how in ["memfd,archive", "unlinked,closed,archive"] {
        run_as_user(&shell, &format!("{SAMPLE} -- ./loader {how} archive 400"));
        assert_members_named(&shell);
    }
}

const RECORD: &str = "perf record -N -e cpu-clock:u --call-graph dwarf -o data";

#[test]
fn an_import_finds_libraries_inside_an_archive() {
    need!(has_perf(), PERF);
    let shell = with_archive("echo PK", "");
    shell.run(&format!("sleep 0.2; {RECORD} -- ./loader archive archive 300; pimport data -o out"));
    assert_members_named(&shell);
    shell.run("sleep 0.2; sed -i s/work/fake/g archive");
    assert_eq!(shell.shares("pimport data | psym", "sym").with("fake"), 0.0);
}

#[test]
fn a_library_whose_code_was_moved_to_other_memory() {
    need!(can_sample() && (is_root() || can_read_memory()), MEMORY);
    for (how, flags) in [("anonymous", "-z max-page-size=0x200000"), ("memfd", ""), ("mremap", "")]
    {
        let shell = with_plugin(&format!("-DLOCAL {flags}"));
        let moved = format!("env REMAP={how} LIBRARY=plugin LD_PRELOAD=./remap.so:./plugin.so");
        for line in launch_and_attach(SAMPLE, &format!("{moved} ./loader plain ./plugin.so")) {
            shell.run(&line);
            assert_named(&shell, "local_work", 80.0);
        }
    }
}

#[test]
fn a_program_whose_code_was_moved_to_other_memory() {
    need!(can_sample() && (is_root() || can_read_memory()), MEMORY);
    let shell = with_plugin("");
    for (how, flags) in
        [("anonymous", "-no-pie"), ("memfd", "-Wl,-z,noseparate-code"), ("all,anonymous", "")]
    {
        shell.build(&format!("cc -O1 {flags} -o loader $F/loader.c -ldl"));
        let moved = format!("env REMAP={how} LD_PRELOAD=./remap.so");
        for line in launch_and_attach(SAMPLE, &format!("{moved} ./loader plain ./plugin.so")) {
            shell.run(&line);
            assert_named(&shell, "work", 80.0);
        }
    }
}

#[test]
fn an_import_names_a_program_that_was_moved_to_huge_pages() {
    need!(has_perf(), PERF);
    let shell = with_plugin("");
    shell.write("pad.s", ".text\n.skip 2 << 20\n.section .note.GNU-stack\n");
    shell.run("cc -O1 -o loader pad.s $F/loader.c -ldl");
    let moved = "env REMAP=anonymous LD_PRELOAD=./remap.so ./loader plain ./plugin.so 300";
    shell.run(&format!("{RECORD} -- {moved}; pimport data -o out"));
    assert_named(&shell, "work", 80.0);
}

#[test]
fn generated_code_takes_no_names_from_the_library_that_was_there() {
    need!(can_sample() && (is_root() || can_read_memory()), MEMORY);
    let shell = with_plugin("");
    for how in ["generated,dlclose", "generated"] {
        for line in launch_and_attach(SAMPLE, &format!("./loader {how} ./plugin.so")) {
            shell.run(&line);
            shell.shares("psym out", "dso").assert_has("[JIT]", 80.0);
        }
    }
}

/// Has a byte that is not UTF-8, the escape for such a byte, and a line break.
const FOLDER: &str = r"folder=$'caf\xe9 \\xe9\n.'";

fn with_odd_folder() -> Shell {
    let shell = with_plugin("");
    let split = "objcopy --only-keep-debug plugin.so plugin.so.debug; strip plugin.so";
    shell.build(&plugin("plugin.so", "work", "-DLOCAL"));
    shell.run(&format!(r#"{FOLDER}; {split}; mkdir "$folder"; mv loader plugin.so* "$folder""#));
    shell
}

const IN_FOLDER: &str = r#""$folder/loader" plain "$folder/plugin.so""#;

#[test]
fn paths_that_are_not_utf8() {
    need!(can_sample(), SAMPLING);
    let shell = with_odd_folder();
    for line in launch_and_attach(&format!("{SAMPLE} -N"), IN_FOLDER) {
        shell.run(&format!("{FOLDER}; {line}"));
        assert_named(&shell, "local_work", 80.0);
        shell.shares("cat out", "dso_path").assert_has("/caf\\xe9 \\x5cxe9\n./plugin.so", 80.0);
    }
}

#[test]
fn source_in_a_folder_that_is_not_utf8_is_listed() {
    need!(can_sample(), SAMPLING);
    let build = r#"mkdir "$folder"; cp $F/split.c "$folder"; cc -O2 -g -o split "$folder/split.c""#;
    let line = format!("{FOLDER}; {build}; psample -- ./split | pannotate --top 1 | prender");
    let listing = Shell::new().out(&line);
    assert!(listing.contains("seed = steps;"), "{listing}");
}

#[test]
fn an_import_of_paths_that_are_not_utf8() {
    need!(has_perf(), PERF);
    let shell = with_odd_folder();
    shell.run(&format!("{FOLDER}; sleep 0.2; {RECORD} -- {IN_FOLDER} 300; pimport data -o out"));
    assert_named(&shell, "local_work", 80.0);
}
