//! The file of display defaults.

use serde_json::json;

use crate::support::*;

fn configured(toml: &str) -> Shell {
    let shell = Shell::with_rows(&[sample("main a", 96, 960), sample("main b", 4, 40)]);
    shell.run("mkdir -p config/perfpipe");
    shell.write("config/perfpipe/config.toml", toml);
    shell
}

#[test]
fn each_default_does_what_its_flag_does_and_gives_way_to_it() {
    let cases = [
        ("style = 'pmcstat'", "--style pmcstat", "--style perf"),
        ("color = 'always'", "--color always", "--color never"),
        ("percent-limit = 5", "--percent-limit 5", "--percent-limit 0"),
        ("call-graph = 'folded,caller,count'", "-g folded,caller,count", "-g graph,callee,percent"),
        ("call-graph = '50'", "-g 50", "--percent-limit 0.5"),
    ];
    for (toml, flag, contrary) in cases {
        let draw = |toml, flags| configured(toml).out(&format!("pagg -g in | prender {flags}"));
        assert_ne!(draw(toml, ""), draw("", ""), "{toml}");
        assert_eq!(draw(toml, ""), draw("", flag), "{toml}");
        assert_eq!(draw(toml, contrary), draw("", ""), "{toml}");
    }
}

#[test]
fn the_words_of_a_flag_go_over_those_of_the_file() {
    let merged = configured("call-graph = 'folded,count'").out("prender in -g caller");
    assert_eq!(merged, configured("").out("prender in -g folded,count,caller"));
}

#[test]
fn the_levels_move_the_colours() {
    let reds = |toml| configured(toml).out("prender in --color always").matches("\x1b[31m").count();
    assert_eq!([reds(""), reds("hot-percent = 3"), reds("hot-percent = 99")], [1, 2, 0]);
}

#[test]
fn pages_and_flame_graphs_follow_it_but_for_what_is_meant_for_trees() {
    let mut row = sample("main f<int>(int)", 1, 1000);
    row["stack"][0]["file"] = "f.cc".into();
    row["stack"][0]["line"] = 3.into();
    for medium in ["html", "svg"] {
        let draw = |toml, flags| {
            configured(toml).out(&format!("prender in <(echo '{row}') --to {medium} {flags}"))
        };
        let usual = draw("", "");
        for (toml, flag) in [
            ("percent-limit = 5", "--percent-limit 5"),
            ("full-names = true", "--full-names"),
            ("call-graph = 'srcline'", "-g srcline"),
        ] {
            let page = draw(toml, "");
            assert!(page != usual && page == draw("", flag), "{medium}: {toml}");
        }
        let overruled =
            draw("percent-limit = 5\ncall-graph = 'srcline'", "--percent-limit 1 -g function");
        assert!(overruled == draw("", "--percent-limit 1"), "{medium}");
        let of_trees =
            "call-graph = 'folded,50,callee,branch'\nstyle = 'pmcstat'\ncolor = 'always'";
        assert!(draw(of_trees, "") == usual, "{medium}");
    }
}

#[test]
fn the_levels_mark_the_lines_of_a_page() {
    let line = |address: u64, period: i64| json!({"sym": "f", "address": address, "sym_offset": address, "flow": "next", "raw": "nop", "period": period});
    let table = format!("{}\n{}\n", line(0, 96), line(1, 4));
    let hot = |toml| {
        let shell = configured(toml);
        shell.write("listing", &table);
        shell.out("prender listing --to html").matches("<p class=hot>").count()
    };
    assert_eq!([hot(""), hot("hot-percent = 3"), hot("hot-percent = 99")], [1, 2, 0]);
}

#[test]
fn data_never_depends_on_it() {
    for line in ["pagg -g in --to csv", "pfold in", "prender in --to speedscope"] {
        for toml in ["percent-limit = 50\ncall-graph = 'callee'\ncolor = 'always'", "not toml"] {
            assert_eq!(configured(toml).out(line), configured("").out(line));
        }
    }
}

#[test]
fn a_file_from_windows_works_and_a_wrong_one_is_named_with_its_line() {
    let saved = configured("\u{feff}# mine\r\n\r\nstyle = \"pmcstat\"\r\n").out("prender in");
    assert_eq!(saved, configured("").out("prender in --style pmcstat"));
    configured("\nstlye = 'perf'").refuses("prender in", 1, "config.toml: line 2: unknown field");
    configured("style = 'top'").refuses("prender in", 1, "`perf` or `pmcstat`");
    configured("call-graph = 'tree'").refuses("prender in", 1, "unknown word `tree`");
    configured("percent-limit = 101").refuses("prender in", 1, "from 0 to 100");
}
