//! Amounts on the page, which its scripts format by the same rule as Rust.

use perfpipe_table::Unit;
use serde_json::json;

use super::browser::Browser;
use crate::amounts::timed;
use crate::support::*;

#[test]
fn the_page_shows_amounts_as_text_does() {
    need_browser!();
    let shell = timed();
    shell.run("prender in -o samples.html; pdiff -k sym in after | prender -o diff.html");
    let mut browser = Browser::on(&shell, "samples.html");
    assert_eq!(browser.fact("Period"), "1.29 s");
    browser.tab("Flame graph");
    assert_eq!(browser.text(".details"), "all 100.00%, 2 samples, 1.29 s");

    browser.open(&shell, "diff.html");
    assert_eq!(browser.fact("After"), "1.50 s");
    assert_eq!(browser.rows(), ["+16.98% 1.28 s 1.50 s a", "-1.06% 14.0 ms 250 µs b"]);

    // Exact ties, near ties, and the ends of each multiple.
    let digits = [
        0, 1, 999, 1005, 1015, 1125, 1375, 9994, 9995, 12_250, 12_750, 99_950, 100_500, 101_500,
        999_499, 999_500,
    ];
    let scales = [1, -1, 1000, 1_000_000, 1_000_000_000_i64];
    let amounts: Vec<i64> = digits.iter().flat_map(|it| scales.map(|scale| it * scale)).collect();
    for unit in [Unit::Nanoseconds, Unit::Bytes] {
        let formatted =
            browser.eval(&format!("{amounts:?}.map(it => formatAmount(it, '{}'))", unit.name()));
        assert_eq!(formatted, json!(Vec::from_iter(amounts.iter().map(|&it| unit.format(it)))));
    }
}
