//! Finds source files and reads their lines.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::io::Read;
use std::path::{Component, Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};
use std::time::SystemTime;

use foldhash::HashMap;
use perfpipe_binary::{FileOwner, open_regular, unescape_path};
use perfpipe_formats::decode_text;

use crate::access::FileAccess;
use crate::objects::Object;

/// The debug info may name any file. One that is larger than this is no source.
const MAX_FILE_SIZE: u64 = 256 << 20;

/// Where source files are, if they are not where the compiler saw them. The places are tried in the
/// order of these fields, and then the recorded path itself.
#[derive(Clone, Debug, Default)]
pub struct SourcePaths {
    /// Leading folders, each with its replacement.
    pub maps: Vec<(PathBuf, PathBuf)>,
    /// A folder to put before every path, and how many leading folders to drop first.
    pub prefix: Option<(PathBuf, usize)>,
    /// A copy of the sampled machine's root.
    pub root: Option<PathBuf>,
}

impl SourcePaths {
    fn candidates(&self, recorded: &Path) -> Vec<PathBuf> {
        let under = |folder: &Path, dropped: usize| {
            let parts = recorded
                .components()
                .filter(|it| !matches!(it, Component::RootDir | Component::CurDir));
            let dropped = dropped.min(parts.clone().count().saturating_sub(1));
            folder.join(PathBuf::from_iter(parts.skip(dropped)))
        };
        let maps = self.maps.iter();
        maps.filter_map(|(from, to)| Some(to.join(recorded.strip_prefix(from).ok()?)))
            .chain(self.prefix.iter().map(|(folder, dropped)| under(folder, *dropped)))
            .chain(self.root.iter().map(|root| under(root, 0)))
            .chain([recorded.to_owned()])
            .collect()
    }

    /// Whether the user has named a folder that holds this path, which has no links.
    fn has_named(&self, real: &Path) -> bool {
        let folders = self.maps.iter().map(|map| &map.1).chain(self.prefix.iter().map(|it| &it.0));
        folders
            .filter_map(|it| it.canonicalize().ok())
            .any(|it| it.parent().is_some() && real.starts_with(it))
    }
}

struct SourceFile {
    path: PathBuf,
    modified: Option<SystemTime>,
    /// `None` if the user has said that it is source.
    access: Option<FileAccess>,
    text: Vec<u8>,
    /// Where each line starts, and then where one more would.
    starts: Vec<usize>,
}

impl SourceFile {
    fn read(path: PathBuf, paths: &SourcePaths) -> Option<Self> {
        let file = open_regular(&path).ok()?;
        let metadata = file.metadata().ok().filter(|it| it.len() <= MAX_FILE_SIZE)?;
        // A file in /proc looks like a regular one of length 0, and may never end.
        let mut text = Vec::with_capacity(metadata.len() as usize);
        decode_text(file.take(metadata.len())).read_to_end(&mut text).ok()?;
        let breaks = memchr::memchr_iter(b'\n', &text).map(|end| end + 1);
        let mut starts: Vec<usize> = [0].into_iter().chain(breaks).chain([text.len()]).collect();
        starts.dedup();
        let (modified, real) = (metadata.modified().ok(), path.canonicalize().ok());
        let is_named = real.as_ref().is_some_and(|real| paths.has_named(real));
        let access = (!is_named).then(|| FileAccess::new(metadata, real.as_deref()));
        Some(Self { path, modified, access, text, starts })
    }

    /// A program can claim any file as its source, and whose it was is not recorded. So a file must
    /// have a language's extension, or else be one that anybody can read.
    fn may_be_script(&self) -> bool {
        const EXTENSIONS: [&str; 10] =
            ["py", "java", "kt", "scala", "groovy", "clj", "js", "mjs", "cjs", "ts"];
        const NOBODY: FileOwner = FileOwner { uid: u32::MAX, gid: 0 };
        let is_source = |real: PathBuf| {
            real.extension().is_some_and(|it| EXTENSIONS.iter().any(|known| it == *known))
        };
        self.access.as_ref().is_none_or(|it| it.allows(NOBODY))
            || self.path.canonicalize().is_ok_and(is_source)
    }

    fn line(&self, number: i32) -> Option<Cow<'_, str>> {
        let index = usize::try_from(number).ok()?.checked_sub(1)?;
        let &[start, end] = self.starts.get(index..)?.first_chunk()?;
        Some(String::from_utf8_lossy(self.text[start..end].trim_ascii_end()))
    }
}

type SharedFile = Arc<OnceLock<Option<SourceFile>>>;

/// The source files of one table. Each is read once, by the first thread to need it.
pub(crate) struct SourceFiles<'a> {
    paths: &'a SourcePaths,
    files: Mutex<HashMap<Arc<str>, SharedFile>>,
    /// The files that were changed after an object was built from them, each with that object.
    newer: Mutex<BTreeMap<PathBuf, String>>,
    /// The files that an object's owner cannot read, each with that object.
    withheld: Mutex<BTreeMap<PathBuf, String>>,
    /// The files of listed functions that were not found.
    missing: Mutex<BTreeSet<Arc<str>>>,
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl<'a> SourceFiles<'a> {
    pub fn new(paths: &'a SourcePaths) -> Self {
        let (files, newer, withheld, missing) = Default::default();
        Self { paths, files, newer, withheld, missing }
    }

    pub fn reader(&'a self, object: &'a Object) -> SourceReader<'a> {
        SourceReader { files: self, object, opened: HashMap::default() }
    }

    pub fn take_newer(&self) -> BTreeMap<PathBuf, String> {
        std::mem::take(&mut lock(&self.newer))
    }

    pub fn take_missing(&self) -> Vec<String> {
        std::mem::take(&mut *lock(&self.missing)).iter().map(|it| it.to_string()).collect()
    }

    /// The first of the files that were not shown.
    pub fn take_withheld(&self) -> Option<(PathBuf, String)> {
        lock(&self.withheld).pop_first()
    }

    fn open(&self, recorded: &Arc<str>, object: &Object, is_script: bool) -> SharedFile {
        let shared = lock(&self.files).entry(recorded.clone()).or_default().clone();
        let candidates = || self.paths.candidates(&unescape_path(recorded)).into_iter();
        let read = || candidates().find_map(|path| SourceFile::read(path, self.paths));
        let Some(file) = shared.get_or_init(read) else { return shared };
        let Ok(decodable) = &object.decodable else {
            if is_script && !file.may_be_script() {
                lock(&self.withheld)
                    .entry(file.path.clone())
                    .or_insert_with(|| "the process".into());
                return SharedFile::default();
            }
            return shared;
        };
        let (code, dso) = (&decodable.code, || object.dso.clone().unwrap_or_default());
        if file
            .access
            .as_ref()
            .is_some_and(|it| !code.owners().iter().all(|&owner| it.allows(owner)))
        {
            lock(&self.withheld).entry(file.path.clone()).or_insert_with(dso);
            return SharedFile::default();
        }
        if code.build_time().is_some() && file.modified > code.build_time() {
            lock(&self.newer).entry(file.path.clone()).or_insert_with(dso);
        }
        shared
    }
}

/// Reads the lines of one function without taking a lock for each.
pub(crate) struct SourceReader<'a> {
    files: &'a SourceFiles<'a>,
    object: &'a Object,
    opened: HashMap<Arc<str>, SharedFile>,
}

impl SourceReader<'_> {
    pub fn line(&mut self, file: Option<&Arc<str>>, line: Option<i32>) -> Option<Cow<'_, str>> {
        self.read(file?, line?, false)
    }

    /// Notes it if the file of a listed function is not to be found.
    pub fn expect(&mut self, file: &Arc<str>) {
        self.read(file, 0, false);
        // One that is withheld is an empty cell instead.
        if self.opened[file].get().is_some_and(Option::is_none) {
            lock(&self.files.missing).insert(file.clone());
        }
    }

    /// The same as [`Self::line`] for a file that a running program has named.
    pub fn line_of_script(&mut self, file: &Arc<str>, line: i32) -> Option<Cow<'_, str>> {
        self.read(file, line, true)
    }

    fn read(&mut self, file: &Arc<str>, line: i32, is_script: bool) -> Option<Cow<'_, str>> {
        let open = || self.files.open(file, self.object, is_script);
        self.opened.entry(file.clone()).or_insert_with(open).get()?.as_ref()?.line(line)
    }
}
