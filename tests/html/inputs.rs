//! Every kind of table as a page, and input that is odd, truncated or hostile.

use serde_json::json;

use super::browser::Browser;
use crate::support::*;

fn two_runs() -> Shell {
    let shell = Shell::with_rows(&[sample("main a", 6, 600), sample("main b<int>(int)", 4, 400)]);
    let after = [sample("main a", 3, 300), sample("main b<int>(int)", 12, 1200)];
    shell.write("after", after.map(|row| format!("{row}\n")).concat());
    shell
}

#[test]
fn a_report_keeps_its_columns_and_its_stacks() {
    need_browser!();
    let shell = two_runs();
    shell.run(
        "pagg -k comm,sym in | prender -n -o flat.html
         pagg -k sym -g --children in | prender -o deep.html
         pagg -k sym in | prender --full-names --percent-limit 30 -s sym --title 'Run 7' -o named.html
         pagg -k sym in | prender --percent-limit 50 -o limited.html",
    );
    let mut browser = Browser::on(&shell, "flat.html");
    assert_eq!(browser.texts("#top a"), ["Report"]);
    assert_eq!(browser.rows(), ["60.00% 6 app a", "40.00% 4 app b"]);
    browser.click("th:has-text('Samples')");
    browser.click("th:has-text('Samples')");
    assert_eq!(browser.rows()[0], "40.00% 4 app b");
    browser.search("<int>");
    assert_eq!(browser.rows().len(), 1);

    browser.open(&shell, "deep.html");
    assert_eq!(browser.rows(), body(&shell.out("pagg -k sym --children in | prender")));
    browser.tab("Flame graph");
    browser.flames().assert_near("main;a", 60.0);

    browser.open(&shell, "named.html");
    assert_eq!(browser.rows(), ["60.00% a", "40.00% b<int>(int)"]);
    assert_eq!(browser.eval("document.title"), "Run 7");
    browser.open(&shell, "limited.html");
    assert_eq!(browser.rows(), ["60.00% a"]);
    assert!(browser.text(".note").contains("less than 50%"));
}

#[test]
fn a_diff_has_its_table_and_its_flame_graph() {
    need_browser!();
    let shell = two_runs();
    for (flags, path) in [("-g", "main;b<int>(int)"), ("", "b<int>(int)")] {
        shell.run(&format!("pdiff -k sym {flags} in after | prender -o page.html"));
        let mut browser = Browser::on(&shell, "page.html");
        assert_eq!(browser.rows(), ["+80.00% 400 1,200 b", "-30.00% 600 300 a"]);
        assert_eq!(browser.fact("Change"), "+50.00%");
        browser.tab("Differential flame graph");
        browser.flames().assert_near(path, 64.0);
        browser.click(".flames div:text-is('b')");
        assert_eq!(browser.text(".details"), "b<int>(int) +80.00%, period 400 before, 1200 after");
        let color = "getComputedStyle(document.querySelector('.cursor')).backgroundColor";
        assert_eq!(browser.eval(color), "rgb(255, 80, 70)");
        browser.flames().assert_near(path, 100.0);
    }
}

#[test]
fn the_summary_counts_losses_and_missing_names_for_each_event() {
    need_browser!();
    let shell = Shell::with_rows(&[
        json!({"event": "cpu-clock", "count": 3, "period": 1_500_000_000, "ip": "0x1", "dso": "app", "sym": "a"}),
        json!({"event": "cpu-clock", "period": 500_000_000, "ip": "0x2", "dso": "libz.so"}),
        json!({"event": "cpu-clock", "count": 0, "period": 0, "lost": 1}),
        json!({"event": "faults:u", "ip": "0x1", "dso": "app", "sym": "b"}),
    ]);
    shell.run("prender in -o page.html; prender -e faults in -o one.html");
    shell.refuses("prender -e fault --to html in", 1, "no samples of event `fault`");
    let mut browser = Browser::on(&shell, "page.html");
    let facts = ["Samples", "Period", "Lost", "Unresolved"].map(|name| browser.fact(name));
    assert_eq!(facts, ["4", "2.00 s", "1 (20.00%)", "25.00%"]);
    // Without stacks or times there are no children, callers or timeline.
    assert_eq!(browser.rows(), ["75.00% 3 a app", "25.00% 1 [unknown] libz.so"]);
    assert_eq!(browser.texts("#calls, #timeline").len(), 0);
    browser.tab("Flame graph");
    browser.flames().assert_near("[libz.so]", 25.0);
    browser.open(&shell, "one.html");
    assert_eq!(browser.rows(), ["100.00% 1 b app"]);
    assert_eq!(browser.texts("select").len(), 0);
}

#[test]
fn an_empty_or_cut_input_says_so() {
    need_browser!();
    let shell = two_runs();
    shell.run("pfilter 'count > 99' in | prender -o empty.html");
    let cut = "pfilter '' in | head -c -8 | prender --to html > cut.html";
    shell.refuses(cut, 1, "partial");
    let mut browser = Browser::on(&shell, "empty.html");
    assert_eq!(browser.text(".note"), "No samples.");
    browser.open(&shell, "cut.html#view=none&fn=99&zoom=7.x&from=x&threads=x&event=x&sort=x");
    assert!(browser.text(".note").starts_with("Partial"));
    assert_eq!(browser.rows().len(), 3);
}

#[test]
fn tables_of_one_kind_add_up_wherever_they_come_from() {
    let shell = two_runs();
    shell.run("mkdir runs; cp in after runs; pagg -k sym in -o report.arrow");
    let page = shell.out("cat in after | prender --to html");
    for inputs in ["in after", "- after < in", "<(cat in) <(cat after)"] {
        assert!(shell.out(&format!("prender --to html {inputs}")) == page, "{inputs}");
    }
    let page = shell.out("prender --to html runs report.arrow");
    assert!(page.contains("<dd>25</dd>") && page.contains("<dd>10</dd>"));
    assert!(shell.out("mv report.arrow runs; prender --to html runs") == page);
    let joined = "cat <(pfilter '' in) runs/report.arrow | prender --to html";
    shell.refuses(joined, 1, "name each as a file");
}

#[test]
fn names_and_source_are_text_whatever_they_hold() {
    need_browser!();
    let hostile = "</script><img src=//x.invalid onerror=alert(1)><!--<script>\"'&amp;";
    let names = [hostile, "__proto__", "constructor", "a\u{2028}b\u{1b}[1m\0"];
    let shown = [hostile, "__proto__", "constructor", r"a\u{2028}b\x1b[1m\x00"];
    let (mut samples, mut listing) = (Vec::new(), String::new());
    for (index, name) in names.iter().enumerate() {
        let (period, frame) = (4 - index, json!({"dso": name, "sym": name, "func": name}));
        samples.push(json!({
            "event": hostile, "period": period, "ip": "0x1", "comm": name, "tid": index,
            "time": index * 1_000_000, "dso": name, "sym": name, "stack": [frame, frame],
        }));
        let row = json!({
            "event": hostile, "period": period, "dso": name, "sym": name, "address": "0x10",
            "sym_offset": "0x0", "flow": "call", "target_sym": hostile, "raw": name, "text": name,
            "file": name, "line": 1, "source": name, "label": name, "legend": name,
            "loop": "0x0", "loop_lines": name,
        });
        listing += &format!("{row}\n");
    }
    let shell = Shell::with_rows(&samples);
    shell.write("listing", listing);
    shell.write("title", hostile);
    shell.run(
        r#"pagg -k sym in -o report.arrow; pdiff -g in in -o diff.arrow
           prender --full-names --title "$(cat title)" in listing report.arrow diff.arrow -o page.html"#,
    );
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.text("h1"), hostile);
    assert_eq!(browser.texts("#top a").len(), 6);
    for (tab, selector) in [
        ("Difference", "td.function span"),
        ("Differential flame graph", ".flames div"),
        ("Report", "td.function span"),
        ("Functions", "td.function span"),
        ("Functions", ".lane label span"),
        ("Flame graph", ".flames div"),
        ("Code", "article h2"),
        ("Code", "#index span"),
    ] {
        browser.tab(tab);
        let texts = browser.texts(selector);
        assert!(shown.iter().all(|name| texts.iter().any(|it| it == name)), "{tab}: {texts:?}");
    }
    assert!(browser.text("#f0 .source").contains(hostile));
    assert_eq!(browser.eval("document.querySelectorAll('img, script').length"), 4);
    let policy = text(&browser.eval("document.querySelector('meta[http-equiv]').content"));
    assert!(policy.starts_with("default-src 'none';"), "{policy}");
}
