//! What events mean, without opening them.

use perfpipe_counters::Catalog;
use perfpipe_sample::Config;
use proptest::prelude::*;
use proptest::test_runner::{Config as Runs, RngSeed};
use serde_json::json;

use super::oracle::{ORACLE, assert_agreement, has_oracle};
use super::pmus::with_sysfs;
use super::*;

/// On a sysfs with one plain PMU, since a hybrid CPU would change the numbers.
fn agrees(table: &[&str]) {
    need!(has_oracle(), ORACLE);
    assert_agreement(&with_sysfs(), table, |line| format!("SYSFS_PATH=$PWD/plain {line}"));
}

#[test]
fn names_agree_with_perf() {
    agrees(&[
        "-e cycles",
        "-e instructions",
        "-e branch-instructions",
        "-e branch-misses",
        "-e idle-cycles-backend",
        "-e ref-cycles",
        "-e task-clock,faults,cs,migrations,major-faults,cgroup-switches",
        "-e L1-dcache-load-misses",
        "-e L1-dcache-stores",
        "-e L1-icache-prefetches",
        "-e l1d-write-miss",
        "-e LLC-load-misses",
        "-e LLC-misses",
        "-e dTLB-store-misses",
        "-e iTLB-loads",
        "-e branch-load-misses",
        "-e node-prefetch-misses",
        "-e r20d1",
        "-e r1a8:u",
        "-e mem:0x1000",
        "-e mem:4096/2:w:u",
        "-e mem:0x1000/8:rw",
        "-e mem:0x1000:x",
    ]);
}

#[test]
fn modifiers_and_groups_agree_with_perf() {
    agrees(&[
        "-e cs:u,cs:k,cs:h,cs:uk,cs:I",
        "-e cs:G,cs:H,cs:GH,cs:uG",
        "-e cycles:p",
        "-e cycles:ppp",
        "-e cycles:kpp",
        "-e cycles:pG",
        "-e cycles:P",
        "-e cycles:De",
        "-e cycles:S",
        "-e '{cs,faults}'",
        "-e '{cs,faults,migrations}:S' -c 10",
        "-e '{cs:k,faults}:u'",
        "-e '{cs,faults}:D'",
        "-e '{cs:p,faults:G}:p'",
        "-e 'named{cs,cycles}:k'",
    ]);
}

#[test]
fn terms_and_flags_agree_with_perf() {
    agrees(&[
        "-e cs -F 99",
        "-e cs/period=5/,faults -F 99",
        "-e cs/freq=5/u,faults -c 7",
        "-e LLC-load-misses/period=0x400/u",
        "-e cs/call-graph=fp/,faults",
        "-e cs/call-graph=no/,faults -g",
        "-e cs/call-graph=dwarf,stack-size=1024/",
        "-e cs --call-graph dwarf,4096",
        "-e cycles --call-graph lbr",
        "-e faults -d -F 99",
        "-e cycles -b",
        "-e cycles -j any_call,any_ret,u",
        "-e cycles -j any,k",
        "-e cycles/branch_type=cond/",
        "-e mem:0x1000:w -c 10",
    ]);
}

#[test]
fn tracepoints_agree_with_perf() {
    need!(has_oracle() && can_trace(), TRACEFS);
    let table = [
        "-e sched:sched_switch",
        "-e sched:sched_switch -F 100",
        "-e raw_syscalls:sys_enter:u -c 3",
        "-e raw_syscalls:sys_exit/call-graph=fp/",
    ];
    assert_agreement(&Shell::new(), &table, with_tracefs);
}

#[test]
fn events_have_the_names_that_perf_gives_them() {
    let events = "-e '{cs,faults:k}:u,minor-faults/period=3/u,mem:0x1000:w,major-faults/name=x/u' \
                  -e \"{cs,task-clock/name='a,b/c'/}\"";
    let rows = parse(&Shell::new().out(&format!("psample --dry-run {events}")));
    let names: Vec<String> = rows.iter().map(|row| text(&row["event"])).collect();
    let expected =
        ["cs", "faults:k", "minor-faults/period=3/u", "mem:0x1000:w", "x", "cs#2", "a,b/c"];
    assert_eq!(names, expected);
    assert_eq!(json!([rows[1]["leader"], rows[2]["leader"]]), json!(["cs", null]));
}

#[test]
fn a_vendors_name_comes_from_libpfm() {
    need!(cfg!(target_arch = "x86_64") && works("/sbin/ldconfig -p | grep libpfm.so.4"), "libpfm4");
    let (shell, psample) = (Shell::new(), "SYSFS_PATH=/none LIBPFM_FORCE_PMU=skx psample");
    // The numbers are those of Intel's tables for Skylake servers.
    for (event, config, config1, precise_ip) in [
        ("mem_load_l3_miss_retired.remote_hitm", 0x4d3, 0, 0),
        ("MEM_LOAD_L3_MISS_RETIRED:REMOTE_HITM:pp", 0x4d3, 0, 2),
        ("skx::br_misp_retired.conditional/period=1000/p", 0x1c5, 0, 1),
        ("uops_issued.any:c=1:i=1", 0x180_010e, 0, 0),
        ("mem_trans_retired.load_latency:ldlat=32:P", 0x1cd, 32, 3),
    ] {
        let row = &parse(&shell.out(&format!("{psample} --dry-run -e {event}")))[0];
        let found = ["event", "type", "config", "config1", "precise_ip"].map(|it| &row[it]);
        assert_eq!(json!(found), json!([event, 4, config, config1, precise_ip]));
    }
    let typo = format!("{psample} --dry-run -e mem_load_l3_miss_retired.remote_htim");
    shell.refuses(&typo, 2, "did you mean `mem_load_l3_miss_retired.remote_hitm`?");
    if can_sample() {
        let listed = shell.out(&format!("{psample} --list remote_hitm"));
        assert!(listed.contains("mem_load_l3_miss_retired.remote_hitm  "), "{listed}");
    }
}

#[test]
fn a_mistake_gets_one_line_with_its_cure() {
    let shell = Shell::new();
    for (flags, words) in [
        ("-e LLC-load-mises", "did you mean `LLC-load-misses`?"),
        ("-e page-fault:u", "did you mean `page-faults`?"),
        ("-e CYCLES", "did you mean `cycles`?"),
        ("-e qqqqqq", "psample --list"),
        ("-e iTLB-stores", "iTLB has no stores"),
        ("-e cycles:z", "unknown modifier `z`"),
        ("-e cycles:pppp", "`ppp` is the most"),
        ("-e cycles:uu", "repeated"),
        ("-e cycles/perod=5/", "did you mean `period`?"),
        ("-e cycles/period=0/", "must be from 1"),
        ("-e cycles/period=5", "closing slash"),
        ("-e cycles/overwrite/", "does not support"),
        ("-e '{cs,faults'", "lacks its `}`"),
        ("-e '{cs,{faults}}'", "another group"),
        ("-e cs,,faults", "name is missing"),
        ("-e ''", "name is missing"),
        ("-e cs -e cs", "given twice"),
        ("-e mem:here", "no address"),
        ("-e mem:0x10/9", "from 1 to 8"),
        ("-e mem:0x10:wx", "r, w, rw or x"),
        ("-e ./absent:main", "cannot probe ./absent"),
        ("-e ./absent", "./program:function"),
        ("-e cs -b", "hardware event"),
        ("-b --call-graph lbr", "either branches or the stack"),
        ("-j sideways", "any_call"),
        ("--off-cpu -C 0", "drop -C"),
        ("-e cs --filter 'id == 1'", "must follow"),
    ] {
        shell.refuses(&format!("psample --dry-run {flags}"), 2, words);
    }
}

#[test]
fn the_list_holds_what_can_be_sampled() {
    need!(can_sample(), SAMPLING);
    let shell = Shell::new();
    let names = |pattern: &str| -> Vec<String> {
        let listed = shell.out(&format!("psample --list {pattern}"));
        listed.lines().map(|line| line.split(' ').next().unwrap().to_owned()).collect()
    };
    assert_eq!(names("").contains(&"cycles".to_owned()), has_counters());
    assert_eq!(names("'m??or-faults'"), ["minor-faults", "major-faults"]);
    assert_eq!(names("TASK-CL"), ["task-clock"]);
    shell.run(&format!("psample -e {} -- true > out", names("sw").join(",")));
    assert!(shell.run("psample --list qqqqqq").stderr.contains("no event"));
}

/// Text that is near to events, since random bytes seldom get past the first name.
fn near_events() -> impl Strategy<Value = String> {
    let pieces = "cycles cs cpu cpu_core cpu_atom mem-loads needs-mask LLC -load -misses r1a8 mem: \
                  0x 1000 18446744073709551615 99999999999999999999 period freq name event umask \
                  config call-graph dwarf stack-size branch_type sched inst_retired .any ./ .. \
                  %return u k p P S W / / / / : : :: , , = = { } ' * ? [ ] + - é ٣ \0";
    let piece = prop::sample::select(pieces.split(' ').chain([" "]).collect::<Vec<_>>());
    prop_oneof![9 => prop::collection::vec(piece, 0..9).prop_map(|it| it.concat()), 1 => ".*"]
}

#[test]
fn no_text_makes_the_parser_panic() {
    let shell = with_sysfs();
    let catalogs = ["plain", "hybrid"].map(|name| Catalog::with_sysfs(shell.path(name)));
    let check = |text: &str| {
        for catalog in &catalogs {
            match catalog.parse(text) {
                Ok(events) => {
                    assert!(!events.is_empty(), "{text}");
                    let config = Config { events, ..Config::default() };
                    let plan = perfpipe_sample::Plan::new(&config, catalog);
                    assert!(
                        plan.iter()
                            .all(|plan| !perfpipe_sample::Attributes::of(plan, &config).is_empty()),
                        "{text}"
                    );
                }
                Err(error) => assert!(!error.to_string().is_empty()),
            }
        }
    };
    let runs = Runs {
        cases: 3000,
        rng_seed: RngSeed::Fixed(8),
        failure_persistence: None,
        ..Runs::default()
    };
    proptest!(runs, |(text in near_events())| check(&text));
    for piece in ["{", "a", "/", ":", "cs:", "*", "*a:", "cs/period=1,", "p"] {
        check(&piece.repeat(50_000));
    }
}
