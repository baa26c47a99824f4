//! Tables as other tools and people read, write and save them.

use serde_json::json;

use crate::support::*;

const CLEAN: &str = "event,sym,count,period\ncycles,a,1,30\ncycles,\"b, c\",2,70\n";

#[test]
fn csv_as_people_save_it() {
    let shell = Shell::new();
    shell.write("clean", CLEAN);
    let expected = shell.rows("pagg -k sym clean");
    assert_eq!((&expected[0]["sym"], sum(&expected, "period")), (&json!("b, c"), 100));
    for saved in [
        CLEAN.replace('\n', "\r\n"),
        format!("\u{feff}{CLEAN}"),
        CLEAN.replace(',', ";").replace("b; c", "b, c"),
        CLEAN.replace(',', "\t").replace("b\t c", "b, c"),
        CLEAN.replace("event,sym,count,period", "Event, SYM ,Count,PERIOD"),
        CLEAN.replace("30\n", "30\n\n,,,\n"),
        format!("Profile of web1,,,\n\n{CLEAN}"),
        "event, sym, count, period\ncycles, a, 1, 30\ncycles,\"b, c\", 2, 70\n".to_owned(),
        CLEAN.trim_end().to_owned(),
    ] {
        shell.write("saved", &saved);
        assert_eq!(shell.rows("pagg -k sym saved"), expected, "{saved:?}");
        if saved.ends_with('\n') && !saved.starts_with("Profile") {
            assert_eq!(
                sum(&shell.rows("cat saved saved | pagg -k sym"), "period"),
                200,
                "{saved:?}"
            );
        }
    }
}

#[test]
fn what_cannot_be_read_exactly_is_refused() {
    let shell = Shell::new();
    for (text, words) in [
        (&b"sym,ip\na,1.8446744073e19\n"[..], "`ip`"),
        (b"{\"sym\":\"a\",\"ip\":1.4e14}\n", "`ip`"),
        (b"sym,ip,period\na,0x1,1.5\n", "`period`"),
        (b"sym,ip\n\xe9t\xe9,0x1\n", "UTF-8"),
        (b"sym,ip,period\nnote\n", "line 2: expected a cell for each of the header's 3, found 1"),
        (b"[{\"sym\":\"a\"}]", "JSON array"),
        (b"PAR1 and no more", "Parquet"),
    ] {
        shell.write("in", text);
        shell.refuses("pagg -k sym,ip in", 1, words);
    }
    shell.refuses("pagg absent", 1, "absent: cannot open it");
}

#[test]
fn a_cut_is_passed_on_in_every_format() {
    let shell = Shell::with_rows(&[sample("main a", 1, 1)]);
    shell.run("psym in | head -c -8 > cut");
    for format in ["arrow", "parquet", "jsonl", "csv", "tsv"] {
        let ran = shell.try_run(&format!("psym -q cut --to {format} | prender"));
        assert_eq!(ran.stderr.matches("partial").count(), 2, "{format}: {ran:?}");
        assert_eq!(body(&ran.stdout), ["100.00% app app a"]);
        let ran = shell.try_run(&format!("pagg cut -o out.{format}"));
        assert!(ran.status == 1 && !shell.path(&format!("out.{format}")).exists());
    }
}

#[test]
fn a_spreadsheet_runs_no_name() {
    let shell = Shell::with_rows(&[json!({"sym": "=cmd()"})]);
    assert!(shell.out("pagg -k sym in --to csv").contains("\n'=cmd(),"));
}

/// These files were written by the release that introduced each format version. Never rewrite them.
#[test]
fn stored_files_of_every_version_open_whole() {
    let shell = Shell::new();
    let expected = parse(&shell.out("cat $F/stored/v1/samples.jsonl"));
    let report = shell.rows("pagg -g --children $F/stored/v1/samples.jsonl");
    assert_eq!(expected.len(), 4);
    for format in ["arrow", "parquet"] {
        assert_eq!(shell.rows(&format!("psym $F/stored/v1/samples.{format}")), expected);
        assert_eq!(shell.rows(&format!("pagg -g --children $F/stored/v1/report.{format}")), report);
        let further = shell.rows(&format!("pfilter '' $F/stored/v1/further.{format}"));
        assert_eq!(further, parse(&shell.out("cat $F/stored/v1/further.jsonl")));
    }
}
