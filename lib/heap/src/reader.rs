//! Takes the messages of the sampled processes. They can write anything there, so each is copied once
//! and then checked.

use std::ffi::{OsStr, OsString};
use std::io;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::ptr::NonNull;
use std::sync::atomic::Ordering::{AcqRel, Acquire, Relaxed, Release};
use std::time::Duration;

use anyhow::{Context, Result};
use rustix::thread::futex;

use crate::install::{install, preload_list};
use crate::protocol::*;

pub struct Event {
    /// The process and the thread.
    pub task: (i32, i32),
    pub cpu: i32,
    /// By `CLOCK_MONOTONIC`.
    pub time: u64,
    pub kind: EventKind,
}

pub enum EventKind {
    /// A program has loaded the library.
    Start { program: PathBuf, has_own_malloc: bool },
    Allocation {
        address: u64,
        size: u64,
        /// Those of [`REGISTER_MASK`], in native byte order.
        registers: Vec<[u8; 8]>,
        stack: Vec<u8>,
        /// Whether the stack may go on beyond its copy.
        is_full: bool,
    },
    /// Of a block that may have been sampled.
    Release { address: u64 },
}

/// A thread that stands still until it is [resumed](Reader::resume).
pub struct Waiter(usize);

/// The shared memory. It goes away with the last process that has it.
pub struct Reader {
    shared: NonNull<Shared>,
    variables: Vec<(&'static OsStr, OsString)>,
}

// SAFETY: what other threads and processes change in the segment is atomic, or guarded by a state.
unsafe impl Send for Reader {}
// SAFETY: as above.
unsafe impl Sync for Reader {}

impl Reader {
    /// With `reads_frames`, CPython's threads wait at each sample.
    pub fn new(interval: u64, reads_frames: bool) -> Result<Self> {
        let library = install()?;
        let namespace = std::fs::metadata("/proc/self/ns/pid").map_or(0, |it| it.ino());
        let (token, reader) = (getrandom::u64()?, std::process::id() as i32);
        let settings =
            Settings { token, interval, namespace, reader, reads_frames: reads_frames.into() };
        let (id, shared) = create(settings).context(
            "--heap cannot get shared memory; raise kernel.shmmax or kernel.shmmni, or use -e page-faults -g",
        )?;
        let mut variables = vec![
            (OsStr::new("LD_PRELOAD"), preload_list(&library)),
            (OsStr::from_bytes(VARIABLE.to_bytes()), format!("{id}:{token}").into()),
        ];
        // CPython would take its small objects from arenas, which it maps by itself.
        let python = OsStr::new("PYTHONMALLOC");
        variables.extend(std::env::var_os(python).is_none().then(|| (python, "malloc".into())));
        Ok(Self { shared, variables })
    }

    fn shared(&self) -> &Shared {
        // SAFETY: it is attached until the reader is dropped.
        unsafe { self.shared.as_ref() }
    }

    /// What the command needs in its environment.
    pub fn variables(&self) -> &[(&'static OsStr, OsString)] {
        &self.variables
    }

    /// Sleeps until a thread needs attention, or for this long.
    pub fn wait(&self, longest: Duration) {
        let (word, timeout) = (&self.shared().is_urgent, longest.try_into().ok());
        let _ = futex::wait(word, futex::Flags::empty(), 0, timeout.as_ref());
    }

    /// Gives `take` what has been sent since the last call, in no order.
    pub fn read(&self, mut take: impl FnMut(Event, Option<Waiter>)) {
        let shared = self.shared();
        let was_urgent = shared.is_urgent.swap(0, AcqRel) != 0;
        for (index, (state, slot)) in shared.states.iter().zip(&shared.slots).enumerate() {
            if state.load(Acquire) != READY {
                continue;
            }
            // SAFETY: any bytes are a message, and no more is read than the slot holds.
            let (message, data) = unsafe {
                let message = slot.message.get().read_volatile();
                let length = COPY.min(message.length as usize);
                (message, std::slice::from_raw_parts(slot.data.get().cast::<u8>(), length).to_vec())
            };
            let event = decode(&message, data);
            let waiter = (message.waits != 0 && event.is_some()).then_some(Waiter(index));
            state.store(if waiter.is_some() { CLAIMED } else { FREE }, Release);
            event.into_iter().zip([waiter]).for_each(|(event, waiter)| take(event, waiter));
        }
        shared.passes.fetch_add(1, Release);
        if was_urgent {
            let _ = futex::wake(&shared.passes, futex::Flags::empty(), i32::MAX as u32);
        }
    }

    pub fn resume(&self, Waiter(index): Waiter) {
        let turn = &self.shared().slots[index].turn;
        turn.fetch_add(1, Release);
        self.shared().states[index].store(FREE, Release);
        let _ = futex::wake(turn, futex::Flags::empty(), i32::MAX as u32);
    }

    /// Lets the processes run on without samples. Tells how many messages they had to drop.
    pub fn close(&self) -> u64 {
        self.shared().is_closed.store(1, Release);
        self.shared().lost.load(Relaxed)
    }
}

impl Drop for Reader {
    fn drop(&mut self) {
        self.close();
        // SAFETY: nothing borrows from it any more.
        unsafe { libc::shmdt(self.shared.as_ptr().cast()) };
    }
}

/// A System V segment needs no descriptor, which a program could close, and no name. Linux lets
/// processes attach to one that is already marked for removal.
fn create(settings: Settings) -> io::Result<(i32, NonNull<Shared>)> {
    // SAFETY: the new segment is zeroed, which is valid, and large enough.
    unsafe {
        let flags = libc::IPC_CREAT | libc::SHM_NORESERVE | 0o600;
        let id = libc::shmget(libc::IPC_PRIVATE, size_of::<Shared>(), flags);
        let address = (id >= 0).then(|| libc::shmat(id, std::ptr::null(), 0));
        let address = address
            .filter(|&it| it as isize != -1)
            .and_then(|it| NonNull::new(it.cast::<Shared>()));
        let shared = address.ok_or_else(io::Error::last_os_error);
        libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
        let shared = shared?;
        (&raw mut (*shared.as_ptr()).settings).write(settings);
        Ok((id, shared))
    }
}

fn decode(message: &Message, data: Vec<u8>) -> Option<Event> {
    let Message { pid, tid, cpu, time, address, size, .. } = *message;
    let kind = match message.kind {
        START | START_UNSEEN => EventKind::Start {
            program: OsString::from_vec(data).into(),
            has_own_malloc: message.kind == START_UNSEEN,
        },
        ALLOCATION if size > 0 => {
            let registers = message.registers.map(u64::to_ne_bytes).to_vec();
            EventKind::Allocation {
                address,
                size,
                registers,
                is_full: data.len() == COPY,
                stack: data,
            }
        }
        RELEASE => EventKind::Release { address },
        _ => return None,
    };
    Some(Event { task: (pid, tid), cpu, time, kind })
}
