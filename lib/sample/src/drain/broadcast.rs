//! Broadcasts side-band records and progress between the shards, so that each can keep time order
//! across all CPUs.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The shard that counts the kernel's losses, and reconciles them with the counters' own at the
/// end.
pub(super) const LOSS_SHARD: usize = 0;

/// What one shard found in its rings that concerns the others.
#[derive(Default)]
pub(super) struct SideBandUpdate {
    /// Records about processes, without which no sample makes sense.
    pub for_all: Vec<u8>,
    /// Records of losses, for [`LOSS_SHARD`].
    pub losses: Vec<u8>,
    pub has_overflowed: bool,
    /// Its rings hold no more records up to this time.
    pub complete_until: u64,
}

/// What a shard has been sent since it last looked.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Inbox {
    pub records: Vec<u8>,
    /// Whether a ring has overflowed, of which only another shard has the record.
    pub has_overflowed: bool,
}

#[derive(Default)]
struct Subscriber {
    inbox: Inbox,
    complete_until: u64,
}

/// Records and times are under one lock, so no shard learns of a time before it has its records.
pub(super) struct Broadcast(Mutex<Vec<Subscriber>>);

impl Broadcast {
    pub fn new(shards: usize) -> Self {
        Self(Mutex::new((0..shards).map(|_| Subscriber::default()).collect()))
    }

    fn subscribers(&self) -> MutexGuard<'_, Vec<Subscriber>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn publish(&self, from: usize, update: &SideBandUpdate) {
        for (shard, subscriber) in self.subscribers().iter_mut().enumerate() {
            if shard == from {
                subscriber.complete_until = update.complete_until;
            } else {
                subscriber.inbox.records.extend_from_slice(&update.for_all);
            }
            if shard == LOSS_SHARD {
                subscriber.inbox.records.extend_from_slice(&update.losses);
            } else {
                subscriber.inbox.has_overflowed |= update.has_overflowed;
            }
        }
    }

    /// The shard's inbox, and the time up to which no ring has a record left.
    pub fn collect(&self, shard: usize) -> (Inbox, u64) {
        let mut subscribers = self.subscribers();
        let complete_until =
            subscribers.iter().map(|subscriber| subscriber.complete_until).min().unwrap_or(0);
        (std::mem::take(&mut subscribers[shard].inbox), complete_until)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn inbox(records: &str, has_overflowed: bool) -> Inbox {
        Inbox { records: records.into(), has_overflowed }
    }

    #[test]
    fn a_shard_goes_no_further_than_the_slowest() {
        let broadcast = Broadcast::new(3);
        let update = |text: &str, complete_until| SideBandUpdate {
            for_all: text.into(),
            complete_until,
            ..SideBandUpdate::default()
        };
        broadcast.publish(0, &update("a", 30));
        broadcast.publish(1, &update("b", 20));
        assert_eq!(broadcast.collect(0), (inbox("b", false), 0));
        broadcast.publish(2, &update("c", 40));
        assert_eq!(broadcast.collect(0), (inbox("c", false), 20));
        assert_eq!(broadcast.collect(2), (inbox("ab", false), 20));
    }

    #[test]
    fn one_shard_counts_a_loss_and_the_others_learn_of_it() {
        let broadcast = Broadcast::new(3);
        broadcast.publish(
            1,
            &SideBandUpdate {
                losses: "x".into(),
                has_overflowed: true,
                ..SideBandUpdate::default()
            },
        );
        let all = [0, 1, 2].map(|shard| broadcast.collect(shard).0);
        assert_eq!(all, [inbox("x", false), inbox("", true), inbox("", true)]);
        assert_eq!(broadcast.collect(1).0, inbox("", false));
    }
}
