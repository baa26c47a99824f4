//! The views of samples, whose figures must be those of `pagg` and `pfold`.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::browser::Browser;
use crate::support::*;

/// Numbers below a limit that follow no pattern, and are the same each time.
fn dice() -> impl FnMut(u64) -> u64 {
    let mut state = 1u64;
    move |limit| {
        state = state.wrapping_mul(6364136223846793005).wrapping_add(1442695040888963407);
        (state >> 33) % limit
    }
}

/// Four seconds of three threads and two events, with recursion, inlining, a namesake in another
/// object, and a function that only runs in the second half.
fn recording() -> Shell {
    let (mut roll, mut rows) = (dice(), Vec::new());
    let frame = |dso: &str, sym: &str| json!({"dso": dso, "sym": sym, "func": sym});
    for index in 0..2000i64 {
        let mut stack = vec![frame("app", "main")];
        for _ in 0..roll(4) {
            let sym = ["parse", "walk", "late"][roll(if index < 1000 { 2 } else { 3 }) as usize];
            stack.push(frame("app", sym));
            if roll(3) == 0 {
                stack.push(json!({"dso": "app", "sym": sym, "func": "tiny", "inlined": true}));
            }
        }
        stack.extend((roll(5) == 0).then(|| frame("libc.so", "walk")));
        stack.reverse();
        let (tid, leaf) = (7 + roll(3), &stack[0]);
        rows.push(json!({
            "event": if index % 4 == 0 { "faults" } else { "cycles" }, "period": 100 + roll(900),
            "time": index * 2_000_000, "pid": 7, "tid": tid, "comm": if tid == 7 { "app" } else { "worker" },
            "ip": "0x1", "dso": leaf["dso"], "sym": leaf["sym"], "func": leaf["func"], "stack": stack,
        }));
    }
    let shell = Shell::with_rows(&rows);
    shell.run("prender in -o page.html");
    shell
}

#[track_caller]
fn assert_table(browser: &mut Browser, shell: &Shell, filter: &str, key: &str) {
    let line = |it: &Value| {
        let [own, all] = ["overhead", "children_overhead"].map(|name| it[name].as_f64().unwrap());
        format!("{own:.2}% {all:.2}% {} {} {}", it["count"], text(&it[key]), text(&it["dso"]))
    };
    let report = shell.rows(&format!("pfilter '{filter}' in | pagg -k dso,{key} --children"));
    let (mut expected, mut shown): (Vec<_>, _) =
        (report.iter().map(line).collect(), browser.rows());
    expected.sort();
    shown.sort();
    assert!(expected.len() > 3);
    assert_eq!(shown, expected, "{filter}");
}

/// The stacks that `pfold` gives, root first.
fn folded(shell: &Shell, filter: &str) -> Vec<(Vec<String>, f64)> {
    let shares = Shares::of_folded(&shell.out(&format!("pfilter '{filter}' in | pfold")));
    shares
        .0
        .into_iter()
        .map(|(it, share)| (it.split(';').map(Into::into).collect(), share))
        .collect()
}

#[track_caller]
fn assert_flames(browser: &mut Browser, stacks: &[(Vec<String>, f64)]) {
    let mut expected: BTreeMap<String, f64> = BTreeMap::new();
    for (stack, share) in stacks {
        (1..=stack.len())
            .for_each(|end| *expected.entry(stack[..end].join(";")).or_default() += share);
    }
    let drawn = browser.flames();
    assert!(drawn.0.keys().all(|path| expected.contains_key(path)), "{drawn:#?}");
    for (path, share) in expected.iter().filter(|it| *it.1 > 0.2) {
        assert!((drawn.of(path) - share).abs() < 0.02, "{path} is not {share}: {drawn:#?}");
    }
}

const CYCLES: &str = r#"event == "cycles""#;

#[test]
fn the_figures_are_those_of_pagg_and_pfold_under_any_selection() {
    need_browser!();
    let shell = recording();
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!([browser.fact("Samples"), browser.fact("Threads")], ["1,500", "3"]);
    assert_table(&mut browser, &shell, CYCLES, "sym");

    browser.act(&["drag", ".lanes .track", "0.7", "0.3"]);
    let [from, to] = ["from", "to"].map(|key| browser.state(key));
    assert!(from.starts_with("1.") && to.starts_with("2."), "{from} {to}");
    let timed = format!("{CYCLES} and time >= {from}s and time < {to}s");
    assert_table(&mut browser, &shell, &timed, "sym");
    browser.click(".lane label:has-text('8')");
    browser.click(".lane label:has-text('7')");
    let chosen = format!("{timed} and tid != 9");
    assert_table(&mut browser, &shell, &chosen, "sym");
    browser.click("text=Inlined functions apart");
    assert_table(&mut browser, &shell, &chosen, "func");

    browser.tab("Flame graph");
    let mut stacks = folded(&shell, &chosen);
    assert_flames(&mut browser, &stacks);
    browser.click("text=Leaves first");
    stacks.iter_mut().for_each(|(stack, _)| stack.reverse());
    assert_flames(&mut browser, &stacks);

    // The URL alone brings all of it back.
    let fragment = text(&browser.eval("location.hash"));
    browser.open(&shell, &format!("page.html{fragment}"));
    assert_flames(&mut browser, &stacks);
    browser.tab("Functions");
    browser.click("text=Clear");
    assert_table(&mut browser, &shell, CYCLES, "func");
    browser.act(&["choose", "select", "faults"]);
    assert_eq!(browser.fact("Samples"), "500");
    assert_table(&mut browser, &shell, r#"event == "faults""#, "func");
    browser.act(&["back"]);
    assert_table(&mut browser, &shell, CYCLES, "func");
}

#[test]
fn a_typed_range_is_selected_and_a_view_that_ignores_it_says_so() {
    need_browser!();
    let shell = recording();
    shell.run("pdiff -k sym in in -o diff; prender in diff -o page.html");
    let mut browser = Browser::on(&shell, "page.html");
    browser.tab("Functions");
    for (place, seconds) in [(0, "0.5"), (1, "1.2")] {
        browser.act(&["click", &format!("input[type=number] >> nth={place}")]);
        browser.act(&["type", seconds]);
    }
    browser.press("Enter");
    assert_eq!(["from", "to"].map(|key| browser.state(key).parse::<f64>().unwrap()), [0.5, 1.2]);
    assert_table(
        &mut browser,
        &shell,
        &format!("{CYCLES} and time >= 0.5s and time < 1.2s"),
        "sym",
    );
    assert_eq!(browser.text("#unselected"), "");
    browser.click("#top a:has-text('Diff')");
    assert!(browser.text("#unselected").contains("whole recording"));
}

#[test]
fn callers_start_at_the_innermost_frame_and_callees_at_the_outermost() {
    need_browser!();
    let shell = recording();
    let mut browser = Browser::on(&shell, "page.html#from=1&to=3");
    browser.click(".grid td span:text-is('parse')");
    assert_eq!(browser.text("#calls h2"), "parse");
    let mut stacks = folded(&shell, &format!("{CYCLES} and time >= 1s and time < 3s"));
    stacks.iter_mut().for_each(|(stack, _)| stack.retain(|name| name != "tiny"));

    // By name, so the namesakes of two objects are summed.
    let shown = |browser: &mut Browser, within: &str| {
        let lines = browser.texts(&format!("{within} > .call, {within} > details > .call"));
        let mut shares: BTreeMap<String, f64> = BTreeMap::new();
        for (share, name) in lines.iter().map(|line| line.split_once("% ").unwrap()) {
            *shares.entry(name.into()).or_default() += share.parse::<f64>().unwrap();
        }
        shares
    };
    let assert_level = |shown: BTreeMap<String, f64>, next: &dyn Fn(&[String]) -> Option<usize>| {
        let mut expected: BTreeMap<String, f64> = BTreeMap::new();
        for (stack, share) in &stacks {
            if let Some(name) = next(stack).and_then(|place| stack.get(place)) {
                *expected.entry(name.clone()).or_default() += share;
            }
        }
        assert!(!shown.is_empty() && shown.keys().eq(expected.keys()), "{shown:?} {expected:?}");
        assert!(
            shown.iter().all(|(name, it)| (it - expected[name]).abs() < 0.011),
            "{shown:?} {expected:?}"
        );
    };
    let caller = |stack: &[String]| Some(stack.iter().rposition(|it| it == "parse")? - 1);
    assert_level(shown(&mut browser, "#callers"), &caller);
    let callee = |stack: &[String]| Some(stack.iter().position(|it| it == "parse")? + 1);
    assert_level(shown(&mut browser, "#callees"), &callee);

    let late = "#callers > details:has(> summary a:text-is('late'))";
    browser.click(&format!("{late} b"));
    let further =
        |stack: &[String]| caller(stack).filter(|&it| stack[it] == "late").map(|it| it - 1);
    assert_level(shown(&mut browser, &format!("{late} > div")), &further);
    browser.click(&format!("{late} a"));
    assert_eq!(browser.text("#calls h2"), "late");
}

#[test]
fn the_keyboard_sorts_searches_selects_and_zooms() {
    need_browser!();
    let shell = Shell::with_rows(&[
        sample("main small", 1, 10),
        sample("main big", 2, 20),
        sample("main big leaf<int>(int)", 7, 70),
    ]);
    shell.run("prender --to html in > page.html");
    let mut browser = Browser::on(&shell, "page.html");
    let names = |browser: &mut Browser| browser.texts("td.function").join(" ");
    assert_eq!(names(&mut browser), "leaf big small main");
    browser.eval("document.querySelector('th button').focus()");
    browser.press("Tab Enter");
    assert_eq!(names(&mut browser), "main big leaf small");
    browser.press("Enter");
    assert_eq!(names(&mut browser), "small leaf big main");
    browser.search("^b|<int>(");
    assert_eq!(names(&mut browser), "");
    browser.search("^b|<int>");
    assert_eq!(names(&mut browser), "leaf big");
    browser.press("ArrowDown ArrowDown");
    assert_eq!(browser.text("#calls h2"), "big");
    assert_eq!(browser.texts("#callees .call"), ["70.00% leaf"]);

    browser.press("2");
    browser.search("big|leaf");
    assert_eq!(browser.text(".flame .status"), "Matched: 90.00%");
    assert_eq!(browser.texts(".flames .match"), ["big", "leaf"]);
    browser.press("Tab Tab ArrowUp ArrowUp ArrowUp ArrowRight");
    assert_eq!(browser.text(".details"), "small 10.00%, 1 sample, period 10");
    browser.press("Enter");
    assert_eq!(browser.flames().0.keys().last().unwrap(), "app;main;small");
    assert!(browser.flames().0.values().all(|width| (width - 100.0).abs() < 0.01));
    browser.press("Escape");
    browser.flames().assert_near("app;main;small", 10.0);
    browser.click(".flames div:text-is('big')");
    browser.flames().assert_near("app;main;big;leaf<int>(int)", 77.8);
    browser.click("text=Reset zoom");
    browser.flames().assert_near("app;main;big;leaf<int>(int)", 70.0);
}

#[test]
fn it_is_light_or_dark_as_the_system_or_the_reader_says() {
    need_browser!();
    let shell = Shell::with_rows(&[sample("main", 1, 1)]);
    shell.run("prender in -o page.html");
    let mut browser = Browser::on(&shell, "page.html");
    let is_dark = |browser: &mut Browser| {
        browser.eval("getComputedStyle(document.body).backgroundColor.match(/\\d+/)[0] < 128")
            == true
    };
    assert!(!is_dark(&mut browser));
    browser.act(&["scheme", "dark"]);
    assert!(is_dark(&mut browser));
    browser.click("#top button:text-is('Light')");
    assert!(!is_dark(&mut browser));

    browser.tab("Flame graph");
    browser.click("#top button:text-is('Dark')");
    browser.act(&["scheme", "light"]);
    browser.act(&["back"]);
    assert_eq!(browser.text("#top [aria-current=true]"), "Functions");
    assert!(is_dark(&mut browser));
    assert_eq!(browser.state("theme"), "dark");
}

#[test]
fn an_empty_view_says_why() {
    need_browser!();
    let shell = recording();
    shell.run("pagg -k sym in | prender --percent-limit 99 -o limited.html");
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.text(".empty"), "");
    for (fragment, why) in [
        ("from=3&to=1", "The range is empty: 1 s is not after 3 s."),
        ("from=7&to=9", "The range is outside the samples, which run from 0 to 3.999 s."),
        ("from=1.0001&to=1.0002", "The range is empty: times are rounded to 0.001 s."),
        ("from=1.001&to=1.002", "No samples of cycles from 1.001 to 1.002 s."),
        ("threads=9", "No samples of cycles in the ticked threads."),
    ] {
        for view in ["functions", "flame"] {
            browser.open(&shell, &format!("page.html#view={view}&{fragment}"));
            let said = browser.text(".empty");
            assert!(said.starts_with(why), "{view} {fragment}: {said}");
        }
        browser.press("Escape");
        assert_eq!(browser.text(".empty"), "");
        assert!(browser.flames().of("app") > 30.0);
    }
    browser.open(&shell, "page.html#q=nothing");
    assert_eq!(browser.text(".empty"), "No row matches “nothing”.");
    browser.open(&shell, "limited.html");
    assert_eq!(browser.text(".empty"), "No row reaches the limit of 99%.");
}

#[test]
fn the_title_names_the_program_and_not_a_thread() {
    let row = |pid: i32, tid: i32, comm: &str, dso: &str, count: i64| json!({"pid": pid, "tid": tid, "comm": comm, "dso": dso, "sym": "f", "ip": "0x1", "count": count});
    let worker = |dso| row(7, 8, "worker", dso, 9);
    for (rows, title) in [
        (vec![worker("libc.so.6"), row(7, 7, "server", "libc.so.6", 1)], "Profile of server"),
        (vec![worker("libc.so.6"), row(7, 7, "MainThread", "node", 1)], "Profile of node"),
        (vec![worker("server")], "Profile of server"),
        (vec![worker("libc.so.6")], "Profile"),
        (
            vec![worker("cc1"), row(9, 9, "cc1", "cc1", 9), row(3, 3, "ld", "ld", 12)],
            "Profile of cc1",
        ),
        (vec![worker("one"), row(9, 10, "worker", "other", 9)], "Profile"),
    ] {
        let page = Shell::with_rows(&rows).out("prender --to html in");
        assert!(page.contains(&format!("<h1>{title}</h1>")), "{title}: {rows:?}");
    }
}

#[test]
fn a_huge_profile_is_pruned_to_fit_and_says_so() {
    need_browser!();
    let (mut roll, shell) = (dice(), Shell::new());
    let stack = |_| {
        let middle: Vec<String> = (0..120).map(|_| format!("f{}", roll(500))).collect();
        format!("main;{};leaf{} 1\n", middle.join(";"), roll(3))
    };
    shell.write("stacks", (0..50_000).map(stack).collect::<String>() + "main;common;leaf0 50000\n");
    shell.run("pimport stacks -o in.arrow; prender in.arrow -o page.html");
    assert!(shell.path("page.html").metadata().unwrap().len() < 15_000_000);

    let mut browser = Browser::on(&shell, "page.html#q=^(leaf1|f7)$");
    assert!(browser.text(".note").contains("the rarest stacks (50.0% of"));
    let report =
        shell.rows(r#"pagg -k sym --children in.arrow | pfilter 'sym == "leaf1" or sym == "f7"'"#);
    let shown = browser.text(".grid tbody tr");
    assert_eq!(report.len(), 2);
    for row in report {
        let [own, all] = ["overhead", "children_overhead"].map(|name| row[name].as_f64().unwrap());
        assert!(shown.contains(&format!("{own:.2}% {all:.2}%")), "{shown} {row}");
    }
    browser.tab("Flame graph");
    browser.flames().assert_near("main;common;leaf0", 50.0);
    browser.search(r"^\[pruned");
    assert_eq!(browser.text(".flame .status"), "Matched: 50.00%");
}

#[test]
fn a_wait_is_drawn_and_selected_over_its_length() {
    need_browser!();
    let wait = |functions, tid: i32, start: i64, seconds: i64| {
        let mut row = sample(functions, 1, seconds * 1_000_000_000);
        let more = json!({"event": "off-cpu", "tid": tid, "time": start * 1_000_000_000});
        row.as_object_mut().unwrap().extend(more.as_object().unwrap().clone());
        row
    };
    let waits =
        [wait("main read", 7, 0, 4), wait("main sleep", 7, 5, 5), wait("run lock", 8, 2, 1)];
    let shell = Shell::with_rows(&waits);
    shell.run("prender in -o page.html");
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.fact("Duration"), "10.00 s");
    let seconds = browser.eval(
        "[...document.querySelectorAll('.lanes path.blocked')].map(path => {
            const width = path.ownerSVGElement.viewBox.baseVal.width;
            const isFull = second => path.isPointInFill({x: width * (second + 0.5) / 10, y: 0.1});
            return Array.from({length: 10}, (_, second) => isFull(second) ? '#' : '.').join('');
        })",
    );
    assert_eq!(seconds, json!(["####.#####", "..#......."]));

    browser.open(&shell, "page.html#from=3&to=8");
    assert_eq!(browser.text("#timeline .status"), "Selected: 40.00%, 1 sample, 4.00 s");
    assert_eq!(browser.rows()[..2], ["75.00% 75.00% 1 sleep app", "25.00% 25.00% 0 read app"]);
}

#[test]
fn waits_are_listed_by_function_and_state_with_their_part_of_a_selection() {
    need_browser!();
    let shell = Shell::with_rows(&crate::waits::slices::known_rows());
    shell.run("prender in -o page.html");
    let mut browser = Browser::on(&shell, "page.html#view=waits&from=1&to=2");
    let rows = browser.rows();
    assert!(rows[0].ends_with("1.00 s nap blocked"), "{rows:?}");
    assert!(rows[1].ends_with("500.0 ms copy running"), "{rows:?}");
}

#[test]
fn threads_of_other_hosts_and_recordings_have_lanes_of_their_own() {
    need_browser!();
    let row = |host: &str, day: u8, period: i64| {
        let mut row = sample("main", 1, period);
        (row["tid"], row["time"], row["host"]) = (7.into(), period.into(), host.into());
        row["started"] = format!("2026-01-0{day}T00:00:00Z").into();
        row
    };
    for (rows, ends) in [
        ([row("a", 1, 2), row("b", 2, 1)], ["on a", "on b"]),
        ([row("a", 2, 2), row("a", 1, 1)], ["from 2026-01-01", "from 2026-01-02"]),
    ] {
        let shell = Shell::with_rows(&rows);
        shell.run("prender in -o page.html");
        let mut browser = Browser::on(&shell, "page.html");
        assert_eq!(
            [browser.fact("Threads"), browser.fact("Recorded")],
            ["2", "2026-01-01 00:00 UTC"]
        );
        assert_eq!(browser.texts(".lane label"), ["app #1 7", "app #2 7"]);
        let headings = browser.texts(".origin");
        for (number, end) in [1, 2].into_iter().zip(ends) {
            let heading = &headings[number - 1];
            assert!(heading.starts_with(&format!("#{number} Recording {end}")), "{heading}");
        }
    }
}
