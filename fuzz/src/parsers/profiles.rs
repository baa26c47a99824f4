//! Other tools' profiles, and tables as text.

use std::process::Command;

use anyhow::Result;
use perfpipe_formats::{Ending, Format, Input, Reader, Writer};
use perfpipe_interop::{Export, Foreign, Reading, exporter_named};
use perfpipe_table::Projection;
use perfpipe_table::{RecordBatch, named_columns};

use super::{Parser, file_of, texts};

pub const PERF_SCRIPT: Parser = Parser {
    name: "perf_script",
    read: import,
    seeds: || {
        texts(&[
            "# header\nmy app 1/2 [003] 4.000005: 250 cycles:u:\n\t 1a f(int)+0x4 (inlined)\n  \
             a.c:12\n\t 1a main+0x9 (/bin/app)\n  a.c:3 (inlined)\n\tffffffff81000010 [unknown] \
             ([kernel.kallsyms])\n\napp 2 5.000000001: PERF_RECORD_LOST lost 7\n",
            "app  2 [001] K 1.000000: sched:a: x=1 ffffffff81000010 g (/a) 0x1/0x2/P/-/-/4/\n\
             app  2 1.5: 9 raw 0x1a:            401000 h =>           401000 g (/a (b))\n",
            "app     2            401000 main (/a)\napp     2            401010 f (/a)\n",
        ])
    },
};

pub const FOLDED: Parser = Parser {
    name: "folded",
    read: import,
    seeds: || {
        texts(&[
            "\u{feff}title\napp;main;f_[i];g_[k] 1 2\r\n[truncated];h_[j];[unknown] 3 4\n",
            "# note\na;b 0.25 1e+3\nc 7 8\n",
        ])
    },
};

pub const DTRACE: Parser = Parser {
    name: "dtrace",
    read: import,
    seeds: || {
        texts(&[
            "CPU  ID  FUNCTION:NAME\n  0  1  :tick-1s\n  sh  7\n              unix`f+0x1\n\n              \
                 a`g::h0123456789abcdef\n              0x10\n                2\n\n    3\n",
        ])
    },
};

pub const BPFTRACE: Parser = Parser {
    name: "bpftrace",
    read: import,
    seeds: || texts(&["^C\n@a[sh, \n    f+1\n, \n\t401000 g+2 (/a)\n, 7]: 2\n@[]: 1\n@b: 3\n"]),
};

pub const BCC: Parser = Parser {
    name: "bcc",
    read: import,
    seeds: || {
        texts(&[
            "Tracing off-CPU time (us) of all\n    b'f'\n    --\n    g\n    -  sh (7)\n        2\n",
            "  ffffffff81000010 f\n  g\n    sh [7]\n    2\n",
        ])
    },
};

pub const PMCSTAT: Parser = Parser {
    name: "pmcstat",
    read: import,
    seeds: || texts(&["@ a [3 samples]\n\n100.0%  [3]  f @ /boot/a.ko\n 66.67%  [2]   g+0x1\n"]),
};

pub const CPUPROFILE: Parser = Parser {
    name: "cpuprofile",
    read: import,
    seeds: || {
        texts(&[
            r#"{"nodes":[{"id":1,"callFrame":{"functionName":"f","url":"a.js","lineNumber":1},
                "children":[2]},{"id":2,"parent":1}],"samples":[2,1],"timeDeltas":[5,-1]}"#,
            r#"{"head":{"id":1,"functionName":"","hitCount":1,"children":[{"id":2}]},
                "samples":[2],"timestamps":[1,2]}"#,
        ])
    },
};

pub const SPEEDSCOPE: Parser = Parser {
    name: "speedscope",
    read: import,
    seeds: || {
        texts(&[r#"{"shared":{"frames":[{"name":"f","file":"a","line":1}]},"profiles":[
            {"unit":"none","samples":[[0,0],[]],"weights":[1.5,2]},{"unit":"seconds","endValue":3,
            "events":[{"type":"O","at":1,"frame":0},{"type":"C","at":2,"frame":0}]}]}"#])
    },
};

pub const PPROF: Parser = Parser {
    name: "pprof",
    read: import,
    seeds: || {
        let batch = &batches(ROWS.as_bytes()).unwrap()[0];
        let columns: Vec<String> = named_columns(batch).map(|(name, _)| name.into()).collect();
        let (mut export, mut packed) = (
            Export::new(exporter_named("pprof").unwrap(), &columns, Default::default()).unwrap(),
            Vec::new(),
        );
        export.add(batch).unwrap();
        export.write(&|_, _, _| None, &mut packed).unwrap();
        let plain = Command::new("gzip").arg("-d").stdin(file_of(&packed).0).output().unwrap();
        vec![plain.stdout, packed]
    },
};

pub const TEXT_TABLE: Parser = Parser {
    name: "text_table",
    read: |bytes| {
        // The decoders of Arrow and Parquet do panic, and are caught.
        anyhow::ensure!(!matches!(bytes, [0xff, ..] | [b'A', b'R', b'R', ..] | [b'P', b'A', ..]));
        let mut writer = Writer::new(std::io::sink(), Format::Jsonl);
        batches(bytes)?.iter().try_for_each(|batch| writer.write(batch))?;
        writer.finish(Ending::Complete)
    },
    seeds: || {
        texts(&[
            ROWS,
            "Title\n\nSym;count;ip;stack;own\r\n'=a;1.0;0x1f;\"[{\"\"line\"\":1}]\";2.5\r\n",
            "sym, period, started\na, 3, 2026-01-31T12:00:00Z\n",
            r#"{"branches":[{"from":{"sym":"a"},"to":{"line":1},"cycles":3}],"trace_a":"0x1"}"#,
        ])
    },
};

pub(super) const ROWS: &str = concat!(
    r#"{"event":"cycles","count":1,"period":9,"time":5,"pid":1,"comm":"app","ip":"0x10","#,
    r#""host":"a","share":0.5,"sym":"f","inlined":true,"stack_truncated":true,"stack":[{"#,
    r#""func":"g","inlined":true,"file":"a.c","line":3,"dso_path":"/a","dso_offset":"0x10"},"#,
    r#"{"func":"f","dso":"a","dso_path":"/a","build_id":"abcd","dso_offset":"0x10"}]}"#,
    "\n",
    r#"{"event":"faults","count":2,"period":2,"sym":null,"size":7}"#,
    "\n",
);

pub(super) fn batches(bytes: &[u8]) -> Result<Vec<RecordBatch>> {
    let (_file, path) = file_of(bytes);
    let mut reader = Reader::open(&[Input::Path(path)], Projection::all())?;
    std::iter::from_fn(|| reader.next_batch().transpose()).collect()
}

/// Plainly, and then with the options for folded stacks.
fn import(bytes: &[u8]) -> Result<()> {
    let read = |folded: bool| {
        let reading =
            Reading { stacks: true, two_counts: folded, comm_root: folded, decimal_places: 0 };
        Foreign::open(String::new(), Vec::new(), file_of(bytes).0, reading)?
            .import(reading, |_| Ok(()))
    };
    read(false).and(read(true))
}
