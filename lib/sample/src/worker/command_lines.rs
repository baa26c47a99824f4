//! Reads the arguments of each new program as soon as the record of its exec has left the ring.
//!
//! By then the process may run another program, or its id may be another's. So a line is used only
//! once the records up to its reading are in, and show neither.

use std::collections::BTreeMap;
use std::time::Duration;

use perfpipe_counters::proc;
use perfpipe_perf::{ThreadChange, ThreadRecord};
use perfpipe_replay::Replay;

use crate::clock::now;
use crate::pace::Pace;

/// How often the rings are looked at. Many of a build's processes live for a few milliseconds.
const PAUSE: Duration = Duration::from_millis(1);

/// For how many nanoseconds a line is tried again. The kernel sets it late in the exec.
const PATIENCE: u64 = 50_000_000;

/// What is known of an exec or a fork.
enum Line {
    /// Since when it has been tried.
    Unread(u64),
    /// With a time after the reading.
    Read(String, u64),
    None,
}

pub(super) struct CommandLines {
    pace: Pace,
    /// By process and time, until the replay has passed them.
    starts: BTreeMap<(i32, u64), Line>,
}

impl CommandLines {
    pub fn new(pace: Pace) -> Self {
        pace.request(PAUSE);
        Self { pace, starts: BTreeMap::new() }
    }

    pub fn observe(&mut self, &ThreadRecord { pid, time, change, .. }: &ThreadRecord) {
        match (change, time) {
            (ThreadChange::Exec, Some(time)) => {
                self.starts.insert((pid, time), Line::Unread(now()))
            }
            (ThreadChange::Fork(child), Some(time)) if child != pid => {
                self.starts.insert((child, time), Line::None)
            }
            _ => None,
        };
    }

    /// Reads what is new. Takes the time up to which all records are in, and gives that up to which
    /// they may be replayed.
    pub fn read(&mut self, complete_until: u64) -> u64 {
        self.pace.request(PAUSE);
        let mut until = complete_until;
        for (&(pid, time), line) in &mut self.starts {
            if let Line::Unread(since) = *line {
                match proc::command_line(pid) {
                    Some(text) => *line = Line::Read(text, now()),
                    None if now() - since > PATIENCE || complete_until == u64::MAX => {
                        *line = Line::None
                    }
                    None => {}
                }
            }
            match *line {
                Line::Unread(_) => until = until.min(time - 1),
                Line::Read(_, read_at) if read_at > complete_until => until = until.min(time - 1),
                _ => {}
            }
        }
        until
    }

    /// Takes a record that has just been replayed.
    pub fn apply(
        &mut self,
        &ThreadRecord { pid, time, change, .. }: &ThreadRecord,
        replay: &mut Replay,
    ) {
        if let (ThreadChange::Exec, Some(time)) = (change, time)
            && let Some(Line::Read(text, read_at)) = self.starts.remove(&(pid, time))
            && self.starts.range((pid, time)..=(pid, read_at.max(time))).next().is_none()
        {
            replay.set_command_line(pid, &text);
        }
    }

    /// Forgets what the replay has passed.
    pub fn sweep(&mut self, until: u64) {
        self.starts.retain(|start, _| start.1 > until);
    }
}
