//! The definitions that the library's own hide: those of the program's real allocator.

use core::ffi::CStr;
use core::sync::atomic::Ordering::Relaxed;
use core::sync::atomic::{AtomicBool, AtomicUsize};

use crate::entry_points::ALL;
use crate::sys;

/// Every allocation function takes up to three words. Passing more than it reads is harmless.
pub type Function = unsafe extern "C" fn(usize, usize, usize) -> usize;

pub struct Next {
    pub name: &'static CStr,
    address: AtomicUsize,
}

impl Next {
    pub const fn new(name: &'static str) -> Self {
        let Ok(name) = CStr::from_bytes_with_nul(name.as_bytes()) else { panic!() };
        Self { name, address: AtomicUsize::new(0) }
    }

    /// `None` if the program has none, and while it is being looked up.
    #[inline(always)]
    pub fn get(&self) -> Option<Function> {
        as_function(self.address.load(Relaxed))
    }
}

pub fn as_function(address: usize) -> Option<Function> {
    // SAFETY: it is 0, or the address of such a function.
    unsafe { core::mem::transmute::<usize, Option<Function>>(address) }
}

/// Looks all up at once, so that a library which is loaded later cannot get only some of the calls.
/// `malloc` and its kin come first, since a lookup that fails allocates its message.
pub fn resolve() {
    static HAS_BEGUN: AtomicBool = AtomicBool::new(false);
    if !HAS_BEGUN.load(Relaxed) && !HAS_BEGUN.swap(true, Relaxed) {
        sys::keeping_errno(|| {
            ALL.iter()
                .for_each(|it| it.address.store(sys::symbol(sys::RTLD_NEXT, it.name), Relaxed));
            // The first call gives the last failure, and the second frees it.
            sys::dlerror();
            sys::dlerror();
        });
    }
}
