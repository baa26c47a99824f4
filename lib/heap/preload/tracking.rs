//! Decides which allocations are sampled, and notices when those are freed.

use crate::countdown::{Countdown, draw};
use crate::{channel, live, next, sys};

/// Calls the real allocator, which returns 0 if it fails.
///
/// One allocation function may call another, as `new` calls `malloc`. Only the outer one counts: what
/// the inner one subtracts is overwritten.
#[inline(always)]
pub fn allocate(size: usize, real: impl FnOnce() -> usize) -> usize {
    let countdown = Countdown::of_thread();
    let left = countdown.get();
    if size >= left {
        return allocate_slowly(size, real);
    }
    let address = real();
    countdown.set(left - size);
    address
}

#[cold]
#[inline(never)]
fn allocate_slowly(size: usize, real: impl FnOnce() -> usize) -> usize {
    let (countdown, left) = (Countdown::of_thread(), Countdown::of_thread().get());
    // A flag would stay set if the outer function throws, so an inner call is known by its size, which
    // may have been rounded up to an alignment.
    let outer = countdown.replace_pending(0);
    if outer != 0 && size.wrapping_sub(outer) < 4096 {
        // It may call a third, as `new[]` calls `new`, which calls `malloc`.
        countdown.replace_pending(outer);
        let address = real();
        countdown.replace_pending(0);
        return address;
    }
    countdown.set(usize::MAX);
    next::resolve();
    channel::open(false);
    countdown.set(0);
    countdown.replace_pending(size);
    let address = real();
    countdown.replace_pending(0);
    let left = sys::keeping_errno(|| {
        // The first allocations come before the environment can be read.
        let Some(channel) = channel::get() else {
            return if channel::is_opened() { usize::MAX } else { 0 };
        };
        let left = if left == 0 { draw(channel.interval()) } else { left };
        if size < left {
            return left - size;
        } else if address != 0 {
            live::insert(address);
            channel.send_allocation(address, size);
        }
        draw(channel.interval())
    });
    countdown.set(left);
    address
}

/// To be called before a block is freed, while no other thread can be given its address.
#[inline(always)]
pub fn release(address: usize) {
    if live::may_contain(address) {
        release_slowly(address);
    }
}

#[cold]
#[inline(never)]
fn release_slowly(address: usize) {
    if live::remove(address) {
        report_release(address, sys::now());
    }
}

fn report_release(address: usize, time: u64) {
    sys::keeping_errno(|| channel::get().map(|it| it.send_release(address, time)));
}

/// A block that is resized counts as freed, and as allocated again.
#[inline(always)]
pub fn reallocate(old: usize, size: usize, real: impl FnOnce() -> usize) -> usize {
    let freed_at = (live::may_contain(old) && live::remove(old)).then(sys::now);
    allocate(size, || {
        let address = real();
        match freed_at {
            Some(_) if address == 0 && size != 0 => live::insert(old),
            Some(time) => report_release(old, time),
            None => {}
        }
        address
    })
}
