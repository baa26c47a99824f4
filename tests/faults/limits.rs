//! What exceeds a limit is refused under a cap on memory and time, and what is merely large works.

use super::*;

#[track_caller]
fn refuses(shell: &Shell, line: &str, words: &str) {
    // The source of an endless input dies of its closed pipe.
    shell.refuses(&format!("{CAPPED} set +o pipefail; {line} > out"), 1, words);
}

#[test]
fn endless_lines_and_stacks_are_refused() {
    let shell = Shell::new();
    let zeros = "tr '\\0' a < /dev/zero";
    for (source, stage, words) in [
        (format!("echo -n '{{\"sym\":\"'; {zeros}"), "pagg", "line 1: it is longer than the limit"),
        ("echo 'sym,count'; echo -n '\"'; yes".into(), "pagg -k sym", "line 2: it is longer than"),
        ("echo 'sym,count'; tr '\\0' , < /dev/zero".into(), "pagg -k sym", "limit of 256 MiB"),
        (format!("yes 'a;b 1' | head -99; {zeros}"), "pimport", "line 100: it is longer than"),
        ("echo 'a 1 1.000000: 1 c:'; yes $'\\t1 f (/a)'".into(), "pimport", "1048576 frames"),
        ("yes 'a;' | head -2000000 | tr -d '\\n'; echo b 1".into(), "pimport", "1048576 frames"),
        ("yes ''".into(), "pagg", "blank lines"),
        ("cat /dev/zero".into(), "pagg", "not a table"),
        ("cat /dev/zero".into(), "pimport", "not a perf.data"),
    ] {
        refuses(&shell, &format!("{{ {source}; }} 2> /dev/null | {stage}"), words);
    }
}

#[test]
fn text_with_too_many_columns_frames_or_levels_is_refused() {
    let shell = Shell::new();
    let keys = || (0..200_000).map(|index| format!("c{index}"));
    let members = keys().map(|key| format!("\"{key}\":1")).collect::<Vec<_>>();
    let nested = format!("{}{}\n", "{\"stack\":[".repeat(100_000), "]}".repeat(100_000));
    for (text, words) in [
        (
            format!("sym,count,{}\n", keys().take(5000).collect::<Vec<_>>().join(",")),
            "4096 columns",
        ),
        (format!("{{{}}}\n", members.join(",")), "4096 columns"),
        (members.iter().map(|it| format!("{{{it}}}\n")).collect(), "4096 columns"),
        (format!("{{\"stack\":[{{{}}}]}}\n", members.join(",")), "4096 columns"),
        (format!("{{\"stack\":[{}{{}}]}}\n", "{},".repeat(1 << 20)), "1048576 frames"),
        (nested, "a frame cannot have a field `stack`"),
    ] {
        shell.write("in", text);
        refuses(&shell, "pfilter '' in", words);
    }
}

#[test]
fn sizes_that_arrow_and_parquet_files_claim_are_checked_first() {
    need!(has_pyarrow(), PYARROW);
    let shell = Shell::new();
    shell.run("python3 $F/bombs.py");
    for (file, words) in [
        ("zstd.arrow", "limit of 4 GiB"),
        ("lz4.arrow", "damaged"),
        ("body.arrow", "truncated"),
        ("body.feather", "damaged"),
        ("nulls.arrow", "1099511627776 cells"),
        ("wide.arrow", "4096 columns"),
        ("nested.arrow", "48 levels"),
        ("stack.arrow", "1048576 frames"),
        ("zstd.parquet", "limit of 1 GiB"),
        ("snappy.parquet", "truncated or damaged"),
        ("entries.parquet", "truncated or damaged"),
        ("wide.parquet", "4096 columns"),
        ("nested.parquet", "48 levels"),
        ("stack.parquet", "1048576 frames"),
    ] {
        refuses(&shell, &format!("pfilter '' {file}"), words);
    }
}

#[test]
fn a_pprof_profile_that_unpacks_without_end_is_refused() {
    let shell = Shell::new();
    // A field of 2 MiB that pprof does not have, and zeros that are no field. gzip's members can
    // be joined, so neither ends.
    for (start, words) in [(&b"\x7a\x80\x80\x80\x01"[..], "limit of 1 GiB"), (b"", "damaged")] {
        shell.write("fields", [b"\x48\x01", start, &vec![0; 1 << 21]].concat());
        refuses(
            &shell,
            "gzip -f fields; while cat fields.gz; do :; done 2> /dev/null | pimport",
            words,
        );
    }
}

#[test]
fn a_perf_data_that_unpacks_to_gigabytes_is_refused() {
    // One compressed record, whose zstd frame has blocks of 128 KiB of one byte.
    let frame = [&b"\x28\xb5\x2f\xfd\0\x58"[..], &b"\x02\0\x10\x08".repeat(16_000)].concat();
    let size = (frame.len() as u16 + 8).to_le_bytes();
    let shell = Shell::new();
    shell.write("in", [&b"PERFILE2\x10\0\0\0\0\0\0\0\x51\0\0\0\0\0"[..], &size, &frame].concat());
    refuses(&shell, "pimport in", "limit of 4096 times its size");
}

#[test]
fn running_out_of_memory_is_one_line() {
    let names = "echo sym,period; seq -f '%0200.0f,1' inf";
    let line = format!("({names}) 2> /dev/null | (ulimit -v 200000; pagg -k sym)");
    refuses(&Shell::new(), &line, "pagg: out of memory");
}

#[test]
fn long_lines_and_repeated_ones_cost_what_they_hold() {
    let shell = Shell::new();
    // A parser that went back over the line for each colon or parenthesis would take minutes.
    for filler in [":", "f) "] {
        let line = format!("app 1 1.000000: 1 cycles: 401000 {}\n", filler.repeat(1 << 19));
        shell.write("in", format!("{line}{}\n", filler.repeat(1 << 19)));
        let ran = shell.try_run(&format!("{CAPPED} pimport in | pagg -k comm --to csv"));
        assert!(ran.status == 1 && ran.stdout.contains("app,cycles,1,"), "{ran:?}");
    }
    let repeated = "set +o pipefail; yes 'a;b 2' | head -2000000 | pimport -o out; pfold -k '' out";
    assert_eq!(shell.out(&format!("{CAPPED} {repeated}")), "a;b 4000000\n");
}

#[test]
fn a_stack_of_100_000_frames_passes_through_every_stage() {
    let shell = Shell::new();
    let stack = format!("main;{}leaf", "even;odd;".repeat(49_999));
    shell.write("folded", format!("{stack} 7\nmain;other 3\n"));
    // The main thread gets no more stack than the others have.
    let run = |line: &str| shell.out(&format!("{CAPPED} ulimit -s 2048; {line}"));
    run("pimport folded | psym -o in");
    for between in [
        "pfilter --hide nothing --focus main '' in",
        "pfilter '' in --to parquet",
        "pfilter '' in --to jsonl",
        "pfilter '' in --to csv",
        "pagg -g --children -k sym in",
        "prender in --to pprof | pimport | pfilter 'period > 0'",
    ] {
        let folded = run(&format!("{between} | pfold -k '' -e samples"));
        assert!(folded == format!("{stack} 7\nmain;other 3\n"), "{between}");
    }
    for drawing in [
        "pagg -g -k sym in | prender",
        "pagg -g -k sym in | prender -g fractal,caller",
        "pagg -g -k sym in | prender -g folded",
        "pagg -g -k sym --children in | prender",
        "pagg -k sym,caller in | prender",
        "pdiff -g in in | prender --to svg",
        "prender in --to svg",
        "prender in --to html",
        "prender in --to speedscope",
        "prender in --to firefox",
    ] {
        assert!(run(drawing).contains("leaf"), "{drawing}");
    }
}

#[test]
fn a_deep_expression_is_refused_and_a_long_one_works() {
    let shell = Shell::with_rows(&[sample("main", 7, 7)]);
    let filter = "ulimit -s 2048; pfilter \"$(cat expression)\" in";
    for (open, close) in [("(", ")"), ("!", ""), ("not (", ")")] {
        let nested = |depth| format!("{}count == 7{}", open.repeat(depth), close.repeat(depth));
        shell.write("expression", nested(20_000));
        shell.refuses(filter, 2, "nested too deeply");
        shell.write("expression", nested(98));
        assert_eq!(shell.rows(filter).len(), 1);
    }
    shell.write("expression", format!("{}count == 7", "count<1 or ".repeat(10_000)));
    assert_eq!(shell.rows(filter).len(), 1);
}
