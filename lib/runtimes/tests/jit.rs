//! Perf maps and jitdump files, written here and by node.

use std::fs::{self, File};
use std::io::{ErrorKind, Write};
use std::path::PathBuf;
use std::process::Command;

use perfpipe_binary::{Detail, Finder, Miss, ObjectId, Search, Stores};
use perfpipe_runtimes::jit::{JitCode, open_trusted};
use perfpipe_runtimes::names;

const FULL: Detail = Detail { lines: true, inlines: true, demangle: true, symbols_only: false };

/// A temporary folder.
struct Folder(tempfile::TempDir);

impl Folder {
    fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// What a script prints, if it succeeds.
    fn sh(&self, script: &str) -> Option<String> {
        let output = Command::new("sh").args(["-ec", script]).current_dir(&self.0).output().ok()?;
        output.status.success().then(|| String::from_utf8_lossy(&output.stdout).into_owned())
    }
}

/// Writes to stderr directly, because the test harness would hide `eprintln!`.
fn skip(what: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: it needs {what}\n").as_bytes()).unwrap();
}

fn name(code: &JitCode, address: u64, time: u64) -> Option<&str> {
    code.find(address, time).map(|index| code.symbol(index).name)
}

fn growing(folder: &Folder, name: &str) -> (File, File) {
    (File::create(folder.path(name)).unwrap(), open_trusted(&folder.path(name), None).unwrap())
}

#[test]
fn a_map_grows_and_later_lines_win() {
    let (folder, mut code) = (Folder::new(), JitCode::default());
    let (mut writer, reader) = growing(&folder, "perf-1.map");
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
        folder.path("perf-1.map"),
        format!("1000 100 rewritten\n{}", "9000 1 filler\n".repeat(9)),
    )
    .unwrap();
    assert!(code.refresh());
    assert_eq!(name(&code, 0x1040, 0), Some("rewritten"));
}

#[test]
fn heavy_overlap_agrees_with_a_plain_search() {
    let (folder, mut code, mut state) = (Folder::new(), JitCode::default(), 2u64);
    let mut random = || {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        state >> 33
    };
    let (mut writer, reader) = growing(&folder, "perf-1.map");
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
    let folder = Folder::new();
    let id = ObjectId {
        path: folder.path("perf-7.map").to_str().unwrap().into(),
        build_id: None,
        file_id: None,
    };
    let finder = Finder::with_stores(Search::default(), Stores::default());
    assert_eq!(names(&finder, &id, FULL).err(), Some(Miss::NoJitMap));
    fs::write(&id.path, "0x00007f0000001000 0x0000000000000080 int Main.work(int, long)\n")
        .unwrap();
    let symbol = names(&finder, &id, FULL).unwrap().lookup(0x7f00_0000_1008).symbol.unwrap();
    assert_eq!(
        (&*symbol.name, symbol.offset, symbol.size),
        ("int Main.work(int, long)", 8, Some(0x80))
    );
}

#[test]
fn a_fifo_is_not_read_as_a_map() {
    let folder = Folder::new();
    folder.sh("mkfifo perf-1.map").unwrap();
    let id = ObjectId::from_cells(folder.path("perf-1.map").to_str().unwrap(), None, None).unwrap();
    let finder = Finder::with_stores(Search::default(), Stores::default());
    assert!(matches!(names(&finder, &id, FULL), Err(Miss::Unreadable(_))));
}

#[test]
fn another_user_s_map_is_refused() {
    let folder = Folder::new();
    if folder.sh("touch map; chown 4321 map").is_none() {
        return skip("root, to give a file away");
    }
    assert_eq!(
        open_trusted(&folder.path("map"), Some(1234)).unwrap_err().kind(),
        ErrorKind::PermissionDenied
    );
    assert!(open_trusted(&folder.path("map"), Some(4321)).is_ok());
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
    let (folder, mut code) = (Folder::new(), JitCode::default());
    let (mut writer, reader) = growing(&folder, "jit-1.dump");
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

    fs::write(folder.path("map"), "1000 4 mapped\n").unwrap();
    code.add_perf_map(File::open(folder.path("map")).unwrap());
    code.refresh();
    assert_eq!([99, 100].map(|time| name(&code, 0x1000, time)), [Some("mapped"), Some("first")]);
}

#[test]
fn node_s_jitdump_agrees_with_its_perf_map() {
    let folder = Folder::new();
    if folder.sh("command -v node").is_none() {
        return skip("node");
    }
    folder
        .sh("pid=$(node --perf-prof --perf-basic-prof -e '
            function spin(n) { let x = 0; for (let i = 0; i < n; i++) x ^= i; return x }
            for (let i = 0; i < 2000; i++) spin(10000); console.log(String(process.pid))')
         mv jit-$pid.dump dump; mv /tmp/perf-$pid.map map")
        .unwrap();
    let (mut dump, mut map) = (JitCode::default(), JitCode::default());
    dump.add_jitdump(File::open(folder.path("dump")).unwrap());
    map.add_perf_map(File::open(folder.path("map")).unwrap());
    assert!(dump.refresh() && map.refresh());
    let address = folder.sh("grep '[*]spin' map | tail -1 | cut -d' ' -f1").unwrap();
    let address = u64::from_str_radix(address.trim().trim_start_matches("0x"), 16).unwrap();
    assert!(name(&map, address, 0).unwrap().contains("spin"));
    assert_eq!(name(&dump, address, u64::MAX), name(&map, address, 0));
}
