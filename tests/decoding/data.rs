//! The data columns.

use super::recording::*;
use super::*;

/// Each address that `regions` touches has the holder and the offset that it prints.
fn check_regions(build: &str, launcher: &str) {
    let shell = Shell::new();
    shell.run("cc -shared -fPIC -DLIBRARY -o libzeros.so $F/regions.c; truncate -s 2M table");
    let built = shell.try_run(&format!("cc -O1 {build} -o regions $F/regions.c -ldl"));
    need!(built.status == 0, &format!("a compiler that takes {build}"));
    let record = "perf record -q -d -e page-faults:u -c 1 -o data";
    need!(has_perf(), PERF);
    let ran = shell.run(&format!("{record} -- {launcher} ./regions"));
    let rows = shell.rows("pimport data | psym | pfilter 'comm == \"regions\"'");
    let found = cells(&rows, "data_addr,data_dso,data_offset");
    assert!(ran.stdout.lines().count() >= 6);
    for expected in ran.stdout.lines() {
        let address = expected.split_inclusive(' ').next().unwrap();
        let row = found.iter().find(|row| row.starts_with(address));
        assert!(row.is_some_and(|row| row.starts_with(expected)), "{build}: {expected}, {row:?}");
    }
    assert!(cells(&rows, "data_dso,data_sym").contains(&"regions zeros".to_owned()), "{build}");
    assert!(rows[0].get("mem_level").is_none());
}

#[test]
fn faults_know_their_memory() {
    for build in
        ["", "-no-pie", "-static -DSTATIC", "-static-pie -DSTATIC", "-fuse-ld=lld", "-z execstack"]
    {
        check_regions(build, "");
    }
}

#[test]
fn a_heap_that_continues_the_bss_is_told_from_it() {
    need!(works("setarch -R true"), "the right to turn address randomization off");
    for build in ["", "-no-pie", "-static -DSTATIC"] {
        check_regions(build, "setarch -R");
    }
}

#[test]
fn without_the_file_a_bss_is_the_mapping_that_continues_it() {
    let mut recording =
        Recording::new([Event { kind: 1, config: 2, fields: ADDR, ..Event::default() }]);
    recording.at(0, 7).map_code(0x1000, 0x1000, "/gone/app");
    recording.map_data(0x3000, 0x1000, 0x2000, "/gone/app").map_data(0x4000, 0x1000, 4, "//anon");
    recording.map_data(0x5000, 0x1000, 5, "[heap]").map_data(0x8000, 0x1000, 0x1000, "/gone/db");
    recording.map_data(0x9000, 0x1000, 9, "//anon");
    for address in [0, 0x3010, 0x4010, 0x5010, 0x8010, 0x9010] {
        recording.sample(1, 0x1000, 1, &[address]);
    }
    let rows = recording.shell().rows("pimport data");
    let expected = [
        "0x0 null null null",
        "0x3010 app 0x2010 /gone/app",
        "0x4010 app 0x3010 /gone/app",
        "0x5010 [heap] 0x10 null",
        "0x8010 db 0x1010 /gone/db",
        "0x9010 [anon] 0x10 null",
    ];
    assert_eq!(cells(&rows, "data_addr,data_dso,data_offset,data_dso_path"), expected);
}

/// What `perf script -F addr,data_src,weight` prints, as we spell it.
fn perfs_loads(script: &str) -> Vec<String> {
    let load = |line: &str| {
        let part = |key: &str| line.split('|').find_map(|it| it.strip_prefix(key)).unwrap().trim();
        // Before 6.4, perf spells a level twice when the kernel gives its mask and its number.
        let level = part("LVL ").rsplit(" or ").next().unwrap();
        let words: Vec<&str> = line.split_whitespace().collect();
        let (address, weight) = (words[0], words[words.len() - 1]);
        format!("0x{address} {weight} {} {level} {} {}", part("OP "), part("SNP "), part("TLB "))
    };
    script.lines().map(|line| load(line).replace("N/A", "null")).collect()
}

const LOADS: &str = "data_addr,weight,mem_op,mem_level,snoop,tlb";

#[test]
fn load_latencies_are_perfs() {
    let Some(path) = public("pebs-load-latency") else { return skip(CORPUS) };
    let shell = Shell::new();
    let theirs = shell.out(&format!("perf script -f -i {path} -F addr,data_src,weight"));
    let rows = shell.rows(&format!("pimport {path}"));
    assert_eq!(cells(&rows, LOADS), perfs_loads(&theirs));

    let report = format!("perf report -f -i {path} --mem-mode --stdio -F dso_daddr,symbol_daddr");
    let in_user_mode = body(&shell.out(&report)).into_iter().filter_map(|line| {
        let (dso, rest) = line.split_once(" [.] 0x")?;
        let address = rest.split(' ').next()?.trim_start_matches('0');
        Some(format!("{} 0x{address}", dso.replace("anon", "[anon]")))
    });
    let (ours, theirs) = (cells(&rows, "data_dso,data_addr"), in_user_mode.collect::<Vec<_>>());
    assert!(theirs.len() == 5 && theirs.iter().all(|it| ours.contains(it)), "{theirs:?} {ours:?}");
    assert!(ours.contains(&"[kernel.kallsyms] 0xffffffffa5e120e8".to_owned()), "{ours:?}");
}

#[test]
fn every_level_and_snoop_is_spelled_as_in_perf() {
    need!(works("perf --version"), "perf");
    let fields = ADDR | WEIGHT | DATA_SRC;
    let mut recording = Recording::new([Event { kind: 4, fields, ..Event::default() }]);
    let masks = (3..14).map(|bit| 1 << (5 + bit));
    let numbers = [1, 2, 3, 4, 9, 10, 11, 12, 13, 14].map(|number| number << 33);
    let remote = (0..5).map(|hops| 13 << 33 | 1 << 37 | hops << 43);
    for (level, index) in masks.chain(numbers).chain(remote).zip(0u64..) {
        let (operation, outcome) = (2 << (index % 4), 2 << (index % 2));
        let snoop = 1 << [20, 21, 22, 23, 38, 39][index as usize % 6];
        let tlb = (outcome | (1 + index % 15) << 3) << 26;
        let source = operation | outcome << 5 | level | snoop | tlb;
        recording.at(index, 7).sample(1, 0x1000, 1, &[0x2000 + index, index, source]);
    }
    let shell = recording.shell();
    let theirs = perfs_loads(&shell.out("perf script -i - -F addr,data_src,weight < data"));
    assert_eq!(cells(&shell.rows("pimport data"), LOADS), theirs);
}

#[test]
fn addresses_that_only_came_with_dwarf_stacks_make_no_columns() {
    let Some(path) = public("zstd-sched-switch-dwarf") else { return skip(CORPUS) };
    let has_data =
        |flags| Shell::new().rows(&format!("pimport {flags} {path}"))[0].get("data_addr").is_some();
    assert_eq!([has_data(""), has_data("-d")], [false, true]);
}
