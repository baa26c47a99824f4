//! The files that runtimes write only because they are being recorded.

use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;
use std::time::{Duration, Instant};

use foldhash::HashMap;
use perfpipe_counters::proc;
use rustix::fs::{AtFlags, Dir, Mode, OFlags, open, unlinkat};

/// How long a process must have been gone before its files go, since its samples need them.
const GRACE: Duration = Duration::from_secs(10);

/// A folder of a process, which can still be reached when the process and its mounts have gone.
pub struct Folder(OwnedFd);

impl Folder {
    /// A link at the end of the path is not followed, unless a slash comes after it.
    pub fn open(path: impl AsRef<Path>) -> Option<Self> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
        open(path.as_ref(), flags, Mode::empty()).ok().map(Self)
    }

    /// The `/tmp` of a process, or this one's if that process has gone.
    pub fn temporary(pid: i32) -> Option<Self> {
        Self::open(format!("{}/root/tmp", proc::live_folder(pid))).or_else(|| Self::open("/tmp/"))
    }

    pub fn names(&self) -> impl Iterator<Item = String> {
        let entries = Dir::read_from(&self.0).into_iter().flatten().map_while(Result::ok);
        entries.filter_map(|entry| Some(entry.file_name().to_str().ok()?.to_owned()))
    }

    /// A path that leads to a file of the folder, however long the folder's own is.
    pub fn path(&self, name: &str) -> String {
        format!("/proc/self/fd/{}/{name}", self.0.as_raw_fd())
    }

    pub fn remove(&self, name: &str) {
        let _ = unlinkat(&self.0, name, AtFlags::empty());
    }
}

struct Entry {
    remove: Box<dyn FnOnce() + Send>,
    gone_since: Option<Instant>,
}

/// For each process, how to remove its files.
#[derive(Default)]
pub struct Leftovers {
    entries: HashMap<i32, Vec<Entry>>,
    swept: Option<Instant>,
}

impl Leftovers {
    pub fn add(&mut self, pid: i32, remove: impl FnOnce() + Send + 'static) {
        self.sweep();
        let entry = Entry { remove: Box::new(remove), gone_since: None };
        self.entries.entry(pid).or_default().push(entry);
    }

    pub fn has(&self, pid: i32) -> bool {
        self.entries.contains_key(&pid)
    }

    pub fn remove_all(&mut self) {
        self.entries.drain().flat_map(|it| it.1).for_each(|entry| (entry.remove)());
    }

    /// Removes those of the processes that have long gone, so that a recording can go on for days.
    fn sweep(&mut self) {
        if self.swept.is_some_and(|then| then.elapsed() < GRACE) {
            return;
        }
        let now = *self.swept.insert(Instant::now());
        self.entries.retain(|&pid, entries| {
            if !Path::new(&proc::folder(pid)).exists() {
                let is_due = |it: &mut Entry| now - *it.gone_since.get_or_insert(now) >= GRACE;
                entries.extract_if(.., is_due).for_each(|entry| (entry.remove)());
            }
            !entries.is_empty()
        });
    }
}
