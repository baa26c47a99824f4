//! What the lanes tell each other, so that each can keep time order across all CPUs.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// The lane that counts the kernel's losses, and squares them with the counters' own at the end.
pub(super) const COUNTS_LOSSES: usize = 0;

/// What one lane found in its rings that concerns the others.
#[derive(Default)]
pub(super) struct News {
    /// Records about processes, without which no sample makes sense.
    pub for_all: Vec<u8>,
    /// Records of losses, for [`COUNTS_LOSSES`].
    pub losses: Vec<u8>,
    pub has_overflowed: bool,
    /// Its rings hold no more records up to this time.
    pub complete: u64,
}

/// What a lane has been sent since it last looked.
#[derive(Debug, Default, PartialEq, Eq)]
pub(super) struct Mail {
    pub records: Vec<u8>,
    /// Whether a ring has overflowed, of which only another lane has the record.
    pub has_overflowed: bool,
}

#[derive(Default)]
struct Seat {
    mail: Mail,
    complete: u64,
}

/// Records and times are under one lock, so no lane learns of a time before it has its records.
pub(super) struct Exchange(Mutex<Vec<Seat>>);

impl Exchange {
    pub fn new(lanes: usize) -> Self {
        Self(Mutex::new((0..lanes).map(|_| Seat::default()).collect()))
    }

    fn seats(&self) -> MutexGuard<'_, Vec<Seat>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn post(&self, from: usize, news: &News) {
        for (lane, seat) in self.seats().iter_mut().enumerate() {
            if lane == from {
                seat.complete = news.complete;
            } else {
                seat.mail.records.extend_from_slice(&news.for_all);
            }
            if lane == COUNTS_LOSSES {
                seat.mail.records.extend_from_slice(&news.losses);
            } else {
                seat.mail.has_overflowed |= news.has_overflowed;
            }
        }
    }

    /// The lane's mail, and the time up to which no ring has a record left.
    pub fn collect(&self, lane: usize) -> (Mail, u64) {
        let mut seats = self.seats();
        let complete = seats.iter().map(|seat| seat.complete).min().unwrap_or(0);
        (std::mem::take(&mut seats[lane].mail), complete)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mail(records: &str, has_overflowed: bool) -> Mail {
        Mail { records: records.into(), has_overflowed }
    }

    #[test]
    fn a_lane_goes_no_further_than_the_slowest_has_told() {
        let exchange = Exchange::new(3);
        let news =
            |text: &str, complete| News { for_all: text.into(), complete, ..News::default() };
        exchange.post(0, &news("a", 30));
        exchange.post(1, &news("b", 20));
        assert_eq!(exchange.collect(0), (mail("b", false), 0));
        exchange.post(2, &news("c", 40));
        assert_eq!(exchange.collect(0), (mail("c", false), 20));
        assert_eq!(exchange.collect(2), (mail("ab", false), 20));
    }

    #[test]
    fn one_lane_counts_a_loss_and_the_others_hear_of_it() {
        let exchange = Exchange::new(3);
        exchange.post(1, &News { losses: "x".into(), has_overflowed: true, ..News::default() });
        let all = [0, 1, 2].map(|lane| exchange.collect(lane).0);
        assert_eq!(all, [mail("x", false), mail("", true), mail("", true)]);
        assert_eq!(exchange.collect(1).0, mail("", false));
    }
}
