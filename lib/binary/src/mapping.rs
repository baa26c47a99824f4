//! Maps files that their owners may cut short at any time, as `cp` does to its target.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use memmap2::MmapOptions;

static PAGE_SIZE: OnceLock<usize> = OnceLock::new();
static HAS_SHRUNK: AtomicBool = AtomicBool::new(false);

/// Maps a whole file, so that memory follows the parts that are read. What the file loses from
/// then on reads as zeros, where it would otherwise end the process with SIGBUS.
pub fn map(file: &File) -> io::Result<Bytes> {
    map_with(file, &MmapOptions::new())
}

/// Maps a part of a file that will be read at once. What the file loses reads as zeros.
pub fn map_part(file: &File, offset: u64, length: usize) -> io::Result<Bytes> {
    map_with(file, MmapOptions::new().offset(offset).len(length).populate())
}

fn map_with(file: &File, options: &MmapOptions) -> io::Result<Bytes> {
    PAGE_SIZE.get_or_init(|| {
        handle_bus_errors();
        rustix::param::page_size()
    });
    // SAFETY: the mapping is read-only and every read of it is bounds-checked. That the file does
    // not change underneath cannot be enforced: linkers, package managers and perf replace files or
    // append to them, and the copies in the cache, which are preferred, never change.
    let mapping = unsafe { options.map(file) }?;
    Ok(Bytes::from_owner(mapping))
}

/// Whether a file was cut short while it was being read.
pub fn has_a_file_shrunk() -> bool {
    HAS_SHRUNK.load(Ordering::Relaxed)
}

fn handle_bus_errors() {
    // SAFETY: all zeros is an action with an empty mask, and the handler has the signature that
    // `SA_SIGINFO` asks for.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = fill_with_zeros as *const () as usize;
        action.sa_flags = libc::SA_SIGINFO;
        libc::sigaction(libc::SIGBUS, &action, std::ptr::null_mut());
    }
}

extern "C" fn fill_with_zeros(signal: c_int, info: *mut libc::siginfo_t, _: *mut c_void) {
    // SAFETY: the kernel gives a valid `info`. With this code, the address is in a page of a
    // mapped file that has no content any more, so replacing that page loses nothing. The calls
    // are plain system calls, which are safe in a handler.
    unsafe {
        if let (libc::BUS_ADRERR, Some(&size)) = ((*info).si_code, PAGE_SIZE.get()) {
            let page = (*info).si_addr().map_addr(|address| address & !(size - 1));
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if libc::mmap(page, size, libc::PROT_READ, flags, -1, 0) == page {
                return HAS_SHRUNK.store(true, Ordering::Relaxed);
            }
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}
