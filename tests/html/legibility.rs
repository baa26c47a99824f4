//! Every view can be read on a phone, and in either scheme.

use serde_json::json;

use super::browser::Browser;
use crate::support::*;

/// A page with samples of two threads, a report and a diff.
fn page() -> Shell {
    let row = |functions, tid: i32, period: i64| {
        let mut row = sample(functions, 1, period);
        (row["tid"], row["time"]) = (tid.into(), period.into());
        row
    };
    let shell = Shell::with_rows(&[
        row("main parse_the_configuration_file", 7, 5_000_000),
        row("main work write_the_report", 8, 80_000_000),
    ]);
    shell.run(
        "pagg in -o report.arrow; pfilter 'tid == 8' in -o after.arrow
         pdiff -g in after.arrow -o diff.arrow; prender in report.arrow diff.arrow -o page.html",
    );
    shell
}

/// The elements that are off the edge of the window, have their text cut, or overlap the next.
const UNREADABLE: &str = "(() => {
    const selector = '#top a, .grid :is(th button, td b, td.period, td.function span), .axis span, .lane label, .details span';
    const all = [...document.querySelectorAll(selector)].filter(it => it.checkVisibility());
    return all.filter((it, at) => {
        const [box, next] = [it, all[at + 1]].map(it => it?.getBoundingClientRect());
        const overlaps = next && next.left < box.right - 1 && box.left < next.right - 1 && Math.abs(next.top - box.top) < 5;
        return box.right > innerWidth || it.scrollWidth > it.clientWidth || overlaps;
    }).map(it => it.textContent);
})()";

#[test]
fn every_view_fits_a_phone() {
    need_browser!();
    let shell = page();
    let mut browser = Browser::on(&shell, "page.html");
    browser.act(&["width", "400"]);
    for tab in browser.texts("#top a") {
        browser.tab(&tab);
        assert_eq!(browser.eval(UNREADABLE), json!([]), "{tab}");
        assert_eq!(browser.eval("document.documentElement.scrollWidth"), 400, "{tab}");
    }
    let track = browser.eval("document.querySelector('.lanes .track').clientWidth");
    assert!(track.as_u64() > Some(300), "{track}");
}

/// The texts whose contrast is under 4.5:1, as WCAG defines it. A canvas mixes the colours.
const FAINT: &str = "(() => {
    const pen = new OffscreenCanvas(1, 1).getContext('2d', {willReadFrequently: true});
    const luminance = (element, hasText) => {
        const layers = [];
        for (let it = element; it; it = it.parentElement) layers.unshift(getComputedStyle(it));
        pen.globalAlpha = 1;
        const paint = color => (pen.fillStyle = color, pen.fillRect(0, 0, 1, 1));
        layers.forEach((style, at) => {
            pen.globalAlpha *= style.opacity;
            const isLast = at === layers.length - 1;
            if (!(hasText && isLast && style.opacity < 1)) paint(style.backgroundColor);
            if (hasText && isLast) paint(style.color);
        });
        const linear = it => it <= 10 ? it / 3294.6 : ((it / 255 + 0.055) / 1.055) ** 2.4;
        const [r, g, b] = [...pen.getImageData(0, 0, 1, 1).data].map(linear);
        return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
    };
    return [...document.querySelectorAll('body *')]
        .filter(it => it.checkVisibility() && [...it.childNodes].some(it => it.data?.trim()))
        .map(it => [it.textContent, luminance(it, true) / luminance(it, false)])
        .filter(([, ratio]) => Math.max(ratio, 1 / ratio) < 4.5);
})()";

#[test]
fn all_text_has_enough_contrast_in_both_schemes() {
    need_browser!();
    let shell = page();
    let mut browser = Browser::on(&shell, "page.html#threads=1");
    for scheme in ["light", "dark"] {
        browser.act(&["scheme", scheme]);
        for tab in browser.texts("#top a") {
            browser.tab(&tab);
            if tab.ends_with("graph") {
                browser.click(".flames div:text-is('write_the_report')");
                assert!(browser.texts(".flames .below").len() > 2);
            }
            assert_eq!(browser.eval(FAINT), json!([]), "{scheme} {tab}");
        }
    }
}
