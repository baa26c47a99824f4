//! Branch records, and groups whose leader samples.

use std::collections::BTreeMap;

use super::recording::*;
use super::*;

const RECORDINGS: [&str; 4] =
    ["lbr-skylake", "lbr-amd-spec", "lbr-raw-callchain", "aarch64-etm-branches"];

fn branches(row: &Value) -> &[Value] {
    row["branches"].as_array().map_or(&[], Vec::as_slice)
}

#[test]
fn each_branch_is_perfs() {
    let mut compared = 0;
    for name in RECORDINGS {
        let Some(path) = public(name) else { return skip(CORPUS) };
        let shell = Shell::new();
        let script =
            |fields| shell.out(&format!("perf script -f --no-itrace -i {path} -F {fields}"));
        let flags = |entry: &str| {
            let parts: Vec<&str> = entry.split('/').collect();
            let missed = [("M", "true"), ("P", "false")].iter().find(|it| it.0 == parts[2]);
            let cycles = Some(parts[5]).filter(|&cycles| cycles != "0");
            format!("{} {}", missed.map_or("null", |it| it.1), cycles.unwrap_or("null"))
        };
        let printed = script("brstack");
        let theirs =
            printed.lines().map(|line| line.split_whitespace().map(flags).collect::<Vec<_>>());
        let rows = shell.rows(&format!("pimport {path}"));
        let ours = rows.iter().map(|row| cells(branches(row), "mispredicted,cycles"));
        assert_eq!(ours.collect::<Vec<_>>(), theirs.collect::<Vec<_>>(), "{name}");

        // perf gives offsets only for the files of user code, in samples of user mode.
        let printed = script("brstackoff");
        let entries = rows.iter().flat_map(|row| branches(row).iter().map(move |it| (row, it)));
        for (entry, (row, branch)) in printed.split_whitespace().zip(entries) {
            for (theirs, end) in entry.split('/').zip([&branch["from"], &branch["to"]]) {
                let is_file = end["dso_path"].as_str().is_some_and(|it| it.starts_with('/'));
                if row["mode"] == "user" && end["mode"] == "user" && is_file {
                    assert_eq!(end["dso_offset"], theirs, "{name}");
                    compared += 1;
                }
            }
        }
    }
    assert!(compared > 1000);
}

#[test]
fn branches_between_objects_count_as_in_perf() {
    for name in RECORDINGS {
        let Some(path) = public(name) else { return skip(CORPUS) };
        let shell = Shell::new();
        let report =
            format!("perf report -f --no-itrace -i {path} -b --stdio -g none --no-children");
        let mut counts: BTreeMap<String, i64> = BTreeMap::new();
        for line in body(&shell.out(&format!("{report} -n -s dso_from,dso_to"))) {
            let [_, count, from, to, ..] = line.split(' ').collect::<Vec<_>>()[..] else {
                panic!("{line}")
            };
            *counts.entry(format!("{from:.20} {to:.20}")).or_default() +=
                count.parse::<i64>().unwrap();
        }
        for branch in shell.rows(&format!("pimport {path}")).iter().flat_map(branches) {
            let [from, to] =
                ["from", "to"].map(|end| branch[end]["dso"].as_str().unwrap_or("[unknown]"));
            // perf cuts the names to its columns.
            *counts.entry(format!("{from:.20} {to:.20}")).or_default() -= 1;
        }
        if name == "lbr-raw-callchain" {
            // Its kernel is mapped from address 0, so perf puts the empty records there.
            let script = format!("perf script -f -i {path} -F brstack | grep -o ' 0x0/0x0/'");
            let empty = shell.out(&script).lines().count() as i64;
            *counts.get_mut("[kernel.kallsyms] [kernel.kallsyms]").unwrap() -= empty;
            *counts.get_mut("[unknown] [unknown]").unwrap() += empty;
        }
        assert!(!counts.is_empty() && counts.values().all(|&it| it == 0), "{name}: {counts:?}");
    }
}

#[test]
fn call_stack_records_are_stacks_and_no_branches() {
    let Some(path) = public("lbr-call-stack") else { return skip(CORPUS) };
    let shell = Shell::new();
    let script = shell.out(&format!("perf script -f -i {path} -F ip,dso --no-inline"));
    let rows = shell.rows(&format!("pimport {path}"));
    let samples: Vec<&str> = script.trim().split("\n\n").collect();
    assert!(samples.len() == rows.len() && rows[0].get("branches").is_none());
    for (row, sample) in rows.iter().zip(samples) {
        let user = row["stack"].as_array().unwrap().iter().filter(|it| it["mode"] == "user");
        let ours: Vec<String> = user.map(|it| text(&it["dso_offset"])[2..].to_owned()).collect();
        let theirs: Vec<&str> =
            sample.lines().filter_map(|it| it.split_whitespace().next()).collect();
        // The innermost is the sampled address for us, and the last call's target for perf.
        let callers: Vec<&str> = ours.iter().skip(1).map(String::as_str).collect();
        assert!(theirs.ends_with(&callers), "{ours:?} {theirs:?}");
    }
}

#[test]
fn only_events_with_branch_records_have_branches() {
    let with = Event { fields: BRANCH_STACK, ..Event::default() };
    let mut recording = Recording::new([with, Event { config: 1, ..Event::default() }]);
    recording.at(0, 7).map_code(0x1000, 0x1000, "/gone/app");
    recording.sample(1, 0x1000, 1, &[2, 0x1030, 0x1000, 1 | 9 << 4, 0x1008, 0x1020, 2]);
    recording.sample(1, 0x1000, 1, &[0]).sample(2, 0x1000, 1, &[]);
    let rows = recording.shell().rows("pimport data");
    let ends = |it: &Value| [text(&it["from"]["dso_offset"]), text(&it["to"]["dso_offset"])];
    assert_eq!(
        branches(&rows[0]).iter().map(ends).collect::<Vec<_>>(),
        [["0x30", "0x0"], ["0x8", "0x20"]]
    );
    assert_eq!(cells(branches(&rows[0]), "mispredicted,cycles"), ["true 9", "false null"]);
    assert_eq!(cells(&rows[1..], "branches"), ["[]", "null"]);
}

#[test]
fn group_members_get_perfs_periods() {
    let shell = Shell::with_split("");
    let record = "perf record -q -e '{cpu-clock,page-faults,task-clock}:Su' -o data -- ./split 2";
    need!(has_perf(), PERF);
    shell.run(record);
    let theirs = body(&shell.out("perf script -i data -F event,period"));
    let ours = cells(&shell.rows("pimport data"), "period,event");
    assert!(ours.len() > 20);
    assert_eq!(ours.iter().map(|it| format!("{it}:")).collect::<Vec<_>>(), theirs);
}

#[test]
fn inherited_counters_are_read_apart_for_each_thread() {
    const INHERIT: u64 = 2;
    let event = |config, fields| Event { config, fields, flags: INHERIT, read_format: 12, kind: 0 };
    let mut recording = Recording::new([event(0, READ), event(1, 0)]);
    recording.at(0, 7).sample(1, 0, 1, &[2, 100, 1, 10, 2]);
    recording.at(1, 7).fork(8).sample(1, 0, 1, &[2, 150, 1, 0, 2]).exit();
    recording.at(2, 7).sample(1, 0, 1, &[2, 130, 1, 15, 2]);
    recording.at(3, 7).fork(8).sample(1, 0, 1, &[2, 200, 1, 0, 2]);
    let expected = [
        "7 cycles 100",
        "7 instructions 10",
        "8 cycles 150",
        "7 cycles 30",
        "7 instructions 5",
        "8 cycles 200",
    ];
    assert_eq!(cells(&recording.shell().rows("pimport data"), "tid,event,period"), expected);
}
