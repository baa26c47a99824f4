//! The few functions of the C library that are needed. They are alike on x86-64 and aarch64.

use core::ffi::{CStr, c_char, c_int, c_long, c_void};
use core::sync::atomic::AtomicU32;

pub const RTLD_DEFAULT: *mut c_void = core::ptr::null_mut();
pub const RTLD_NEXT: *mut c_void = usize::MAX as *mut c_void;
pub const ENOMEM: c_int = 12;

const IS_ARM: bool = cfg!(target_arch = "aarch64");
const FUTEX: c_long = if IS_ARM { 98 } else { 202 };
const GETTID: c_long = if IS_ARM { 178 } else { 186 };
const PROCESS_VM_READV: c_long = if IS_ARM { 270 } else { 310 };

#[link(name = "c")]
#[link(name = "dl")]
unsafe extern "C" {
    pub safe fn abort() -> !;
    pub safe fn getpid() -> c_int;
    pub safe fn getauxval(kind: u64) -> usize;
    pub safe fn kill(pid: c_int, signal: c_int) -> c_int;
    pub safe fn pthread_self() -> usize;
    pub safe fn sched_getcpu() -> c_int;
    pub safe fn dlerror() -> *const c_char;
    pub fn dlopen(path: *const c_char, flags: c_int) -> *mut c_void;
    pub fn getenv(name: *const c_char) -> *const c_char;
    pub fn shmat(id: c_int, address: *const c_void, flags: c_int) -> *mut c_void;
    pub fn shmdt(address: *const c_void) -> c_int;
    safe fn __errno_location() -> *mut c_int;
    fn clock_gettime(clock: c_int, time: *mut [u64; 2]) -> c_int;
    fn dladdr(address: usize, info: *mut [usize; 4]) -> c_int;
    fn dlsym(handle: *mut c_void, name: *const c_char) -> usize;
    fn readlink(path: *const c_char, buffer: *mut u8, size: usize) -> isize;
    fn syscall(number: c_long, ...) -> c_long;
}

pub fn errno() -> c_int {
    // SAFETY: the C library gives each thread a valid place for it.
    unsafe { *__errno_location() }
}

fn set_errno(value: c_int) {
    // SAFETY: as above.
    unsafe { *__errno_location() = value };
}

pub fn keeping_errno<T>(work: impl FnOnce() -> T) -> T {
    let (before, result) = (errno(), work());
    set_errno(before);
    result
}

/// 0 if there is none.
pub fn symbol(handle: *mut c_void, name: &CStr) -> usize {
    // SAFETY: the name is a C string.
    unsafe { dlsym(handle, name.as_ptr()) }
}

/// Has `fork` call it in the child. glibc exports no `pthread_atfork`, but what that calls.
pub fn call_in_children(handler: extern "C" fn()) {
    type Register = extern "C" fn(usize, usize, extern "C" fn(), usize) -> c_int;
    let mut names = [c"__register_atfork", c"pthread_atfork"].into_iter();
    // SAFETY: both take three handlers, of which any may be null, and the first an optional handle.
    let find = |name| unsafe {
        core::mem::transmute::<usize, Option<Register>>(symbol(RTLD_DEFAULT, name))
    };
    if let Some(register) = names.find_map(find) {
        register(0, 0, handler, 0);
    }
}

/// Where the object that holds an address is loaded.
pub fn object_of(address: usize) -> usize {
    let mut info = [0; 4];
    // SAFETY: `Dl_info` is four pointers.
    unsafe { dladdr(address, &raw mut info) };
    info[1]
}

pub fn read_link<'a>(path: &CStr, buffer: &'a mut [u8]) -> &'a [u8] {
    // SAFETY: the length is the buffer's.
    let length = unsafe { readlink(path.as_ptr(), buffer.as_mut_ptr(), buffer.len()) };
    buffer.get(..length as usize).unwrap_or_default()
}

/// In nanoseconds, by the clock of perf's records.
pub fn now() -> u64 {
    let mut time = [0; 2];
    // SAFETY: a `timespec` is two 64-bit numbers.
    unsafe { clock_gettime(1, &raw mut time) };
    time[0] * 1_000_000_000 + time[1]
}

pub fn thread_id() -> c_int {
    // SAFETY: it takes no arguments.
    unsafe { syscall(GETTID) as c_int }
}

/// Sleeps for under a second at most, while the word has this value.
pub fn wait(word: &AtomicU32, value: u32, nanoseconds: u64) {
    // SAFETY: both pointers are valid during the call.
    unsafe { syscall(FUTEX, word.as_ptr(), 0usize, value as usize, &[0, nanoseconds]) };
}

pub fn wake(word: &AtomicU32) {
    // SAFETY: the pointer is valid during the call.
    unsafe { syscall(FUTEX, word.as_ptr(), 1usize, 1usize) };
}

/// Copies this process's memory as far as it can be read, and tells how far that is.
pub fn read_memory(from: usize, to: &mut [u8]) -> Option<usize> {
    let (local, remote) = ([to.as_mut_ptr() as usize, to.len()], [from, to.len()]);
    // SAFETY: only `to` is written.
    let read = unsafe {
        syscall(PROCESS_VM_READV, thread_id() as usize, &local, 1usize, &remote, 1usize, 0usize)
    };
    read.try_into().ok()
}
