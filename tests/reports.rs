//! Keys, and reports as text.

use serde_json::json;

use crate::support::*;

fn with_csv(text: &str) -> Shell {
    let shell = Shell::new();
    shell.write("in", text);
    shell
}

const SAMPLES: &str = "\
event,period,time,ip,comm,dso,dso_size,sym,sym_size,sym_offset,file,line
cycles,50,10,0x401079,app,app,4096,run,200,0x79,/src/run.c,12
cycles,20,100000000,0x402000,app,app,4096,run,200,0x0,/src/run.c,9
cycles,20,250000000,0x7f0000001000,app,libc.so.6,1400832,free,80,0x4,,
cycles,10,299999999,0x5,app,,,,,,,
faults,3,5,0x401079,app,app,4096,run,200,0x79,/src/run.c,12
";

#[test]
fn derived_keys_and_aliases() {
    let shell = with_csv(SAMPLES);
    for (flags, expected) in [
        ("-k symoff", "run+0x79 50,free+0x4 20,run+0x0 20,null 10"),
        ("-k srcline", "run.c:12 50,null 30,run.c:9 20"),
        ("-s srcfile", "run.c 70,null 30"),
        ("--sort symbol_size", "200 70,80 20,null 10"),
        ("-k code_page", "0x401000 50,0x402000 20,0x7f0000001000 20,0x0 10"),
        ("-k time", "0 50,200000000 30,100000000 20"),
        ("-k time --time-quantum 0.25s", "0 70,250000000 30"),
    ] {
        let rows = shell.rows(&format!("pagg {flags} in"));
        let cells = rows.iter().filter(|row| row["event"] == "cycles").map(|row| {
            format!("{} {}", text(row.as_object().unwrap().values().next().unwrap()), row["period"])
        });
        assert_eq!(cells.collect::<Vec<_>>().join(","), expected, "{flags}");
    }
    let rows = shell.rows("pagg -k dso --distinct code_page --distinct sym in");
    let expected = json!({
        "dso": "app", "event": "cycles", "count": 2, "period": 70, "lost": 0, "overhead": 70.0,
        "distinct_code_page": 2, "distinct_sym": 1,
    });
    assert_eq!(rows[0], expected);
}

#[test]
fn a_section_for_each_event_under_perfs_titles() {
    let shell = with_csv(
        "event,count,period,lost,ip,comm,dso,sym\ncycles,1,50,0,0x1,app,app,run\ncycles,0,0,7,,,,\n",
    );
    let expected = "\
# Samples: 1 of event 'cycles'
# Event count (approx.): 50
# Total Lost Samples: 7 (87.50%)
#
# Overhead  Samples  Period  Command  Shared Object  Symbol
# ........  .......  ......  .......  .............  ......
   100.00%        1      50  app      app            run
";
    assert_eq!(shell.out("pagg in | prender -n --show-total-period"), expected);
    assert_eq!(shell.out("prender -n --show-total-period in"), expected);

    let shell = with_csv(SAMPLES);
    let report = shell.out("pagg -k sym in | prender");
    assert_eq!(body(&report), ["70.00% run", "20.00% free", "10.00% [unknown]", "100.00% run"]);
    assert_eq!(body(&shell.out("pagg -k sym in | prender -e faults")), ["100.00% run"]);
    assert_eq!(body(&shell.out("pagg -k sym in | prender -e cycles --percent-limit 20")).len(), 2);
    shell.refuses("prender -e misses in", 1, "the input has cycles, faults");
}

#[test]
fn objects_by_their_size() {
    let line = "pagg -k dso_size,dso in | prender -e cycles -F dso_size,dso,overhead -s dso_size";
    let report = with_csv(SAMPLES).out(line);
    assert!(report.contains("# DSO size  Shared Object  Overhead\n"), "{report}");
    assert_eq!(
        body(&report),
        ["4096 app 70.00%", "1400832 libc.so.6 20.00%", "unknown [unknown] 10.00%"]
    );
}

#[test]
fn a_filtered_report_keeps_its_percentages_and_a_bare_one_gets_some() {
    let shell = with_csv(SAMPLES);
    let report = shell.out("pagg -k sym in --to csv | grep -e ^sym -e ^free | prender");
    assert!(body(&report) == ["20.00% free"] && report.contains("20, 20.00% of 100"), "{report}");
    let bare = shell.out("printf 'team,count,period\\nweb,1,1\\ndb,1,3\\n' | prender");
    assert_eq!(body(&bare), ["75.00% db", "25.00% web"]);
}

#[test]
fn names_are_short_unless_rows_would_look_alike() {
    let names = ["ns::List<int>::push(int const&)", "ns::add(int)", "ns::add(long)"];
    let rows: Vec<_> =
        (1..).zip(names).map(|(n, sym)| json!({"sym": sym, "period": 9 - n})).collect();
    let shell = Shell::with_rows(&rows);
    assert_eq!(body(&shell.out("prender -F sym in")), ["ns::List::push", names[1], names[2]]);
    assert_eq!(body(&shell.out("prender -F sym --full-names in")), names);
}

#[test]
fn control_characters_stay_text() {
    let mut row = sample("\x1b[2Jevil\nname\u{202e}", 1, 1);
    row["event"] = "\x1b]0;title\x07".into();
    let shell = Shell::with_rows(&[row]);
    for line in
        ["prender -g graph in", "prender --style pmcstat in", "prender --to svg in", "pfold in"]
    {
        let out = shell.out(line);
        assert!(
            out.contains(r"\x1b[2Jevil\nname\u{202e}") && !out.contains(['\x1b', '\x07']),
            "{out}"
        );
    }
}

#[test]
fn weights_that_overflow_are_refused() {
    let shell = Shell::with_rows(&[sample("a", 1, i64::MAX), sample("b", 1, 1)]);
    for stage in ["pagg", "pfold", "prender"] {
        shell.refuses(&format!("{stage} in"), 1, "more than int64 holds");
    }
}

#[test]
fn one_of_a_thing_is_not_spelled_as_many() {
    let loss = json!({"event": "cycles", "count": 0, "period": 0, "lost": 1});
    let shell = Shell::with_rows(&[sample("main a", 1, 5), loss]);
    shell.write("listing", json!({"event": "cycles", "flow": "next", "lost": 1}).to_string());
    for (line, words) in [
        ("prender in", "# Samples: 1 of event"),
        ("prender in --to svg", ">1 sample of cycles, 1 lost<"),
        ("prender in --to speedscope", "lost 1 sample,"),
        ("prender listing", "# Lost: 1 sample of cycles"),
        ("pfilter --hide . '' in --to csv", "1 sample is dropped"),
        ("pdiff in <(head -1 in) --to csv", "lost 1 sample,"),
    ] {
        let out = shell.out(&format!("{line} 2>&1"));
        assert!(out.contains(words) && !out.contains("1 samples"), "{line}\n{out}");
    }
}

#[test]
fn abi_tags_show_only_where_they_tell_functions_apart() {
    need!(works("command -v c++"), "a C++ compiler");
    let shell = Shell::new();
    shell.write(
        "a.cc",
        "#include <string>
         std::string text(int n) { return std::string(n, 'x'); }
         namespace old { int twin() { return 1; } }
         namespace old { [[gnu::abi_tag(\"v2\")]] int twin(int n) { return n; } }",
    );
    let names = shell.out("c++ -O1 -c a.cc && nm -C a.o | sed -n 's/.* T //p'");
    assert!(names.contains("text[abi:cxx11](int)"), "{names}");
    let rows: Vec<_> = names.lines().map(|sym| json!({"sym": sym, "period": 1})).collect();
    let shown = body(&Shell::with_rows(&rows).out("prender -F sym in"));
    assert_eq!(shown, ["old::twin()", "old::twin[abi:v2](int)", "text"]);
}

#[test]
fn the_ends_of_branches_are_shortened_like_other_functions() {
    let row = json!({"symbol_from": "ns::f<int>(int)", "symbol_to": "g(char)", "period": 1});
    let report = Shell::with_rows(&[row]).out("prender -F symbol_from,symbol_to in");
    assert_eq!(body(&report), ["ns::f g"]);
}
