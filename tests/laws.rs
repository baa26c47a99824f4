//! Laws that hold for any table, tried on seeded random ones.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::*;
use proptest::test_runner::{Config, RngSeed};
use serde_json::{Value, json};

use crate::support::*;

const FORMATS: [&str; 5] = ["arrow", "parquet", "jsonl", "csv", "tsv"];

fn name() -> impl Strategy<Value = Value> {
    let awkward = ["a,b", "\"q\"", "x\ty", "l1\nl2", "=1+1", "'=x", " pad ", "日本", "007", "null"];
    let names = ["f", "g", "h", "main"].repeat(4).into_iter().chain(awkward).map(Value::from);
    prop::sample::select(names.chain([Value::Null]).collect::<Vec<_>>())
}

fn frame() -> impl Strategy<Value = Value> {
    let offset = prop::sample::select(vec![0, 0x79, 1 << 53 | 1, u64::MAX]);
    (name(), name(), offset, prop::option::of(0..3)).prop_map(|(dso, sym, offset, line)| {
        json!({"dso": dso, "sym": sym, "sym_offset": format!("{offset:#x}"), "file": "a/b.c", "line": line})
    })
}

fn table() -> impl Strategy<Value = Vec<Value>> {
    let event = prop::sample::select(vec!["cycles", "faults"]);
    let weights = (1..4i64, 0..1i64 << 40, prop::sample::select(vec![0, 0, 0, 5]));
    let stack = prop::collection::vec(frame(), 1..6);
    let row = (event, weights, 0..400_000_000i64, name(), stack).prop_map(|(event, weights, time, comm, stack)| {
        let (count, period, lost) = weights;
        let mut row = json!({"event": event, "count": count, "period": period, "lost": lost, "time": time, "comm": comm});
        row.as_object_mut().unwrap().extend(stack[0].as_object().unwrap().clone());
        row["stack"] = stack.into();
        row
    });
    prop::collection::vec(row, 1..40)
}

fn keys() -> impl Strategy<Value = String> {
    let all = vec!["comm", "dso", "sym", "symoff", "srcline", "time", "caller"];
    prop::sample::subsequence(all, 0..4)
        .prop_shuffle()
        .prop_map(|keys| format!("-k '{}'", keys.join(",")))
}

fn totals(rows: &[Value]) -> BTreeMap<String, [i64; 3]> {
    let mut totals: BTreeMap<String, [i64; 3]> = BTreeMap::new();
    for row in rows {
        let total = totals.entry(text(&row["event"])).or_default();
        for (total, column) in total.iter_mut().zip(["count", "period", "lost"]) {
            *total += row[column].as_i64().unwrap();
        }
    }
    totals
}

proptest! {
    #![proptest_config(Config {
        cases: 48,
        rng_seed: RngSeed::Fixed(2026),
        failure_persistence: None,
        max_shrink_iters: 200,
        ..Config::default()
    })]

    #[test]
    fn weights_are_conserved(rows in table(), keys in keys()) {
        let shell = Shell::with_rows(&rows);
        for flags in ["", "-g", "--children", "-g --children --distinct sym"] {
            prop_assert_eq!(totals(&shell.rows(&format!("psym in | pagg {keys} {flags}"))), totals(&rows));
        }
        let event = text(&rows[0]["event"]);
        let folded = shell.out(&format!("pfold -e {event} in"));
        let (stacks, values): (Vec<&str>, Vec<&str>) = folded.lines().map(|it| it.rsplit_once(' ').unwrap()).unzip();
        prop_assert_eq!(values.iter().map(|it| it.parse::<i64>().unwrap()).sum::<i64>(), totals(&rows)[&event][1]);
        prop_assert!(stacks.is_sorted_by(|a, b| a < b));
    }

    #[test]
    fn aggregating_twice_equals_once(rows in table(), keys in keys()) {
        let shell = Shell::with_rows(&rows);
        for flags in ["", "-g", "-g --children"] {
            let once = format!("pagg {keys} {flags}");
            prop_assert_eq!(shell.rows(&format!("{once} in | {once}")), shell.rows(&format!("{once} in")));
        }
        let fine = "pagg -k comm,dso,sym,sym_offset,file,line,time -g --children in";
        let coarse = format!("pagg {keys} --children");
        prop_assert_eq!(shell.rows(&format!("{fine} | {coarse}")), shell.rows(&format!("{coarse} in")));
    }

    #[test]
    fn merging_is_concatenation(rows in table(), keys in keys()) {
        let shell = Shell::with_rows(&rows);
        shell.run("mkdir parts; pagg -g -k comm,dso,sym,symoff,srcline,time in > part; cp part parts/a; psym in -o parts/b.parquet");
        let twice = shell.rows(&format!("cat in in | pagg {keys}"));
        prop_assert_eq!(&shell.rows(&format!("cat part part | pagg {keys}")), &twice);
        prop_assert_eq!(&shell.rows(&format!("pagg {keys} parts")), &twice);
    }

    #[test]
    fn a_filter_keeps_the_same_lines_with_stacks_as_without(rows in table(), limit in 0..60) {
        let shell = Shell::with_rows(&rows);
        for test in [format!("overhead > {limit}"), format!("children_overhead > {limit}"), format!("count > {}", limit / 10), "sym != \"f\"".to_owned()] {
            let lines = |flags: &str| body(&shell.out(&format!("pagg -k sym --children {flags} in | pfilter '{test}' | prender -g none")));
            prop_assert_eq!(lines("-g"), lines(""), "{}", test);
        }
    }

    #[test]
    fn reports_of_parts_render_as_the_report_of_the_whole(rows in table(), keys in keys(), cut in 1..40usize) {
        let shell = Shell::with_rows(&rows);
        shell.run(&format!("split -l {cut} in part-"));
        for flags in ["", "--children"] {
            let parts = format!("for part in part-*; do pagg {keys} {flags} $part; done | prender");
            prop_assert_eq!(shell.out(&parts), shell.out(&format!("pagg {keys} {flags} in | prender")));
        }
    }

    #[test]
    fn recordings_of_different_times_share_one_clock(rows in table(), gap in 0..50i64) {
        let begun = |seconds: i64, shift: i64| rows.iter().map(move |row| {
            let mut row = row.clone();
            row["started"] = format!("2026-01-01T00:00:{seconds:02}Z").into();
            row["time"] = (row["time"].as_i64().unwrap() + shift * 1_000_000_000).into();
            format!("{row}\n")
        }).collect::<String>();
        let shell = Shell::new();
        shell.write("early", begun(0, 0));
        shell.write("late", begun(gap, 0));
        shell.write("one", begun(0, 0) + &begun(0, gap));
        let expected = shell.rows("pagg -k time one");
        for line in ["pagg -k time early late", "pagg -k time late early", "cat <(pagg -k time late) <(pagg -k time early) | pagg -k time"] {
            prop_assert_eq!(&shell.rows(line), &expected, "{}", line);
        }
    }

    #[test]
    fn a_diff_has_the_figures_of_each_sides_report(before in table(), after in table()) {
        let shell = Shell::with_rows(&before);
        shell.write("after", after.iter().map(|row| format!("{row}\n")).collect::<String>());
        prop_assume!(totals(&before).keys().eq(totals(&after).keys()));
        for (flags, period) in [("", "period"), ("--children", "children_period")] {
            let weighty = |line: &str, column: &str| -> BTreeSet<String> {
                shell.cells(line, &format!("event,sym,{column}")).into_iter().filter(|it| !it.ends_with(" 0")).collect()
            };
            let diff = format!("pdiff -k sym {flags} in after");
            prop_assert_eq!(weighty(&diff, "before_period"), weighty(&format!("pagg -k sym {flags} in"), period));
            prop_assert_eq!(weighty(&diff, "after_period"), weighty(&format!("pagg -k sym {flags} after"), period));
        }
    }

    #[test]
    fn every_format_round_trips(rows in table()) {
        let shell = Shell::with_rows(&rows);
        let expected = shell.rows("psym in");
        for (row, given) in expected.iter().zip(&rows) {
            for column in ["comm", "period", "dso", "sym", "sym_offset", "line"] {
                prop_assert_eq!(&row[column], &given[column]);
            }
        }
        for format in FORMATS {
            prop_assert_eq!(&shell.rows(&format!("psym in --to {format} | psym")), &expected, "{}", format);
            prop_assert_eq!(&shell.rows(&format!("psym in -o t.{format}; psym t.{format}")), &expected, "{}", format);
        }
    }

    #[test]
    fn children_count_each_sample_once_for_each_key(rows in table()) {
        let mut expected: BTreeMap<String, i64> = BTreeMap::new();
        let key = |row: &Value, frame: &Value| json!([row["event"], frame["dso"], frame["sym"]]).to_string();
        for row in &rows {
            let keys: BTreeSet<String> = row["stack"].as_array().unwrap().iter().map(|it| key(row, it)).collect();
            keys.into_iter().for_each(|key| *expected.entry(key).or_default() += row["period"].as_i64().unwrap());
        }
        let report = Shell::with_rows(&rows).rows("pagg -k dso,sym --children in");
        let found: BTreeMap<_, _> = report.iter().map(|it| (key(it, it), it["children_period"].as_i64().unwrap())).collect();
        prop_assert_eq!(found, expected);
    }

    #[test]
    fn inclusive_trees_hold_the_chains_of_a_plain_walk(stacks in prop::collection::vec("[a-d]( [a-d]){0,7}", 1..30)) {
        let shell = Shell::with_rows(&stacks.iter().map(|it| sample(it, 1, 1)).collect::<Vec<_>>());
        for order in ["caller", "callee"] {
            let mut expected: BTreeMap<String, i64> = BTreeMap::new();
            for (stack, name) in stacks.iter().flat_map(|it| ['a', 'b', 'c', 'd'].map(|name| (it, name))) {
                let stack: String = if order == "callee" { stack.chars().rev().collect() } else { stack.clone() };
                if let Some(start) = stack.find(name) {
                    *expected.entry(stack[start..].replace(' ', ";")).or_default() += 1;
                }
            }
            let report = shell.out(&format!("pagg -k sym -g --children in | prender -g folded,0,count,{order}"));
            let chains = report.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_digit()));
            let chains = chains.map(|line| line.split_once(' ').unwrap());
            let found: BTreeMap<_, _> = chains.map(|(count, chain)| (chain.to_owned(), count.parse().unwrap())).collect();
            prop_assert_eq!(found, expected);
        }
    }
}
