//! Lets the kernel copy a stack past a buffer that the program has never touched.
//!
//! A sample cannot take a page fault, so its copy ends at the first page that is not in memory.
//! Reading such a page from outside maps the shared page of zeros there, as a read by the program
//! would, and later copies go on.

use std::ops::Range;

/// The addresses are within one copy, so they are few. A failure only leaves stacks truncated.
pub(super) fn fill(tid: i32, addresses: Range<u64>) {
    let mut bytes = vec![0u8; addresses.end.saturating_sub(addresses.start) as usize + 1];
    let local = libc::iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: bytes.len() };
    let remote = libc::iovec { iov_base: addresses.start as *mut _, ..local };
    // SAFETY: the kernel writes only to `bytes`, and checks the other process's addresses itself.
    unsafe { libc::process_vm_readv(tid, &local, 1, &remote, 1, 0) };
}
