//! Perf maps and jitdump files, written here and by node.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};

use perfpipe_binary::jit::{JitCode, open_trusted};
use perfpipe_binary::{Miss, ObjectId, Search};

use crate::support::*;

fn name(code: &JitCode, address: u64, time: u64) -> Option<&str> {
    code.find(address, time).map(|index| code.symbol(index).name)
}

fn growing(bench: &Bench, name: &str) -> (File, File) {
    (File::create(bench.path(name)).unwrap(), open_trusted(&bench.path(name), None).unwrap())
}

#[test]
fn a_map_grows_and_later_lines_win() {
    let (bench, mut code) = (Bench::new(), JitCode::default());
    let (mut writer, reader) = growing(&bench, "perf-1.map");
    code.add_perf_map(reader);
    assert!(!code.refresh());
    writer
        .write_all(b"1000 100 JS:*old file.js:1\nnonsense\n0x2000 0x10 bad \xff byte\r\n1040 10 ne")
        .unwrap();
    assert!(code.refresh());
    let old = code.find(0x1040, 0).unwrap();
    assert_eq!(name(&code, 0x2000, 0), Some("bad \u{fffd} byte"));
    assert!(!code.refresh());

    writer.write_all(b"w\n").unwrap();
    assert!(code.refresh());
    assert_eq!(code.symbol(old).name, "JS:*old file.js:1");
    let found = [0xfff, 0x103f, 0x1040, 0x1050, 0x1100].map(|address| code.find(address, 0));
    assert_eq!(found, [None, Some(old), code.find(0x104f, 0), Some(old), None]);
    assert_eq!(name(&code, 0x1040, 0), Some("new"));

    fs::write(
        bench.path("perf-1.map"),
        format!("1000 100 rewritten\n{}", "9000 1 filler\n".repeat(9)),
    )
    .unwrap();
    assert!(code.refresh());
    assert_eq!(name(&code, 0x1040, 0), Some("rewritten"));
}

#[test]
fn heavy_overlap_agrees_with_a_plain_search() {
    let (bench, mut code, mut random) = (Bench::new(), JitCode::default(), scattered(2));
    let (mut writer, reader) = growing(&bench, "perf-1.map");
    code.add_perf_map(reader);
    let lines = Vec::from_iter(
        (0..500)
            .map(|index| (random() % 20_000, random() % if index % 50 == 0 { 5000 } else { 40 })),
    );
    for (index, (start, size)) in lines.iter().enumerate() {
        writeln!(writer, "{start:x} {size:x} {index}").unwrap();
        code.refresh();
    }
    for address in 0..26_000 {
        let expected =
            lines.iter().rposition(|&(start, size)| (start..start + size).contains(&address));
        assert_eq!(name(&code, address, 0).map(|name| name.parse().unwrap()), expected);
    }
}

#[test]
fn a_map_written_at_exit_is_found_later() {
    let bench = Bench::new();
    let id = ObjectId {
        path: bench.path("perf-7.map").to_str().unwrap().into(),
        build_id: None,
        file_id: None,
    };
    let finder = finder(Search::default());
    assert_eq!(finder.names(&id, FULL).err(), Some(Miss::NoJitMap));
    fs::write(&id.path, "0x00007f0000001000 0x0000000000000080 int Main.work(int, long)\n")
        .unwrap();
    let symbol = finder.names(&id, FULL).unwrap().lookup(0x7f00_0000_1008).symbol.unwrap();
    assert_eq!(
        (&*symbol.name, symbol.offset, symbol.size),
        ("int Main.work(int, long)", 8, Some(0x80))
    );
}

#[test]
fn a_stranger_s_map_is_refused() {
    let bench = Bench::new();
    if bench.try_sh("touch map; chown 4321 map").is_err() {
        return crate::support::skip("root, to give a file away");
    }
    assert_eq!(
        open_trusted(&bench.path("map"), Some(1234)).unwrap_err().kind(),
        ErrorKind::PermissionDenied
    );
    assert!(open_trusted(&bench.path("map"), Some(4321)).is_ok());
}

fn record(kind: u32, time: u64, fields: &[u64], tail: &[u8]) -> Vec<u8> {
    let size = (16 + fields.len() * 8 + tail.len()) as u32;
    let fields = fields.iter().flat_map(|field| field.to_le_bytes()).collect::<Vec<_>>();
    [&kind.to_le_bytes()[..], &size.to_le_bytes(), &time.to_le_bytes(), &fields, tail].concat()
}

#[test]
fn jitdump_answers_by_time() {
    let header = [0x4a69_5444u32, 1, 40, 62, 0, 1, 0, 0, 0, 0].map(u32::to_le_bytes).concat();
    let dump = [
        header,
        record(0, 100, &[0, 0x1000, 0x1000, 4, 1], b"first\0code"),
        record(2, 150, &[0x1000, 0], b""),
        record(1, 200, &[0, 0x2000, 0x1000, 0x2000, 4, 1], b""),
        record(0, 300, &[0, 0x1000, 0x1000, 4, 2], b"second\0code"),
    ];
    let (bench, mut code) = (Bench::new(), JitCode::default());
    let (mut writer, reader) = growing(&bench, "jit-1.dump");
    code.add_jitdump(reader);
    let mut changes = 0;
    for byte in dump.concat() {
        writer.write_all(&[byte]).unwrap();
        changes += usize::from(code.refresh());
    }
    assert_eq!(changes, 3);
    assert_eq!(
        [99, 100, 200, 300].map(|time| name(&code, 0x1003, time)),
        [None, Some("first"), None, Some("second")]
    );
    assert_eq!([199, 200].map(|time| name(&code, 0x2000, time)), [None, Some("first")]);

    fs::write(bench.path("map"), "1000 4 mapped\n").unwrap();
    code.add_perf_map(File::open(bench.path("map")).unwrap());
    code.refresh();
    assert_eq!([99, 100].map(|time| name(&code, 0x1000, time)), [Some("mapped"), Some("first")]);
}

#[test]
fn node_s_jitdump_agrees_with_its_perf_map() {
    require!("node");
    let bench = Bench::new();
    bench.sh("pid=$(node --perf-prof --perf-basic-prof -e '
            function spin(n) { let x = 0; for (let i = 0; i < n; i++) x ^= i; return x }
            for (let i = 0; i < 2000; i++) spin(10000); console.log(String(process.pid))')
         mv jit-$pid.dump dump; mv /tmp/perf-$pid.map map");
    let (mut dump, mut map) = (JitCode::default(), JitCode::default());
    dump.add_jitdump(File::open(bench.path("dump")).unwrap());
    map.add_perf_map(File::open(bench.path("map")).unwrap());
    assert!(dump.refresh() && map.refresh());
    let address = hex(bench.sh("grep '[*]spin' map | tail -1 | cut -d' ' -f1").trim());
    assert!(name(&map, address, 0).unwrap().contains("spin"));
    assert_eq!(name(&dump, address, u64::MAX), name(&map, address, 0));
}
