//! Listings on a page, alone and with their samples.

use serde_json::{Value, json};

use super::browser::Browser;
use crate::support::*;

/// Whether all of the element is within the pane of listings.
fn is_in_view(browser: &mut Browser, selector: &str) -> bool {
    let check = format!(
        "(() => {{
            const [it, pane] = ['{selector}', '#listings'].map(it => document.querySelector(it).getBoundingClientRect());
            return it.height > 0 && it.top >= pane.top - 1 && it.bottom <= pane.bottom;
        }})()"
    );
    browser.eval(&check) == true
}

#[test]
fn a_recorded_program_links_its_functions_to_listings_that_read_as_the_text_does() {
    need_browser!();
    need!(can_sample(), SAMPLING);
    need!(cfg!(target_arch = "x86_64"), "x86 code");
    let shell = Shell::with_split("-fno-omit-frame-pointer");
    shell.run(
        "psample -g -- ./split | psym -o run.arrow; pannotate --top 3 run.arrow -o code.arrow
         prender --to html run.arrow code.arrow > page.html",
    );
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.text("h1"), "Profile of split");
    assert_eq!(browser.text("#calls h2"), "shared_leaf");
    browser.click("tr:has-text('own_leaf') a");
    assert!(browser.text("#index [aria-current]").ends_with("own_leaf split"));
    assert!(is_in_view(&mut browser, "#f1 h2"));
    let loops = browser.texts("#index div:last-child a");
    assert!(loops[0].contains("shared_leaf loop <") && loops[0].contains("split.c:"), "{loops:?}");

    browser.click("#index a");
    for (switch, flags) in [("Source", "--no-source"), ("Raw text", "--no-source --no-simplify")] {
        browser.click(&format!("label:has-text('{switch}')"));
        let listing =
            shell.out(&format!(r#"pfilter 'sym == "shared_leaf"' code.arrow | prender {flags}"#));
        let lines = browser.texts("#f0 .body p:not(.titles)").join("\n");
        assert_eq!(body(&lines), body(listing.split_once("\n\n").unwrap().1));
    }
}

/// A function of 100 instructions: a jump over cold ones to a hot loop that calls `callee`.
fn function(sym: &str, start: u64, weight: u64, callee: (&str, u64)) -> Vec<Value> {
    let hex = |number: u64| format!("{number:#x}");
    let row = |at: u64| {
        let mut row = json!({
            "event": "cycles", "count": 0, "period": 0, "dso": "app", "sym": sym, "flow": "next",
            "address": hex(start + at), "sym_offset": hex(at), "raw": format!("nopl {at}"),
            "text": format!("nop{at}"), "block": hex([0, 1, 97][usize::from(at > 0) + usize::from(at > 96)]),
            "file": format!("/src/{sym}.c"), "line": at, "source": format!("{sym}_line_{at}();"),
        });
        let more = match at {
            0 => {
                json!({"flow": "branch", "text": "je <32>", "target": hex(start + 50), "period": weight})
            }
            50 => json!({"label": "32"}),
            97 => json!({"label": "61", "loop": "0x61", "period": 9 * weight}),
            98 => json!({
                "flow": "call", "text": format!("call {}", callee.0), "target": hex(callee.1),
                "target_sym": callee.0, "loop": "0x61",
            }),
            99 => {
                json!({"flow": "jump", "text": "jmp <61>", "target": hex(start + 97), "loop": "0x61"})
            }
            _ => json!({}),
        };
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    };
    (0..100).map(row).collect()
}

/// Functions `f0`, `f1` and so on, each lighter than the last. All call the last.
fn functions(count: u64) -> Shell {
    let last = (format!("f{}", count - 1), 0x1000 * count);
    let rows = (0..count).flat_map(|it| {
        function(&format!("f{it}"), 0x1000 * (it + 1), count - it, (&last.0, last.1))
    });
    let shell = Shell::with_rows(&rows.collect::<Vec<_>>());
    shell.run("prender in -o page.html");
    shell
}

#[test]
fn jumps_and_calls_are_links_and_cold_blocks_unfold() {
    need_browser!();
    let shell = functions(19);
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.texts("#index a")[0], "10.00% f0 app");
    assert_eq!(browser.texts("#index div:last-child a")[0], "9.00% f0 loop <61>");
    assert_eq!(browser.texts("#f0 .spots p"), ["90.0 loop <61>", "90.0 f0.c:97", "10.0 f0.c:0"]);
    assert_eq!(browser.texts("#f0 .body i").concat().replace('│', ""), "┌→└─");
    let color = |selector| format!("getComputedStyle(document.querySelector('{selector}')).color");
    assert_ne!(browser.eval(&color("#f0 .hot")), browser.eval(&color("#f0 .body")));

    browser.click("#f0 .body a:text-is('f18')");
    assert!(is_in_view(&mut browser, "#f18 h2") && !is_in_view(&mut browser, "#f0 .hot"));
    browser.act(&["back"]);
    assert!(is_in_view(&mut browser, "#f0 .hot"));

    assert!(!browser.text("#f0 .body p").contains("nop50"));
    browser.click("#f0 .body a:text-is('<32>')");
    assert_eq!(browser.text(".here"), "32: nop50");
    assert!(is_in_view(&mut browser, ".here"));
    browser.click("label:has-text('Cold blocks')");
    assert_eq!(browser.eval("document.querySelectorAll('.body details[open]').length"), 19);

    browser.search("f7");
    assert_eq!(browser.texts("#index a").len(), 2);
    browser.open(&shell, "page.html#f12-97");
    assert!(is_in_view(&mut browser, "#f12 .here"));
}

#[test]
fn the_keys_lead_into_a_listing_through_it_and_back() {
    need_browser!();
    let shell = functions(19);
    shell.write("samples", format!("{}\n{}", sample("f0", 2, 2), sample("f5", 1, 1)));
    shell.run("prender in samples -o page.html");
    let mut browser = Browser::on(&shell, "page.html");
    browser.press("ArrowDown ArrowDown Enter PageDown PageDown PageDown PageDown");
    browser.act(&["back"]);
    browser.press("Enter ArrowDown ArrowDown");
    assert_eq!(browser.text("#f5 .here"), "90.0 f5.c:97");
    browser.press("Enter");
    assert!(browser.text("#f5 .here").contains("nop97"));
    // A line of source comes before each instruction.
    browser.press("ArrowDown ArrowDown");
    assert!(browser.text("#f5 .here").contains("call f18"));
    browser.press("Enter ArrowDown");
    assert!(is_in_view(&mut browser, "#f18 .here"));
    browser.press("PageUp PageUp PageUp PageUp");
    assert!(is_in_view(&mut browser, ".here") && !is_in_view(&mut browser, "#f18 h2"));

    browser.search("f7");
    browser.press("ArrowDown Enter ArrowDown");
    assert_eq!(browser.text("#f7 .here"), "90.0 loop <61>");

    browser.press("1");
    assert_eq!(browser.text("#calls h2"), "f5");
    browser.press("ArrowUp");
    assert_eq!(browser.text("#calls h2"), "f0");
    browser.press("2 ArrowUp");
    assert!(browser.text(".details").starts_with("app "));
}

#[test]
fn the_browsers_own_search_finds_a_hot_line_far_down() {
    need_browser!();
    let shell = functions(40);
    shell.write("samples", sample("main f0", 1, 1).to_string());
    shell.run("prender in samples -o both.html");
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.eval("find('// f33.c:97')"), true);
    assert_eq!(
        browser.eval("getSelection().anchorNode.parentElement.closest('article').id"),
        "f33"
    );

    // A link to a text is the same search, and it reaches the listings from another view.
    browser.open(&shell, "both.html#:~:text=f33_line_97");
    assert_eq!(browser.text("#top [aria-current=true]:text-is('Code')"), "Code");
}

#[test]
fn a_huge_listing_keeps_its_hottest_functions_and_says_what_it_left_out() {
    need_browser!();
    let shell = functions(2000);
    assert!(shell.path("page.html").metadata().unwrap().len() < 15_000_000);
    let mut browser = Browser::on(&shell, "page.html");
    let kept = browser.eval("document.querySelectorAll('article').length").as_u64().unwrap();
    let note = browser.text(".note");
    assert!(note.contains(&format!("leaves out {} functions", 2000 - kept)), "{note}");
    assert!(note.contains("the cold blocks of"), "{note}");
    let broken = "[...document.querySelectorAll('#code a[href]')].filter(it => !document.getElementById(it.hash.slice(1))).length";
    assert_eq!(browser.eval(broken), 0);
}
