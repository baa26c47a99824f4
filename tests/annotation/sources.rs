//! Source text: where it is looked for, and when it is doubted.

use super::*;

const LIST: &str = "pannotate --binary split --symbol shared_leaf";

/// With `split`, compiled from a copy in the folder `old/src`.
fn built() -> Shell {
    let shell = Shell::new();
    shell.run("mkdir -p old/src; cp $F/split.c old/src; cc -O2 -g -o split $PWD/old/src/split.c");
    shell
}

fn has_source(shell: &Shell, flags: &str) -> bool {
    let rows = shell.rows(&format!("{LIST} {flags}"));
    assert!(rows.iter().all(|row| text(&row["file"]).ends_with("/old/src/split.c")));
    rows.iter().any(|row| row["source"] == "    while (steps--)")
}

#[test]
fn sources_that_have_moved_are_found_where_the_flags_say() {
    need!(IS_X86, X86);
    let shell = built();
    assert!(has_source(&shell, ""));
    shell.run("mv old new; mkdir -p root/$PWD; cp -a new root/$PWD/old");
    let depth = shell.path("old").components().count() - 1;
    for (flags, is_found) in [
        ("", false),
        ("--source-map $PWD/old=new", true),
        ("--source-map /elsewhere=root --source-map $PWD/old/=new", true),
        ("--source-map $PWD/ol=new", false),
        ("--prefix root", true),
        ("--symfs root", true),
        (&format!("--prefix new --prefix-strip {depth}"), true),
        ("--prefix new/src --prefix-strip 99", true),
        ("--prefix new", false),
    ] {
        assert_eq!(has_source(&shell, flags), is_found, "{flags}");
    }
}

#[test]
fn only_a_regular_file_is_a_source_and_it_may_be_too_short() {
    need!(IS_X86, X86);
    let shell = built();
    for make in ["mkfifo", "echo short >"] {
        shell.run(&format!("rm old/src/split.c; {make} old/src/split.c"));
        assert!(!has_source(&shell, ""), "{make}");
    }
}

#[test]
fn a_source_that_is_newer_than_its_binary_gets_one_warning() {
    need!(IS_X86 && can_sample(), SAMPLING_X86);
    let shell = built();
    assert_eq!(shell.run(&format!("{LIST} -o table")).stderr, "");
    // The copy that psample keeps is newer than both.
    shell.run("touch -d '2 hours ago' split; touch -d '1 hour ago' old/src/split.c");
    shell.run("psample -q -e cpu-clock:u -o samples -- ./split 3");
    for input in ["--binary split", "samples"] {
        let stderr = shell.run(&format!("pannotate {input} -o table")).stderr;
        assert_eq!(stderr.matches("old/src/split.c is newer than split").count(), 1, "{stderr}");
    }
}
