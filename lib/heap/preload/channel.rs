//! Sends messages to `psample`. If that has gone, the program runs on without samples.

use core::ffi::CStr;
use core::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use core::sync::atomic::{AtomicBool, AtomicPtr, AtomicU8, AtomicU32, AtomicU64};

use crate::protocol::*;
use crate::{stack, sys};

/// The nanoseconds of one sleep, and those without a pass after which the reader counts as stuck.
const NAP: u64 = 20_000_000;
const PATIENCE: u64 = 3_000_000_000;

static SHARED: AtomicPtr<Shared> = AtomicPtr::new(core::ptr::null_mut());
static IS_OPENED: AtomicBool = AtomicBool::new(false);
/// Whether the program is an interpreter whose frames are read from outside.
static WAITS: AtomicBool = AtomicBool::new(false);
/// Whether it is a JVM, whose memory has the names of the frames in earlier messages.
static WAITS_AT_EXIT: AtomicBool = AtomicBool::new(false);
/// The pass at which the reader was found stuck. Nothing waits for it until it moves on.
static STUCK_AT: AtomicU64 = AtomicU64::new(u64::MAX);

#[derive(Clone, Copy)]
pub struct Channel(&'static Shared);

/// `None` before the library's constructor, and without a reader.
pub fn get() -> Option<Channel> {
    // SAFETY: a segment that was stored here is never detached.
    let shared = unsafe { SHARED.load(Acquire).as_ref() }?;
    (shared.is_closed.load(Relaxed) == 0).then_some(Channel(shared))
}

/// Whether [`open`] has had its try.
pub fn is_opened() -> bool {
    IS_OPENED.load(Relaxed)
}

/// Attaches to the reader's memory. Until the library is loaded, the environment may not be there yet.
pub fn open(is_loaded: bool) {
    if is_opened() {
        return;
    }
    sys::keeping_errno(|| {
        // SAFETY: the name is a C string.
        let text = unsafe { sys::getenv(VARIABLE.as_ptr()) };
        if text.is_null() && !is_loaded || IS_OPENED.swap(true, AcqRel) || text.is_null() {
            return;
        }
        // SAFETY: `getenv` gives a C string.
        let Some(shared) = attach(unsafe { CStr::from_ptr(text) }.to_bytes()) else { return };
        let own = sys::object_of(open as *const () as usize);
        let is_java = sys::symbol(sys::RTLD_DEFAULT, c"JLI_Launch") != 0;
        WAITS_AT_EXIT.store(is_java && shared.settings.reads_frames != 0, Relaxed);
        let is_python = sys::symbol(sys::RTLD_DEFAULT, c"Py_IsInitialized") != 0;
        WAITS.store(is_python && shared.settings.reads_frames != 0, Relaxed);
        let is_seen = sys::object_of(sys::symbol(sys::RTLD_DEFAULT, c"malloc")) == own;
        sys::dlerror();
        Channel(shared).send(if is_seen { START } else { START_UNSEEN }, sys::now(), |_, data| {
            // An interpreter's own allocator is turned off, whatever its file holds.
            if is_python { 0 } else { sys::read_link(c"/proc/self/exe", data).len() }
        });
        SHARED.store(core::ptr::from_ref(shared).cast_mut(), Release);
    });
}

/// Keeps a JVM until the reader has caught up, by a message that frees no block.
pub extern "C" fn on_exit() {
    if let Some(channel) = get().filter(|_| WAITS_AT_EXIT.load(Relaxed)) {
        channel.send(RELEASE, sys::now(), |message, _| {
            (message.address, message.waits) = (0, 1);
            0
        });
    }
}

fn number(text: &[u8]) -> u64 {
    let digits = text.iter().filter(|it| it.is_ascii_digit());
    digits.fold(0, |sum: u64, digit| sum.wrapping_mul(10).wrapping_add(u64::from(digit - b'0')))
}

fn attach(text: &[u8]) -> Option<&'static Shared> {
    let mut numbers = text.split(|&it| it == b':').map(number);
    let (id, token) = (numbers.next()?, numbers.next()?);
    let namespace = number(sys::read_link(c"/proc/self/ns/pid", &mut [0; 64]));
    // SAFETY: any segment has a page, which holds the settings. The rest is used only if they match.
    unsafe {
        let address = sys::shmat(id as i32, core::ptr::null(), 0);
        let settings = address.cast::<Settings>().as_ref().filter(|_| address as isize != -1)?;
        if settings.token != token || namespace != 0 && settings.namespace != namespace {
            sys::shmdt(address);
            return None;
        }
        address.cast::<Shared>().as_ref()
    }
}

impl Channel {
    pub fn interval(self) -> u64 {
        self.0.settings.interval
    }

    pub fn send_allocation(self, address: usize, size: usize) {
        self.send(ALLOCATION, sys::now(), |message, data| {
            (message.address, message.size) = (address as u64, size as u64);
            message.waits = WAITS.load(Relaxed).into();
            stack::capture(&mut message.registers, data)
        });
    }

    pub fn send_release(self, address: usize, time: u64) {
        self.send(RELEASE, time, |message, _| {
            message.address = address as u64;
            0
        });
    }

    /// `fill` returns the length of the data.
    #[inline(always)]
    fn send(self, kind: u32, time: u64, fill: impl FnOnce(&mut Message, &mut [u8; COPY]) -> usize) {
        let Some(index) = self.claim() else {
            self.0.lost.fetch_add(1, Relaxed);
            return;
        };
        let Some((state, slot)) = self.0.states.get(index).zip(self.0.slots.get(index)) else {
            return;
        };
        // SAFETY: this thread has claimed the slot.
        let (message, data) = unsafe { (&mut *slot.message.get(), &mut *slot.data.get()) };
        (message.kind, message.time, message.waits) = (kind, time, 0);
        (message.pid, message.tid, message.cpu) =
            (sys::getpid(), sys::thread_id(), sys::sched_getcpu());
        message.length = fill(message, data) as u32;
        let (waits, turn) = (message.waits != 0, slot.turn.load(Relaxed));
        state.store(READY, Release);
        if waits || index >= SLOTS / 2 {
            self.wake_reader();
        }
        if waits {
            self.wait_until(&slot.turn, || slot.turn.load(Acquire) != turn);
        }
    }

    /// The lowest free slot, so that few pages are touched. If none is free, the program waits: a lost
    /// message about a free would be a leak in the profile.
    fn claim(self) -> Option<usize> {
        let is_claimed = |it: &AtomicU8| {
            it.load(Relaxed) == FREE && it.compare_exchange(FREE, CLAIMED, Acquire, Relaxed).is_ok()
        };
        let mut claimed = None;
        self.wait_until(&self.0.passes, || {
            claimed = self.0.states.iter().position(is_claimed);
            claimed.is_some()
        });
        claimed
    }

    fn wake_reader(self) {
        if self.0.is_urgent.swap(1, AcqRel) == 0 {
            sys::wake(&self.0.is_urgent);
        }
    }

    /// Sleeps on `word` until the condition holds, or the reader has gone or is stuck.
    fn wait_until(self, word: &AtomicU32, mut is_done: impl FnMut() -> bool) {
        const ESRCH: i32 = 3;
        let mut last_pass = None;
        loop {
            let value = word.load(Acquire);
            if is_done() {
                return;
            }
            let (pass, now) = (u64::from(self.0.passes.load(Relaxed)), sys::now());
            last_pass = last_pass.filter(|&(known, _)| known == pass).or(Some((pass, now)));
            if last_pass.is_some_and(|(_, since)| now - since > PATIENCE) {
                STUCK_AT.store(pass, Relaxed);
            }
            if sys::kill(self.0.settings.reader, 0) != 0 && sys::errno() == ESRCH {
                self.0.is_closed.store(1, Relaxed);
            }
            if STUCK_AT.load(Relaxed) == pass || self.0.is_closed.load(Relaxed) != 0 {
                return;
            }
            self.wake_reader();
            sys::wait(word, value, NAP);
        }
    }
}
