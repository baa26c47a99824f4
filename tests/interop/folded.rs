//! Folded stacks, in and out again.

use serde_json::json;

use crate::support::*;

const CLEAN: &str = "[truncated];deep 4\nmain 1\nmain;f (a.py:1) 2\nmain;work;tiny_[i] 3\n\
                     main;write;vfs_write_[k] 6\nrun_[j] 5\n";

#[test]
fn marks_become_columns_and_come_back() {
    let shell = Shell::new();
    shell.write("in", CLEAN);
    assert_eq!(shell.out("tac in | pimport | pfold --all"), CLEAN);
    assert_eq!(shell.out("gzip < in | pimport | psym | pagg -g | pfold --all"), CLEAN);
    let rows = shell.rows("pimport in");
    assert_eq!((&rows[0]["stack_truncated"], &rows[0]["sym"]), (&json!(true), &json!("deep")));
    assert_eq!([&rows[3]["sym"], &rows[3]["func"]], ["work", "tiny"]);
    assert_eq!(
        [&rows[4]["sym"], &rows[4]["mode"], &rows[5]["dso"]],
        ["vfs_write", "kernel", "[JIT]"]
    );
    assert_eq!(body(&shell.out("pimport in | prender")).len(), 6);
    let ran = shell.run("echo 'main;[unknown] 1' | pimport | pfold");
    assert_eq!((ran.stdout.as_str(), ran.stderr.as_str()), ("main;[unknown] 1\n", ""));
}

#[test]
fn the_root_can_be_the_thread() {
    let shell = Shell::with_rows(&super::two_threads());
    shell.run("pfold in > folded");
    assert_eq!(shell.out("pimport --comm-root folded | pfold"), shell.out("cat folded"));
    let rows = shell.rows("pimport --comm-root folded | pagg -k comm,stack_truncated");
    assert_eq!((&rows[2]["comm"], &rows[2]["stack_truncated"]), (&json!("pool_1"), &json!(true)));
    shell.write("text", "app 7 cpu-clock:\n\t1 main (/a)\n");
    assert_eq!(shell.out("echo 'a 1' | pimport - text | pfold -e cpu-clock"), "app;main 1\n");
}

#[test]
fn files_as_people_save_them_give_the_clean_result() {
    let shell = Shell::new();
    for (saved, note) in [
        (format!("\u{feff}{CLEAN}"), ""),
        (CLEAN.replace('\n', "\r\n"), ""),
        (CLEAN.replace('\n', " \n\n"), ""),
        (format!("# interval: 100\n#made today\n{}", CLEAN.trim_end()), ""),
        (format!("My profile\n\n{CLEAN}"), "line 1 is not a stack"),
    ] {
        shell.write("in", &saved);
        let ran = shell.run("pimport in > table && pfold --all table 2> /dev/null");
        assert_eq!(ran.stdout, CLEAN, "{saved:?}");
        assert!(ran.stderr.contains(note) && ran.stderr.is_empty() == note.is_empty(), "{ran:?}");
    }
    shell.write("in", b"\xff\xfea\0 \x001\0\n\0");
    assert_eq!(shell.out("pimport in | pfold"), "a 1\n");
    shell.write("in", CLEAN.replace('\n', "\r"));
    shell.refuses("pimport in", 1, "carriage returns");
}

#[test]
fn lines_that_cannot_be_read_are_reported_by_number() {
    let shell = Shell::new();
    shell.write("in", "a;b 1\na;c\na;d 2\na;e -3\n");
    shell.refuses("pimport in > table", 1, "line 2 (`a;c`) is not a stack");
    shell.refuses("pimport in > table", 1, "nor is line 4");
    let ran = shell.try_run("pfold table");
    assert_eq!((ran.status, ran.stdout.as_str()), (1, "a;b 1\na;d 2\n"));
}

#[test]
fn fractions_are_scaled_with_a_note() {
    let ran = Shell::new()
        .run(r"printf 'a 2\nb 0.30000000000000004\nc 1.25\nd 1e+06\n' | pimport | pfold");
    assert_eq!(ran.stdout, "a 200\nb 30\nc 125\nd 100000000\n");
    assert!(ran.stderr.contains("multiplied by 100\n"), "{ran:?}");
}

#[test]
fn two_counts_are_read_only_on_request() {
    let shell = Shell::new();
    shell.write("in", "a;b 1 2\na 3 0\n");
    assert_eq!(shell.out("pimport --two-counts in | pfold -e before"), "a 3\na;b 1\n");
    assert_eq!(shell.out("pimport --two-counts in | pfold -e after"), "a;b 2\n");
    let ran = shell.run("pimport in --to jsonl");
    assert_eq!(parse(&ran.stdout)[0]["sym"], "b 1");
    assert!(ran.stderr.contains("--two-counts"), "{ran:?}");
}

#[test]
fn a_java_method_has_one_name_in_every_tier() {
    let shell = Shell::new();
    shell.write("in", "App.work_[0] 1\nApp.work_[1] 2\nApp.work_[j] 4\n");
    assert_eq!(shell.cells("pimport in | pagg -k sym", "sym,count"), ["App.work 7"]);
}
