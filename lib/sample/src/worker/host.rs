//! How the files of a running system are known and reached, in any mount namespace.

use std::collections::{HashMap, HashSet};
use std::fs::{File, Metadata};
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::Sender;

use perfpipe_binary::{
    CodeOffset, FileId, Finder, Member, ObjectId, ObjectKind, Program, Search, UnwindTables,
    kernel, unescape_path, vdso_build_id,
};
use perfpipe_counters::{cgroup, proc};
use perfpipe_perf::{Backing, Mmap};
use perfpipe_replay::{HUGE_PAGE, Host};
use perfpipe_runtimes::jit;
use rustix::time::{ClockId, clock_gettime};

use super::kernel::generated_code;
use super::mapped_file::{in_memory, memory, modified, open_as, other_paths, usual_paths};
use super::maps::mappings;
use super::output::WorkerOutput;
use super::remapped::{has_same_code, is_still_loaded};
use crate::clock::now;
use crate::object_cache::CacheItem;

pub(crate) struct LiveHost {
    /// For the processes that began during the recording, a Unix time a little before that.
    starts: HashMap<i32, i64>,
    /// The ids that processes with generated code have in their own namespaces.
    own_pids: HashMap<i32, i32>,
    finder: Finder,
    output: Sender<WorkerOutput>,
    boot: Option<FileId>,
    /// The file that was preserved last, whose unwind tables are asked for next.
    latest: Option<(ObjectId, Arc<File>)>,
    /// That of 32-bit processes.
    other_vdso: Option<UnwindTables>,
    /// The files that a process's descriptors and memory did not give, with that process.
    unreachable: HashSet<(i32, ObjectId)>,
}

impl LiveHost {
    pub fn new(output: Sender<WorkerOutput>) -> Self {
        let boot =
            kernel::text_address().map(|text| FileId::Boot { release: kernel::release(), text });
        let finder = Finder::new(Search::default());
        let (starts, own_pids, unreachable) = Default::default();
        Self { starts, own_pids, finder, output, boot, latest: None, other_vdso: None, unreachable }
    }

    /// The mapped file, or else its image from memory, with its permanent identity.
    fn open(
        &mut self,
        id: &ObjectId,
        pid: i32,
        mapping: &Range<u64>,
    ) -> Option<(Arc<File>, ObjectId)> {
        if let Some((_, file)) = self.latest.as_ref().filter(|(latest, _)| latest == id) {
            return Some((Arc::clone(file), id.clone()));
        }
        let search = || {
            let key = Some((pid, id.clone())).filter(|key| !self.unreachable.contains(key))?;
            let found = open_as(&other_paths(&id.path, pid, mapping.start), id).or_else(|| {
                let image = in_memory(id, pid, mapping.start)?.image(id);
                image.filter(|(_, image)| !id.is_other_build(image.build_id.as_deref()))
            });
            self.unreachable.extend(found.is_none().then_some(key));
            found
        };
        let (file, found) = open_as(&usual_paths(&id.path, pid, mapping), id).or_else(search)?;
        Some((Arc::new(file), found))
    }

    fn keep(&mut self, id: &ObjectId, file: Arc<File>) {
        self.latest = Some((id.clone(), Arc::clone(&file)));
        // Only ELF files lose this kind of identity, and no others are worth a copy.
        if !matches!(id.file_id, Some(FileId::Inode { .. })) {
            let _ = self.output.send(WorkerOutput::Cache(CacheItem::File(id.clone(), file)));
        }
    }
}

impl Host for LiveHost {
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId {
        let mut id = ObjectId { path: path.to_owned(), build_id: None, file_id: None };
        match (id.kind(), &mmap.backing) {
            (kind, Backing::BuildId(build_id)) => {
                id.build_id = Some(build_id.clone());
                // Until it is preserved, this keeps it apart from another file with this path and
                // id.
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
        let item = match id.kind() {
            ObjectKind::Kernel | ObjectKind::Module => CacheItem::Kernel,
            ObjectKind::Vdso if id.build_id.is_none() => {
                let image = Some(self.read_memory(pid, mapping)).filter(|it| !it.is_empty());
                self.other_vdso = image.and_then(|it| UnwindTables::of_image(it.into()));
                return self.other_vdso.is_some();
            }
            ObjectKind::Vdso => CacheItem::Vdso,
            ObjectKind::File => {
                let Some((file, found)) = self.open(id, pid, &mapping) else { return false };
                *id = found;
                self.keep(id, file);
                return true;
            }
            _ => return true,
        };
        let _ = self.output.send(WorkerOutput::Cache(item));
        true
    }

    fn find_member(
        &mut self,
        archive: &ObjectId,
        pid: i32,
        mapping: Range<u64>,
        code: CodeOffset,
    ) -> Option<Member> {
        let is_image = |id: &ObjectId| matches!(id.file_id, Some(FileId::Image(_)));
        let (file, member) = match self.open(archive, pid, &mapping) {
            Some((file, id)) if !is_image(&id) => {
                (Arc::clone(&file), Member::find(&file, archive, code)?)
            }
            _ => {
                let loaded = in_memory(archive, pid, mapping.start)?;
                loaded.member_image(archive, code).map(|(file, it)| (Arc::new(file), it))?
            }
        };
        self.keep(&member.id, file);
        Some(member)
    }

    fn is_copy(&mut self, id: &ObjectId, pid: i32, at: Range<u64>, offset: u64) -> Option<bool> {
        let maps = Some(mappings(pid)).filter(|maps| !maps.is_empty())?;
        if !is_still_loaded(&maps, pid, &id.path, offset) {
            return Some(false);
        }
        // Yama shows the mappings of a user's other processes, but not their memory.
        let Some(memory) = memory(pid) else { return Some(at.end - at.start >= HUGE_PAGE) };
        has_same_code(&memory, at, &self.open(id, pid, &(0..0))?.0, offset)
    }

    fn note_start(&mut self, pid: i32, time: u64) {
        let age = (now().saturating_sub(time) / 1_000_000_000) as i64;
        self.own_pids.remove(&pid);
        self.starts.insert(pid, clock_gettime(ClockId::Realtime).tv_sec - age - 2);
    }

    fn retain_processes(&mut self, is_known: &dyn Fn(i32) -> bool) {
        self.starts.retain(|&pid, _| is_known(pid));
        self.own_pids.retain(|&pid, _| is_known(pid));
        self.unreachable.retain(|&(pid, _)| is_known(pid));
    }

    fn generated_kernel_code(&mut self) -> Vec<(Range<u64>, String)> {
        generated_code()
    }

    fn cgroup_of(&mut self, pid: i32, tid: i32) -> Option<String> {
        cgroup::of_thread(pid, tid)
    }

    fn is_running(&mut self, pid: i32, tid: i32) -> bool {
        !proc::is_own_namespace() || Path::new(&format!("/proc/{pid}/task/{tid}")).exists()
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables> {
        if id.kind() == ObjectKind::Vdso && id.build_id.is_none() {
            return self.other_vdso.clone();
        }
        self.finder.unwind_tables(id).ok().or_else(|| {
            let (_, file) = self.latest.as_ref().filter(|(latest, _)| latest == id)?;
            let path = format!("/proc/self/fd/{}", file.as_raw_fd());
            self.finder.unwind_tables(&id.at(path)).ok()
        })
    }

    fn now(&self) -> u64 {
        now()
    }

    fn read_memory(&mut self, tid: i32, addresses: Range<u64>) -> Vec<u8> {
        let mut bytes = vec![0; addresses.end.saturating_sub(addresses.start) as usize];
        let read = memory(tid).and_then(|it| it.read_at(&mut bytes, addresses.start).ok());
        bytes.truncate(read.unwrap_or(0));
        bytes
    }

    fn open_program(&mut self, id: &ObjectId, pid: i32, mapping: Range<u64>) -> Option<Program> {
        let (file, _) = open_as(&usual_paths(&id.path, pid, &mapping), id)?;
        Program::open(self.finder.mapper(), &file)
    }

    fn forked_from(&mut self, pid: i32) -> Option<i32> {
        // It has addresses that the kernel chooses anew in each exec.
        let vector = |pid| std::fs::read(format!("{}/auxv", proc::live_folder(pid))).ok();
        let own = vector(pid).filter(|it| !it.is_empty())?;
        proc::parent(pid).filter(|&parent| vector(parent).is_some_and(|it| it == own))
    }

    /// A process may have gone before its first sample is replayed.
    fn lifetime_of(&self, pid: i32) -> Option<FileId> {
        let start = proc::start_time(pid).or_else(|| self.starts.get(&pid).copied());
        start.map(|start| FileId::Since(start, None))
    }

    fn open_perf_map(&mut self, pid: i32) -> Option<File> {
        // A process in a container writes the map in its own /tmp, under the pid that it knows.
        let own =
            *self.own_pids.entry(pid).or_insert_with(|| proc::innermost_pid(pid).unwrap_or(pid));
        let paths = [
            format!("{}/root/tmp/perf-{own}.map", proc::live_folder(pid)),
            format!("/tmp/perf-{pid}.map"),
        ];
        // Most JIT compilers never write one, and this is asked many times a second.
        let existing = paths.iter().map(Path::new).filter(|it| it.exists());
        let mut maps = existing.filter_map(|it| jit::open_trusted(it, proc::owner(pid)).ok());
        maps.find(|map| !jit::is_stale(map, self.lifetime_of(pid).as_ref()))
    }

    fn open_jitdump(&mut self, pid: i32, path: &str) -> Option<File> {
        let paths = [format!("{}/root{path}", proc::live_folder(pid)), path.to_owned()];
        paths.iter().find_map(|candidate| {
            jit::open_trusted(&unescape_path(candidate), proc::owner(pid)).ok()
        })
    }
}

/// Of the file that the process has at this path.
fn metadata_of(path: &str, pid: i32) -> Option<Metadata> {
    let rooted = format!("{}/root{path}", proc::live_folder(pid));
    unescape_path(&rooted).metadata().or_else(|_| unescape_path(path).metadata()).ok()
}

/// `time` is a record's. A mapping that was read from `/proc` has 0.
fn is_written_since(file: &Metadata, time: u64) -> bool {
    let age = file.modified().ok().and_then(|it| it.elapsed().ok());
    time != 0 && age.is_some_and(|age| age.as_nanos() < now().saturating_sub(time).into())
}
