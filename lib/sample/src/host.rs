//! How the files of a running system are known and reached, in any mount namespace.

use std::collections::HashMap;
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use perfpipe_binary::{
    FileId, Finder, ObjectId, ObjectKind, Search, UnwindTables, identify, kernel, open_regular,
    vdso_build_id,
};
use perfpipe_perf::{Backing, Mmap, Mode};
use perfpipe_replay::Host;
use perfpipe_runtimes::jit;
use rustix::time::{ClockId, clock_gettime};

use crate::drain::now;
use crate::keep::Keep;
use crate::process::Output;
use crate::{cgroup, procfs};

pub(crate) struct Live {
    /// For the processes that began during the recording, a Unix time a little before that.
    starts: HashMap<i32, i64>,
    finder: Finder,
    output: Sender<Output>,
    boot: Option<FileId>,
    /// The file that was secured last, whose unwind tables are asked for next.
    latest: Option<(ObjectId, Arc<File>)>,
}

impl Live {
    pub fn new(output: Sender<Output>) -> Self {
        let boot =
            kernel::text_address().map(|text| FileId::Boot { release: kernel::release(), text });
        let finder = Finder::new(Search::default());
        Self { starts: HashMap::default(), finder, output, boot, latest: None }
    }

    /// A process may have gone before its first sample is replayed.
    fn life_of(&self, pid: i32) -> Option<FileId> {
        let start = procfs::start_time(pid).or_else(|| self.starts.get(&pid).copied());
        start.map(|start| FileId::Since(start, None))
    }
}

/// The kernel and its modules, as perf's records would describe them.
pub(crate) fn kernel_mappings() -> Vec<Mmap<'static>> {
    let mapping = |path: String, start, length, offset, build_id: Option<String>| {
        let (path, backing) = (path.into(), build_id.map_or(Backing::Unknown, Backing::BuildId));
        Mmap {
            mode: Mode::Kernel,
            pid: -1,
            start,
            length,
            offset,
            executable: true,
            path,
            backing,
            time: 0,
        }
    };
    // With hidden addresses the image starts at 0 and has no length, which stands for everywhere.
    let text = kernel::text_address();
    let length = text.map_or(0, |text| procfs::kernel_text_size(text).unwrap_or(!text));
    let text = text.unwrap_or(0);
    let image = mapping("[kernel.kallsyms]".into(), text, length, text, kernel::build_id());
    let modules = kernel::modules().into_iter().filter(|module| module.start != 0);
    let modules =
        modules.map(|it| mapping(format!("[{}]", it.name), it.start, it.size, 0, it.build_id));
    [image].into_iter().chain(modules).collect()
}

impl Host for Live {
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId {
        let mut id = ObjectId { path: path.to_owned(), build_id: None, file_id: None };
        match (id.kind(), &mmap.backing) {
            (ObjectKind::Jit, _) => id.file_id = self.life_of(mmap.pid),
            (kind, Backing::BuildId(build_id)) => {
                id.build_id = Some(build_id.clone());
                // Until it is secured, this keeps it apart from another file with this path and id.
                let file = (kind == ObjectKind::File).then(|| metadata_of(path, mmap.pid));
                id.file_id = file.flatten().map(|it| FileId::Inode {
                    inode: it.ino(),
                    generation: 0,
                    before: modified(&it),
                });
            }
            (ObjectKind::File, &Backing::Inode { inode, generation }) => {
                let file = metadata_of(path, mmap.pid).filter(|it| it.ino() == inode);
                let is_rewritten = file.as_ref().is_some_and(|it| is_written_since(it, mmap.time));
                // Each state of a file is an object of its own, since `cp` keeps the inode.
                let before = file.map_or_else(
                    || (clock_gettime(ClockId::Realtime).tv_sec, 999_999_999),
                    |it| modified(&it).max((it.ctime(), it.ctime_nsec() as u32)),
                );
                let inode = if is_rewritten { 0 } else { inode };
                id.file_id = Some(FileId::Inode { inode, generation, before });
            }
            // A 32-bit process has a vdso of its own.
            (ObjectKind::Vdso, _) if mmap.start >> 32 != 0 => id.build_id = vdso_build_id(),
            (ObjectKind::Kernel | ObjectKind::Module, _) => id.file_id = self.boot.clone(),
            _ => {}
        }
        id
    }

    fn preserve(&mut self, id: &mut ObjectId, pid: i32, mapping: Range<u64>) -> bool {
        let keep = match id.kind() {
            ObjectKind::Kernel | ObjectKind::Module => Keep::Kernel,
            ObjectKind::Vdso => Keep::Vdso,
            ObjectKind::File => {
                // The first works for a deleted file but needs privilege; the last, for a deleted
                // program without.
                let folder = procfs::folder(pid);
                let places = [
                    format!("{folder}/map_files/{:x}-{:x}", mapping.start, mapping.end),
                    format!("{folder}/root{}", id.path),
                    id.path.clone(),
                    format!("{folder}/exe"),
                ];
                let Some((file, found)) = places.iter().find_map(|place| open_as(place, id)) else {
                    return false;
                };
                let file = Arc::new(file);
                (*id, self.latest) = (found.clone(), Some((found.clone(), Arc::clone(&file))));
                Keep::File(found, file)
            }
            _ => return true,
        };
        let _ = self.output.send(Output::Keep(keep));
        true
    }

    fn note_start(&mut self, pid: i32, time: u64) {
        let age = (now().saturating_sub(time) / 1_000_000_000) as i64;
        self.starts.insert(pid, clock_gettime(ClockId::Realtime).tv_sec - age - 2);
    }

    fn retain_processes(&mut self, is_known: &dyn Fn(i32) -> bool) {
        self.starts.retain(|&pid, _| is_known(pid));
    }

    fn generated_kernel_code(&mut self) -> Vec<(Range<u64>, String)> {
        procfs::generated_kernel_code()
    }

    fn cgroup_of(&mut self, pid: i32, tid: i32) -> Option<String> {
        cgroup::of_thread(pid, tid)
    }

    fn is_running(&mut self, pid: i32, tid: i32) -> bool {
        !procfs::is_ours() || Path::new(&format!("/proc/{pid}/task/{tid}")).exists()
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables> {
        self.finder.unwind_tables(id).ok().or_else(|| {
            let (_, file) = self.latest.as_ref().filter(|(latest, _)| latest == id)?;
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            self.finder.unwind_tables(&ObjectId { path, ..id.clone() }).ok()
        })
    }

    fn open_perf_map(&mut self, pid: i32) -> Option<File> {
        // A process in a container writes the map in its own /tmp, under the pid that it knows.
        let own = procfs::status(pid, "NSpid").unwrap_or(pid);
        let places = [
            format!("{}/root/tmp/perf-{own}.map", procfs::folder(pid)),
            format!("/tmp/perf-{pid}.map"),
        ];
        let (owner, id) = (procfs::owner(pid), self.life_of(pid));
        let mut maps = places.iter().filter_map(|it| jit::open_trusted(Path::new(it), owner).ok());
        maps.find(|map| !jit::is_stale(map, id.as_ref()))
    }

    fn open_jitdump(&mut self, pid: i32, path: &str) -> Option<File> {
        let places = [format!("{}/root{path}", procfs::folder(pid)), path.to_owned()];
        places.iter().find_map(|place| jit::open_trusted(Path::new(place), procfs::owner(pid)).ok())
    }
}

/// Of the file that the process has at this path.
fn metadata_of(path: &str, pid: i32) -> Option<Metadata> {
    let rooted = format!("{}/root{path}", procfs::folder(pid));
    Path::new(&rooted).metadata().or_else(|_| Path::new(path).metadata()).ok()
}

fn modified(file: &Metadata) -> (i64, u32) {
    (file.mtime(), file.mtime_nsec() as u32)
}

/// `time` is a record's. A mapping that was read from `/proc` has 0.
fn is_written_since(file: &Metadata, time: u64) -> bool {
    let age = file.modified().ok().and_then(|it| it.elapsed().ok());
    time != 0 && age.is_some_and(|age| age.as_nanos() < now().saturating_sub(time).into())
}

/// The file at `place` and its lasting identity, if it is the one that was mapped.
fn open_as(place: &str, id: &ObjectId) -> Option<(File, ObjectId)> {
    let file = open_regular(Path::new(place)).ok()?;
    if let (None, Some(FileId::Inode { inode, before, .. })) = (&id.build_id, &id.file_id) {
        file.metadata().ok().filter(|it| it.ino() == *inode && modified(it) <= *before)?;
    }
    let (build_id, file_id) = identify(&file).ok()?;
    let same = id.build_id.is_none() || id.build_id == build_id;
    same.then(|| (file, ObjectId { path: id.path.clone(), build_id, file_id }))
}
