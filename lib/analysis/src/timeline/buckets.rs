//! The weights of a timeline, summed by stack, event, thread and slot of time.

use perfpipe_calltree::NodeId;
use perfpipe_table::intern::Distinct;
use perfpipe_table::view::Weight;

/// Slots grow tenfold when there would be more, so that they begin at round times.
pub(super) const MOST_SLOTS: u64 = 20_000;

/// What a thread was doing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Activity {
    /// The index of its function and state in `Timeline::states`.
    pub state: u32,
    /// Whether it lasts for its period. One that is longer than a slot starts where its slot does.
    pub lasts: bool,
}

/// Samples that cannot be told apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Bucket {
    /// Where their stack ends.
    pub node: NodeId,
    pub event: u32,
    pub thread: u32,
    /// `None` outside `wall` and `off-cpu`.
    pub activity: Option<Activity>,
    /// Their time, divided by the length of a slot.
    pub slot: Option<i64>,
}

impl Bucket {
    fn lasts(&self) -> bool {
        self.activity.is_some_and(|it| it.lasts)
    }
}

pub(super) struct Buckets {
    buckets: Distinct<Bucket>,
    weights: Vec<Weight>,
    /// In nanoseconds.
    pub slot_length: i64,
    /// The first slot and the last.
    pub span: Option<(i64, i64)>,
}

impl Default for Buckets {
    fn default() -> Self {
        Self::new(1000)
    }
}

impl Buckets {
    pub fn new(slot_length: i64) -> Self {
        Self { buckets: Distinct::default(), weights: Vec::new(), slot_length, span: None }
    }

    /// Adds a bucket whose `slot` is a time.
    pub fn add(&mut self, bucket: Bucket, weight: Weight) {
        self.insert_at_time(bucket, weight);
        self.limit_slots();
    }

    /// Makes the span go on until this time, such as that at which a block is freed.
    pub fn reach(&mut self, time: i64) {
        self.extend_span(time);
        self.limit_slots();
    }

    fn extend_span(&mut self, time: i64) {
        let slot = time.div_euclid(self.slot_length);
        self.span = self.span.map(|(first, last)| (first, last.max(slot)));
    }

    fn limit_slots(&mut self) {
        while self.slots() > MOST_SLOTS {
            *self = self.coarser();
        }
    }

    /// What a wait has beyond its first slot goes to the next, so that any range of slots has an
    /// exact part of it.
    fn insert_at_time(&mut self, bucket: Bucket, weight: Weight) {
        let slot = bucket.slot.map(|time| time.div_euclid(self.slot_length));
        let room = bucket
            .slot
            .filter(|_| bucket.lasts())
            .map(|it| self.slot_length - it.rem_euclid(self.slot_length));
        let rest = room.map_or(0, |room| (weight.period - room).max(0));
        self.insert(Bucket { slot, ..bucket }, Weight { period: weight.period - rest, ..weight });
        if rest > 0 {
            self.insert(
                Bucket { slot: slot.map(|it| it + 1), ..bucket },
                Weight { count: 0, period: rest },
            );
        }
    }

    pub fn insert(&mut self, bucket: Bucket, weight: Weight) {
        if let Some(slot) = bucket.slot {
            let (first, last) = self.span.unwrap_or((slot, slot));
            let more =
                if bucket.lasts() { (weight.period - 1).max(0) / self.slot_length } else { 0 };
            self.span = Some((first.min(slot), last.max(slot.saturating_add(more))));
        }
        let id = self.buckets.intern(bucket) as usize;
        self.weights.resize(self.buckets.len(), Weight::default());
        self.weights[id] += weight;
    }

    pub fn len(&self) -> usize {
        self.buckets.len()
    }

    pub fn slots(&self) -> u64 {
        self.span.map_or(0, |(first, last)| last.abs_diff(first) + 1)
    }

    pub fn iter(&self) -> impl Iterator<Item = (Bucket, Weight)> {
        self.buckets.iter().copied().zip(self.weights.iter().copied())
    }

    pub fn coarser(&self) -> Self {
        let mut coarser = Self::new(self.slot_length.saturating_mul(10));
        for (bucket, weight) in self.iter() {
            let time = bucket.slot.map(|it| it.saturating_mul(self.slot_length));
            coarser.insert_at_time(Bucket { slot: time, ..bucket }, weight);
        }
        if let Some((_, last)) = self.span {
            coarser.extend_span(last.saturating_mul(self.slot_length));
        }
        coarser
    }
}
