//! A source that runs for long forgets the processes that have gone, and nothing else.

use super::recording::*;
use super::*;

const SECOND: u64 = 1_000_000_000;

/// Each second a new program runs and ends. One process sleeps through it all.
fn churn(programs: u64) -> Shell {
    let switches = Event { kind: 1, config: 3, fields: CALLCHAIN, flags: SWITCHES, read_format: 0 };
    let mut recording = Recording::new([switches, Event::default()]);
    recording.at(0, 7).exec("sleeper").map_code(0x1000, 0x1000, "/gone/sleeper");
    recording.sample(1, 0x1010, 1, &[3, -512i64 as u64, 0x1010, 0x1021]).block();
    for pid in 100..100 + programs {
        let path = format!("/gone/{}/{pid}", "long".repeat(100));
        recording
            .at(pid * SECOND, 8)
            .fork(pid)
            .exec(&pid.to_string())
            .map_code(0x1000, 0x1000, &path);
        for offset in 0..8 {
            recording.sample(2, 0x1000 + offset, 1, &[]);
        }
        recording.exit().end_round();
    }
    recording.at((100 + programs) * SECOND, 7).enter().sample(2, 0x1030, 1, &[]).shell()
}

#[test]
fn what_is_forgotten_changes_no_row() {
    let shell = churn(20_000);
    let columns = "--columns time,comm,dso,dso_offset,stack.dso,stack.dso_offset";
    let rows = |import: &str| shell.out(&format!("{import} | pfilter {columns} '' --to jsonl"));
    // Only a pipe can be endless, so nothing is forgotten of a file.
    let (piped, stored) = (rows("cat data | pimport --off-cpu"), rows("pimport --off-cpu data"));
    assert!(piped == stored);
    let last = parse(piped.lines().nth_back(1).unwrap());
    assert_eq!(cells(&last, "event,comm"), ["off-cpu sleeper"]);
    let stack = last[0]["stack"].as_array().unwrap();
    assert_eq!(cells(stack, "dso,dso_offset"), ["sleeper 0x10", "sleeper 0x20"]);
}

#[test]
fn a_recording_that_shrinks_during_its_import_is_not_taken_for_whole() {
    let mut recording = Recording::new([Event::default()]);
    recording.at(0, 7).exec("app");
    (1..200_000).for_each(|time| _ = recording.at(time, 7).sample(1, 0x1000, 1, &[]));
    // Without rounds every record waits, and the full pipe holds pimport among the first.
    let ran = recording.shell().try_run(
        "pimport data | { head -c 100000 > /dev/null; truncate -s 4096 data; cat > /dev/null; }
         exit ${PIPESTATUS[0]}",
    );
    assert!(ran.status == 1 && ran.stderr.contains("partial"), "{ran:?}");
}

#[test]
fn memory_does_not_grow_with_the_processes_that_have_gone() {
    need!(works("/usr/bin/time -f %M true"), "GNU time");
    // Enough to take 500 MB if they are remembered. Full batches alone can take 100.
    let shell = churn(240_000);
    let peak = |feed: &str, file: &str| {
        let import = format!("/usr/bin/time -f %M -o peak pimport --no-stacks --wall {file}");
        shell.out(&format!("{feed} {import} > /dev/null; cat peak")).trim().parse::<u64>().unwrap()
    };
    // A file, of which nothing is forgotten, is the measure. A shorter pipe is none, since the
    // size of its batches depends on the machine's load.
    let (piped, stored) = (peak("cat data |", ""), peak("", "data"));
    assert!(piped < stored / 2, "{piped} KiB from a pipe, and {stored} KiB from a file");
}
