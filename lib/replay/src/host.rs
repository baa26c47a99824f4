//! How the replay reaches files and processes.

use std::fs::File;
use std::ops::Range;

use perfpipe_binary::{CodeOffset, FileId, Member, ObjectId, Program, UnwindTables};
use perfpipe_perf::Mmap;

/// The path under which the kernel's image is mapped.
pub(crate) const KERNEL: &str = "[kernel.kallsyms]";

/// The size of a huge page. No less code than this is taken for a copy without comparing it.
pub const HUGE_PAGE: u64 = 2 << 20;

/// What differs between a running system and a recording: how files are known and reached.
pub trait Host {
    /// What is known about the object that is mapped from `path`, without opening it.
    fn identify(&mut self, path: &str, mmap: &Mmap) -> ObjectId;

    /// Called when an object is first sampled, to improve its identity and keep a copy. After
    /// `false` it is called again when another process is sampled there.
    fn preserve(&mut self, _id: &mut ObjectId, _pid: i32, _mapping: Range<u64>) -> bool {
        true
    }

    /// The ELF file inside the mapped file that has code at this offset. It is preserved already.
    fn find_member(
        &mut self,
        archive: &ObjectId,
        pid: i32,
        mapping: Range<u64>,
        code: CodeOffset,
    ) -> Option<Member>;

    /// Whether the process has put a copy of the object's code, from this file offset on, in place
    /// of its mapping. `None` if the process cannot be looked at.
    fn is_copy(
        &mut self,
        _id: &ObjectId,
        _pid: i32,
        _at: Range<u64>,
        _offset: u64,
    ) -> Option<bool> {
        None
    }

    /// Says that a process has begun, or has called exec.
    fn note_start(&mut self, _pid: i32, _time: u64) {}

    /// Called in each sweep, to forget the starts of the processes that are no longer known.
    fn retain_processes(&mut self, _is_known: &dyn Fn(i32) -> bool) {}

    /// Whether the records are timed by `CLOCK_MONOTONIC`, as a jitdump is.
    fn has_monotonic_clock(&self) -> bool {
        true
    }

    /// The `dso` of the kernel.
    fn kernel_name(&self) -> &'static str {
        KERNEL
    }

    /// The functions that the kernel had generated before sampling began, such as BPF programs.
    /// Asked once, when a kernel address first lies outside the image.
    fn generated_kernel_code(&mut self) -> Vec<(Range<u64>, String)> {
        Vec::new()
    }

    /// The path of a thread's cgroup, for a sample whose cgroup no record has named.
    fn cgroup_of(&mut self, _pid: i32, _tid: i32) -> Option<String> {
        None
    }

    /// Whether the thread still exists. Asked now and then, since an exit record can be lost.
    fn is_running(&mut self, _pid: i32, _tid: i32) -> bool {
        true
    }

    /// What a running thread has at these addresses now, as far as it can be read.
    fn read_memory(&mut self, _tid: i32, _addresses: Range<u64>) -> Vec<u8> {
        Vec::new()
    }

    /// The present, by the records' clock.
    fn now(&self) -> u64 {
        u64::MAX
    }

    /// The file of a mapping, to look for a language runtime in it.
    fn open_program(&mut self, _id: &ObjectId, _pid: i32, _mapping: Range<u64>) -> Option<Program> {
        None
    }

    /// The parent of a process that is older than the recording, if that has not called exec since.
    fn forked_from(&mut self, _pid: i32) -> Option<i32> {
        None
    }

    /// Tells this process's perf map from that of another with the same id.
    fn lifetime_of(&self, pid: i32) -> Option<FileId>;

    fn identify_perf_map(&self, pid: i32) -> ObjectId {
        let path = format!("/tmp/perf-{pid}.map");
        ObjectId { path, build_id: None, file_id: self.lifetime_of(pid) }
    }

    fn unwind_tables(&mut self, id: &ObjectId) -> Option<UnwindTables>;
    fn open_perf_map(&mut self, pid: i32) -> Option<File>;
    fn open_jitdump(&mut self, pid: i32, path: &str) -> Option<File>;
}
