//! pfilter.

use serde_json::json;

use crate::support::*;

const TABLE: &str = "\
period,lost,count,time,pid,tid,ip,comm,sym,sym_offset,file,line,inlined,run
1,0,1,1000000000,7,7,0xffffffff81000001,cc1,_int_malloc,0x10,/s/malloc.c,12,false,a1
2,0,1,2500000000,7,8,0xffffffff81000002,cc1,_int_free,0x0,/s/malloc.c,90,true,a1
4,0,1,3000000000,9,9,0x401000,it's,main,0x4,/s/main.c,3,false,2
8,0,1,3000000001,9,9,0x5,it's,,,,,,2
0,5,0,,,,,,,,,,,
";

fn with_table() -> Shell {
    let shell = Shell::new();
    shell.write("in", TABLE);
    shell
}

#[test]
fn an_expression_and_its_negation_part_the_rows() {
    let shell = with_table();
    for (expression, periods) in [
        (r#"comm == "cc1" and sym ~ "^_int_" and time > 2s"#, 2),
        ("time >= 2500ms and time <= 3s", 6),
        ("time < 1.5s or pid != 7 and line < 10", 5),
        ("(time < 1.5s || pid != 7) && !(line < 10)", 9),
        ("ip == 0xffffffff81000002", 2),
        ("ip >= 0xffff_0000_0000_0000", 3),
        (r#"symbol in ("main", '_int_free')"#, 6),
        ("tid not in [7, 8]", 12),
        (r#"sym != "main""#, 11),
        (r#"sym !~ "\w+_free""#, 13),
        ("sym is null", 8),
        ("sym IS NOT NULL AND pid = 9", 4),
        ("line == null", 8),
        (r"comm == 'it\'s'", 12),
        ("pid == tid", 13),
        ("inlined", 2),
        ("inlined == false", 5),
        ("`run` == 2", 12),
        ("period > 1.5", 14),
        (r#"srcline == "malloc.c:12" or symoff == "main+0x4" or code_page == 0"#, 13),
    ] {
        for (wrapped, periods) in
            [(expression.to_owned(), periods), (format!("not ({expression})"), 15 - periods)]
        {
            shell.write("expression", &wrapped);
            let rows = shell.rows(r#"pfilter "$(cat expression)" in"#);
            assert_eq!((sum(&rows, "period"), sum(&rows, "lost")), (periods, 5), "{wrapped}");
            assert_eq!(rows[0].as_object().unwrap().len(), 14);
        }
    }
    assert_eq!(shell.out("pfilter '' in --to csv"), TABLE);
}

#[test]
fn a_fault_is_shown_where_it_is() {
    let shell = with_table();
    for (expression, words) in [
        ("comm == and", "column 9 of `comm == ^^^and`: expected a number"),
        ("(pid == 1", "`(pid == 1^^^`: expected `)`"),
        ("pid == 1 2", "`pid == 1 ^^^2`: expected `and`"),
        ("sym ~ \"a(\"", "unclosed group"),
        ("sym == \"a", "`sym == ^^^\"a`: this quote"),
        ("period > 1M", "a time such as"),
        ("comm == cc1", "text needs quotes"),
        ("tim > 2s", "did you mean `time`"),
        ("pid == \"seven\"", "cannot be compared with `pid`"),
        ("sym > 3", "cannot be compared with `sym`"),
        ("sym", "neither true nor false"),
        (&"(".repeat(5000), "nested too deeply"),
    ] {
        shell.refuses(&format!("pfilter '{expression}' in > out"), 2, words);
    }
    shell.refuses("pfilter ./in", 2, "comes before the files");
    shell.refuses("pfilter 'func == \"x\"' in", 1, "it comes from psym");
}

#[test]
fn percentages_follow_the_order_of_the_stages() {
    let shell = with_table();
    let last = |line| body(&shell.out(&format!("{line} | prender"))).pop().unwrap();
    assert_eq!(last("pfilter 'pid == 7' in | pagg -k sym"), "33.33% _int_malloc");
    assert_eq!(last("pagg -k sym in | pfilter 'overhead < 20'"), "6.67% _int_malloc");
}

#[test]
fn a_report_keeps_the_losses_that_share_a_row_with_unknown_samples() {
    let shell = with_table();
    let rows = shell.rows("pagg -k sym --distinct tid in | pfilter 'sym == \"main\"'");
    let columns = ["sym", "count", "period", "lost", "distinct_tid"];
    let cells: Vec<_> = rows.iter().map(|row| columns.map(|it| row[it].clone())).collect();
    assert_eq!(json!(cells), json!([[null, 0, 0, 5, 0], ["main", 1, 4, 0, 1]]));
    let report = shell.out("pagg -k sym in | pfilter 'sym == \"main\"' | prender");
    assert!(report.contains("Lost Samples: 5") && report.contains("26.67% of 15"), "{report}");
    assert_eq!(body(&report), ["26.67% main"]);
}

#[test]
fn frames_are_focused_ignored_hidden_and_shown() {
    let mut in_file = sample("main parse lex", 8, 8);
    in_file["stack"][0]["file"] = "vendor/lex.c".into();
    let rows = [
        sample("main run malloc", 1, 1),
        sample("main run", 2, 2),
        sample("other malloc", 4, 4),
        in_file,
    ];
    let shell = Shell::with_rows(&rows);
    for (flags, expected) in [
        ("--focus ^run$", "main;run 2\nmain;run;malloc 1\n"),
        ("--focus vendor/", "main;parse;lex 8\n"),
        ("--focus main --ignore 'malloc|lex'", "main;run 2\n"),
        ("--hide 'malloc|parse'", "main;lex 8\nmain;run 3\nother 4\n"),
        ("--focus malloc --hide malloc", "main;run 1\nother 4\n"),
        ("--show 'main|malloc'", "main 10\nmain;malloc 1\nmalloc 4\n"),
        ("'caller == \"other\"'", "other;malloc 4\n"),
    ] {
        assert_eq!(shell.out(&format!("pfilter {flags} < in | pfold -k ''")), expected, "{flags}");
    }
    let rows = shell.rows("pfilter --hide malloc '' in | pagg -k sym,ip");
    let cells: Vec<_> =
        rows.iter().map(|row| json!([row["sym"], row["ip"], row["count"]])).collect();
    let expected =
        json!([["lex", "0x1000", 8], ["other", null, 4], ["run", "0x1000", 2], ["run", null, 1]]);
    assert_eq!(json!(cells), expected);
    assert!(shell.run("pfilter --show run < in > out").stderr.contains("12 samples are dropped"));
}

#[test]
fn no_key_names_a_hidden_function_under_inlining() {
    let frame = |sym, func| json!({"sym": sym, "func": func, "inlined": sym != func});
    let mut row = frame("leaf", "tiny");
    let flat = Shell::with_rows(std::slice::from_ref(&row));
    row["stack"] = json!([frame("leaf", "tiny"), frame("leaf", "leaf"), frame("main", "main")]);
    let deep = Shell::with_rows(&[row]);
    for (shell, flags, leaf, stack) in [
        (
            &deep,
            "--hide tiny",
            frame("leaf", "leaf"),
            json!([frame("leaf", "leaf"), frame("main", "main")]),
        ),
        (
            &deep,
            "--hide leaf",
            frame("main", "tiny"),
            json!([frame("main", "tiny"), frame("main", "main")]),
        ),
        (&deep, "--show tiny", frame("tiny", "tiny"), json!([frame("tiny", "tiny")])),
        (&flat, "--focus leaf", frame("leaf", "tiny"), json!(null)),
        (&flat, "--hide tiny", frame("leaf", "leaf"), json!(null)),
        (&flat, "--hide leaf", frame("tiny", "tiny"), json!(null)),
    ] {
        let mut row = shell.rows(&format!("pfilter {flags} '' in")).remove(0);
        assert_eq!(
            row.as_object_mut().unwrap().remove("stack").unwrap_or_default(),
            stack,
            "{flags}"
        );
        assert_eq!(row, leaf, "{flags}");
    }
}

#[test]
fn columns_keeps_just_those_and_the_rest_is_gone_from_the_bytes() {
    let shell = Shell::with_rows(&[sample("main a", 1, 2), sample("secret b", 1, 2)]);
    let expected = json!({
        "sym": "a", "stack": [{"func": "a"}, {"func": "main"}], "caller": "main",
        "event": "cycles", "count": 1, "period": 2,
    });
    let line = "pfilter --columns symbol,stack.func,caller 'sym == \"a\"' in";
    assert_eq!(shell.rows(line), [expected]);
    assert!(
        !shell.out(line).contains("secret")
            && !shell.out("pfilter --hide secret '' in").contains("secret")
    );
    shell.refuses("pfilter --columns stack.line '' in > out", 1, "no field `line`");
}
