//! Every sample is in the table once, at its own instruction.

use std::collections::BTreeMap;

use serde_json::json;

use super::*;

const TWO_EVENTS: &str = "-e cpu-clock -e task-clock:u";

fn totals(shell: &Shell, line: &str) -> Vec<Value> {
    let mut rows = shell.rows(&format!("{line} | pagg -k ''"));
    rows.sort_by_key(|row| text(&row["event"]));
    rows
}

#[test]
fn instructions_count_as_in_perf_annotate() {
    let shell = Shell::with_split("-O0");
    let record = "perf record -e cpu-clock:u -o data -- ./split 5 && objdump --version";
    need!(IS_X86 && has_perf(), "perf on x86-64, and the right to record");
    shell.run(record);
    let rows = shell.rows("pimport data | psym | pannotate");
    for sym in ["shared_leaf", "own_leaf", "deep_leaf"] {
        let listing = shell.out(&format!("perf annotate -i data --stdio -n --no-source -s {sym}"));
        let counts = listing.lines().filter_map(|line| {
            let mut fields = line.split(':').map(str::trim);
            let count: i64 = fields.next()?.parse().ok()?;
            Some((u64::from_str_radix(fields.next()?, 16).ok()?, count))
        });
        let theirs: BTreeMap<u64, i64> = counts.collect();
        let ours = of(&rows, sym).into_iter();
        let ours = ours.map(|row| (hex(&row["address"]), row["count"].as_i64().unwrap()));
        assert_eq!(ours.collect::<BTreeMap<_, _>>(), theirs, "{sym}");
        assert!(theirs.values().sum::<i64>() > 0);
    }
}

#[test]
fn weights_are_kept_whatever_is_selected() {
    let Some(shell) = sampled(TWO_EVENTS) else { return skip(SAMPLING_X86) };
    let expected = totals(&shell, "cat samples");
    assert_eq!(expected.len(), 2);
    assert_eq!(totals(&shell, "psym samples | pannotate"), expected);
    for (flags, kept) in [
        ("--top 2", r#""shared_leaf", "own_leaf""#),
        ("--symbol own_leaf", r#""own_leaf""#),
        ("-s deep_leaf -s own_leaf --top 1", r#""own_leaf""#),
    ] {
        let filtered = totals(&shell, &format!("psym samples | pfilter 'sym in ({kept})'"));
        assert_eq!(totals(&shell, &format!("psym samples | pannotate {flags}")), filtered);
    }
    let mut rows = shell.rows("pannotate samples --top 2");
    // A busy machine adds a row for an event's lost samples and unsampled time.
    rows.retain(|row| !row["address"].is_null());
    assert_eq!(runs(&rows, "sym"), ["shared_leaf", "own_leaf"]);
    for pair in rows.chunks(2) {
        assert!(pair[0]["address"] == pair[1]["address"] && pair[0]["event"] != pair[1]["event"]);
    }
    for row in &rows {
        let whole = expected.iter().find(|total| total["event"] == row["event"]).unwrap();
        assert_eq!(row["event_period"], whole["period"]);
    }
    let loops = shell.shares("pannotate samples", "sym,loop_lines");
    loops.assert_has("shared_leaf split.c:19-20", 50.0);
}

#[test]
fn the_table_is_the_same_by_every_route() {
    let Some(shell) = sampled("-e cpu-clock") else { return skip(SAMPLING_X86) };
    let expected = shell.rows("psym samples | pannotate");
    for route in [
        "cat samples",
        "psym samples --to csv",
        "psym samples --to parquet",
        "pagg samples -k dso,dso_path,build_id,file_id,dso_offset --to csv",
    ] {
        let is_placed = |row: &&Value| row["dso"].is_string();
        let rows = shell.rows(&format!("{route} | pannotate"));
        assert!(rows.iter().filter(is_placed).eq(expected.iter().filter(is_placed)), "{route}");
    }
    let rows = shell.rows("psym samples | pagg -k dso,dso_path,build_id,address | pannotate");
    // A sample without an address has no place in the hash.
    let leaf = |rows: &[Value]| {
        let mut leaf: Vec<Value> = of(rows, "own_leaf").iter().map(|it| (*it).clone()).collect();
        leaf.iter_mut().for_each(|row| row["samples_id"] = Value::Null);
        leaf
    };
    assert_eq!(leaf(&rows), leaf(&expected));
}

#[test]
fn samples_without_code_and_losses_stay() {
    let gone = |address: &str, count: i64| {
        json!({"event": "cycles", "count": count, "period": 10 * count, "dso": "gone",
            "dso_path": "/nowhere/gone", "build_id": "abcd", "dso_offset": address,
            "address": address, "sym": "work", "func": "work", "file": "work.c", "line": 7})
    };
    let shell = Shell::with_rows(&[
        gone("0x20", 3),
        gone("0x10", 2),
        json!({"event": "cycles", "count": 0, "period": 0, "lost": 9}),
        json!({"event": "cycles", "count": 1, "period": 10, "ip": "0x1234"}),
        gone("0x20", 4),
    ]);
    let ran = shell.run("pannotate in --to jsonl");
    let rows = parse(&ran.stdout);
    let columns = ["sym", "address", "line", "raw", "flow", "code_fault", "count", "lost"];
    let lines: Vec<_> = rows.iter().map(|row| columns.map(|it| text(&row[it])).join(" ")).collect();
    let expected = [
        "work 0x10 7 null null not found 2 0",
        "work 0x20 7 null null not found 7 0",
        "null 0x1234 null null null no mapping 1 0",
        "null null null null null null 0 9",
    ];
    assert_eq!(lines, expected);
    assert_eq!(ran.stderr.lines().count(), 2, "{}", ran.stderr);
    assert!(ran.stderr.contains("90.0% of samples, in gone (not found): copy the file"));
    assert_eq!(totals(&shell, "pannotate in -s work"), totals(&shell, "grep -v 0x1234 in"));
}

#[test]
fn an_empty_table_stays_a_table_and_a_cut_one_stays_cut() {
    let Some(shell) = sampled("-e cpu-clock:u") else { return skip(SAMPLING_X86) };
    let empty = shell.out("echo dso_path,dso_offset | pannotate --to csv");
    assert!(empty.starts_with("dso,build_id,sym,") && empty.lines().count() == 1);
    let ran = shell.try_run("psym -q samples | head -c -8 | pannotate --to jsonl");
    assert!(ran.status == 1 && ran.stderr.contains("partial"), "{}", ran.stderr);
    assert!(ran.stdout.contains(r#""sym":"own_leaf""#));
}

#[test]
fn joined_tables_have_the_shares_of_their_samples_together() {
    let row = |sym, period| {
        json!({"event": "cycles", "period": period, "dso": "gone", "dso_path": "/nowhere/gone",
            "dso_offset": "0x10", "address": "0x10", "sym": sym})
    };
    let shell = Shell::with_rows(&[row("f", 60), row("g", 40)]);
    shell.write("other", format!("{}\n{}\n", row("f", 200), row("g", 100)));
    for (tables, share) in [
        ("<(pannotate --top 1 in other)", "65.0%"),
        ("<(pannotate --top 1 in) <(pannotate --top 1 other)", "65.0%"),
        ("<(pannotate in) <(pannotate in) <(pannotate -s f other)", "64.0%"),
        ("<(pannotate -s f in) <(pannotate -s g in)", "60.0%"),
    ] {
        let listing = body(&shell.out(&format!("prender {tables}")));
        assert!(listing[0].starts_with(&format!("f gone {share}")), "{tables}: {listing:?}");
    }
}
