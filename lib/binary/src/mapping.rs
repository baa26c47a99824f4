//! Maps files that may be truncated at any time, as `cp` does to its target.
//!
//! Reading a page that the file has lost raises SIGBUS. The handler replaces the page with zeros,
//! and tells the [`Mapper`] that made the mapping.

use std::collections::BTreeMap;
use std::ffi::{c_int, c_void};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use memmap2::{Mmap, MmapOptions};

use crate::files::open_regular;

/// Set when the handler is installed.
static PAGE_SIZE: OnceLock<usize> = OnceLock::new();

/// Every live mapping by its start. A signal handler belongs to the whole process, so this does
/// too. The handler may lock it: SIGBUS interrupts the thread that reads a mapping, and no thread
/// does that while it holds the lock.
static REGISTRY: Mutex<BTreeMap<usize, Registered>> = Mutex::new(BTreeMap::new());

struct Registered {
    end: usize,
    mapper: Mapper,
}

fn registry() -> MutexGuard<'static, BTreeMap<usize, Registered>> {
    REGISTRY.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Maps files, and knows whether one of them shrank. What a file loses reads as zeros. Clones share
/// their answer.
#[derive(Clone, Debug, Default)]
pub struct Mapper {
    has_shrunk: Arc<AtomicBool>,
}

impl Mapper {
    /// Maps a whole file. Only the pages that are read take memory.
    pub fn map(&self, file: &File) -> io::Result<Bytes> {
        self.map_with(file, &MmapOptions::new())
    }

    /// Maps a part of a file that will be read at once.
    pub fn map_part(&self, file: &File, offset: u64, length: usize) -> io::Result<Bytes> {
        self.map_with(file, MmapOptions::new().offset(offset).len(length).populate())
    }

    pub(crate) fn map_path(&self, path: &Path) -> io::Result<Bytes> {
        self.map(&open_regular(path)?)
    }

    /// Whether a page was read that one of its files had lost.
    pub fn has_shrunk(&self) -> bool {
        self.has_shrunk.load(Ordering::Relaxed)
    }

    pub fn warn_if_shrunk(&self) {
        if self.has_shrunk() {
            log::warn!("a file was truncated while it was read; names may be missing");
        }
    }

    fn map_with(&self, file: &File, options: &MmapOptions) -> io::Result<Bytes> {
        PAGE_SIZE.get_or_init(|| {
            handle_bus_errors();
            rustix::param::page_size()
        });
        // SAFETY: the mapping is read-only and every read of it is bounds-checked. That the file
        // does not change underneath cannot be enforced: linkers, package managers and perf replace
        // files or append to them, and the copies in the cache, which are preferred, never change.
        let mapping = unsafe { options.map(file) }?;
        let start = mapping.as_ptr().addr();
        registry().insert(start, Registered { end: start + mapping.len(), mapper: self.clone() });
        Ok(Bytes::from_owner(Mapping(mapping)))
    }
}

/// Leaves the registry before it is unmapped.
struct Mapping(Mmap);

impl AsRef<[u8]> for Mapping {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Mapping {
    fn drop(&mut self) {
        registry().remove(&self.0.as_ptr().addr());
    }
}

/// Tells the owner of the mapping that has a page in `page`. False if there is no such mapping.
fn mark_as_shrunk(page: Range<usize>) -> bool {
    let registry = registry();
    let last = registry.range(..page.end).next_back().map(|(_, mapping)| mapping);
    let mapping = last.filter(|mapping| page.start < mapping.end);
    mapping.inspect(|it| it.mapper.has_shrunk.store(true, Ordering::Relaxed)).is_some()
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
    // mapped file that has no content any more, so replacing that page loses nothing. The libc
    // calls are plain system calls, which are safe in a handler.
    unsafe {
        if let (libc::BUS_ADRERR, Some(&size)) = ((*info).si_code, PAGE_SIZE.get()) {
            let page = (*info).si_addr().map_addr(|address| address & !(size - 1));
            let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_FIXED;
            if mark_as_shrunk(page.addr()..page.addr() + size)
                && libc::mmap(page, size, libc::PROT_READ, flags, -1, 0) == page
            {
                return;
            }
        }
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn only_the_mapper_of_a_truncated_file_knows_that_it_shrank() {
        let [(file, mapper, bytes), (_, other_mapper, other_bytes)] = [(); 2].map(|()| {
            let (mut file, mapper) = (tempfile::tempfile().unwrap(), Mapper::default());
            file.write_all(&[7; 1 << 17]).unwrap();
            let bytes = mapper.map_part(&file, 100, 100_000).unwrap();
            (file, mapper, bytes)
        });
        file.set_len(0).unwrap();
        assert!(!mapper.has_shrunk());
        assert_eq!([bytes[0], bytes[99_999], other_bytes[99_999]], [0, 0, 7]);
        assert_eq!([mapper.has_shrunk(), other_mapper.has_shrunk()], [true, false]);
    }
}
