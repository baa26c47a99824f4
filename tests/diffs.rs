//! pdiff, and its table as text and as a flame graph.

use serde_json::{Value, json};

use crate::support::*;

fn write_run(shell: &Shell, name: &str, stacks: &[(&str, i64)]) {
    std::fs::create_dir_all(shell.path(name).parent().unwrap()).unwrap();
    let rows =
        stacks.iter().map(|&(stack, count)| format!("{}\n", sample(stack, count, 10 * count)));
    shell.write(name, rows.collect::<String>());
}

fn changed() -> Shell {
    let shell = Shell::new();
    write_run(&shell, "before", &[("main a leaf", 50), ("main b leaf", 10), ("main gone", 40)]);
    write_run(&shell, "after", &[("main a leaf", 50), ("main b leaf", 70), ("main new", 5)]);
    shell
}

fn cells(rows: &[Value], columns: &[&str]) -> Value {
    rows.iter()
        .map(|row| columns.iter().map(|column| row[column].clone()).collect::<Value>())
        .collect()
}

#[test]
fn deltas_sum_to_the_whole_change_and_rows_may_be_on_one_side() {
    let shell = changed();
    let columns = [
        "sym",
        "before_count",
        "before_period",
        "after_count",
        "after_period",
        "delta",
        "significant",
    ];
    let expected = json!([
        ["leaf", 60, 600, 120, 1200, 60.0, null],
        ["gone", 40, 400, 0, 0, -40.0, null],
        ["new", 0, 0, 5, 50, 5.0, null],
    ]);
    assert_eq!(cells(&shell.rows("pdiff before after"), &columns), expected);
    let expected = "\
# Event 'cycles': 1000 before, 1250 after
# Change: +25.00%
#
#   Delta  Before  After  Symbol
# .......  ......  .....  ......
  +60.00%     600   1200  leaf
  -40.00%     400      0  gone
   +5.00%       0     50  new
";
    for line in [
        "pdiff -k sym before after",
        "pdiff -k sym -g before after --to csv",
        "pagg before | pdiff -k sym - after",
    ] {
        assert_eq!(shell.out(&format!("{line} | prender")), expected, "{line}");
    }
    let shares =
        shell.out("pdiff -k sym --normalize before after | prender -F delta,sym --percent-limit 5");
    assert_eq!(body(&shares), ["-40.00% gone", "+36.00% leaf"]);
}

#[test]
fn a_diff_is_not_taken_for_samples() {
    let shell = changed();
    shell.run("pdiff -g before after -o diff.arrow");
    for line in ["pagg -k sym", "pfold", "pdiff before", "prender --to speedscope"] {
        shell.refuses(&format!("{line} diff.arrow > out"), 1, "a diff has two sides");
    }
}

#[test]
fn children_show_the_caller_that_changed() {
    let shell = changed();
    for flags in ["--children", "--children -g"] {
        let report =
            shell.out(&format!("pdiff -k sym {flags} before after | prender -F delta,sym"));
        let expected =
            ["+60.00% b", "+60.00% leaf", "-40.00% gone", "+25.00% main", "+5.00% new", "+0.00% a"];
        assert!(body(&report) == expected && report.contains("Change: +25.00%"), "{report}");
    }
}

#[test]
fn growth_fails_and_the_table_is_still_written() {
    let shell = changed();
    shell.run("pdiff --fail-above 60 before after > out");
    shell.refuses(
        "pdiff --fail-above 59 before after -o out.csv",
        1,
        "`app leaf cycles` grew by 60.00",
    );
    assert_eq!(body(&shell.out("prender out.csv")).len(), 3);
    shell.refuses("pdiff --fail-above 59 before after | true", 1, "grew by");

    write_run(&shell, "slower", &[("main a leaf", 55), ("main b leaf", 11), ("main gone", 44)]);
    shell.refuses(
        "pdiff --fail-above 8 before slower > out",
        1,
        "the total of cycles grew by 10.00",
    );
    shell.run("pdiff --fail-above 0 --normalize before slower > out");
}

#[test]
fn runs_are_averaged_and_their_spread_decides_what_is_significant() {
    let shell = Shell::new();
    for (run, (steady, noisy)) in [(100, 100), (102, 160), (98, 40)].into_iter().enumerate() {
        write_run(&shell, &format!("before/{run}"), &[("steady", steady), ("noisy", noisy)]);
        write_run(
            &shell,
            &format!("after/{run}"),
            &[("steady", steady + 20), ("noisy", noisy + 30)],
        );
    }
    let expected = json!([["noisy", 100, 130, 15.0, false], ["steady", 100, 120, 10.0, true]]);
    let columns = ["sym", "before_count", "after_count", "delta", "significant"];
    assert_eq!(cells(&shell.rows("pdiff before after"), &columns), expected);
    let report = shell.out("pdiff -k sym before after | prender");
    assert!(
        report.contains("+25.00%, within the variance")
            && body(&report)[1] == "+10.00% 1000 1200 yes steady",
        "{report}"
    );
}

#[test]
fn two_builds_at_other_addresses_match_by_name() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run("psample --call-graph dwarf -- ./split | psym -o before.arrow");
    shell.run("sed 's/(30 \\* UNIT)/(130 * UNIT)/' $F/split.c | cc -O2 -g -no-pie -xc -o split -");
    shell.run("psample --call-graph dwarf -- ./split | psym -o after.parquet");
    let rows = shell.rows("pdiff --normalize -g before.arrow after.parquet");
    assert!(
        rows[0]["sym"] == "own_leaf" && (rows[0]["delta"].as_f64().unwrap() - 35.0).abs() < 4.0,
        "{}",
        rows[0]
    );
    shell.refuses("pdiff -k address before.arrow after.parquet", 2, "moves between builds");
}

#[test]
fn jit_code_matches_across_processes_and_other_events_do_not() {
    let shell = Shell::new();
    for (name, pid, event) in [("a", 1, "cycles"), ("b", 2, "cycles"), ("c", 1, "cpu-clock")] {
        shell.write(
            name,
            json!({"event": event, "dso": format!("[JIT] tid {pid}"), "sym": "f"}).to_string(),
        );
    }
    assert_eq!(cells(&shell.rows("pdiff a b"), &["dso", "delta"]), json!([["[JIT]", 0.0]]));
    shell.refuses("pdiff a c", 1, "before has cycles, and after cpu-clock");
}

#[test]
fn a_differential_flame_graph_shows_both_sides() {
    for flags in ["-g", "-g --children"] {
        let svg = changed().out(&format!("pdiff {flags} before after | prender --to svg"));
        for (title, color) in [
            ("b (+60.00%, period 100 before, 700 after)", "255,80,70"),
            ("gone (-40.00%, period 400 before, 0 after)", "80,140,255"),
            ("a (+0.00%, period 500 before, 500 after)", "228,228,228"),
        ] {
            let line = svg.lines().find(|line| line.contains(&format!("<title>{title}")));
            assert!(line.is_some_and(|line| line.contains(color)), "{title}: {line:?}");
        }
    }
}

#[test]
fn a_key_is_compared_by_value_when_its_type_differs_between_the_sides() {
    let shell = Shell::new();
    shell.write("whole.csv", "x,period\n9,1\n10,3\n");
    shell.write("floats.csv", "x,period\n9.0,1\n10.0,3\n");
    shell.write("text.csv", "x,period\n9,1\nfoo,3\n");
    for sides in ["whole.csv floats.csv", "floats.csv whole.csv"] {
        let rows = shell.rows(&format!("pdiff -q -k x {sides}"));
        assert!(rows.len() == 2 && rows.iter().all(|row| row["delta"] == 0.0), "{rows:?}");
    }
    shell.refuses("pdiff -q -k x whole.csv text.csv --to csv", 1, "`x` changes its type");
}

#[test]
fn a_list_is_the_same_key_in_arrow_and_in_csv() {
    need!(works("python3 -c 'import pyarrow'"), "pyarrow");
    let shell = Shell::new();
    let table = "pa.table({'args': [[3, 1], None], 'period': [1, 2]})";
    shell.run(&format!("python3 -c \"import pyarrow as pa, pyarrow.parquet as pq; pq.write_table({table}, 't.parquet')\""));
    let rows = shell.rows("pfilter '' t.parquet -o t.csv && pagg -k args t.parquet t.csv");
    assert_eq!(rows.iter().map(|row| text(&row["args"])).collect::<Vec<_>>(), ["null", "[3,1]"]);
}

#[test]
fn growth_does_not_hide_that_the_table_could_not_be_written() {
    let ran = changed().try_run("pdiff --fail-above 1 before after > /dev/full");
    assert_eq!(ran.status, 1);
    assert!(ran.stderr.contains("grew by") && ran.stderr.contains("No space"), "{}", ran.stderr);
}
