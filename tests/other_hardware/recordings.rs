//! Deferred call chains, those of precise events, and the waits of `perf record --off-cpu`.

use serde_json::Value;

use crate::decoding::recording::*;
use crate::support::*;

const KERNEL: u64 = -128i64 as u64;
const USER: u64 = -512i64 as u64;
const DEFERRED: u64 = -640i64 as u64;
const TEXT: u64 = 0xffff_ffff_8100_0000;
const SECOND: u64 = 1_000_000_000;

/// These cells of each row, and then the offsets of its frames and its fault.
fn stacks(shell: &Shell, flags: &str, columns: &str) -> Vec<String> {
    let rows = shell.rows(&format!("pimport {flags} data"));
    let line = |(row, cells): (&Value, String)| {
        let frames = row["stack"].as_array().into_iter().flatten();
        let offsets: Vec<_> = frames.map(|frame| text(&frame["dso_offset"])).collect();
        format!("{cells} [{}] {}", offsets.join(" "), text(&row["stack_fault"]))
    };
    rows.iter().zip(cells(&rows, columns)).map(line).collect()
}

/// Of the processes 7 and 8, which run the same program.
fn started(event: Event) -> Recording {
    let mut recording = Recording::new([event]);
    recording.map_kernel(TEXT, 0x1000, TEXT, "[kernel.kallsyms]_text");
    recording.at(0, 7).exec("app").map_code(0x1000, 0x1000, "/none/app").fork(8);
    recording
}

fn deferring(config: u64, flags: u64) -> Recording {
    started(Event { kind: 1, config, fields: CALLCHAIN, flags: flags | 3 << 38, read_format: 0 })
}

fn in_kernel(recording: &mut Recording, cookie: u64) -> &mut Recording {
    recording.kernel_sample(1, TEXT + 1, &[5, KERNEL, TEXT + 1, TEXT + 3, DEFERRED, cookie])
}

#[test]
fn a_deferred_chain_serves_the_samples_of_its_thread_and_cookie() {
    let mut recording = deferring(0, 0);
    in_kernel(recording.at(1, 7), 1);
    recording.at(2, 8).sample(1, 0x1030, 1, &[2, DEFERRED, 1]).end_round();
    in_kernel(recording.at(3, 7), 1).end_round().end_round();
    recording.at(4, 8).deferred_chain(1, &[0x1030, 0x1041]);
    recording.at(5, 7).deferred_chain(1, &[0x1010, 0x1021]);
    in_kernel(recording.at(6, 7), 1);
    // The record of the first is lost, the second is in an exec, and the third is the last.
    in_kernel(recording.at(7, 7), 2).at(8, 7).deferred_chain(3, &[0x1050]);
    in_kernel(recording.at(9, 8), 4).exec("other").deferred_chain(4, &[0x1060]);
    in_kernel(recording.at(10, 7), 5);
    let expected = [
        "2 app [0x30 0x40] null",
        "1 app [0x1 0x2 0x10 0x20] null",
        "3 app [0x1 0x2 0x10 0x20] null",
        "6 app [0x1 0x2 0x10 0x20] null",
        "7 app [0x1 0x2] not_recorded",
        "9 app [0x1 0x2] not_recorded",
        "10 app [0x1 0x2] not_recorded",
    ];
    assert_eq!(stacks(&recording.shell(), "", "time,comm"), expected);
}

#[test]
fn a_deferred_chain_has_a_limit_of_its_own() {
    let mut recording = deferring(0, 0);
    for depth in [125, 510] {
        in_kernel(recording.at(depth, 7), depth).deferred_chain(depth, &vec![0x1010; depth as _]);
    }
    assert_eq!(recording.shell().cells("pimport data", "stack_fault"), ["null", "depth_limit"]);
}

#[test]
fn a_wait_gets_the_chain_that_follows_its_end() {
    let mut recording = deferring(3, SWITCHES);
    in_kernel(recording.at(10, 7), 1).block();
    recording.at(60, 7).enter().at(61, 7).deferred_chain(1, &[0x1010, 0x1021]);
    let rows = stacks(&recording.shell(), "--off-cpu", "pid,period");
    assert!(rows.contains(&"7 50 [0x1 0x2 0x10 0x20] null".to_owned()), "{rows:?}");
}

#[test]
fn samples_wait_for_their_chain_in_bounded_memory() {
    let mut recording = deferring(0, 0);
    let chain = [&[8002][..], &[USER; 8000], &[DEFERRED, 1]].concat();
    for time in 0..1100 {
        recording.at(time, 7).sample(1, 0x1010, 1, &chain);
    }
    recording.deferred_chain(1, &[0x1010, 0x1021]);
    let rows = recording.shell().rows("pimport data");
    let faults = cells(&rows, "stack_fault");
    assert_eq!((rows.len(), &*faults[0], &*faults[1099]), (1100, "not_recorded", "null"));
}

fn off_cpu(fields: u64) -> Recording {
    let mut recording = started(Event { kind: 1, config: 10, fields, ..Event::default() });
    recording.name_event(1, "offcpu-time");
    recording
}

/// Process 7 exits long before the totals are written.
fn at_totals(recording: &mut Recording, pid: u64) -> &mut Recording {
    recording.at(3 * SECOND, 7).exit().at(60 * SECOND, 8).exit().at(u64::MAX << 32, pid)
}

const WAIT: &str = "pid,tid,comm,period,unit,time,cpu";

#[test]
fn the_totals_of_waits_have_stacks_but_no_time() {
    let mut recording = off_cpu(CALLCHAIN);
    at_totals(&mut recording, 7).sample(1, 0x1010, 500, &[3, USER, 0x1010, 0x1021]);
    recording.sample(1, 0, 600, &[1, USER]);
    recording.sample(1, 0x1010, 700, &[&[33, USER][..], &[0x1010; 32]].concat());
    let rows = stacks(&recording.shell(), "", WAIT);
    assert_eq!(rows[0], "7 7 app 500 nanoseconds null null [0x10 0x20] null");
    assert_eq!(rows[1], "7 7 app 600 nanoseconds null null [] not_recorded");
    assert!(rows[2].ends_with("depth_limit"), "{rows:?}");
}

#[test]
fn a_wait_in_raw_data_has_its_own_task_length_and_stack() {
    let wait = |low: u64, high: u64, length: u64| {
        let words = [low | high << 32, length, 3, USER, 0x1010, 0x1021, 5];
        // The size before the data takes half a word. The sample's own cgroup follows.
        let halves =
            [60].into_iter().chain(words.into_iter().flat_map(|it| [it as u32, (it >> 32) as u32]));
        let halves: Vec<u64> = halves.chain([0, 6, 0]).map(u64::from).collect();
        halves.chunks(2).map(|it| it[0] | it[1] << 32).collect::<Vec<_>>()
    };
    let mut recording = off_cpu(RAW | CGROUP);
    recording.cgroup(5, "/waiter").cgroup(6, "/other");
    recording.at(SECOND, 0).kernel_sample(1, TEXT, &wait(9, 7, 100));
    recording.at(2 * SECOND, 0).kernel_sample(1, TEXT, &wait(7, 9, 200));
    at_totals(&mut recording, 0).sample(1, 0, 0, &wait(7, 7, 300));
    let shell = recording.shell();
    let expected = [
        "7 9 app 100 nanoseconds 1000000000 0 /waiter [0x10 0x20] null",
        "7 9 app 200 nanoseconds 2000000000 0 /waiter [0x10 0x20] null",
        "7 7 app 300 nanoseconds null null /waiter [0x10 0x20] null",
    ];
    assert_eq!(stacks(&shell, "", &format!("{WAIT},cgroup")), expected);
    assert_eq!(shell.cells("pimport --no-stacks data | pagg -k dso", "dso,period"), ["app 600"]);
    shell.refuses("pimport --off-cpu data > out", 1, "offcpu-time");
}

#[test]
fn a_precise_events_later_chain_invents_no_call() {
    need!(cfg!(target_arch = "x86_64"), "x86-64");
    const PRECISE: u64 = 2 << 15;
    let shell = Shell::new();
    shell.build("cc -nostdlib -static -Wl,-e,main,-Ttext=0x401000 -o skid $F/skid.s");
    let [main, outer, inner, other] = [0, 1, 2, 3].map(|index| 0x40_1000 + 0x100 * index);
    let mut recording =
        Recording::new([Event { fields: CALLCHAIN, flags: PRECISE, ..Event::default() }]);
    // Long after the machine started, so that the program is older than its mapping.
    recording.at(1 << 60, 7).exec("skid").map_file(0x40_0000, 0x2000, &shell.path("skid"));
    // The interrupt comes in the same function, after a return, after a call, and elsewhere.
    for (ip, chain) in [
        (inner + 4, vec![inner + 5, outer + 10, main + 10]),
        (inner + 4, vec![outer + 11, main + 10]),
        (outer + 4, vec![inner + 4, outer + 10, main + 10]),
        (inner + 4, vec![other + 4, outer + 10, main + 10]),
    ] {
        recording.sample(1, ip, 1, &[&[chain.len() as u64 + 1, USER], &chain[..]].concat());
    }
    recording.save(&shell, "data");
    let describe = |row: &Value| {
        let names = row["stack"].as_array().unwrap().iter().rev().map(|it| text(&it["sym"]));
        format!("{} {}", names.collect::<Vec<_>>().join(";"), text(&row["stack_fault"]))
    };
    let stacks: Vec<_> = shell.rows("pimport data | psym").iter().map(describe).collect();
    let whole = "main;outer;inner null";
    assert_eq!(stacks, [whole, whole, "main;outer null", "main;outer;inner skid"]);
}
