//! The timeline of a heap profile, which shows how much was live.

use serde_json::json;

use super::browser::Browser;
use crate::support::*;

#[test]
fn the_timeline_of_a_heap_shows_what_was_live() {
    need_browser!();
    const SECOND: i64 = 1_000_000_000;
    let blocks = [(0, None, 1), (2, Some(2), 8), (3, Some(4), 3), (9, Some(1), 1)];
    let mut rows = Vec::new();
    for (start, lifetime, megabytes) in blocks {
        let events = [
            ("alloc_space", Some("bytes"), megabytes * 1_000_000),
            ("alloc_objects", None, megabytes * 1000),
            ("inuse_space", Some("bytes"), megabytes * 1_000_000),
        ];
        for (event, unit, period) in &events[..if lifetime.is_some() { 2 } else { 3 }] {
            rows.push(json!({
                "event": event, "unit": unit, "period": period, "time": start * SECOND, "tid": 7,
                "lifetime": lifetime.map(|it: i64| it * SECOND), "ip": "0x1", "sym": "grow",
            }));
        }
    }
    let shell = Shell::with_rows(&rows);
    shell.run("prender in -o page.html");
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.text(".heap"), "Live bytes peak 12.0 MB");
    for (part, megabytes) in [(0.15, 1), (0.25, 9), (0.35, 12), (0.55, 4), (0.85, 1)] {
        browser.act(&["hover", ".heap .track", &part.to_string()]);
        assert_eq!(browser.text(".heap b").split('.').next(), Some(&*megabytes.to_string()));
        // Any amount above zero gets the lowest 6% of the lane.
        let drawn = browser.eval(&format!(
            "Array.from({{length: 12}}, (_, at) => ({{x: 300 * {part}, y: 0.94 * (1 - (at + 0.5) / 12)}}))
                .filter(point => document.querySelector('.heap path').isPointInFill(point)).length"
        ));
        assert_eq!(drawn, megabytes, "at {part}");
    }
    browser.act(&["hover", "h1", "0.5"]);
    browser.act(&["choose", "select", "alloc_objects"]);
    assert_eq!(browser.text(".heap"), "Live objects peak 12,000");
    browser.act(&["choose", "select", "inuse_space"]);
    assert_eq!(browser.text(".heap"), "Never freed bytes peak 1.00 MB");
}

#[test]
fn a_recorded_heap_has_the_peak_that_the_program_holds() {
    need_browser!();
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    shell.build("cc -O1 -g -pthread -o heap $F/heap.c");
    shell.run("psample --heap=128K -- ./heap amounts | psym | prender -o page.html");
    let mut browser = Browser::on(&shell, "page.html");
    assert_eq!(browser.text("h1"), "Profile of heap");
    // It allocates 1,350 MB, and holds at most 250 MB at a time.
    let peak = browser.text(".heap b");
    let megabytes: f64 = peak.strip_suffix(" MB").expect(&peak).parse().unwrap();
    assert!((220.0..280.0).contains(&megabytes), "{peak}");
}
