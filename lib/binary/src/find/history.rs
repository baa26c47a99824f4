//! A file's inode and times, which identify it when a recording has no build id.

use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::{Duration, SystemTime};

use super::locator::Locator;
use crate::build_id::BuildId;
use crate::files;

/// Times are since 1970.
#[derive(Clone, Debug)]
pub struct FileHistory {
    pub build_id: Option<String>,
    inode: u64,
    generation: Option<u32>,
    /// When it was last written (`mtime`). `cp -p` sets this back.
    pub modified: Duration,
    /// When it was last written, renamed or linked, or got another mode (`ctime`).
    pub touched: Duration,
    /// Whether it has other hard links. perf's cache makes them, which changes `touched`.
    pub is_linked: bool,
    /// Whether `touched` is known to be the time when perf's cache linked it.
    pub was_cached: bool,
}

impl FileHistory {
    /// Whether it is the inode of a mapping. One that perf read from `/proc` has the generation 0.
    pub fn is_inode(&self, inode: u64, generation: u64) -> bool {
        let is_same_use =
            generation == 0 || self.generation.is_none_or(|own| u64::from(own) == generation);
        inode != 0 && self.inode == inode && is_same_use
    }

    /// The latest time at which its content may have changed.
    pub fn changed(&self) -> Duration {
        if self.was_cached { self.modified } else { self.touched }
    }
}

fn modified(metadata: &Metadata) -> Duration {
    let since = |time: SystemTime| time.duration_since(SystemTime::UNIX_EPOCH).ok();
    metadata.modified().ok().and_then(since).unwrap_or_default()
}

pub fn history_of(
    locator: &Locator,
    (file, path): (&File, &Path),
    build_id: Option<&str>,
) -> Option<FileHistory> {
    let metadata = file.metadata().ok()?;
    let touched = Duration::new(metadata.ctime().try_into().ok()?, metadata.ctime_nsec() as u32);
    // perf makes a folder for the build id, and the link in it at once.
    let was_cached = || {
        let link = locator.perf_link(path, BuildId::new(build_id?)?)?;
        let (folder, link) = (link.parent()?.metadata().ok()?, link.metadata().ok()?);
        let is_then = modified(&folder).abs_diff(touched) < Duration::from_secs(2);
        Some(is_then && (link.dev(), link.ino()) == (metadata.dev(), metadata.ino()))
    };
    Some(FileHistory {
        build_id: build_id.map(str::to_owned),
        inode: metadata.ino(),
        generation: files::inode_generation(file),
        // A date in the future is from another machine's clock.
        modified: modified(&metadata).min(touched),
        touched,
        is_linked: metadata.nlink() > 1,
        was_cached: metadata.nlink() > 1 && was_cached() == Some(true),
    })
}
