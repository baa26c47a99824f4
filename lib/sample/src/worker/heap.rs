//! Takes the messages of the preloaded library, and gives them to the replay in the order of its records.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, TryRecvError};
use std::time::Duration;

use perfpipe_heap::{Event, EventKind, Reader, Waiter, own_allocator};
use perfpipe_perf::{ThreadChange, ThreadRecord};
use perfpipe_replay::Replay;

use crate::clock::now;
use crate::drain::Round;

/// The longest that a message stays in its slot while the worker is idle.
const PAUSE: Duration = Duration::from_millis(2);

/// The bytes of stacks that may wait for their turn. Beyond that the program has to wait.
const MAX_PENDING: usize = 256 << 20;

pub(super) struct HeapReader {
    reader: Arc<Reader>,
    /// By time and arrival. The thread of one from a new process waits until the replay knows that.
    pending: BTreeMap<(u64, u64), (Event, Option<Waiter>)>,
    arrivals: u64,
    pending_bytes: usize,
    /// The processes whose current program the replay has seen allocate.
    known: HashSet<i32>,
    /// The names of the programs that have been run, and have yet to load the library.
    unloaded: HashMap<i32, String>,
    /// Those that never did.
    unseen: BTreeSet<String>,
    /// Those that did, by path and whether they have their own `malloc`. The value says why one's
    /// allocations bypass the library.
    loaded: BTreeMap<(PathBuf, bool), Option<&'static str>>,
}

fn stack_bytes(event: &Event) -> usize {
    if let EventKind::Allocation { stack, .. } = &event.kind { stack.len() } else { 0 }
}

impl HeapReader {
    pub fn new(reader: Arc<Reader>) -> Self {
        let (pending, known, unloaded, unseen, loaded) = Default::default();
        Self { reader, pending, arrivals: 0, pending_bytes: 0, known, unloaded, unseen, loaded }
    }

    /// Whether any program's allocations come through the library.
    pub fn sees_a_program(&self) -> bool {
        self.loaded.values().any(Option::is_none)
    }

    /// Takes messages until the next round comes, and then those that were sent before its records.
    pub fn until_round(&mut self, rounds: &Receiver<Round>, replay: &mut Replay) -> Option<Round> {
        loop {
            let round = match rounds.try_recv() {
                Err(TryRecvError::Empty) if self.pending_bytes < MAX_PENDING => None,
                Err(_) => Some(rounds.recv().ok()?),
                Ok(round) => Some(round),
            };
            self.read(replay);
            if round.is_some() {
                return round;
            }
            self.reader.wait(PAUSE);
        }
    }

    fn read(&mut self, replay: &mut Replay) {
        self.reader.read(|event, mut waiter| {
            if matches!(event.kind, EventKind::Start { .. }) {
                self.known.remove(&event.task.0);
            }
            if let Some(waiter) = waiter.take_if(|_| self.known.contains(&event.task.0)) {
                replay.observe_standing(event.task, event.time);
                self.reader.resume(waiter);
            }
            (self.arrivals, self.pending_bytes) =
                (self.arrivals + 1, self.pending_bytes + stack_bytes(&event));
            // A process in a time namespace has another clock.
            self.pending.insert((event.time.min(now()), self.arrivals), (event, waiter));
        });
    }

    /// Applies the messages from before this time, until the batch is full. Tells whether none is left.
    pub fn apply_before(&mut self, time: u64, replay: &mut Replay) -> bool {
        while let Some(first) = self.pending.first_entry().filter(|it| it.key().0 < time) {
            if replay.is_full() {
                return false;
            }
            let (event, waiter) = first.remove();
            self.pending_bytes -= stack_bytes(&event);
            if let Some(waiter) = waiter {
                replay.observe_standing(event.task, event.time);
                self.known.insert(event.task.0);
                self.reader.resume(waiter);
            }
            replay.apply_heap(&event);
            if let EventKind::Start { program, has_own_malloc } = event.kind {
                self.unloaded.remove(&event.task.0);
                let entry = self.loaded.entry((program, has_own_malloc));
                entry.or_insert_with_key(|it| own_allocator(&it.0, it.1));
            }
        }
        true
    }

    pub fn after_record(&mut self, record: &ThreadRecord, replay: &mut Replay) {
        match record.change {
            ThreadChange::Exec => {
                let name = replay.thread_name(record.pid, record.tid).to_owned();
                self.unseen.extend(self.unloaded.insert(record.pid, name));
            }
            ThreadChange::Exit if record.pid == record.tid => {
                self.known.remove(&record.pid);
                self.unseen.extend(self.unloaded.remove(&record.pid));
            }
            _ => {}
        }
    }

    /// Lets the processes run on. Tells how many messages were lost.
    pub fn close(&self) -> u64 {
        self.reader.close()
    }

    /// Says in one line which programs' allocations are missing, if any are.
    pub fn blind_spots(mut self) -> Option<String> {
        self.unseen.extend(self.unloaded.into_values());
        let unseen = self.unseen.into_iter().map(|name| {
            (name, "is static or setuid, or ran without LD_PRELOAD or under a low `ulimit -v`")
        });
        let loaded = self.loaded.into_iter().filter_map(|((path, _), reason)| {
            Some((path.file_name()?.to_string_lossy().into_owned(), reason?))
        });
        let mut all = unseen.chain(loaded);
        let (name, reason) = all.next()?;
        let others = match all.count() {
            0 => String::new(),
            count => format!(", nor into {count} more"),
        };
        Some(format!(
            "--heap cannot see into `{name}`, which {reason}{others}; -e page-faults -g shows where \
             any program first touches its memory"
        ))
    }
}
