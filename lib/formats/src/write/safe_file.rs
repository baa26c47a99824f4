//! Output files, which only a complete result replaces.

use std::fs::{self, File, OpenOptions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::encoder::Ending;

/// A file that is written as `FILE.partial` and gets its name when it is complete. A device
/// or a FIFO is written in place.
pub struct SafeFile {
    pub(super) file: File,
    pub(super) path: PathBuf,
    pub(super) partial: Option<PathBuf>,
    /// Where the partial file of an earlier run has been moved.
    earlier: Option<PathBuf>,
}

impl SafeFile {
    pub fn create(path: &Path) -> Result<Self> {
        Self::open(path).with_context(|| format!("cannot write {}", path.display()))
    }

    fn open(path: &Path) -> io::Result<Self> {
        let mut options = OpenOptions::new();
        options.write(true);
        // `/dev/stdout` can lead to a regular file, which is the shell's and not ours to replace.
        let descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd", "/proc"];
        let descriptor = descriptor.iter().any(|prefix| path.starts_with(prefix));
        if descriptor || path.metadata().is_ok_and(|metadata| !metadata.is_file()) {
            let file = options.append(descriptor).open(path)?;
            return Ok(Self { file, path: path.to_owned(), partial: None, earlier: None });
        }
        // The kernel follows a link first, since it alone refuses a stranger's in `/tmp`.
        let follow = || path.metadata().and_then(|_| path.canonicalize());
        let path = if path.is_symlink() { follow()? } else { path.to_owned() };
        let partial = path.with_added_extension("partial");
        let is_busy = |old: File| matches!(old.try_lock(), Err(TryLockError::WouldBlock));
        if partial.is_file() && File::open(&partial).is_ok_and(is_busy) {
            return Err(io::Error::other("another process is writing it; choose another name"));
        }
        // It may be all that is left of a recording.
        let is_kept = partial.symlink_metadata().is_ok_and(|it| it.is_file() && it.len() > 0);
        let mut names = (1..).map(|number| path.with_added_extension(format!("{number}.partial")));
        let earlier = is_kept.then(|| names.find(|it| it.symlink_metadata().is_err())).flatten();
        earlier.iter().try_for_each(|earlier| fs::rename(&partial, earlier))?;
        // A new file, so that an old one, or a link that someone left there, is not written through.
        match fs::remove_file(&partial) {
            Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(error),
            _ => {}
        }
        let file = options.create_new(true).mode(0o600).open(&partial)?;
        // Some file systems have no locks.
        let _ = file.try_lock();
        Ok(Self { file, path, partial: Some(partial), earlier })
    }

    /// Gives a complete file its name. A truncated one keeps its partial name, or is removed if empty.
    pub fn finish(mut self, ending: Ending) -> Result<()> {
        let Some(partial) = &self.partial else { return Ok(()) };
        match ending {
            Ending::Complete => sync(&self.file, &self.path)
                .and_then(|()| fs::rename(partial, &self.path))
                .with_context(|| format!("cannot replace {}", self.path.display()))?,
            Ending::Truncated if self.file.metadata()?.len() == 0 => {
                return Ok(match self.earlier.take() {
                    Some(earlier) => fs::rename(earlier, partial),
                    None => fs::remove_file(partial),
                }?);
            }
            Ending::Truncated => log::warn!("what was written is in {}", partial.display()),
        }
        Ok(())
    }
}

impl Drop for SafeFile {
    fn drop(&mut self) {
        if let Some(earlier) = &self.earlier {
            log::warn!("the unfinished file of an earlier run is kept as {}", earlier.display());
        }
    }
}

/// Waits for the disk if the file is to replace an older one at `path`. Some file systems, NFS
/// among them, report a lack of space only then.
pub(super) fn sync(file: &File, path: &Path) -> io::Result<()> {
    match path.exists().then(|| file.sync_data()) {
        Some(Err(error)) if error.kind() != io::ErrorKind::InvalidInput => Err(error),
        _ => Ok(()),
    }
}

impl Write for SafeFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}
