//! A folder to run shell lines in, and ways to look at what they print.

use std::collections::BTreeMap;
use std::fs;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::sync::Mutex;

use serde_json::{Value, json};

/// Written past the test harness, which would hide it.
pub fn skip(what: &str) {
    let test = std::thread::current().name().unwrap_or_default().to_owned();
    std::io::stderr().write_all(format!("SKIPPED {test}: it needs {what}\n").as_bytes()).unwrap();
}

pub fn repository() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

/// Whether the shell line succeeds on this machine.
pub fn works(line: &str) -> bool {
    Shell::new().try_run(line).status == 0
}

/// Whether a process can be held to CPU 0, and to CPU 1.
pub fn has_two_cpus() -> bool {
    works("taskset -c 0 true && taskset -c 1 true")
}

pub fn can_sample() -> bool {
    // Not psample's own verdict, or a broken psample would skip its tests.
    let paranoia = fs::read_to_string("/proc/sys/kernel/perf_event_paranoid");
    paranoia.is_ok_and(|level| is_root() || level.trim().parse::<i32>().unwrap() <= 2)
}

/// Whether perf is there and may record. A recording that then fails is a failure, not a skip.
pub fn has_perf() -> bool {
    can_sample() && works("perf --version")
}

pub const PERF: &str = "perf, and the right to record";

/// Whether this is root, on a kernel with uprobes.
pub fn has_uprobes() -> bool {
    is_root() && works("test -d /sys/bus/event_source/devices/uprobe")
}

/// The words that make root run a command as `nobody`.
pub const AS_USER: &str = "setpriv --reuid=65534 --regid=65534 --clear-groups";

/// Root without its capabilities is like an ordinary user, but can still reach every file.
pub const WITHOUT_PRIVILEGE: &str = "setpriv --bounding-set=-all --inh-caps=-all";

/// A line that starts the command, waits for it to make a file, runs `then` on `$pid`, and ends it.
pub fn once_it_makes(file: &str, command: &str, then: &str) -> String {
    let wait = format!("until [ -e {file} ]; do kill -0 $pid || exit; sleep 0.05; done");
    format!("rm -f {file}; {command} > /dev/null & pid=$!; trap 'kill $pid' EXIT; {wait}; {then}")
}

pub const COMMANDS: [&str; 11] = [
    "psample",
    "pstat",
    "pimport",
    "psym",
    "pfilter",
    "pagg",
    "pannotate",
    "pdiff",
    "pfold",
    "prender",
    "pview",
];

pub const SUBCOMMANDS: [&str; 6] = ["record", "report", "annotate", "view", "top", "stat"];

/// Drops the row of unsampled time, which any recording gets if its virtual machine stalls.
pub const ONLY_SAMPLED: &str = "pfilter 'unsampled == 0'";

pub const SAMPLING: &str = "perf events (kernel.perf_event_paranoid of 2 or less)";

#[derive(Debug)]
pub struct Ran {
    pub status: i32,
    pub stdout: String,
    pub stderr: String,
}

pub const BUILD_BUSY: &str = "cc -O1 -g -fno-omit-frame-pointer -pthread $F/busy.c";
pub const BUILD_CROWD: &str = "cc -O0 -g -pthread -o crowd $F/crowd.c";

/// A temporary folder that is also the home of whatever runs in it. `$F` is the fixtures' folder.
pub struct Shell(tempfile::TempDir);

impl Shell {
    pub fn new() -> Self {
        let folder = tempfile::tempdir().unwrap();
        fs::set_permissions(folder.path(), fs::Permissions::from_mode(0o777)).unwrap();
        Self(folder)
    }

    /// Gives it the files that a compiler's line makes of the fixtures. Each distinct line runs
    /// once, however many tests ask for it.
    #[track_caller]
    pub fn build(&self, line: &str) {
        static BUILT: Mutex<Vec<u64>> = Mutex::new(Vec::new());
        let hash = BuildHasherDefault::<DefaultHasher>::default().hash_one(line);
        let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("programs-{hash:x}"));
        // Another run of the tests may be building in the same folder.
        let lock = fs::File::create(folder.with_extension("lock")).unwrap();
        lock.lock().unwrap();
        if !BUILT.lock().unwrap().contains(&hash) {
            self.run(&format!("rm -rf {folder:?} && mkdir {folder:?} && cd {folder:?} && {line}"));
            BUILT.lock().unwrap().push(hash);
        }
        self.run(&format!("cp --remove-destination {folder:?}/* ."));
    }

    /// With `split`, whose profile is known, built with these flags.
    pub fn with_split(flags: &str) -> Self {
        let shell = Self::new();
        shell.build(&format!("cc -O2 -g {flags} -o split $F/split.c"));
        shell
    }

    /// With `busy`, which uses CPU time in ways that a sampler can miss.
    pub fn with_busy() -> Self {
        let shell = Self::new();
        shell.build(&format!("{BUILD_BUSY} -o busy"));
        shell
    }

    /// With the rows in the file `in`, as JSONL.
    pub fn with_rows(rows: &[Value]) -> Self {
        let shell = Self::new();
        shell.write("in", rows.iter().map(|row| format!("{row}\n")).collect::<String>());
        shell
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, bytes: impl AsRef<[u8]>) {
        fs::write(self.path(name), bytes).unwrap();
    }

    /// Runs a line of bash. One that hangs is killed, with all that it started.
    pub fn try_run(&self, line: &str) -> Ran {
        let binaries = Path::new(env!("CARGO_BIN_EXE_psample")).parent().unwrap();
        let output = Command::new("timeout")
            .args(["-s", "KILL", "120", "bash", "-o", "pipefail", "-c", line])
            .current_dir(self.0.path())
            .env("PATH", format!("{}:{}", binaries.display(), std::env::var("PATH").unwrap()))
            .env("F", repository().join("tests/fixtures"))
            .env("XDG_CACHE_HOME", self.path("cache"))
            .env("XDG_CONFIG_HOME", self.path("config"))
            .env("PERF_BUILDID_DIR", self.path("perf-cache"))
            .env_remove("DEBUGINFOD_URLS")
            .env_remove("NO_COLOR")
            .stdin(Stdio::null())
            .output()
            .unwrap();
        let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
        let status = output.status.code().unwrap_or(-1);
        Ran { status, stdout: text(&output.stdout), stderr: text(&output.stderr) }
    }

    #[track_caller]
    pub fn run(&self, line: &str) -> Ran {
        let ran = self.try_run(line);
        assert_eq!(ran.status, 0, "{line}\n{}", ran.stderr);
        ran
    }

    #[track_caller]
    pub fn out(&self, line: &str) -> String {
        self.run(line).stdout
    }

    /// The line must end with this status, and say one line that holds the words.
    #[track_caller]
    pub fn refuses(&self, line: &str, status: i32, words: &str) {
        let ran = self.try_run(line);
        assert_eq!((ran.status, ran.stderr.lines().count()), (status, 1), "{line}\n{ran:?}");
        assert!(ran.stderr.contains(words), "{line}\n{}", ran.stderr);
    }

    /// The table that the line's last stage writes.
    #[track_caller]
    pub fn rows(&self, line: &str) -> Vec<Value> {
        parse(&self.out(&format!("{line} --to jsonl")))
    }

    /// The [`cells`] of that table.
    #[track_caller]
    pub fn cells(&self, line: &str, columns: &str) -> Vec<String> {
        cells(&self.rows(line), columns)
    }

    /// The overhead of each row of a report, by its keys with a space between them.
    #[track_caller]
    pub fn shares(&self, line: &str, keys: &str) -> Shares {
        let mut shares = BTreeMap::new();
        for row in self.rows(&format!("{line} | pagg -k {keys}")) {
            let key: Vec<String> = keys.split(',').map(|key| text(&row[key])).collect();
            shares.insert(key.join(" "), row["overhead"].as_f64().unwrap());
        }
        Shares(shares)
    }

    /// The share of each stack that the line's table holds, folded without root keys.
    #[track_caller]
    pub fn stacks(&self, line: &str) -> Shares {
        Shares::of_folded(&self.out(&format!("{line} | pfold -k '' --value count")))
    }
}

pub fn parse(jsonl: &str) -> Vec<Value> {
    jsonl.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

pub fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), str::to_owned)
}

/// These cells of each row, with a space between them.
pub fn cells(rows: &[Value], columns: &str) -> Vec<String> {
    let line = |row: &Value| columns.split(',').map(|it| text(&row[it])).collect::<Vec<_>>();
    rows.iter().map(|row| line(row).join(" ")).collect()
}

pub fn sum(rows: &[Value], column: &str) -> i64 {
    rows.iter().map(|row| row[column].as_i64().unwrap()).sum()
}

/// A sample whose stack is these functions, root first.
pub fn sample(functions: &str, count: i64, period: i64) -> Value {
    let frame = |name: &str| json!({"dso": "app", "sym": name, "func": name});
    let stack: Vec<Value> = functions.rsplit(' ').map(frame).collect();
    let leaf = &stack[0]["sym"];
    json!({
        "event": "cycles", "count": count, "period": period, "comm": "app", "ip": "0x1000",
        "dso": "app", "sym": leaf, "func": leaf, "stack": stack,
    })
}

/// The lines of a report that are not its header, each with single spaces.
pub fn body(report: &str) -> Vec<String> {
    let lines = report.lines().filter(|line| !line.starts_with('#') && !line.trim().is_empty());
    lines.map(|line| line.split_whitespace().collect::<Vec<_>>().join(" ")).collect()
}

/// Percentages by name.
#[derive(Debug)]
pub struct Shares(pub BTreeMap<String, f64>);

impl Shares {
    pub fn of_folded(folded: &str) -> Self {
        let mut shares: BTreeMap<String, f64> = BTreeMap::new();
        for (stack, value) in folded.lines().map(|line| line.rsplit_once(' ').unwrap()) {
            *shares.entry(stack.to_owned()).or_default() += value.parse::<f64>().unwrap();
        }
        let total: f64 = shares.values().sum();
        shares.values_mut().for_each(|share| *share *= 100.0 / total);
        Self(shares)
    }

    pub fn of(&self, name: &str) -> f64 {
        self.0.get(name).copied().unwrap_or(0.0)
    }

    /// The sum over the names that hold `part`.
    pub fn with(&self, part: &str) -> f64 {
        self.0.iter().filter(|(name, _)| name.contains(part)).map(|(_, share)| share).sum()
    }

    #[track_caller]
    pub fn assert_near(&self, name: &str, expected: f64) {
        assert!((self.of(name) - expected).abs() <= 3.0, "{name} is not {expected}: {self:#?}");
    }

    #[track_caller]
    pub fn assert_has(&self, part: &str, least: f64) {
        assert!(self.with(part) >= least, "{part} is under {least}: {self:#?}");
    }

    /// `split`'s three leaves, within three points.
    #[track_caller]
    pub fn assert_split(&self) {
        for (name, share) in [("shared_leaf", 60.0), ("own_leaf", 30.0), ("deep_leaf", 10.0)] {
            self.assert_near(name, share);
        }
    }
}
