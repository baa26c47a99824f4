//! Node.js. It lists its functions in a perf map, but only if it was started with flags.

use std::ffi::OsString;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;
use std::rc::Rc;
use std::sync::OnceLock;
use std::time::Duration;

use memchr::memmem;
use percent_encoding::percent_decode_str;
use perfpipe_binary::{JitSymbol, Program};
use perfpipe_counters::proc;
use perfpipe_table::Language;
use rustix::fs::{Access, access};

use crate::frame::SourceFrame;
use crate::leftovers::Folder;
use crate::runtime::{Library, Process, Runtime, Sample};

const OPTIONS: &str = "NODE_OPTIONS";

/// The second gives each interpreted function its own copy of the interpreter's entry code.
const FLAGS: &str = "--perf-basic-prof-only-functions --interpreted-frames-native-stack";

/// What all flags begin with that make node write a perf map or a jitdump.
const OWN_FLAG: &[u8] = b"--perf-";

/// Has the id of the recorder that added the flags, so that it removes no files but those it caused.
const RECORDER: &str = "PERFPIPE_RECORDER";

/// The nanoseconds between two searches for new log files.
const SEARCH_PAUSE: u64 = 1_000_000_000;

fn has_own_flag(words: &[u8]) -> bool {
    memmem::find(words, OWN_FLAG).is_some()
}

/// Any command may start node. One that chooses such flags itself is left alone.
pub fn environment(command: &[OsString]) -> Vec<(&'static str, OsString)> {
    let mut options = std::env::var_os(OPTIONS).unwrap_or_default();
    if command.iter().chain([&options]).any(|word| has_own_flag(word.as_bytes()))
        || would_log_to_stdout(command)
    {
        return Vec::new();
    }
    options.push(if options.is_empty() { "" } else { " " });
    options.push(FLAGS);
    vec![(OPTIONS, options), (RECORDER, std::process::id().to_string().into())]
}

/// Since version 23 the flags start a log, which goes to standard output unless the working folder is
/// writable. No option that `NODE_OPTIONS` allows prevents that.
fn would_log_to_stdout(command: &[OsString]) -> bool {
    const FIRST_TO_LOG: u32 = 23;
    static ANSWER: OnceLock<bool> = OnceLock::new();
    let major = || {
        let own = command.first().filter(|it| Path::new(it).ends_with("node"));
        let printed = Command::new(own.map_or("node".as_ref(), OsString::as_os_str))
            .arg("--version")
            .output();
        str::from_utf8(&printed.ok()?.stdout)
            .ok()?
            .strip_prefix('v')?
            .split('.')
            .next()?
            .parse()
            .ok()
    };
    *ANSWER.get_or_init(|| access(".", Access::WRITE_OK).is_err() && major() >= Some(FIRST_TO_LOG))
}

pub fn recognize(program: &Program) -> Option<Library> {
    program.export("_ZN4node5StartEiPPc")?;
    Some(Rc::new(|process| Box::new(Node::new(process))))
}

struct Node {
    process: Process,
    /// When to look for log files next, if this recording has given the process its flags.
    next_search: Option<u64>,
}

impl Node {
    fn new(process: Process) -> Self {
        let (pid, folder) = (process.pid, proc::live_folder(process.pid));
        let mark = format!("{RECORDER}={}\0", std::process::id());
        let is_marked = |variables: Vec<u8>| memmem::find(&variables, mark.as_bytes()).is_some();
        let is_ours = proc::environment(pid).map_or(process.shared.has_added_flags, is_marked)
            && !proc::command_line(pid).is_some_and(|it| has_own_flag(it.as_bytes()));
        if is_ours {
            let own = proc::innermost_pid(pid).unwrap_or(pid);
            let temporary = Folder::temporary(pid);
            let working = Folder::open(format!("{folder}/cwd/")).or_else(|| Folder::open("."));
            process.shared.leftovers().add(pid, move || {
                temporary.inspect(|it| it.remove(&format!("perf-{own}.map")));
                if let Some(folder) = working {
                    folder.names().filter(|it| is_log(it, own)).for_each(|it| folder.remove(&it));
                }
            });
        }
        Self { process, next_search: is_ours.then_some(0) }
    }

    /// Since version 23 the flags also make each thread start a log in the working folder, which
    /// nobody reads. It is removed while it is open, before the program comes across it.
    fn remove_open_logs(&self) {
        const MAX_DESCRIPTORS: usize = 1024;
        let (pid, folder) = (self.process.pid, proc::live_folder(self.process.pid));
        let own = proc::innermost_pid(pid).unwrap_or(pid);
        let descriptors = fs::read_dir(format!("{folder}/fd")).into_iter().flatten().flatten();
        for path in descriptors.take(MAX_DESCRIPTORS).filter_map(|it| it.path().read_link().ok()) {
            if path.file_name().and_then(|it| it.to_str()).is_some_and(|it| is_log(it, own))
                && let Ok(path) = path.strip_prefix("/")
            {
                let _ = fs::remove_file(Path::new(&folder).join("root").join(path));
            }
        }
    }
}

fn is_log(name: &str, pid: i32) -> bool {
    name.starts_with("isolate-0x") && name.ends_with(&format!("-{pid}-v8.log"))
}

impl Runtime for Node {
    fn observe(&mut self, sample: Sample, _: Option<u64>) -> Option<Duration> {
        if let Some(due) = self.next_search.as_mut().filter(|due| sample.time >= **due) {
            *due = sample.time + SEARCH_PAUSE;
            self.remove_open_logs();
        }
        None
    }

    fn prepare_generated_code(&mut self, has_names: bool) -> Option<String> {
        let Process { pid, shared, .. } = &self.process;
        if self.next_search.is_some() {
            self.remove_open_logs();
        } else if !has_names {
            shared.warn_once("node", || {
                format!(
                    "process {pid} is a node that does not name its functions; restart it with \
                     {OPTIONS}='{FLAGS}', or have psample launch it in a writable folder"
                )
            });
        }
        None
    }

    fn parse_symbol(&mut self, symbol: JitSymbol) -> Option<SourceFrame> {
        parse(symbol.name)
    }
}

/// A symbol is `JS:*get size /app/main.js:10:5`: a kind, a tier, a name, and where the function
/// begins. The name may be empty, and both it and the script may have spaces.
fn parse(symbol: &str) -> Option<SourceFrame> {
    let (kind, rest) = symbol.split_once(':')?;
    if !["JS", "LazyCompile", "Function", "Script", "Eval"].contains(&kind) {
        return None;
    }
    // Code that is specialized for one closure has a `'` after its tier.
    let rest =
        rest.strip_prefix(['~', '^', '+', '*']).map_or(rest, |it| it.trim_start_matches('\''));
    let (rest, line) = rest.rsplit_once(':')?.0.rsplit_once(':')?;
    let starts = [" /", " file://", " node:", " [worker eval]"]
        .into_iter()
        .filter_map(|start| rest.find(start));
    let (name, script) = rest.split_at(starts.min().or_else(|| rest.rfind(' '))?);
    let (script, line) = (&script[1..], line.parse().ok()?);
    let path = script.strip_prefix("file://").map(|it| percent_decode_str(it).decode_utf8_lossy());
    let file = Some(path.as_deref().unwrap_or(script)).filter(|it| !it.is_empty());
    let name = match (name, file) {
        ("", None) => "(anonymous)".to_owned(),
        ("", Some(file)) => format!("(anonymous) {}:{line}", file.rsplit('/').next()?),
        _ => name.to_owned(),
    };
    Some(SourceFrame::generated(Language::JavaScript, name, file.map(|it| (it, line))))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_has_a_name_a_file_and_a_line() {
        for (symbol, expected) in [
            ("JS:*parse /app/x.js:10:5", "parse|/app/x.js|10"),
            ("JS:+'get size /my app/x.js:2:1", "get size|/my app/x.js|2"),
            ("JS:^ file:///my%20app/x.mjs:7:64", "(anonymous) x.mjs:7|/my app/x.mjs|7"),
            ("Eval:~ node:internal/util:1:1", "(anonymous) util:1|node:internal/util|1"),
            ("JS:~run [worker eval]:3:1", "run|[worker eval]|3"),
            ("JS:~run evalmachine.<anonymous>:3:1", "run|evalmachine.<anonymous>|3"),
            ("JS:~ev :1:13", "ev||0"),
        ] {
            let SourceFrame { function, line, .. } = parse(symbol).unwrap();
            let [name, file] =
                [&function.name, &function.file].map(|it| it.clone().unwrap_or_default());
            assert_eq!(format!("{name}|{file}|{}", line.unwrap_or(0)), expected);
        }
        assert!(["Builtin:ArrayMap", "RegExp:a :1:2", "JS:"].iter().all(|it| parse(it).is_none()));
    }
}
