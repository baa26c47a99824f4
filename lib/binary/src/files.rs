//! Opens files whose paths come from a profile, and so from anyone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

/// File systems whose files look regular, but may block or have side effects when they are read.
const KERNEL_FILE_SYSTEMS: [u32; 4] = [
    libc::PROC_SUPER_MAGIC as u32,
    libc::SYSFS_MAGIC as u32,
    libc::DEBUGFS_MAGIC as u32,
    libc::TRACEFS_MAGIC as u32,
];

/// Opens a regular file for reading, and nothing else.
pub fn open_regular(path: &Path) -> io::Result<File> {
    // Merely opening a device can act on it, so look first. The flags and the second look cover
    // a path that is swapped in between.
    require_regular(fs::metadata(path)?, rustix::fs::statfs(path)?)?;
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(file.metadata()?, rustix::fs::fstatfs(&file)?)?;
    Ok(file)
}

fn require_regular(metadata: fs::Metadata, system: rustix::fs::StatFs) -> io::Result<()> {
    match metadata.is_file() && !KERNEL_FILE_SYSTEMS.contains(&(system.f_type as u32)) {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    }
}

/// `path` inside `root`. `Path::join` would drop `root` for an absolute path.
pub fn under(root: &Path, path: &Path) -> PathBuf {
    root.join(path.strip_prefix("/").unwrap_or(path))
}

/// A folder from the environment. As XDG prescribes, a relative one counts as unset.
pub fn env_dir(name: &str) -> Option<PathBuf> {
    std::env::var_os(name).map(PathBuf::from).filter(|path| path.is_absolute())
}

/// `$XDG_CACHE_HOME`, or its default.
pub fn cache_home() -> Option<PathBuf> {
    env_dir("XDG_CACHE_HOME").or_else(|| Some(env_dir("HOME")?.join(".cache")))
}

/// The generation of the file's inode, on file systems that count its reuses.
pub fn inode_generation(file: &File) -> Option<u32> {
    use std::os::fd::AsRawFd;

    // The request is declared with a long, but file systems write an int.
    let mut generation = [0u32; 2];
    // SAFETY: the request writes at most a long, which the array has room for.
    let status =
        unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, generation.as_mut_ptr()) };
    Some(generation[0]).filter(|&generation| status == 0 && generation != 0)
}
