//! A figure does not depend on how the stages were chained. Laws for any table are in `laws`.

use serde_json::json;

use crate::support::*;

#[test]
fn callers_need_stacks_in_every_recording() {
    let shell = Shell::with_rows(&[sample("main a", 1, 10)]);
    shell.write("flat", "event,ip,dso,sym,count,period\ncycles,0x1,app,a,1,10\n");
    for inputs in ["in flat", "flat in", "<(pfilter '' in flat --to csv)", "<(pagg -g in flat)"] {
        for stage in ["pagg --children", "pfilter --focus main ''", "prender --to html"] {
            shell.refuses(
                &format!("{stage} {inputs} > out"),
                1,
                "50% of cycles was recorded without",
            );
        }
        assert_eq!(shell.cells(&format!("pagg -k sym {inputs}"), "sym,period"), ["a 20"]);
        assert_eq!(shell.out(&format!("pfold -k '' {inputs}")), "[truncated];a 10\nmain;a 10\n");
    }
}

#[test]
fn a_table_of_counts_weighs_by_them() {
    let shell = Shell::new();
    shell.write("in", "sym,count\na,90\nb,10\n");
    assert_eq!(body(&shell.out("prender in")), ["90.00% a", "10.00% b"]);
    assert_eq!(shell.out("pfold in"), "a 90\nb 10\n");
}

#[test]
fn folded_files_with_different_fractions_add_up() {
    let shell = Shell::new();
    shell.write("a", "f 1.5\n");
    shell.write("b", "g 0.25\nh 3.25\n");
    shell.write("c", "i 5\n");
    assert_eq!(
        shell.cells("pimport a b c | pagg -k sym", "sym,overhead"),
        ["i 50.0", "h 32.5", "f 15.0", "g 2.5"]
    );
    // Imported apart, they are not in one unit, and so not of one event.
    assert_eq!(shell.rows("cat <(pimport a) <(pimport b) | pagg -k ''").len(), 2);
}

#[test]
fn a_page_of_code_counts_once_for_all_processes() {
    let row = |ip: &str, offset: &str| json!({"ip": ip, "dso": "app", "dso_path": "/app", "dso_offset": offset});
    let shell = Shell::with_rows(&[
        row("0x551010", "0x1010"),
        row("0x771020", "0x1020"),
        row("0x772000", "0x2000"),
    ]);
    assert_eq!(shell.cells("pagg -k dso --distinct code_page in", "distinct_code_page"), ["2"]);
}

#[test]
fn listings_of_two_recordings_share_one_whole() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), "perf events on x86-64");
    let shell = Shell::with_split("");
    shell.run(
        "for it in 4 12; do psample -e cpu-clock:u -o $it -- ./split $it; pannotate --top 1 $it -o $it.code; done",
    );
    let heading = |line: &str| {
        let listing = shell.out(&format!("{line} | prender"));
        listing.lines().find(|it| it.contains("shared_leaf")).unwrap().to_owned()
    };
    assert_eq!(heading("cat 4.code 12.code"), heading("pannotate --top 1 4 12"));
}

#[test]
fn tables_whose_figures_do_not_fit_together_are_refused() {
    let shell = Shell::with_rows(&[sample("main a", 1, 10), sample("main b", 1, 30)]);
    for (tables, words) in [
        ("<(pagg -k sym --children in) <(pagg -k sym in)", "only some of these tables"),
        ("in <(pagg -k sym in)", "both samples and a report"),
        ("<(pdiff in in) <(pdiff in <(cat in in))", "several diffs"),
        (
            "<(pagg -g --children in | pfilter '' --columns sym,overhead,children_overhead)",
            "`stack`",
        ),
    ] {
        shell.refuses(&format!("prender {tables}"), 1, words);
    }
}

#[test]
fn times_stay_apart_when_their_starts_are_dropped() {
    let shell = Shell::new();
    shell.write("a", "sym,period,time,started\na,1,0,2026-01-31T12:00:00Z\n");
    shell.write("b", "sym,period,time,started\nb,1,5,2026-01-31T12:00:02Z\n");
    assert_eq!(
        shell.cells("pfilter --columns time,sym '' b a", "sym,time"),
        ["b 2000000005", "a 0"]
    );
    assert_eq!(shell.cells("pfilter --columns time,started '' b a", "time"), ["5", "0"]);
}

#[test]
fn the_stacks_of_a_diff_of_shares_add_up_to_no_change() {
    let shell = Shell::new();
    for other in [100, 40] {
        let stacks: String = (0..100).map(|it| format!("main;f{it};leaf 1\n")).collect();
        shell.write(&other.to_string(), format!("{stacks}main;other {other}\n"));
    }
    let svg =
        shell.out("pdiff -k sym -g --normalize <(pimport 100) <(pimport 40) | prender --to svg");
    let main = svg.split("<title>").find(|it| it.starts_with("main ")).unwrap();
    assert!(main.lines().next().unwrap().contains("0.00%"), "{main}");
}
