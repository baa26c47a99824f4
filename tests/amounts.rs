//! Periods that have a unit are shown as people read them, and stay exact where they are asked for.

use serde_json::json;

use crate::support::*;

/// `in` has 1.29 s, and `after` has 1.50 s.
pub fn timed() -> Shell {
    let rows = |periods: [i64; 2]| {
        [("main a", periods[0]), ("main b", periods[1])].map(|(functions, period)| {
            let mut row = sample(functions, 1, period);
            (row["event"], row["unit"]) = (json!("busy"), json!("nanoseconds"));
            row
        })
    };
    let shell = Shell::with_rows(&rows([1_280_000_000, 14_000_000]));
    shell.write("after", rows([1_499_750_000, 250_000]).map(|row| format!("{row}\n")).concat());
    shell
}

#[test]
fn a_report_adds_one_line_and_keeps_its_integers() {
    let shell = timed();
    let report = shell.out("pagg -k sym in | prender --show-total-period");
    let header = "# Event count (approx.): 1294000000\n# Total: 1.29 s\n# Total Lost Samples: 0\n";
    assert!(report.contains(header), "{report}");
    assert_eq!(body(&report), ["98.92% 1280000000 a", "1.08% 14000000 b"]);
    assert_eq!(body(&shell.out("prender in -F period")), ["1280000000", "14000000"]);

    shell.write("gaps.csv", "sym,period,unsampled,unit\na,1290000000,12000000,nanoseconds\n");
    let report = shell.out("prender gaps.csv");
    assert!(report.contains("# Total: 1.29 s sampled, 12.0 ms unsampled\n"), "{report}");
    assert!(report.contains("# Unsampled: 12000000 (0.92%)\n"), "{report}");

    shell.write("null.csv", "sym,period,unit\na,14640000,\n");
    shell.write("none.csv", "sym,period\na,14640000\n");
    assert_eq!(shell.out("prender null.csv"), shell.out("prender none.csv"));
    assert!(!shell.out("prender none.csv").contains("Total:"));
}

#[test]
fn a_diff_has_amounts_unless_periods_are_asked_for() {
    let shell = timed();
    let diff = shell.out("pdiff -k sym in after | prender");
    assert!(diff.starts_with("# Event 'busy': 1.29 s before, 1.50 s after\n"), "{diff}");
    assert_eq!(body(&diff), ["+16.98% 1.28 s 1.50 s a", "-1.06% 14.0 ms 250 µs b"]);
    let exact = shell.out("pdiff -k sym in after | prender --show-total-period");
    assert_eq!(body(&exact)[1], "-1.06% 14000000 250000 b");
}

#[test]
fn flame_graphs_have_amounts() {
    let shell = timed();
    let svg = shell.out("prender in --to svg");
    assert!(svg.contains("<title>b (1.08%, 1 sample, 14.0 ms)</title>"), "{svg}");
    assert!(svg.contains(">2 samples of busy (1.29 s)<"), "{svg}");
    let svg = shell.out("pdiff -g in after | prender --to svg");
    assert!(svg.contains("<title>b (-1.06%, 14.0 ms before, 250 µs after)</title>"), "{svg}");
}

#[test]
fn a_listing_has_the_amount_of_each_function() {
    let shell = Shell::new();
    shell.write(
        "code.csv",
        "event,dso,sym,sym_offset,raw,flow,period,unit\nspace,app,f,0,ret,return,14640000,bytes\n",
    );
    let listing = shell.out("prender code.csv");
    assert!(listing.starts_with("f  app  100.0% of space (14.6 MB), no loops\n"), "{listing}");
}
