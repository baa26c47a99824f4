//! What people type on a command line.

use std::sync::LazyLock;

use perfpipe_analysis::{Expression, Filter, Filtering};
use perfpipe_counters::{CallGraph, Catalog, parse_cpus};
use perfpipe_table::{RecordBatch, named_columns};

use super::profiles::{ROWS, batches};
use super::{Parser, texts};

pub const EXPRESSION: Parser = Parser {
    name: "expression",
    read: |bytes| {
        static BATCH: LazyLock<RecordBatch> =
            LazyLock::new(|| batches(ROWS.as_bytes()).unwrap().remove(0));
        let columns: Vec<String> = named_columns(&BATCH).map(|(name, _)| name.into()).collect();
        let filter = || {
            let (test, value) =
                str::from_utf8(bytes).map(|it| it.split_once(';').unwrap_or((it, "1")))?;
            let (expression, added) = (
                Expression::parse(test)?,
                vec![("new".to_owned(), Expression::parse_value(value)?)],
            );
            let filtering =
                Filtering { expression, added, patterns: Default::default(), columns: None };
            let mut filter = Filter::new(filtering, &columns)?;
            filter.add(&BATCH)?;
            filter.finish(|_| Ok(()))
        };
        // The message cuts the expression at the fault.
        filter().inspect_err(|error| assert!(!error.to_string().is_empty()))
    },
    seeds: || {
        texts(&[
            r#"comm == "a\"é" and (sym ~ '^f\d*' or not time > 2.5µs) && `share` <= -1e3"#,
            "pid not in (1, 0x1f, 1_000) || !inlined or sym is not null or caller != host",
            r#"(time + 1) * 2 > pid / 3;if(pid > 1, extract(sym, "(f).*"), concat(lower(comm), 1))"#,
        ])
    },
};

pub const EVENT: Parser = Parser {
    name: "event",
    read: |bytes| {
        let text = str::from_utf8(bytes)?;
        let _ = (parse_cpus(text), text.parse::<CallGraph>());
        Catalog::default().parse(text).map(drop)
    },
    seeds: || {
        texts(&[
            "cycles:ppu,{instructions,branch-misses}:k,r1a2,L1-dcache-load-misses",
            "cpu-clock/period=1000,name=tick/u,software/config=0x2,freq=99/,mem:0x1000/8:rw",
        ])
    },
};
