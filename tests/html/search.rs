//! Pictures agree with tables: one search for the SVG, the page's graphs and its tables.

use serde_json::json;

use super::browser::Browser;
use crate::support::*;

const MAP: &str = "std::map<int, int>::operator[](int const&)";

/// A fifth of the period is in `memset`, under so many callers that none is wide enough to draw.
fn with_thin_frames() -> Shell {
    let shell = Shell::new();
    let thin: String = (0..4000).map(|it| format!("main;f{it};memset 5\n")).collect();
    shell.write(
        "stacks",
        format!("{thin}main;{MAP} 62000\nmain;scale(int) [clone .isra.0] 18000\n"),
    );
    shell.run("pimport stacks -o in.arrow");
    shell
}

/// What is typed, and the share that it finds.
const SEARCHES: [(&str, &str); 5] = [
    ("memset", "20.00%"),
    ("std::map::operator[]", "62.00%"),
    (MAP, "62.00%"),
    ("(int)", "18.00%"),
    ("^f1...$|^scale", "23.00%"),
];

#[test]
fn the_svg_finds_thin_frames_and_names_as_they_are_drawn() {
    need_browser!();
    let shell = with_thin_frames();
    shell.run("prender in.arrow -o in.svg");
    let mut browser = Browser::on(&shell, "in.svg");
    for (query, share) in SEARCHES {
        browser.open(&shell, "in.svg");
        browser.click("#search");
        browser.act(&["type", query]);
        let matched = browser.eval("document.getElementById('matched').textContent");
        assert_eq!(matched, format!("Matched: {share}"), "{query}");
    }
}

#[test]
fn the_page_finds_them_in_its_graphs_and_its_table() {
    need_browser!();
    let shell = with_thin_frames();
    shell.run("prender in.arrow -o page.html; pdiff -g in.arrow in.arrow | prender -o diff.html");
    let mut browser = Browser::on(&shell, "page.html");
    browser.search("std::map::operator[]");
    assert_eq!(browser.rows().len(), 1);
    for page in ["page.html", "diff.html"] {
        browser.open(&shell, page);
        browser.click("#top a:has-text('lame')");
        for (query, share) in SEARCHES {
            browser.search(query);
            assert_eq!(
                browser.text(".flame .status"),
                format!("Matched: {share}"),
                "{page} {query}"
            );
        }
    }
}

#[test]
fn a_function_leads_to_its_own_frames() {
    need_browser!();
    let mut rows =
        [sample("main scale(int)_[clone_.isra.0]", 1, 18), sample("main scale(int)", 1, 82)];
    rows = rows
        .map(|row| serde_json::from_str(&row.to_string().replace("_[clone_", " [clone ")).unwrap());
    for row in &mut rows {
        (row["stack"][0]["file"], row["stack"][0]["line"]) = (json!("a.c"), json!(7));
    }
    let shell = Shell::with_rows(&rows);
    for flags in ["", "-g srcline"] {
        shell.run(&format!("prender {flags} in -o page.html"));
        let mut browser = Browser::on(&shell, "page.html");
        browser.click(".grid tbody tr:has-text('18.00%') td.function");
        browser.click("text=In the flame graph");
        assert_eq!(browser.text(".flame .status"), "Matched: 18.00%", "{flags}");
    }
}

#[test]
fn a_diffs_graph_has_the_figures_of_its_table() {
    need_browser!();
    let shell = Shell::new();
    shell.run(
        "printf 'main;work;leaf 40\\nmain;other 60\\n' | pimport -o a
         printf 'main;work;leaf 70\\nmain;other 60\\n' | pimport -o b",
    );
    shell.refuses("pdiff -k sym --children a b | prender --to svg", 1, "-g");
    for diff in
        ["pdiff -k sym -g --children a b", "pdiff -k sym -g a b | pfilter 'sym == \"leaf\"'"]
    {
        shell.run(&format!("{diff} | prender -o diff.svg"));
        let mut browser = Browser::on(&shell, "diff.svg");
        let titles =
            browser.eval("[...document.querySelectorAll('title')].map(it => it.textContent)");
        let leaf = titles.as_array().unwrap().iter().map(text).find(|it| it.starts_with("leaf "));
        assert!(leaf.as_ref().is_some_and(|it| it.contains("+30.00%")), "{diff}: {leaf:?}");
    }
}
