//! Trees, chains and callers, from tables whose figures are known.

use serde_json::json;

use crate::support::*;

fn worked_example() -> Shell {
    let stacks = [
        ("main rec rec rec rec leaf", 280),
        ("main a leaf", 144),
        ("main last die", 141),
        ("main b leaf", 73),
        ("main a", 73),
        ("loader", 1),
    ];
    Shell::with_rows(&stacks.map(|(stack, count)| sample(stack, count, count * 500_000)))
}

/// The lines under the row of `sym`, without the bars.
fn chains(shell: &Shell, flags: &str, spec: &str, sym: &str) -> Vec<String> {
    let report =
        shell.out(&format!("pagg -k sym -g {flags} in | prender -F overhead,sym,count -g {spec}"));
    let is_row = |line: &&str| line.starts_with("  ") && line[..10].ends_with('%');
    let lines = report.lines().filter(|line| line.len() > 10 || !line.starts_with(' '));
    let rest =
        lines.skip_while(|line| !is_row(line) || !line.contains(&format!("%  {sym} "))).skip(1);
    body(&rest.take_while(|line| !is_row(line)).collect::<Vec<_>>().join("\n").replace('|', ""))
}

#[test]
fn values_show_alone_or_together() {
    let shell = Shell::with_rows(&[
        sample("start_secondary cpu_startup_entry intel_idle", 57, 9_334_403),
        sample("start_kernel rest_init cpu_startup_entry intel_idle", 23, 3_684_302),
        sample("other", 120, 19_584_000),
    ]);
    let expected = "\
    39.93%  intel_idle
            |
            ---intel_idle
               cpu_startup_entry
               |
               |--28.63%-- start_secondary
               |
                --11.30%-- rest_init
                           start_kernel
";
    let report = shell.out("pagg -k sym -g in | prender");
    assert!(report.contains(expected), "{report}");
    for (spec, first, second) in [
        ("period", "9334403", "3684302"),
        ("count,graph", "57", "23"),
        ("percent,callee,count", "28.63% 57", "11.30% 23"),
    ] {
        let branches = [format!("--{first}-- start_secondary"), format!("--{second}-- rest_init")];
        assert_eq!(chains(&shell, "", spec, "intel_idle")[2..4], branches);
    }
}

#[test]
fn children_count_recursion_once() {
    let report = worked_example().out("pagg -k sym --children in | prender");
    let expected = [
        "99.86% 0.00% main",
        "69.80% 69.80% leaf",
        "39.33% 0.00% rec",
        "30.48% 10.25% a",
        "19.80% 19.80% die",
        "19.80% 0.00% last",
        "10.25% 0.00% b",
        "0.14% 0.14% loader",
    ];
    assert_eq!(body(&report), expected);
    assert_eq!(worked_example().out("pagg -k sym --children -g in | prender -g none"), report);
}

#[test]
fn each_shape_has_perfs_figures() {
    let shell = worked_example();
    let branches = |spec| -> Vec<String> {
        chains(&shell, "", spec, "leaf").into_iter().filter(|line| line.contains('%')).collect()
    };
    assert_eq!(branches("graph,15"), ["--39.33%-- rec", "--20.22%-- a"]);
    assert_eq!(branches("0.5,1"), ["--39.33%-- rec"]);
    assert_eq!(branches("20,fractal"), ["--56.34%-- rec", "--28.97%-- a", "--14.69%-- [...]"]);
    assert_eq!(
        branches("folded,15,caller"),
        ["39.33% main;rec;rec;rec;rec;leaf", "20.22% main;a;leaf"]
    );
    assert_eq!(chains(&shell, "", "flat,0,1", "a"), ["10.25%", "a", "main"]);
    assert_eq!(chains(&shell, "", "graph", "loader"), [""; 0]);
}

#[test]
fn callers_and_callees_never_mix() {
    let shell = worked_example();
    assert_eq!(chains(&shell, "--children", "graph", "a"), ["---a", "--20.22%-- leaf"]);
    assert_eq!(chains(&shell, "--children", "callee", "a"), ["---a", "main"]);
    assert_eq!(chains(&shell, "", "caller", "a"), ["---main", "a"]);
}

#[test]
fn frames_part_by_address_or_line_and_callers_are_real_functions() {
    let frame = |sym, func, offset, line| json!({"dso": "app", "sym": sym, "func": func, "inlined": sym != func, "sym_offset": offset, "file": "/x.c", "line": line});
    let row = |offset, line, period| {
        let stack = [
            frame("leaf", "tiny", "0x0", 1),
            frame("leaf", "leaf", "0x0", 2),
            frame("main", "helper", offset, 3),
            frame("main", "main", offset, line),
        ];
        json!({"period": period, "dso": "app", "sym": "leaf", "stack": stack})
    };
    let shell = Shell::with_rows(&[row("0x10", 7, 5), row("0x20", 7, 3), row("0x30", 8, 2)]);
    let ends = |key| -> Vec<String> {
        let lines = chains(&shell, "", &format!("folded,period,caller,{key}"), "leaf");
        lines.iter().map(|line| line.split(';').next().unwrap().to_owned()).collect()
    };
    assert_eq!(
        chains(&shell, "", "folded", "leaf"),
        ["100.00% tiny (inlined);leaf;helper (inlined);main"]
    );
    assert_eq!(ends("srcline"), ["8 main x.c:7", "2 main x.c:8"]);
    assert_eq!(ends("address"), ["5 main+0x10 x.c:7", "3 main+0x20 x.c:7", "2 main+0x30 x.c:8"]);
    assert_eq!(shell.shares("cat in", "caller").of("main"), 100.0);
    let rows = shell.rows("pagg -k func,caller --children <(sed 's/^{/{\"func\":\"tiny\",/' in)");
    let pairs: Vec<_> =
        rows.iter().map(|row| format!("{} {}", text(&row["func"]), text(&row["caller"]))).collect();
    assert_eq!(pairs, ["tiny main", "helper null", "leaf main", "main null"]);
}

#[test]
fn pmcstat_lists_direct_callers_by_their_share_of_all_samples() {
    let row = |stack, count, offset: &str| {
        let mut row = sample(stack, count, count);
        (row["sym_offset"], row["ip"]) = (offset.into(), format!("0xf{}", &offset[2..]).into());
        row
    };
    let shell = Shell::with_rows(&[
        row("root cache_lookup _vget_prep", 47, "0x4a"),
        row("root vget _vget_prep", 13, "0x4a"),
        row("root namei vrefact", 936, "0x0"),
        row("root rare vrefact", 4, "0x0"),
        json!({"event": "cycles", "count": 5}),
    ]);
    let expected = "\
PMC: [cycles] Samples: 1005 (100.0%) , 5 unresolved

%SAMP IMAGE      FUNCTION                       CALLERS
 94.0 app        vrefact                        namei
  6.0 app        _vget_prep                     cache_lookup:4.7 vget:1.3
";
    assert_eq!(shell.out("pagg -k dso,sym -g in | prender --style pmcstat"), expected);
    assert_eq!(shell.out("prender --style pmcstat in"), expected);
    for (key, first, second) in
        [("symoff", "vrefact+0", "_vget_prep+0x4a"), ("ip", "0xf0", "0xf4a")]
    {
        let lines = body(&shell.out(&format!("pagg -k dso,{key} -g in | prender --style pmcstat")));
        let expected = [
            format!("94.0 app {first} namei"),
            format!("6.0 app {second} cache_lookup:4.7 vget:1.3"),
        ];
        assert_eq!(lines[2..], expected);
    }
}

#[test]
fn a_very_deep_stack_is_drawn() {
    let names: Vec<String> = (0..50_000).map(|depth| format!("f{}", depth % 7)).collect();
    let shell = Shell::with_rows(&[sample(&names.join(" "), 1, 1)]);
    for line in
        ["pagg -g --children in | prender", "prender -g fractal,caller in", "prender --to svg in"]
    {
        assert!(shell.out(line).lines().count() > 50_000, "{line}");
    }
}

#[test]
fn trees_need_stacks() {
    let shell = Shell::with_rows(&[json!({"sym": "a"})]);
    shell.refuses("pagg -k sym --children in", 1, "psample -g");
    assert!(shell.run("prender -g graph in").stderr.contains("pagg -g"));
}

#[test]
fn a_recording_without_stacks_is_noticed_in_one_table_with_another() {
    let row = |second: u32, stack: serde_json::Value| {
        let started = format!("2026-01-01T00:00:0{second}Z");
        serde_json::json!({"event": "e", "period": 9, "sym": "f", "started": started, "stack": stack})
    };
    let shell = Shell::with_rows(&[row(1, serde_json::json!([{"sym": "f"}])), row(2, ().into())]);
    shell.refuses("pagg -k sym --children in > out", 1, "50% of e was recorded without stacks");
}
