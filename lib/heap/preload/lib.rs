//! The library that `psample --heap` preloads. It passes each allocation on to the program's real
//! allocator, and reports a random sample of them, chosen by bytes.
//!
//! It runs inside `malloc`, in any thread and after `fork`. So it allocates nothing, takes no lock
//! and keeps no file open.

#![no_std]

mod channel;
mod countdown;
mod entry_points;
mod live;
mod next;
#[path = "../src/protocol.rs"]
mod protocol;
mod stack;
mod sys;
mod tracking;

#[used]
#[unsafe(link_section = ".init_array")]
static ON_LOAD: extern "C" fn() = {
    extern "C" fn on_load() {
        let countdown = countdown::Countdown::of_thread();
        countdown.set(usize::MAX);
        next::resolve();
        channel::open(true);
        sys::call_in_children(on_fork);
        countdown.set(0);
    }
    on_load
};

/// A child draws its own countdown. With its parent's, all workers of a server would be sampled at the
/// same allocation, or none at all.
extern "C" fn on_fork() {
    countdown::Countdown::of_thread().set(0);
}

#[used]
#[unsafe(link_section = ".fini_array")]
static ON_EXIT: extern "C" fn() = channel::on_exit;

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    sys::abort()
}
