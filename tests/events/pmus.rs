//! PMUs' terms and hybrid CPUs, on a sysfs that the test builds.

use std::fs;

use serde_json::json;

use super::oracle::{ORACLE, assert_agreement, has_oracle};
use super::*;

const FILES: &[(&str, &str)] = &[
    ("format/event", "config:0-7,32-35"),
    ("format/umask", "config:8-15"),
    ("format/edge", "config:18"),
    ("format/inv", "config:23"),
    ("format/cmask", "config:24-31"),
    ("format/ldlat", "config1:0-15"),
    ("format/wide", "config2:0-63"),
    ("events/cpu-cycles", "event=0x3c"),
    ("events/mem-loads", "event=0xcd,umask=0x1,ldlat=3"),
    ("events/needs-mask", "event=0x3d,umask=?"),
    ("events/slow", "event=0x3e,period=1000"),
    ("events/slow.unit", "things"),
    // On a PMU of type 1 these are the software events.
    ("events/ticks", "event=0"),
    ("events/misses", "event=2"),
];

/// With the folders `plain` and `hybrid`, and `soft`: a hybrid whose events can be opened.
pub fn with_sysfs() -> Shell {
    let shell = Shell::new();
    for (tree, pmu, kind, cpus) in [
        ("plain", "cpu", "4", None),
        ("hybrid", "cpu_core", "4", Some("0")),
        ("hybrid", "cpu_atom", "8", Some("1")),
        ("soft", "cpu_core", "1", Some("0")),
        ("soft", "cpu_atom", "1", Some("1")),
    ] {
        let folder = shell.path(&format!("{tree}/bus/event_source/devices/{pmu}"));
        let own = [("type", kind)].into_iter().chain(cpus.map(|cpus| ("cpus", cpus)));
        for (name, text) in own.chain(FILES.iter().copied()) {
            fs::create_dir_all(folder.join(name).parent().unwrap()).unwrap();
            fs::write(folder.join(name), format!("{text}\n")).unwrap();
        }
        // perf looks for these too.
        shell.run(&format!(
            "mkdir -p {tree}/devices/system/cpu; cd {tree}/devices; ln -s {} .
             cat /sys/devices/system/cpu/online | tee system/cpu/{{online,present,possible}}",
            folder.display()
        ));
    }
    shell
}

#[test]
fn terms_agree_with_perf() {
    need!(has_oracle(), ORACLE);
    let table = [
        "-e cpu/event=0xd1,umask=0x20/",
        "-e cpu/event=0x1a8,umask=1,inv,cmask=2,edge=0/k",
        "-e cpu/event=010,wide=0xffffffffffffffff/",
        "-e 'cpu/event=1, umask=2/upp'",
        "-e cpu/config=5,config1=6,config2=7/",
        "-e cpu/umask=2,config=5/",
        "-e cpu/r1a8/",
        "-e cpu//",
        "-e cpu/cpu-cycles/",
        "-e cpu/MEM-LOADS,ldlat=31/P",
        "-e mem-loads:p -d",
        "-e mem-loads/period=9/u",
        "-e cpu/needs-mask,umask=3/",
        "-e cpu/slow/",
        "-e cpu/slow/ -c 5",
        "-e cpu/slow,freq=7,name=other/",
    ];
    assert_agreement(&with_sysfs(), &table, |line| format!("SYSFS_PATH=$PWD/plain {line}"));
}

#[test]
fn hybrid_events_agree_with_perf() {
    need!(has_oracle() && cfg!(target_arch = "x86_64") && works("taskset -c 1 true"), ORACLE);
    let table = [
        "-e cpu_core/cycles/",
        "-e cpu_atom/cycles/u",
        "-e cpu_atom/event=3,umask=1/",
        "-e cpu_core/r1a8/",
        "-e cpu_atom/mem-loads/pp",
    ];
    assert_agreement(&with_sysfs(), &table, |line| format!("SYSFS_PATH=$PWD/hybrid {line}"));
}

#[test]
fn a_written_term_replaces_that_of_a_named_event() {
    let line = "SYSFS_PATH=plain psample --dry-run -e cpu/ldlat=8,mem-loads/";
    assert_eq!(parse(&with_sysfs().out(line))[0]["config1"], 8);
}

#[test]
fn a_mistake_in_terms_is_named() {
    let shell = with_sysfs();
    for (event, status, words) in [
        ("cpu/umsak=1/", 2, "did you mean `umask`?"),
        ("cpu/mem-load/", 2, "did you mean `mem-loads`?"),
        ("mem-laods", 2, "did you mean `mem-loads`?"),
        ("cpu/umask=256/", 2, "has 8 bits"),
        ("cpu/event=zebra/", 2, "takes a number"),
        ("cpu/needs-mask/", 2, "needs `umask=VALUE`"),
        ("cpu/slow,mem-loads/", 2, "second event"),
        ("cpu/slow.unit/", 2, "no term or event"),
        ("gpu/event=1/", 1, "no PMU `gpu`; did you mean `cpu`?"),
    ] {
        shell.refuses(&format!("SYSFS_PATH=plain psample --dry-run -e {event}"), status, words);
    }
}

#[test]
fn a_generic_event_is_planned_on_every_core_type() {
    let shell = with_sysfs();
    let planned = |event: &str| {
        let rows = parse(&shell.out(&format!("SYSFS_PATH=hybrid psample --dry-run -e '{event}'")));
        let fields = |row: &Value| json!([row["event"], row["pmu"], row["type"], row["config"]]);
        rows.iter().map(fields).collect::<Vec<_>>()
    };
    let (atom, core) = (8u64 << 32, 4u64 << 32);
    for (event, on_atom, on_core) in [
        ("instructions:u", (0, atom | 1), (0, core | 1)),
        ("LLC-load-misses", (3, atom | 0x10002), (3, core | 0x10002)),
        ("r1a8", (8, 0x1a8), (4, 0x1a8)),
        ("mem-loads", (8, 0x1cd), (4, 0x1cd)),
        ("cpu/event=7/", (8, 7), (4, 7)),
    ] {
        let row = |pmu: &str, (kind, config): (u32, u64)| json!([event, pmu, kind, config]);
        assert_eq!(planned(event), [row("cpu_atom", on_atom), row("cpu_core", on_core)]);
    }
    assert_eq!(planned("cs"), [json!(["cs", null, 1, 3])]);
    let group = [
        json!(["cycles", "cpu_atom", 0, atom]),
        json!(["cs", "cpu_atom", 1, 3]),
        json!(["cycles", "cpu_core", 0, core]),
        json!(["cs", "cpu_core", 1, 3]),
    ];
    assert_eq!(planned("{cycles,cs}:S"), group);
}

#[test]
fn core_types_give_one_event_with_a_pmu_column() {
    need!(can_sample() && has_two_cpus(), "two CPUs to sample");
    let (shell, program) = (with_sysfs(), happenings());
    let pages = format!("{} pages", program.path("happenings").display());
    let sample = |flags: &str| {
        shell.rows(&format!(
            "SYSFS_PATH=soft psample -d -c 1 {flags} -- sh -c 'taskset -c 0 {pages};
             taskset -c 1 {pages}; taskset -c 1 {pages}' | psym | pfilter 'sym == \"touch_pages\"' |
             pagg -k pmu,cpu"
        ))
    };
    let rows = sample("-e misses:u");
    let count = |rows: &[Value], pmu, cpu| total(rows, "count", &[("pmu", pmu), ("cpu", cpu)]);
    assert!(rows.len() == 2 && rows.iter().all(|row| row["event"] == "misses:u"), "{rows:?}");
    assert_eq!((count(&rows, "cpu_core", "0"), count(&rows, "cpu_atom", "1")), (2048, 4096));
    let rows = sample("-e cpu_core/misses/u");
    assert_eq!((count(&rows, "cpu_core", "0"), sum(&rows, "count")), (2048, 2048));

    let absent = shell.path("soft/bus/event_source/devices/cpu_atom/events/ticks");
    fs::write(absent, "event=99").unwrap();
    let ran = shell.run("SYSFS_PATH=soft psample -e ticks:u -- true > out");
    assert!(ran.stderr.contains("ticks:u cannot be sampled on cpu_atom"), "{ran:?}");
    shell.refuses("SYSFS_PATH=soft psample -e ticks:u -C 1 -p $$ > out; exit", 1, "no counter");

    let elsewhere = "SYSFS_PATH=soft psample -e cpu_core/ticks/u -C 1 -p $$ > out; exit";
    shell.refuses(elsewhere, 1, "none of the chosen CPUs");
    assert!(shell.out("SYSFS_PATH=soft psample --list pmu").contains("cpu_core/ticks/ "));
    assert!(!shell.out("SYSFS_PATH=soft psample --list ticks").contains("cpu_atom"));
}
