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
