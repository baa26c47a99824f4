//! Whether another user could read a file. A program's debug info can name any file as its source,
//! and its owner may get to see the listing.

use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use perfpipe_binary::FileOwner;

const READ: u32 = 4;
const SEARCH: u32 = 1;

/// Who may read an open file.
pub(crate) struct FileAccess {
    file: Metadata,
    /// The folders above it. `None` if they are not known.
    folders: Option<Vec<Metadata>>,
}

impl FileAccess {
    /// `real` is the file's path without links.
    pub fn new(file: Metadata, real: Option<&Path>) -> Self {
        // A link may have been changed since the file was opened.
        let is_it = |it: Metadata| (it.dev(), it.ino()) == (file.dev(), file.ino());
        let real = real.filter(|real| real.symlink_metadata().is_ok_and(is_it));
        let folders = real
            .and_then(|it| it.ancestors().skip(1).map(|it| it.symlink_metadata().ok()).collect());
        Self { file, folders }
    }

    /// The only known group of the owner is the program file's. Root's group does not count.
    pub fn allows(&self, FileOwner { uid, gid }: FileOwner) -> bool {
        let grants = |it: &Metadata, right: u32| {
            let is_member = gid != 0 && it.gid() == gid;
            it.uid() == uid || it.mode() >> if is_member { 3 } else { 0 } & right != 0
        };
        let is_reachable =
            |all: &Vec<Metadata>| all.iter().all(|it| it.is_dir() && grants(it, SEARCH));
        [0, rustix::process::geteuid().as_raw(), self.file.uid()].contains(&uid)
            || grants(&self.file, READ) && self.folders.as_ref().is_some_and(is_reachable)
    }
}
