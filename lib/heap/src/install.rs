//! Puts the library where only this user can change it.
//!
//! It is a lasting file, so that a child which starts after `psample` has gone still finds it.

use std::ffi::OsString;
use std::fs::{self, DirBuilder, Permissions};
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::process::geteuid;
use twox_hash::XxHash3_64;

const LIBRARY: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/preload.so"));

/// The library's path.
pub fn install() -> Result<PathBuf> {
    ensure!(!LIBRARY.is_empty(), "--heap works on x86-64 and aarch64 only; use -e page-faults -g");
    let variable = |name| std::env::var_os(name).map(PathBuf::from).filter(|it| it.is_absolute());
    let cache = variable("XDG_CACHE_HOME").or_else(|| Some(variable("HOME")?.join(".cache")));
    let own = [cache, variable("XDG_RUNTIME_DIR")]
        .into_iter()
        .flatten()
        .map(|it| it.join("perfpipe-preload"));
    let shared = [std::env::temp_dir(), "/tmp".into()]
        .map(|it| it.join(format!("perfpipe-preload-{}", geteuid().as_raw())));
    own.chain(shared).find_map(|folder| install_in(&folder)).context(
        "no folder can hold the library that --heap preloads; set XDG_CACHE_HOME to one that only \
         you can write, on a file system that allows programs",
    )
}

fn install_in(folder: &Path) -> Option<PathBuf> {
    let existing = folder.ancestors().find_map(|it| it.canonicalize().ok())?;
    existing.ancestors().all(|it| is_safe(it, true)).then_some(())?;
    DirBuilder::new().recursive(true).mode(0o755).create(folder).ok()?;
    let folder = folder.canonicalize().ok()?;
    // These separate the names in `LD_PRELOAD`, and `$` begins a token.
    let is_usable = !folder.as_os_str().as_bytes().iter().any(|it| b" :$".contains(it))
        && !statvfs(&folder).ok()?.f_flag.contains(StatVfsMountFlags::NOEXEC)
        && is_safe(&folder, false)
        && folder.ancestors().all(|it| is_safe(it, true));
    let path =
        is_usable.then(|| folder.join(format!("heap-{:016x}.so", XxHash3_64::oneshot(LIBRARY))))?;
    if !is_safe(&path, false) || fs::read(&path).ok()? != LIBRARY {
        let mut file = tempfile::NamedTempFile::new_in(&folder).ok()?;
        file.write_all(LIBRARY).ok()?;
        file.as_file().set_permissions(Permissions::from_mode(0o644)).ok()?;
        file.persist(&path).ok()?;
    }
    Some(path)
}

/// Whether no other user can change it. In a sticky folder they can only add entries of their own.
fn is_safe(path: &Path, may_be_sticky: bool) -> bool {
    fs::symlink_metadata(path).is_ok_and(|it| {
        [0, geteuid().as_raw()].contains(&it.uid())
            && (it.mode() & 0o022 == 0 || may_be_sticky && it.mode() & 0o1000 != 0)
    })
}

/// `LD_PRELOAD` with the library before the user's own, which may be the real allocator.
pub fn preload_list(library: &Path) -> OsString {
    let mut list = OsString::from(library);
    if let Some(own) = std::env::var_os("LD_PRELOAD").filter(|it| !it.is_empty()) {
        list.extend([":".into(), own]);
    }
    list
}
