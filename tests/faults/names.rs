//! Escape codes, markup, separators and bytes that are not UTF-8 stay text in every output.

use serde_json::{Value, json};

use super::*;

const HOSTILE: &str = "\x1b[2J\x07\r\n\u{9b}1m\u{202e}<img src=x>&\"';,\0end";
const SPELLED: &str = r#"\x1b[2J\x07\r\n\x9b1m\u{202e}<img src=x>&"';,\x00end"#;

#[track_caller]
fn assert_inert(line: &str, out: &str) {
    let acts = |c: char| c.is_control() && !"\n\t".contains(c) || c == '\u{202e}';
    assert!(!out.contains(acts), "{line}\n{out:?}");
    assert!(!out.lines().any(|it| it.starts_with("\\x9b")), "{line}: a name broke a line\n{out}");
}

/// With samples in `in`, and a listing in `listing`, whose every text is hostile.
fn with_hostile_names() -> Shell {
    let fill = |mut row: Value, columns: &str| {
        columns.split(' ').for_each(|column| row[column] = HOSTILE.into());
        row
    };
    let frame = fill(json!({"line": 1}), "dso sym func file");
    let row =
        json!({"count": 1, "period": 1, "ip": "0x1", "tid": 1, "line": 1, "stack": [frame, frame]});
    let mut row = fill(row, "event comm dso sym func file");
    row[HOSTILE] = HOSTILE.into();
    let shell = Shell::with_rows(&[row]);
    let listed = json!({"period": 1, "address": "0x10", "sym_offset": "0x0", "flow": "call", "line": 1, "loop": "0x0", "loop_depth": 1});
    let columns = "event dso sym func file source raw text legend target_sym loop_lines";
    shell.write("listing", fill(listed, columns).to_string());
    shell
}

#[test]
fn reports_listings_and_folded_stacks_spell_them_out() {
    let shell = with_hostile_names();
    for line in [
        "prender --full-names in",
        "pagg -k srcline,caller in | prender --full-names",
        "pagg -g --children in | prender --full-names",
        "pagg -g in | prender --full-names -g flat",
        "pagg -g in | prender --full-names -g folded",
        "pagg in | prender --full-names --style pmcstat",
        "pagg -g in | prender --full-names --style pmcstat",
        "pdiff in in | prender --full-names",
        "prender --full-names listing",
        "prender --full-names --no-simplify listing",
        "prender --full-names --style pmcstat listing",
    ] {
        let ran = shell.run(line);
        assert_inert(line, &format!("{}{}", ran.stdout, ran.stderr));
        assert!(ran.stdout.contains(SPELLED), "{line}\n{}", ran.stdout);
    }
    let folded = shell.out("pfold in");
    assert_inert("pfold", &folded);
    assert_eq!((folded.lines().count(), folded.matches(';').count()), (1, 2), "{folded}");
}

#[test]
fn tables_keep_them_exactly_and_send_a_terminal_none() {
    let shell = with_hostile_names();
    let expected = shell.rows("pfilter '' in");
    assert!(expected[0][HOSTILE] == HOSTILE && expected[0]["stack"][1]["func"] == HOSTILE);
    assert_inert("jsonl", &shell.out("pfilter '' in --to jsonl"));
    for format in ["arrow", "parquet", "jsonl", "csv", "tsv"] {
        assert_eq!(shell.rows(&format!("pfilter '' in --to {format} | pfilter ''")), expected);
    }
    need!(works("script -qec true /dev/null"), "util-linux's script");
    for flags in ["--to csv", "--to tsv", "--to csv -o /dev/stdout"] {
        let out =
            shell.out(&format!("script -qec \"stty -onlcr; pfilter '' in {flags}\" /dev/null"));
        assert_inert(flags, &out);
        assert_eq!(out.lines().count(), 2, "{out}");
    }
}

#[test]
fn pages_and_exports_hold_them_as_text() {
    let shell = with_hostile_names();
    for line in ["prender --full-names in --to svg", "prender --full-names in listing --to html"] {
        let page = shell.out(line);
        assert_inert(line, &page);
        assert!(!page.contains("<img"), "{line}");
    }
    for (format, names) in [("speedscope", "/shared/frames/0/name"), ("firefox", "/threads/0/name")]
    {
        let out = shell.out(&format!("prender in --to {format}"));
        assert_inert(format, &out);
        assert_eq!(parse(&out)[0].pointer(names).map(text).as_deref(), Some(HOSTILE), "{out}");
    }
    let back = shell.rows("prender in --to pprof | pimport");
    assert!(back[0]["comm"] == HOSTILE && back[0]["stack"][1]["func"] == HOSTILE, "{back:?}");

    need!(works("python3 -c 'import xml.dom.minidom'"), "python3");
    let titles = "python3 -c 'import sys, xml.dom.minidom as dom
for title in dom.parse(sys.stdin).getElementsByTagName(\"title\"): print(title.firstChild.data)'";
    assert!(shell.out(&format!("prender in --to svg | {titles}")).contains(SPELLED));
}

#[test]
fn messages_spell_them_out() {
    let shell = with_hostile_names();
    shell.write("cell", json!({"sym": "a", "count": HOSTILE}).to_string());
    shell
        .write("path", json!({"dso_path": format!("/{HOSTILE}"), "dso_offset": "0x1"}).to_string());
    shell.write("folded", "a 1\nb;\x1b[2J\n");
    for line in [
        "pagg -k absent in",
        "pfold -e absent in",
        "pagg -k sym cell",
        "psym path",
        "pimport folded",
        "pagg $'\\e[2J\\xff'",
        "pfilter $'\\e[2J' in",
    ] {
        let ran = shell.try_run(&format!("{line} > out"));
        assert_inert(line, &ran.stderr);
        assert!(
            ran.stderr.lines().count() == 1 && ran.stderr.contains(r"\x1b[2J"),
            "{line}: {ran:?}"
        );
    }
}

#[test]
fn a_program_whose_names_are_not_utf8_is_named() {
    need!(can_sample(), SAMPLING);
    let shell = with_crowd();
    shell.run(&format!(
        "name=$'\\e[2J\\xff;\\n<b>'; objcopy --redefine-sym \"touch=$name\" crowd \"$name\"
         {EVERY_FAULT} -g -o out -- \"./$name\" once 5000; psym out -o named"
    ));
    let row = &shell.rows("pagg named")[0];
    for key in ["comm", "dso", "sym"] {
        assert_eq!(row[key], "\x1b[2J\u{fffd};\n<b>", "{row}");
    }
    for line in ["prender named", "pfold named", "pannotate --top 1 named | prender"] {
        let out = shell.out(&format!("{line} | iconv -f UTF-8"));
        assert_inert(line, &out);
        assert!(out.contains("\\x1b[2J\u{fffd}"), "{line}\n{out}");
    }
}
