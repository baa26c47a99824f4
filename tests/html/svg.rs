//! The SVG flame graph in narrow windows, and under the keyboard.

use serde_json::json;

use super::browser::Browser;
use crate::support::*;

/// The parts of the header that leave the window, or overlap each other or the frames.
const MISPLACED: &str = "(() => {
    const parts = [...document.querySelectorAll('#bar :is(text, circle, foreignObject), #frames rect')]
        .filter((it, at, all) => it.closest('#bar') || it.getAttribute('y') == Math.min(...all.filter(it => it.matches('rect')).map(it => it.getAttribute('y'))))
        .map(it => [it.id || it.textContent, it.getBoundingClientRect(), it.closest('#bar')])
        .filter(([, box]) => box.width > 0);
    const meet = (a, b) => a.left < b.right && b.left < a.right && a.top < b.bottom && b.top < a.bottom;
    return parts
        .filter(([, box, bar]) => bar && (box.left < 0 || box.right > innerWidth || parts.some(it => it[1] !== box && meet(it[1], box))))
        .map(([name]) => name);
})()";

fn details(browser: &mut Browser) -> String {
    text(&browser.eval("document.getElementById('details').parentNode.textContent"))
}

#[test]
fn the_header_fits_any_window_and_keeps_a_frames_figures() {
    need_browser!();
    let mut row = sample(&format!("a b c d {}", "long_".repeat(60)), 123_456, 9_876_543_210);
    for (frame, language) in (1..).zip(["python", "java", "dotnet", "javascript"]) {
        row["stack"][frame]["language"] = language.into();
    }
    let lost = json!({"event": "cycles", "count": 0, "period": 0, "lost": 1234});
    let shell = Shell::with_rows(&[row, lost]);
    shell.run(&format!("prender --title '{}' in -o in.svg", "A long title. ".repeat(9)));
    let mut browser = Browser::on(&shell, "in.svg");
    browser.click("#search");
    browser.act(&["type", "long"]);
    browser.click("#frames g:last-child");
    for width in ["1280", "640", "400"] {
        browser.act(&["width", width]);
        assert_eq!(browser.eval(MISPLACED), json!([]), "{width}");
        let details = details(&mut browser);
        assert!(details.starts_with("long_long_"), "{details}");
        assert!(details.ends_with("… (100.00%, 123456 samples, period 9876543210)"), "{details}");
        let summary = text(&browser.eval("document.getElementById('summary').textContent"));
        assert!(summary.contains("1234"), "{summary}");
    }
}

#[test]
fn the_keyboard_reaches_frames_and_zooms() {
    need_browser!();
    let deep = format!("main big {}", ["deep"; 80].join(" "));
    let shell = Shell::with_rows(&[sample("main small", 1, 10), sample(&deep, 9, 90)]);
    shell.run("prender in -o up.svg; prender --reverse in -o down.svg");
    let mut browser = Browser::on(&shell, "up.svg");
    let width = "document.querySelector('.cursor rect').getAttribute('width')";
    browser.press("Tab ArrowUp ArrowUp ArrowUp ArrowRight");
    assert_eq!(details(&mut browser), "small (10.00%, 1 sample, period 10)");
    browser.press("Enter ArrowLeft");
    assert!(details(&mut browser).starts_with("small "));
    assert_eq!(browser.eval(width), "100%");
    browser.press("Tab Tab Enter");
    assert_eq!(browser.eval(width), "10%");

    browser.press(&format!("ArrowLeft{}", " ArrowUp".repeat(70)));
    let is_in_view = "(() => {
        const [frame, header] = ['.cursor rect', '#backdrop'].map(it => document.querySelector(it).getBoundingClientRect());
        return frame.top >= header.bottom - 1 && frame.bottom <= innerHeight;
    })()";
    assert!(details(&mut browser).starts_with("deep "));
    assert_eq!(browser.eval(is_in_view), true);

    browser.open(&shell, "down.svg");
    browser.press("Tab ArrowDown ArrowDown");
    assert!(details(&mut browser).contains("(90.00%"));
}
