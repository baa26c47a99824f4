//! How a stage gets memory, and what it says when there is none.

use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use signal_hook::consts::SIGABRT;
use signal_hook::low_level::{emulate_default_handler, register};

/// Made while there is still memory for it.
static LAST_WORDS: OnceLock<String> = OnceLock::new();

type Cleanup = Box<dyn Fn() + Send + Sync>;

static CLEANUP: OnceLock<Cleanup> = OnceLock::new();

/// Sets what must be undone if memory runs out or the process aborts, when no destructor runs. It
/// must be safe in a signal handler.
pub fn before_dying(cleanup: Cleanup) {
    CLEANUP.get_or_init(|| cleanup);
    let on_abort = || {
        CLEANUP.get().inspect(|cleanup| cleanup());
        drop(emulate_default_handler(SIGABRT));
    };
    // SAFETY: see above. Rust aborts on a stack overflow too.
    drop(unsafe { register(SIGABRT, on_abort) });
}

#[global_allocator]
static ALLOCATOR: Allocator = Allocator;

/// The system's, but a failure ends the stage like any other error. Rust would abort, which leaves
/// a core dump and no cause.
struct Allocator;

// SAFETY: each call goes unchanged to `System`, and `granted` neither unwinds nor allocates.
unsafe impl GlobalAlloc for Allocator {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promises are those that `System` needs.
        granted(unsafe { System.alloc(layout) }, layout.size())
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: as above.
        granted(unsafe { System.alloc_zeroed(layout) }, layout.size())
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: as above.
        granted(unsafe { System.realloc(memory, layout, size) }, size)
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        // SAFETY: as above.
        unsafe { System.dealloc(memory, layout) }
    }
}

#[inline]
fn granted(memory: *mut u8, size: usize) -> *mut u8 {
    if memory.is_null() {
        run_out();
    } else if size > HUGE_PAGE {
        prefer_huge_pages(memory, size);
    }
    memory
}

const HUGE_PAGE: usize = 2 << 20;

/// Batches and call trees are megabytes long, and their page faults would take a seventh of the time.
#[inline(never)]
fn prefer_huge_pages(memory: *mut u8, size: usize) {
    // All pages of the block get the advice, since a mapping that is split cannot grow in place.
    let before = memory.addr() % rustix::param::page_size();
    // SAFETY: the advice changes no contents. It may be refused, which does no harm.
    unsafe {
        libc::madvise(memory.wrapping_sub(before).cast(), before + size, libc::MADV_HUGEPAGE)
    };
}

#[cold]
fn run_out() {
    static IS_SAID: AtomicBool = AtomicBool::new(false);
    let Some(line) = LAST_WORDS.get() else { return };
    while IS_SAID.swap(true, Ordering::Relaxed) {
        // Another thread is ending the process.
        std::thread::yield_now();
    }
    CLEANUP.get().inspect(|cleanup| cleanup());
    let _ = rustix::io::write(rustix::stdio::stderr(), line.as_bytes());
    signal_hook::low_level::exit(1);
}

/// Call it before any other thread runs.
pub fn prepare(stage: &str) {
    LAST_WORDS.get_or_init(|| {
        format!("{stage}: out of memory; the input is damaged, or needs more than there is or `ulimit -v` allows\n")
    });
    keep_freed_memory();
}

/// By default glibc gives each batch's buffers back to the kernel, which then zeroes them again
/// for the next batch. That costs a third of a stage's time.
fn keep_freed_memory() {
    #[cfg(target_env = "gnu")]
    // SAFETY: `mallopt` only sets thresholds, and no other thread runs yet.
    unsafe {
        libc::mallopt(libc::M_MMAP_THRESHOLD, 32 << 20);
        libc::mallopt(libc::M_TRIM_THRESHOLD, 64 << 20);
    }
}
