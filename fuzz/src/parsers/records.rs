//! `perf.data`, from its header to rows.

use anyhow::Result;
use perfpipe_formats::{Input, seekable};
use perfpipe_perf::PerfData;
use perfpipe_replay::{Import, WaitMode, optional_columns};

use super::{Parser, file_of, made_by, texts, words};

pub const PERF_DATA: Parser = Parser {
    name: "perf_data",
    read: import,
    seeds: || {
        let recorded = made_by(&[
            "perf record -N -e faults:u -c 9 -d -g --switch-events -o - true > out",
            "perf record -N -e '{faults:u,cs:u}:S' -c 9 -W -o out true",
            "perf record -N -e faults:u -c 19 --call-graph dwarf,256 -o - true > out",
            "perf record -N -e faults:u -c 9 -z -g -o - true > out",
            "perf record -N -e faults:u -c 9 -o - true > out",
        ]);
        [recorded, vec![tracepoint(FORMAT.as_bytes())]].concat()
    },
};

pub const TRACEPOINT_FORMAT: Parser = Parser {
    name: "tracepoint_format",
    read: |format| import(&tracepoint(format)),
    seeds: || texts(&[FORMAT]),
};

pub const SIMPLEPERF: Parser = Parser {
    name: "simpleperf",
    read: |features| import(&with_features(features)),
    seeds: || {
        let file = b"\x27\0\0\0/a\0\x02\0\0\0\0\0\0\0\0\0\0\0\x01\0\0\0\0\0\0\0\0\0\0\0\x20\0\0\0f\0\0\0\0\0\0\0";
        let file2 = b"\x0d\0\0\0\x0a\x02/a\x22\x07\x08\0\x10\x20\x1a\x01f";
        [&file[..], file2, b"event_type_info\0cpu-clock,1,0\0"].map(Vec::from).into()
    },
};

/// A recording in pipe mode with one sample in `/a`, and these bytes as each feature of simpleperf.
fn with_features(bytes: &[u8]) -> Vec<u8> {
    const MMAP: u64 = 1;
    const IN_USER: u64 = 2 << 32;
    const FEATURE: u64 = 80;
    const IP_TID: u64 = 3;
    let bytes = &bytes[..bytes.len().min(60_000)];
    let features = [128, 129, 132].map(|it| record(FEATURE, &[&words(&[it]), bytes].concat()));
    [
        &b"PERFILE2"[..],
        &words(&[16]),
        &record(ATTR, &words(&[1 | 64 << 32, 0, 1, IP_TID, 0, 0, 0, 0])),
        &features.concat(),
        &record(MMAP | IN_USER, &words(&[1 | 1 << 32, 0x1000, 0x1000, 0, 0x612f])),
        &record(SAMPLE | IN_USER, &words(&[0x1010, 1 | 1 << 32])),
    ]
    .concat()
}

const SAMPLE: u64 = 9;
const ATTR: u64 = 64;

fn record(kind: u64, body: &[u8]) -> Vec<u8> {
    [&words(&[kind | (body.len() as u64 + 8) << 48]), body].concat()
}

const FORMAT: &str = "name: sched_switch\nID: 7\nformat:
\tfield:unsigned short common_type;\toffset:0;\tsize:2;\tsigned:0;
\tfield:char prev_comm[16];\toffset:8;\tsize:16;\tsigned:0;
\tfield:pid_t next_pid;\toffset:24;\tsize:4;\tsigned:1;
\tfield:unsigned long prev_state;\toffset:32;\tsize:8;\tsigned:0;
\tfield:__data_loc char[] name;\toffset:4;\tsize:4;\tsigned:0;
\tfield:__rel_loc u16[] ids;\toffset:4;\tsize:4;\tsigned:0;
\tfield:const void * rest[];\toffset:40;\tsize:0;\tsigned:0;

print fmt: \"%s \\\"%*d%%\\\" 0x%lx\", REC->prev_comm, 3, (REC->next_pid), REC->prev_state\n";

fn import(bytes: &[u8]) -> Result<()> {
    let (_file, path) = file_of(bytes);
    let input = Input::Path(path);
    let (head, rest) = input.open(PerfData::HEAD)?;
    anyhow::ensure!(PerfData::is_head(&head));
    let data = PerfData::open(input.path(), head, rest, seekable)?;
    let waiting = [true, false]
        .into_iter()
        .map(|wakers| WaitMode { is_wall: true, wakers })
        .find(|&it| optional_columns(&data, (Some(it), false), true).is_ok());
    let (stacks, columns) = (data.has_stacks(), optional_columns(&data, (waiting, false), true)?);
    Import { stacks, waiting, columns, ..Import::default() }.run(data, |_| Ok(())).map(drop)
}

/// A recording in pipe mode, with one sample of a tracepoint that has this format.
fn tracepoint(format: &[u8]) -> Vec<u8> {
    const TRACING_DATA: u64 = 66;
    const IP_TID_TIME_RAW: u64 = 0x407;
    let attr = words(&[2 | 64 << 32, 7, 1, IP_TID_TIME_RAW, 0, 0, 0, 0, 1]);
    let mut tracing = [
        &b"\x17\x08\x44tracing0.6\0\0\x08\0\x10\0\0"[..],
        b"header_page\0\0\0\0\0\0\0\0\0header_event\0\0\0\0\0\0\0\0\0",
        b"\0\0\0\0\x01\0\0\0sched\0\x01\0\0\0",
        &words(&[format.len() as u64]),
        format,
    ]
    .concat();
    tracing.resize(tracing.len().next_multiple_of(8), 0);
    let raw = [&b"\x3c\0\0\0\x07\0\0\0\x08\0\x04\0"[..], &Vec::from_iter(100..152)].concat();
    [
        &b"PERFILE2"[..],
        &words(&[16]),
        &record(ATTR, &attr),
        &record(TRACING_DATA, &words(&[tracing.len() as u64])),
        &tracing,
        &record(SAMPLE, &[words(&[0x1000, 1 | 1 << 32, 5]), raw].concat()),
    ]
    .concat()
}
