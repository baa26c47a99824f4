//! The fuzz targets, on their seeds with a few random changes each.

#[path = "../../fuzz/src/parsers/mod.rs"]
mod targets;

use std::panic::catch_unwind;

use self::targets::*;
use super::*;

fn change(bytes: &mut Vec<u8>, random: &mut Random) {
    const EXTREMES: [&[u8]; 6] = [
        &[0; 8],
        &[0xff; 8],
        &[0xff, 0xff, 0xff, 0x7f],
        b"99999999999999999999",
        b"\n",
        b"\xc3\xa9",
    ];
    let (at, from) = (random.below(bytes.len()), random.below(bytes.len()));
    let end = |start: usize, length: usize| bytes.len().min(start + length);
    let (extreme, length) = (EXTREMES[random.below(EXTREMES.len())], 1 + random.below(16));
    let (range, new) = match random.below(12) {
        0 => (at..bytes.len(), Vec::new()),
        1 => (at..end(at, length), Vec::new()),
        2 => (at..at, bytes[from..end(from, length)].to_vec()),
        3..6 => (at..end(at, extreme.len()), extreme.to_vec()),
        6..8 => (at..end(at, length), bytes[from..end(from, length)].to_vec()),
        _ => (at..end(at, 1), vec![bytes.get(at).unwrap_or(&0) ^ (1 << random.below(8))]),
    };
    bytes.splice(range, new);
}

fn survives(parser: &Parser, rounds: usize) {
    let (seeds, mut random, mut accepted) = ((parser.seeds)(), Random(7), 0);
    seeds.iter().for_each(|seed| (parser.read)(seed).unwrap());
    let factor = std::env::var("PERFPIPE_FUZZ_FACTOR").map_or(1, |it| it.parse().unwrap());
    for round in 0..rounds * factor {
        let mut bytes = seeds[round % seeds.len()].clone();
        (0..=random.below(4)).for_each(|_| change(&mut bytes, &mut random));
        let Ok(result) = catch_unwind(|| (parser.read)(&bytes)) else {
            let kept = format!("{}/{}-{round}", env!("CARGO_TARGET_TMPDIR"), parser.name);
            std::fs::write(&kept, bytes).unwrap();
            panic!("the input is in {kept}");
        };
        accepted += usize::from(result.is_ok());
    }
    assert!(accepted > 0, "no changed input got through the parser");
}

#[test]
fn perf_records() {
    let servers = std::env::var_os("DEBUGINFOD_URLS").unwrap_or_default();
    need!(servers.is_empty(), "no DEBUGINFOD_URLS, which would be asked for random build ids");
    survives(&PERF_DATA, 1500);
    survives(&TRACEPOINT_FORMAT, 2000);
    survives(&SIMPLEPERF, 500);
}

#[test]
fn other_tools_profiles_and_text_tables() {
    for parser in [
        PERF_SCRIPT,
        FOLDED,
        PPROF,
        TEXT_TABLE,
        DTRACE,
        BPFTRACE,
        BCC,
        PMCSTAT,
        CPUPROFILE,
        SPEEDSCOPE,
    ] {
        survives(&parser, 2000);
    }
}

#[test]
fn objects_perf_maps_and_jitdumps() {
    survives(&ELF, 1000);
    survives(&PERF_MAP, 3000);
    survives(&JITDUMP, 3000);
}

#[test]
fn expressions_and_events() {
    survives(&EXPRESSION, 3000);
    survives(&EVENT, 500);
}

#[test]
fn flow_graphs() {
    survives(&FLOW_GRAPH, 3000);
}
