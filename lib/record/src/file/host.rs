//! How the files of a recording are known: by what perf wrote down about them.

use std::fs::File;
use std::path::Path;

use foldhash::HashMap;
use perfpipe_binary::{FileId, Finder, ObjectId, ObjectKind, UnwindTables, jit};

use super::metadata::Metadata;
use crate::format::{Backing, Mmap};
use crate::replay::{Host, KERNEL};

pub(super) struct Recorded {
    finder: Finder,
    build_ids: HashMap<String, String>,
    /// The inode and generation that each of those paths was first mapped from, until another was.
    inodes: HashMap<String, Option<(u64, u64)>>,
    kernel: Option<(String, String)>,
    release: String,
    /// The address of the kernel's `_text`, which tells one boot from another.
    text: u64,
    /// A file that changed after this Unix time is not the one that was sampled.
    ended: i64,
}

impl Recorded {
    pub fn new(metadata: &Metadata, finder: Finder, ended: Option<i64>) -> Self {
        Self {
            finder,
            build_ids: metadata.build_ids.clone(),
            inodes: HashMap::default(),
            kernel: metadata.kernel.clone(),
            release: metadata.release.clone().unwrap_or_default(),
            text: 0,
            ended: ended.unwrap_or(i64::MAX),
        }
    }

    /// perf notes one build id for a path, which cannot be right for two files.
    fn notice_replacement(&mut self, path: &str, inode: u64, generation: u64) {
        let first = self.inodes.entry(path.to_owned()).or_insert(Some((inode, generation)));
        // Mappings that perf read from `/proc` have no generation.
        let differs = |&mut (old, age): &mut (u64, u64)| {
            old != inode || age.min(generation) != 0 && age != generation
        };
        if first.take_if(differs).is_some() {
            log::warn!(
                "{path} was more than one file during the recording, but has one build id, so \
                 some of its names may be wrong; record with `perf record --buildid-mmap`"
            );
        }
    }
}

impl Host for Recorded {
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId {
        if path == KERNEL {
            self.text = mmap.offset;
        }
        if let Backing::Inode { inode: inode @ 1.., generation } = mmap.backing
            && self.build_ids.contains_key(path)
        {
            self.notice_replacement(path, inode, generation);
        }
        let build_id = match &mmap.backing {
            Backing::BuildId(build_id) if !build_id.is_empty() => Some(build_id),
            _ if path == KERNEL => self.kernel.as_ref().map(|(_, build_id)| build_id),
            _ => self.build_ids.get(path),
        };
        let mut id = ObjectId { path: path.to_owned(), build_id: build_id.cloned(), file_id: None };
        id.file_id = match (id.kind(), &mmap.backing) {
            _ if build_id.is_some() => None,
            (ObjectKind::File, &Backing::Inode { inode, generation }) => {
                Some(FileId::Inode { inode, generation, before: self.ended })
            }
            (ObjectKind::File, _) => {
                Some(FileId::Inode { inode: 0, generation: 0, before: self.ended })
            }
            // A 32-bit process has a vdso of its own.
            (ObjectKind::Vdso, _) if mmap.start >> 32 == 0 => None,
            (ObjectKind::Kernel | ObjectKind::Module | ObjectKind::Vdso, _) if self.text != 0 => {
                Some(FileId::Boot { release: self.release.clone(), text: self.text })
            }
            _ => None,
        };
        id
    }

    fn kernel_name(&self) -> &'static str {
        match &self.kernel {
            Some((path, _)) if path.contains("vmlinux") => "[kernel.vmlinux]",
            _ => KERNEL,
        }
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables> {
        self.finder.unwind_tables(id).ok()
    }

    fn open_perf_map(&mut self, pid: i32) -> Option<File> {
        jit::open_trusted(Path::new(&format!("/tmp/perf-{pid}.map")), None).ok()
    }

    fn open_jitdump(&mut self, _pid: i32, path: &str) -> Option<File> {
        jit::open_trusted(Path::new(path), None).ok()
    }
}
