//! The functions that the library exports: C's allocation functions, and C++'s operators.
//!
//! jemalloc and tcmalloc define the operators themselves, so those never reach `malloc`.

use crate::next::{Next, as_function};
use crate::sys;
use crate::tracking::{allocate, reallocate, release};

type Arguments = (usize, usize, usize);

/// Exports each name as a function of up to three words, which has its [`Next`] at hand.
macro_rules! export {
    ($($($name:ident)+ => |$next:ident, $arguments:pat_param| $body:expr;)+) => {
        $($(
            #[allow(non_snake_case)]
            mod $name {
                use super::*;

                pub static NEXT: Next = Next::new(concat!(stringify!($name), "\0"));

                #[unsafe(export_name = stringify!($name))]
                extern "C" fn entry(first: usize, second: usize, third: usize) -> usize {
                    let ($next, $arguments) = (&NEXT, (first, second, third));
                    $body
                }
            }
        )+)+

        pub static ALL: &[&Next] = &[$($(&$name::NEXT),+),+];
    };
}

export! {
    malloc valloc pvalloc => |next, all @ (size, ..)| allocate(size, move || call(next, all));
    calloc => |next, all @ (count, size, _)| allocate(count.saturating_mul(size), move || call(next, all));
    free => |next, (address, ..)| free_with(next, address);
    realloc => |next, all @ (old, size, _)| reallocate(old, size, move || call(next, all));
    memalign aligned_alloc => |next, all @ (_, size, _)| allocate(size, move || call(next, all));
    posix_memalign => |next, all| allocate_through_pointer(next, all);
    reallocarray => |_next, (old, count, size)| {
        // No allocator can give the largest size, so an overflow fails as it should.
        let size = count.saturating_mul(size);
        reallocate(old, size, move || call(&realloc::NEXT, (old, size, 0)))
    };
    free_sized free_aligned_sized => |_next, (address, ..)| free_with(&free::NEXT, address);

    _Znwm _Znam _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t => |next, all @ (size, ..)| {
        allocate(size, move || new(next, all, None))
    };
    _ZnwmSt11align_val_t _ZnamSt11align_val_t
    _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t => |next, all @ (size, alignment, _)| {
        allocate(size, move || new(next, all, Some(alignment)))
    };
    _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t
    _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
    _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t => |next, all @ (address, ..)| {
        release(address);
        call(if next.get().is_some() { next } else { &free::NEXT }, all)
    };
}

/// Fails like an allocation while the function is being looked up, which `dlsym` survives.
#[inline(always)]
fn call(next: &Next, (first, second, third): Arguments) -> usize {
    // SAFETY: these are the arguments that the program gave a function of this name.
    next.get().map_or(0, |function| unsafe { function(first, second, third) })
}

#[inline(always)]
fn free_with(next: &Next, address: usize) -> usize {
    release(address);
    call(next, (address, 0, 0))
}

fn allocate_through_pointer(next: &Next, all @ (result, _, size): Arguments) -> usize {
    let mut status = sys::ENOMEM as usize;
    allocate(size, || {
        status = call(next, all);
        // SAFETY: on success the allocator has just written there.
        if status as i32 == 0 { unsafe { *(result as *const usize) } } else { 0 }
    });
    status
}

/// A C program has no operators to pass on to, but may load a library in C++ later.
#[inline(always)]
fn new(next: &Next, all @ (size, ..): Arguments, alignment: Option<usize>) -> usize {
    if next.get().is_some() {
        return call(next, all);
    }
    let address = match alignment {
        Some(alignment) => call(&memalign::NEXT, (alignment, size.max(1), 0)),
        None => call(&malloc::NEXT, (size.max(1), 0, 0)),
    };
    if address == 0 { fail_to_allocate(next, all) } else { address }
}

/// Has the C++ library's own operator try again, call the handler and throw.
#[cold]
fn fail_to_allocate(next: &Next, (first, second, third): Arguments) -> usize {
    const LAZY_IF_LOADED: i32 = 1 | 4;
    let mut operators = [c"libstdc++.so.6", c"libc++.so.1"].into_iter().filter_map(|library| {
        // SAFETY: the name is a C string.
        let handle = unsafe { sys::dlopen(library.as_ptr(), LAZY_IF_LOADED) };
        as_function(if handle.is_null() { 0 } else { sys::symbol(handle, next.name) })
    });
    match operators.next() {
        // SAFETY: as in `call`.
        Some(operator) => unsafe { operator(first, second, third) },
        None if next.name.to_bytes().ends_with(b"nothrow_t") => 0,
        None => sys::abort(),
    }
}
