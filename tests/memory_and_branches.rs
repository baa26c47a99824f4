//! Working sets, data symbols and branches, in reports and listings.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::support::*;

fn symbols(shell: &Shell, file: &str) -> BTreeMap<String, u64> {
    let symbol = |line: &str| {
        let [address, _, name] = line.split(' ').collect::<Vec<_>>()[..] else { return None };
        Some((name.to_owned(), u64::from_str_radix(address, 16).ok()?))
    };
    shell.out(&format!("nm {file}")).lines().filter_map(symbol).collect()
}

/// One sample with every branch that a call of `work` in `trips.s` takes, in the file `in`.
fn traced() -> Shell {
    let shell = Shell::new();
    shell.build("cc -shared -nostdlib -o trips.so $F/trips.s");
    let at = symbols(&shell, "trips.so");
    let mut taken = vec![("caller", "work")];
    for outer in (1..=4).rev() {
        for inner in (1..=10).rev() {
            taken.extend((inner % 2 == 0).then_some(("skip", "even")));
            taken.extend((inner > 1).then_some(("again", "inner")));
        }
        taken.extend((outer > 1).then_some(("next", "outer")));
    }
    taken.push(("done", "back"));
    let path = shell.path("trips.so");
    let frame = |label: &str| json!({"dso": "trips.so", "dso_path": path, "dso_offset": at[label]});
    let branch = |&(from, to): &(&str, &str)| json!({"from": frame(from), "to": frame(to), "mispredicted": from == "next", "cycles": 2});
    let mut row = frame("inner");
    let branches: Vec<Value> = taken.iter().rev().map(branch).collect();
    let rest = json!({"event": "cycles", "count": 1, "period": 999, "comm": "app", "ip": 1, "branches": branches});
    row.as_object_mut().unwrap().extend(rest.as_object().unwrap().clone());
    shell.write(
        "in",
        format!("{row}\n{}\n", json!({"event": "cycles", "count": 0, "period": 0, "lost": 7})),
    );
    shell
}

const X86: &str = "an x86-64 assembler";

#[test]
fn keys_of_branches_count_branches() {
    need!(cfg!(target_arch = "x86_64"), X86);
    let shell = traced();
    let keys = "symbol_from,symbol_to,mispredict";
    let expected = [
        "work work false 56 56 0",
        "work work true 3 3 0",
        "caller work false 1 1 0",
        "work caller false 1 1 0",
        "null null null 0 0 7",
    ];
    let stages =
        ["cat", "pagg -g", "pfilter 'not mispredict or mispredict'", "pagg -g -k addr_from"];
    let again = format!("pagg -k {keys},dso_to");
    for stage in stages.into_iter().chain([again.as_str()]) {
        let rows = shell.rows(&format!("psym in | {stage} | pagg -k {keys}"));
        assert_eq!(cells(&rows, &format!("{keys},count,period,lost")), expected, "{stage}");
    }
    let targets = shell.rows("psym in | pagg -k '' --distinct symbol_to");
    assert_eq!(cells(&targets, "count,distinct_symbol_to"), ["1 2"]);
    let missed = shell.rows("psym in | pfilter mispredict | pagg -k addr_from,addr_to");
    assert_eq!(cells(&missed[..1], "addr_from,addr_to,count"), ["work+0x16 work+0x5 3"]);
    shell.refuses("pagg -k sym <(psym in) | pagg -k symbol_to", 1, "psample -b");
    shell.refuses("pagg -k branches in", 2, "symbol_from");
}

#[test]
fn branches_survive_every_format_and_duckdb() {
    need!(cfg!(target_arch = "x86_64"), X86);
    let shell = traced();
    let expected = shell.rows("psym in -o named.arrow && pfilter '' named.arrow");
    assert_eq!(expected[0]["branches"][0]["to"]["sym"], "caller");
    for format in ["parquet", "jsonl", "csv", "tsv"] {
        let line = format!("pfilter '' named.arrow -o t.{format} && psym t.{format}");
        assert_eq!(shell.rows(&line), expected, "{format}");
    }
    assert_eq!(shell.rows("pagg -k dso_to named.arrow in")[0]["count"], 122);
    need!(works("python3 -c 'import duckdb'"), "duckdb");
    shell.write("ask.py", r#"import duckdb
duckdb.sql("copy (from 't.parquet') to 'back.parquet'")
print(duckdb.sql("select count(*) from (select unnest(branches) b from 't.parquet') where b.to.sym = 'work'").fetchall()[0][0])
"#);
    assert_eq!(shell.out("python3 ask.py"), "60\n");
    assert_eq!(shell.rows("pfilter '' back.parquet"), expected);
}

#[test]
fn a_listing_shows_how_often_jumps_are_taken_and_the_trips_of_loops() {
    need!(cfg!(target_arch = "x86_64"), X86);
    let shell = traced();
    let rows = shell.rows("psym in | pannotate");
    let jumps: Vec<Value> = rows.iter().filter(|row| row["flow"] == "branch").cloned().collect();
    let expected = ["40 20 10.0", "40 36 10.0", "4 3 4.0"];
    assert_eq!(cells(&jumps, "executed,taken,loop_trips"), expected);
    let listing = shell.out("psym in | pannotate | prender");
    for words in ["taken 50.0% of 40", "taken 90.0% of 40", "10.0 trips", "4.0 trips"] {
        assert!(listing.contains(words), "{words}\n{listing}");
    }
    let twice = shell.out("prender <(pannotate in) <(pannotate in)");
    assert_eq!(twice, shell.out("pannotate in in | prender"));
    assert_eq!(shell.rows("psym in | pannotate | pagg -k sym,loop")[0]["loop_trips"], 10.0);
}

#[test]
fn branches_join_call_chains_with_their_loops_once() {
    let mut row = sample("main run leaf", 1, 1);
    let branch = |from, to| json!({"from": {"dso": "app", "sym": from, "func": from}, "to": {"dso": "app", "sym": to, "func": to}});
    let visit = [branch("helper", "run"), branch("run", "helper")];
    row["branches"] = [&[branch("run", "leaf")][..], &visit, &visit, &visit].concat().into();
    let shell = Shell::with_rows(&[row]);
    for line in ["prender in", "pagg -g in | prender"] {
        let report = body(&shell.out(&format!("{line} -g folded,branch")));
        assert_eq!(report[1], "100.00% leaf;run;helper;run;main", "{line}");
    }
    assert!(shell.out("prender in -g branch --to svg").contains("helper"));
    shell.refuses("pfilter --columns sym,stack '' in | prender -g branch", 1, "psample -b");
}

#[test]
fn working_sets_are_counted_in_pages_and_lines() {
    let touch = |ip: u64, data: u64| json!({"dso": "app", "ip": ip, "data_addr": data});
    let rows = [
        touch(0x1000, 0x7000),
        touch(0x1fff, 0x703f),
        touch(0x2000, 0x7040),
        touch(0x2000, 0x9000),
    ];
    let line = "pagg -k dso --distinct code_page --distinct data_page --distinct dcacheline in";
    let report = Shell::with_rows(&rows).rows(line);
    assert_eq!(
        cells(&report, "distinct_code_page,distinct_data_page,distinct_cacheline"),
        ["2 2 3"]
    );
}

#[test]
fn the_recipe_finds_false_sharing() {
    need!(can_sample() && cfg!(target_arch = "x86_64"), "perf events, and x86's breakpoints");
    let shell = Shell::new();
    shell.build("cc -O1 -g -no-pie -pthread -o sharing $F/sharing.c");
    let at = symbols(&shell, "sharing")["counters"];
    let events = format!("-e mem:{at:#x}/8:w:u -e mem:{:#x}/8:w:u", at + 8);
    shell.run(&format!("psample -d -c 1 {events} -- ./sharing | psym -o run.arrow"));
    // One vendor's event would see both counters.
    shell.run(
        "pfilter '' run.arrow --to jsonl | sed 's/\"event\":\"[^\"]*\"/\"event\":\"hitm\"/' > run",
    );
    let lines = shell.rows("pagg -k cacheline,data_sym --distinct tid --distinct data_addr run");
    let columns = "cacheline,data_sym,count,distinct_tid,distinct_data_addr";
    assert_eq!(cells(&lines, columns), [format!("{at:#x} counters 600 2 2")]);
    let writers = shell.rows("pagg -k data_sym_offset,sym run");
    assert_eq!(cells(&writers, "data_sym_offset,sym"), ["0x0 count_left", "0x8 count_right"]);
}

#[test]
fn a_tracepoints_pointers_stay_numbers_through_text() {
    let shell =
        Shell::with_rows(&[json!({"count": 1, "trace_ptr": "0xffff888000001000", "trace_id": -1})]);
    let line = "pfilter '' in --to csv | pfilter 'trace_ptr > 0xffff000000000000 and trace_id < 0'";
    assert_eq!(cells(&shell.rows(line), "trace_ptr,trace_id"), ["0xffff888000001000 -1"]);
}

#[test]
fn loads_are_weighed_by_their_latency() {
    let load = |level: &str, count: i64, weight: Value| json!({"mem_level": level, "count": count, "period": 7, "weight": weight});
    let shell = Shell::with_rows(&[
        load("L1", 2, 5.into()),
        load("RAM", 1, 90.into()),
        load("L1", 1, Value::Null),
    ]);
    let report = shell.rows("pagg -k mem --weigh-by weight in");
    assert_eq!(
        cells(&report, "mem_level,count,period,overhead"),
        ["RAM 1 90 90.0", "L1 3 10 10.0"]
    );
    shell.refuses("pagg -k mem --weigh-by mem in", 1, "whole numbers");
}
