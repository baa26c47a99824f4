//! The `bpf` system call.

use std::fs::File;
use std::io;
use std::os::fd::{AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

const MAP_CREATE: i32 = 0;
const MAP_UPDATE: i32 = 2;
const MAP_DELETE: i32 = 3;
const PROGRAM_LOAD: i32 = 5;

/// What a program can be attached to.
#[derive(Clone, Copy)]
pub enum ProgramKind {
    Tracepoint = 5,
    PerfEvent = 7,
}

/// The kernel offers `bpf_probe_read_user` only to programs whose licence allows the GPL.
const LICENCE: &std::ffi::CStr = c"Dual MIT/GPL";

pub enum MapKind {
    Programs = 3,
    PerfEvents = 4,
    PerCpuArray = 6,
    LruHash = 9,
}

/// Two fields of 32 bits in a `bpf_attr`.
fn pair(first: u32, second: u32) -> u64 {
    u64::from(first) | u64::from(second) << 32
}

/// # Safety
///
/// The addresses among the attributes must hold as much as the command reads there.
unsafe fn bpf(command: i32, attributes: &[u64]) -> io::Result<i32> {
    // SAFETY: the kernel reads no more of the attributes than their size, and the caller vouches
    // for the rest. None of these commands writes.
    let result = unsafe {
        libc::syscall(libc::SYS_bpf, command, attributes.as_ptr(), size_of_val(attributes))
    };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

fn address<T>(data: &[T]) -> u64 {
    data.as_ptr().expose_provenance() as u64
}

/// Its descriptor, and the sizes of a key and a value.
pub struct Map(pub(super) OwnedFd, (usize, usize));

impl Map {
    pub fn new(kind: MapKind, key: u32, value: u32, entries: u32) -> io::Result<Self> {
        let attributes = [pair(kind as u32, key), pair(value, entries)];
        // SAFETY: there are no addresses, and the result is a new descriptor.
        let descriptor = unsafe { OwnedFd::from_raw_fd(bpf(MAP_CREATE, &attributes)?) };
        Ok(Self(descriptor, (key as usize, value as usize)))
    }

    /// Not for a map that has a value for each CPU.
    pub fn update(&self, key: &[u8], value: &[u8]) -> io::Result<()> {
        assert_eq!((key.len(), value.len()), self.1);
        let attributes = [self.0.as_raw_fd() as u64, address(key), address(value), 0];
        // SAFETY: the key and the value have the map's sizes.
        unsafe { bpf(MAP_UPDATE, &attributes) }.map(drop)
    }

    pub fn delete(&self, key: &[u8]) {
        assert_eq!(key.len(), self.1.0);
        // SAFETY: the key has the map's size.
        let _ = unsafe { bpf(MAP_DELETE, &[self.0.as_raw_fd() as u64, address(key)]) };
    }
}

pub fn load(kind: ProgramKind, code: &[u8]) -> io::Result<OwnedFd> {
    let name = u64::from_le_bytes(*b"perfpipe");
    let (count, licence) = ((code.len() / 8) as u32, address(LICENCE.to_bytes_with_nul()));
    let attributes = [pair(kind as u32, count), address(code), licence, 0, 0, 0, name];
    // SAFETY: the code has that many instructions, the licence ends in a NUL, and the result is a
    // new descriptor.
    unsafe { Ok(OwnedFd::from_raw_fd(bpf(PROGRAM_LOAD, &attributes)?)) }
}

pub fn attach(program: BorrowedFd, counter: &File) -> io::Result<()> {
    const SET_BPF: libc::Ioctl = libc::_IOW::<u32>(b'$' as u32, 8);
    // SAFETY: both descriptors are open, and this request takes a descriptor, not a pointer.
    match unsafe { libc::ioctl(counter.as_raw_fd(), SET_BPF, program.as_raw_fd()) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}
