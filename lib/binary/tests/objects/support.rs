//! A folder to build fixtures in, and binutils' view of what was built.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Arc, Mutex, OnceLock};

use perfpipe_binary::{Detail, Finder, Location, Names, ObjectId, Search, Stores, identify};

pub const FULL: Detail = Detail { lines: true, inlines: true, demangle: true, symbols_only: false };
pub const SYMBOLS: Detail =
    Detail { lines: false, inlines: false, demangle: true, symbols_only: false };

/// Writes to stderr directly, because the test harness would hide `eprintln!`.
pub fn skip(what: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: it needs {what}\n").as_bytes()).unwrap();
}

pub fn is_installed(tool: &str) -> bool {
    Command::new("sh")
        .args(["-c", "command -v \"$0\"", tool])
        .output()
        .is_ok_and(|output| output.status.success())
}

/// A finder that sees none of the developer's caches and servers.
pub fn finder(search: Search) -> Finder {
    Finder::with_stores(search, Stores::default())
}

pub fn id_of(path: &Path) -> ObjectId {
    let (build_id, file_id) = identify(&File::open(path).unwrap()).unwrap();
    ObjectId { path: path.to_str().unwrap().to_owned(), build_id, file_id }
}

pub fn hex(text: &str) -> u64 {
    u64::from_str_radix(text.trim_start_matches("0x"), 16).unwrap()
}

pub fn symbol_name(location: &Location) -> Option<&str> {
    location.symbol.as_ref().map(|symbol| &*symbol.name)
}

/// A line of `nm`.
pub struct NmSymbol {
    pub name: String,
    pub address: u64,
    pub size: u64,
    pub is_code: bool,
}

/// The loaded segments as readelf lists them: offset, address and size.
pub struct Segments(Vec<[u64; 3]>);

impl Segments {
    pub fn offset(&self, address: u64) -> u64 {
        let [offset, start, _] = self
            .0
            .iter()
            .find(|[_, start, size]| (*start..start + size).contains(&address))
            .unwrap();
        address - start + offset
    }
}

/// A temporary folder that starts with a copy of every fixture's source.
pub struct Folder(tempfile::TempDir);

impl Folder {
    pub fn new() -> Self {
        let folder = Self(tempfile::tempdir().unwrap());
        for entry in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/fixtures")).unwrap() {
            let entry = entry.unwrap();
            fs::copy(entry.path(), folder.0.path().join(entry.file_name())).unwrap();
        }
        folder
    }

    /// Builds `hot` from `hot.c`, with debug info.
    pub fn with_hot(flags: &str) -> Self {
        Self::try_with_hot(flags).unwrap_or_else(|error| panic!("gcc {flags}: {error}"))
    }

    pub fn try_with_hot(flags: &str) -> Result<Self, String> {
        Self::with_program("hot", &format!("gcc -O2 -g -Wl,--build-id {flags} hot.c"))
    }

    pub fn with_shapes() -> Self {
        Self::with_program("shapes", "g++ -O2 -g shapes.cpp").unwrap()
    }

    /// Each command runs once. Later folders get a copy of the program, without any `.dwo` files.
    fn with_program(name: &str, command: &str) -> Result<Self, String> {
        type Compiled = Arc<OnceLock<Result<Vec<u8>, String>>>;
        static PROGRAMS: Mutex<BTreeMap<String, Compiled>> = Mutex::new(BTreeMap::new());

        let folder = Self::new();
        let (path, compiled) = (
            folder.path(name),
            PROGRAMS.lock().unwrap().entry(command.to_owned()).or_default().clone(),
        );
        let compile =
            || folder.try_sh(&format!("{command} -o {name}")).map(|_| fs::read(&path).unwrap());
        fs::write(&path, compiled.get_or_init(compile).as_ref()?).unwrap();
        fs::set_permissions(&path, fs::Permissions::from_mode(0o755)).unwrap();
        Ok(folder)
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn try_sh(&self, script: &str) -> Result<String, String> {
        let mut command = Command::new("sh");
        let output = command
            .args(["-ec", script])
            .current_dir(&self.0)
            .env_remove("DEBUGINFOD_URLS")
            .output()
            .unwrap();
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(String::from_utf8_lossy(&output.stderr).into_owned()),
        }
    }

    pub fn sh(&self, script: &str) -> String {
        self.try_sh(script).unwrap_or_else(|error| panic!("{script}: {error}"))
    }

    pub fn id(&self, name: &str) -> ObjectId {
        id_of(&self.path(name))
    }

    pub fn names(&self, name: &str, detail: Detail) -> Names {
        finder(Search::default()).names(&self.id(name), detail).unwrap()
    }

    pub fn nm(&self, arguments: &str) -> Vec<NmSymbol> {
        let parse = |line: &str| {
            let (address, size, kind, name) = match line.split(' ').collect::<Vec<_>>()[..] {
                [address, kind, name] => (address, "0", kind, name),
                [address, size, kind, ref name @ ..] if size.len() > 1 => {
                    (address, size, kind, &*name.join(" "))
                }
                _ => return None,
            };
            Some(NmSymbol {
                name: name.to_owned(),
                address: hex(address),
                size: hex(size),
                is_code: "tTW".contains(kind),
            })
        };
        self.sh(&format!("nm -S --defined-only {arguments}")).lines().filter_map(parse).collect()
    }

    pub fn symbol(&self, file: &str, name: &str) -> NmSymbol {
        self.nm(file).into_iter().find(|symbol| symbol.name == name).unwrap()
    }

    pub fn segments(&self, file: &str) -> Segments {
        let parse = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["LOAD", offset, address, _, size, ..] => Some([offset, address, size].map(hex)),
            _ => None,
        };
        Segments(self.sh(&format!("readelf -lW {file}")).lines().filter_map(parse).collect())
    }

    /// The file offset of a symbol.
    pub fn offset(&self, file: &str, name: &str) -> u64 {
        self.segments(file).offset(self.symbol(file, name).address)
    }

    /// The identity of `hot`, and the offset of its instruction that is inlined twice.
    pub fn sample(&self) -> (ObjectId, u64) {
        (self.id("hot"), self.offset("hot", "in_inner"))
    }
}

/// The line of `hot.c` that ends in the comment `name`.
pub fn line_in(name: &str) -> u32 {
    let mark = format!("/* {name} */");
    include_str!("../fixtures/hot.c").lines().position(|line| line.ends_with(&mark)).unwrap() as u32
        + 1
}

/// Checks the symbol and the whole inline chain at [`Folder::sample`].
#[track_caller]
pub fn assert_fully_named(finder: &Finder, (id, offset): &(ObjectId, u64)) {
    let mut names = finder.names(id, FULL).unwrap();
    let location = names.lookup(*offset);
    assert_eq!(symbol_name(&location), Some("hot"));
    let frames: Vec<_> =
        location.frames.iter().map(|frame| (frame.function.as_deref(), frame.line)).collect();
    assert_eq!(frames, ["inner", "middle", "hot"].map(|name| (Some(name), Some(line_in(name)))));
    assert!(location.frames.iter().all(|frame| frame.file.as_ref().unwrap().ends_with("/hot.c")));
    assert!(!names.is_stripped());
}

/// `DIR/.build-id/ab/cdef`.
pub fn tree_path(dir: &str, id: &ObjectId) -> String {
    let (head, rest) = id.build_id.as_ref().unwrap().split_at(2);
    format!("{dir}/.build-id/{head}/{rest}")
}

/// Numbers that look random and are the same in every run.
pub fn pseudo_random(mut state: u64) -> impl FnMut() -> u64 {
    move || {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        state >> 33
    }
}
