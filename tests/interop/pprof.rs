//! pprof profiles, out and in again.

use super::two_threads;
use crate::support::*;

#[test]
fn a_round_trip_keeps_stacks_weights_and_labels() {
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.pb.gz; gunzip < out.pb.gz > plain");
    for value in ["count", "period"] {
        let fold = format!("pfold -e cpu-clock --all -k host,comm,pid,tid --value {value}");
        let expected = shell.out(&format!("{fold} in"));
        assert_eq!(shell.out(&format!("pimport out.pb.gz | {fold}")), expected);
        assert_eq!(shell.out(&format!("cat plain | pimport | {fold}")), expected);
    }
    let rows = shell.rows("pimport out.pb.gz");
    assert!(rows.iter().any(|it| it["sym"] == "work" && it["func"] == "tiny" && it["line"] == 3));
    assert!(rows.iter().any(|it| it["dso_offset"] == "0x1234" && it["stack_truncated"] == true));
}

#[test]
fn frames_without_names_get_them_after_a_round_trip() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::with_split("");
    shell.run("psample -e cpu-clock:u -- ./split | prender --to pprof > raw");
    let table = "pimport raw | psym | pfilter 'event != \"samples\"'";
    shell.shares(table, "sym").assert_split();
}

#[test]
fn go_reads_it() {
    need!(works("go tool -n pprof"), "Go");
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.pprof");
    let pprof = |flags: &str| body(&shell.out(&format!("go tool pprof {flags} out.pprof")));
    let top = pprof("-top -unit ms");
    for line in [
        "Type: cpu-clock",
        "4ms 47.06% 47.06% 4ms 47.06% tiny (inline)",
        "1ms 11.76% 94.12% 1ms 11.76% <\"é\">",
        "0.50ms 5.88% 100% 0.50ms 5.88% [libc.so.6]",
        "0 0% 100% 7ms 82.35% main",
    ] {
        assert!(top.iter().any(|it| it == line), "{line}\n{top:#?}");
    }
    let pool = pprof("-top -sample_index samples -tagfocus 'comm=pool 1'");
    assert!(pool.iter().any(|line| line.contains("accounting for 2, 40.00% of 5")), "{pool:#?}");
}

#[test]
fn damage_gets_one_line() {
    let shell = Shell::with_rows(&two_threads());
    shell.run("prender in -o out.pb.gz; gunzip < out.pb.gz > plain");
    shell.refuses("head -c -20 out.pb.gz | pimport", 1, "truncated or damaged");
    shell.refuses("head -c 45 plain | pimport", 1, "truncated or damaged");
    let plain = std::fs::read(shell.path("plain")).unwrap();
    for place in (0..plain.len()).step_by(7) {
        let mut bytes = plain.clone();
        bytes[place] ^= 0x55;
        shell.write("damaged", bytes);
        let ran = shell.try_run("pimport damaged > table");
        assert!(ran.status <= 1 && !ran.stderr.contains("a fault in perfpipe"), "{place} {ran:?}");
    }
}

#[test]
fn a_terminal_is_refused_before_the_input_is_read() {
    need!(works("script -qec true /dev/null"), "util-linux's script");
    let ran = Shell::new().try_run("script -qec 'prender --to pprof missing' /dev/null");
    assert!(ran.status == 2 && ran.stdout.contains("-o FILE.pb.gz"), "{ran:?}");
}

/// A protobuf field with a number, or with bytes.
fn number(field: u8, value: i64) -> Vec<u8> {
    let (mut bytes, mut rest) = (vec![field << 3], value as u64);
    while rest > 127 {
        bytes.push(rest as u8 | 128);
        rest >>= 7;
    }
    bytes.push(rest as u8);
    bytes
}

fn message(field: u8, parts: &[Vec<u8>]) -> Vec<u8> {
    let body = parts.concat();
    [vec![field << 3 | 2, body.len().try_into().unwrap()], body].concat()
}

/// A profile with these types and units, and a sample in a function of its own for each list of
/// values. Each has the label `shard`, which is 0 and has a unit.
fn profile(types: &[(&str, &str)], samples: &[&[i64]]) -> Vec<u8> {
    let mut strings = vec![String::new(), "shard".to_owned()];
    let mut intern = |text: &str| {
        strings.push(text.to_owned());
        strings.len() as i64 - 1
    };
    let mut parts = Vec::new();
    for (kind, unit) in types {
        parts.push(message(1, &[number(1, intern(kind)), number(2, intern(unit))]));
    }
    for (id, values) in (1..).zip(samples) {
        let values = values.iter().flat_map(|&value| number(2, value)).collect();
        parts.push(message(2, &[number(1, id), values, message(3, &[number(1, 1), number(4, 1)])]));
        parts.push(message(4, &[number(1, id), message(4, &[number(1, id)])]));
        parts.push(message(5, &[number(1, id), number(2, intern(&format!("f{id}")))]));
    }
    parts.extend(strings.into_iter().map(|text| message(6, &[text.into_bytes()])));
    parts.concat()
}

#[test]
fn units_counts_signs_and_labels_are_read_as_pprof_reads_them() {
    let shell = Shell::new();
    let import = |types: &[(&str, &str)], samples: &[&[i64]], columns: &str| {
        shell.write("in.pb", profile(types, samples));
        shell.cells(
            "gzip < in.pb | pimport | pfilter 'event != \"samples\"' | pagg -k sym,shard",
            columns,
        )
    };
    for (unit, expected) in [
        ("microseconds", "2000"),
        ("ms", "2000000"),
        ("seconds", "2000000000"),
        ("kilobytes", "2048"),
    ] {
        assert_eq!(import(&[("wall", unit)], &[&[2]], "period"), [expected]);
    }
    let types = [("samples", "count"), ("cpu", "nanoseconds")];
    assert_eq!(import(&types, &[&[7, 70]], "count,period,shard"), ["7 70 0"]);
    assert_eq!(import(&types[1..], &[&[30], &[-10]], "sym,overhead"), ["f1 75.0", "f2 -25.0"]);
    shell.refuses("gzip < in.pb | pimport | prender --to svg", 1, "negative");
}

#[test]
fn units_come_in_and_go_out_for_any_event_name() {
    let shell = Shell::new();
    let types = [("gc", "ms"), ("heap", "kB"), ("locks", "count"), ("wall", "ticks"), ("cpu", "")];
    shell.write("in.pb", profile(&types, &[&[2, 3, 4, 5, 6]]));
    let expected = [
        "gc 2000000 nanoseconds",
        "heap 3072 bytes",
        "locks 4 null",
        "wall_ticks 5 null",
        "cpu 6 nanoseconds",
    ];
    assert_eq!(shell.cells("pimport in.pb", "event,period,unit"), expected);
    shell.run("pimport in.pb | prender -o out.pb.gz");
    assert_eq!(shell.cells("pimport out.pb.gz", "event,period,unit"), expected);
    let speedscope = &parse(&shell.out("pimport in.pb | prender --to speedscope"))[0];
    let units = cells(speedscope["profiles"].as_array().unwrap(), "unit");
    assert_eq!(units, ["nanoseconds", "bytes", "none", "none", "nanoseconds"]);

    need!(works("go tool -n pprof"), "Go");
    let raw = shell.out("go tool pprof -raw out.pb.gz");
    let types = "gc/nanoseconds heap/bytes locks/count wall_ticks/count cpu/nanoseconds";
    assert!(raw.contains(types), "{raw}");
}

#[test]
fn the_column_decides_the_unit_and_only_without_it_the_event_does() {
    let shell = Shell::new();
    shell.write("bare", "event,sym,period,size\ncpu-clock,f,5,7\n");
    shell.write("timed", "event,sym,period,heat,unit\ncpu-clock,f,5,7,nanoseconds\n");
    let unit = |table: &str| {
        let file = &parse(&shell.out(&format!("{table} | prender --to speedscope")))[0];
        text(&file["profiles"][0]["unit"])
    };
    assert_eq!(unit("cat bare"), "nanoseconds");
    assert_eq!(unit("pagg -k sym timed"), "nanoseconds");
    assert_eq!(unit("pagg -k sym --weigh-by heat timed"), "none");
}

#[test]
fn a_label_called_unit_gets_a_prefix_and_unit_stays_the_last_column() {
    let shell = Shell::new();
    let mut bytes = profile(&[("gc", "ns")], &[&[2]]);
    let key = bytes.windows(7).position(|it| it == b"\x32\x05shard").unwrap();
    bytes.splice(key..key + 7, *b"\x32\x04unit");
    shell.write("in.pb", bytes);
    assert_eq!(shell.cells("pimport in.pb", "label_unit,unit"), ["0 nanoseconds"]);

    shell.write("folded", "a;b 1\n");
    shell.write("script", "app 7 1.000000: 5 cpu-clock: 401000 f (/app)\n");
    for inputs in ["in.pb", "folded", "script", "folded in.pb script"] {
        let csv = shell.out(&format!("pimport {inputs} --to csv"));
        assert!(csv.lines().next().unwrap().ends_with(",unit"), "{csv}");
    }
    let units = shell.cells("pimport folded in.pb script", "unit");
    assert_eq!(units, ["null", "nanoseconds", "nanoseconds"]);
}

#[test]
fn types_have_one_order_and_keep_their_default() {
    need!(works("go tool -n pprof"), "Go");
    let shell = Shell::new();
    shell.run(
        r"printf 'event,period,sym\na,100,f\nb,300,f\n' | prender -o before.pb.gz
          printf 'event,period,sym\nb,300,f\na,150,f\n' | prender -o after.pb.gz
          go tool pprof -proto -sample_index=a before.pb.gz | gunzip > plain",
    );
    let difference =
        shell.out("go tool pprof -top -sample_index=a -diff_base before.pb.gz after.pb.gz");
    assert!(body(&difference).last().unwrap().starts_with("50 "), "{difference}");
    // Field 14 names string 1, the first type.
    shell.run(r"(cat plain; printf '\x70\x01') | pimport | prender -o again.pb.gz");
    assert!(shell.out("go tool pprof -top again.pb.gz").contains("Type: a\n"));
}
