//! The weights of a timeline, summed by stack, event, thread and slot of time.

use perfpipe_calltree::NodeId;
use perfpipe_table::intern::Distinct;
use perfpipe_table::view::Weight;

/// Slots grow tenfold when there would be more, so that they begin at round times.
pub(super) const MOST_SLOTS: u64 = 20_000;

/// Samples that cannot be told apart.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[non_exhaustive]
pub struct Bucket {
    /// Where their stack ends.
    pub node: NodeId,
    pub event: u32,
    pub thread: u32,
    /// Their time, divided by the length of a slot.
    pub slot: Option<i64>,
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
        self.insert(
            Bucket { slot: bucket.slot.map(|it| it.div_euclid(self.slot_length)), ..bucket },
            weight,
        );
        while self.slots() > MOST_SLOTS {
            *self = self.coarser();
        }
    }

    pub fn insert(&mut self, bucket: Bucket, weight: Weight) {
        if let Some(slot) = bucket.slot {
            let (first, last) = self.span.unwrap_or((slot, slot));
            self.span = Some((first.min(slot), last.max(slot)));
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
            coarser
                .insert(Bucket { slot: bucket.slot.map(|it| it.div_euclid(10)), ..bucket }, weight);
        }
        coarser
    }
}
