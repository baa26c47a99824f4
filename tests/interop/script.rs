//! The text of `perf script`.

use serde_json::{Value, json};

use crate::support::*;

const TEXT: &str = "\
pool [2] 17  41/42  [003] 9.000100:     250000 cpu-clock:u:
\tffffffffc0001000 rx+0x10 (/lib/modules/6.1/net-card.ko.xz)
\t            1139 tiny+0x9
  a.h:3 (inlined)
\t            1139 ns::f(int (*)(), char) const+0x9 (/opt/my (old) app/run)
  a.cc:12
\t    7f0000001000 JS:*go (a b.js) (/tmp/perf-41.map)
  perf-41.map[7f0000001000]
\t               0 [unknown] ([unknown])

dd  43/43  [000] 9.000200: PERF_RECORD_LOST lost 5
dd  43/43  [000] 9.000300: sched:sched_wakeup: comm=a b pid=1 ffffffff81000010 wake ([kernel.kallsyms])";

fn cells(row: &Value, columns: &str) -> String {
    columns.split(',').map(|column| text(&row[column])).collect::<Vec<_>>().join("|")
}

#[test]
fn every_field_finds_its_column() {
    let shell = Shell::new();
    shell.write("in", TEXT);
    let rows = shell.rows("pimport in | psym");
    let samples =
        rows.iter().map(|it| cells(it, "comm,pid,tid,cpu,time,event,count,period,lost,ip,trace"));
    assert_eq!(
        samples.collect::<Vec<_>>(),
        [
            "pool [2] 17|41|42|3|0|cpu-clock:u|1|250000|0|0xffffffffc0001000|null",
            "dd|43|43|0|100000|cpu-clock:u|0|0|5|null|null",
            "dd|43|43|0|200000|sched:sched_wakeup|1|1|0|0xffffffff81000010|comm=a b pid=1",
        ]
    );
    let frames = rows[0]["stack"].as_array().unwrap().iter();
    assert_eq!(
        frames
            .map(|it| cells(it, "mode,dso,sym,sym_offset,func,inlined,file,line"))
            .collect::<Vec<_>>(),
        [
            "kernel|[net_card]|rx|0x10|rx|false|null|null",
            "user|run|ns::f(int (*)(), char) const|0x9|tiny|true|a.h|3",
            "user|run|ns::f(int (*)(), char) const|0x9|ns::f(int (*)(), char) const|false|a.cc|12",
            "user|[JIT] tid 41|JS:*go (a b.js)|null|JS:*go (a b.js)|false|null|null",
            "null|null|null|null|null|false|null|null",
        ]
    );
    let flat = &shell.rows("pimport --no-stacks in")[0];
    assert_eq!((flat.get("stack"), &flat["sym"]), (None, &json!("rx")));
}

#[test]
fn lines_that_cannot_be_read_are_reported_by_number() {
    let shell = Shell::new();
    let sample = "app 7 1.000000: cycles:\n\t1 leaf (/a)\n\t2 main (/a)\n\n";
    shell.write("in", format!("{sample}Warning:\n{sample}"));
    shell.refuses("pimport in > table", 1, "line 5 (`Warning:`) is not a sample or a frame");
    assert_eq!(shell.try_run("pfold table").stdout, "app;main;leaf 2\n");
    shell.write("in", &sample[..sample.len() - 9]);
    shell.refuses("pimport in > table", 1, "line 3");
    shell.refuses("printf 'Dear reader,\nhello: world\n' | pimport", 1, "not a perf.data file");
}

#[test]
fn a_last_line_that_lost_its_event_was_cut() {
    let shell = Shell::new();
    shell.write("in", "app 12 1.000000: 250000 cycles: 1234 f (/a)\napp 12 1.000250: 25");
    shell.refuses("pimport in > out", 1, "line 2");
}

#[test]
fn perfs_own_text_gives_the_stacks_of_its_recording_with_any_fields() {
    need!(has_perf(), PERF);
    let shell = Shell::with_split("-fno-omit-frame-pointer");
    shell.run("perf record -q -F 300 --sample-cpu -e cpu-clock:u -g -o data ./split");
    let leaves = |line: &str| {
        let rows = shell.rows(&format!("{line} | pagg -k sym"));
        let own = rows.iter().filter(|row| text(&row["sym"]).ends_with("_leaf"));
        let mut own: Vec<String> = own.map(|row| cells(row, "sym,count")).collect();
        own.sort();
        own
    };
    let expected = leaves("pimport data | psym");
    assert_eq!(expected.len(), 3);
    for fields in [
        "--header --ns --show-task-events --show-mmap-events",
        "-F +pid,+misc,+srcline",
        "-F -time",
        "-F -event",
        "-F -dso,-symoff",
        "-F comm,ip,sym",
        "-F period,event,ip,sym,dso",
        "-F ip,sym",
    ] {
        for chains in ["", "-G"] {
            let line = format!("perf script -i data {chains} {fields} | pimport");
            assert_eq!(leaves(&line), expected, "{line}");
        }
    }
    shell.stacks("perf script -i data | pimport").assert_has("main;", 95.0);
}

/// Each field that perf prints for a recording of software events, besides those of its default.
const FIELDS: &str = "pid addr srcline iregs uregs flags data_src weight callindent insn insnlen \
                      synth phys_addr misc srccode ipc tod data_page_size code_page_size ins_lat";
const LAYOUTS: &str = "-L --ns --reltime --deltatime --full-source-path --show-kernel-path -v \
                       --show-cgroup-events --show-lost-events --show-mmap-events \
                       --show-namespace-events --show-round-events --show-switch-events";

#[test]
fn no_field_or_layout_changes_what_the_samples_are() {
    need!(cfg!(target_arch = "x86_64") && is_root() && has_perf(), "root, and perf on x86-64");
    let shell = Shell::with_split("-fno-omit-frame-pointer");
    // With --show-round-events perf does not sort, so all records must be of one CPU.
    let record = "taskset -c 0 perf record -q -N -k mono -d -W --phys-data --data-page-size --code-page-size \
                  --sample-cpu -Iax --user-regs=sp --namespaces --all-cgroups --switch-events \
                  -e cpu-clock/freq=300/u -e page-faults/period=9/u -o data";
    for chains in ["", "-g"] {
        shell.run(&format!("{record} {chains} ./split 3"));
        let read = |flags: &str, keys: &str| {
            let script = format!("perf script -i data --no-inline {flags} 2> /dev/null");
            let ran = shell.run(&format!("{script} | pimport | pagg -k {keys} --to csv"));
            assert_eq!(ran.stderr, "", "{chains} {flags}");
            ran.stdout
        };
        let fields: Vec<String> = FIELDS.split_whitespace().map(|it| format!("-F +{it}")).collect();
        let all = format!("-F +{}", FIELDS.split_whitespace().collect::<Vec<_>>().join(",+"));
        let keys = "comm,tid,cpu,ip,dso,sym,caller";
        let keys = if chains.is_empty() { keys.trim_end_matches(",caller") } else { keys };
        let expected = read("", keys);
        assert!(expected.contains("shared_leaf") && expected.contains("page-faults"));
        for flags in
            fields.iter().chain([&all]).map(String::as_str).chain(LAYOUTS.split_whitespace())
        {
            assert_eq!(read(flags, keys), expected, "{chains} {flags}");
        }
        for (base, keys) in
            [("+srcline", "sym,srcline"), ("-dso,-symoff", "sym"), ("-time", "tid,sym")]
        {
            let expected = read(&format!("-F {base}"), keys);
            for last in
                ["uregs", "insn", "phys_addr", "code_page_size", "phys_addr,+data_page_size"]
            {
                let flags = format!("-F {base},+{last}");
                assert_eq!(read(&flags, keys), expected, "{chains} {flags}");
            }
        }
    }
}

#[test]
fn a_clone_that_perf_marks_as_inlined_is_a_real_function() {
    let shell = Shell::new();
    let frames = ["1200 tiny+0x4 (inlined)", "1200 scale+0x4 (inlined)", "1100 main+0x9 (/app)"];
    shell.write("in", format!("app 7 1.000000: 5 cycles:\n\t{}\n\n", frames.join("\n\t")));
    let rows = shell.rows("pimport in | pagg -k func,sym,caller");
    assert_eq!(cells(&rows[0], "func,sym,caller"), "tiny|scale|main");
}

#[test]
fn only_the_printed_periods_of_a_clock_are_nanoseconds() {
    let shell = Shell::new();
    for (fields, unit) in [
        ("250000 cpu-clock:u", "nanoseconds"),
        ("250000 task-clock/period=250000/", "nanoseconds"),
        ("cpu-clock", "null"),
        ("250000 cycles", "null"),
        ("250000 delay:start", "null"),
    ] {
        shell.write("in", format!("app 7 1.000000: {fields}: 401000 f (/app)\n"));
        assert_eq!(shell.cells("pimport in", "unit"), [unit], "{fields}");
    }
}
