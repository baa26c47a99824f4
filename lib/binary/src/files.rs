//! Opens files whose paths come from a profile, and so from anyone.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

/// Opens a regular file for reading, and nothing else.
pub fn open_regular(path: &Path) -> io::Result<File> {
    let require_regular = |metadata: fs::Metadata| match metadata.is_file() {
        true => Ok(()),
        false => Err(io::Error::new(io::ErrorKind::InvalidInput, "not a regular file")),
    };
    // Merely opening a device can act on it, so look first. The flags and the second look cover
    // a path that is swapped in between.
    require_regular(fs::metadata(path)?)?;
    let file =
        File::options().read(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(path)?;
    require_regular(file.metadata()?)?;
    Ok(file)
}

/// Maps a whole file, so that memory follows the parts that are read.
pub fn map(file: &File) -> io::Result<Bytes> {
    // SAFETY: the mapping is read-only and every read of it is bounds-checked. That the file does
    // not change underneath cannot be enforced: linkers and package managers replace files rather
    // than rewrite them, and the copies in the cache, which are preferred, never change.
    let mapping = unsafe { memmap2::Mmap::map(file) }?;
    Ok(Bytes::from_owner(mapping))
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
