//! Address ranges that may overlap, searched by address.

/// Spans are skipped in blocks of this many, so that one very long span does not make every
/// search a scan.
const BLOCK: usize = 32;

#[derive(Clone, Copy, Debug)]
pub struct Span<T> {
    pub start: u64,
    pub end: u64,
    pub value: T,
}

pub struct Intervals<T> {
    /// By start, and in the order of insertion among equals.
    spans: Vec<Span<T>>,
    /// For each span, how far it and all before it reach.
    reaches: Vec<u64>,
    /// For each block, where it starts and how far its own spans reach.
    blocks: Vec<(u64, u64)>,
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Self { spans: Vec::new(), reaches: Vec::new(), blocks: Vec::new() }
    }
}

impl<T: Copy> From<Vec<Span<T>>> for Intervals<T> {
    fn from(spans: Vec<Span<T>>) -> Self {
        let mut intervals = Self::default();
        intervals.add(spans);
        intervals
    }
}

impl<T: Copy> Intervals<T> {
    pub fn add(&mut self, mut spans: Vec<Span<T>>) {
        if spans.is_empty() {
            return;
        }
        if self.spans.is_empty() {
            self.spans = sorted_by_start(spans);
        } else {
            self.spans.append(&mut spans);
            // The stable sort finds the part that is sorted already, and only merges into it.
            self.spans.sort_by_key(|span| span.start);
        }
        let mut reach = 0;
        let reaches = self.spans.iter().map(|span| {
            reach = span.end.max(reach);
            reach
        });
        self.reaches = reaches.collect();
        let reach = |block: &[Span<T>]| block.iter().fold(0, |end, span| span.end.max(end));
        self.blocks = self.spans.chunks(BLOCK).map(|it| (it[0].start, reach(it))).collect();
    }

    pub fn iter(&self) -> impl Iterator<Item = &Span<T>> {
        self.spans.iter()
    }

    /// The spans that start at or before an address, and those that start after it.
    pub fn split(&self, address: u64) -> (&[Span<T>], &[Span<T>]) {
        // The blocks stay in the cache, where the spans would not.
        let first = self.blocks.partition_point(|it| it.0 <= address).saturating_sub(1) * BLOCK;
        let block = &self.spans[first..self.spans.len().min(first + BLOCK)];
        self.spans.split_at(first + block.partition_point(|span| span.start <= address))
    }

    /// The spans that hold an address, nearest start first.
    pub fn covering(&self, address: u64) -> impl Iterator<Item = &Span<T>> {
        let mut next = self.split(address).0.len();
        std::iter::from_fn(move || {
            loop {
                next = next.checked_sub(1).filter(|&span| self.reaches[span] > address)?;
                if self.spans[next].end > address {
                    return Some(&self.spans[next]);
                } else if self.blocks[next / BLOCK].1 <= address {
                    next -= next % BLOCK;
                }
            }
        })
    }
}

/// A stable sort. A symbol table has up to a million spans, and sorting one integer for each is
/// several times faster than moving the spans themselves.
fn sorted_by_start<T: Copy>(mut spans: Vec<Span<T>>) -> Vec<Span<T>> {
    if spans.is_sorted_by_key(|span| span.start) {
        return spans;
    }
    let bounds =
        |(low, high): (u64, u64), span: &Span<T>| (low.min(span.start), high.max(span.start));
    let (lowest, highest) = spans.iter().fold((u64::MAX, 0), bounds);
    let index_bits = spans.len().ilog2() + 1;
    if (highest - lowest).leading_zeros() < index_bits {
        spans.sort_by_key(|span| span.start);
        return spans;
    }
    let key = |(index, span): (usize, &Span<T>)| (span.start - lowest) << index_bits | index as u64;
    let mut keys: Vec<u64> = spans.iter().enumerate().map(key).collect();
    keys.sort_unstable();
    keys.into_iter().map(|key| spans[(key & ((1 << index_bits) - 1)) as usize]).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_starts_keep_their_order_however_far_apart_the_others_are() {
        for far in [9, u64::MAX - 1] {
            let span = |(value, start)| Span { start, end: start + 1, value };
            let spans: Vec<_> = [5, far, 5, 0, 5].into_iter().enumerate().map(span).collect();
            let order: Vec<_> = Intervals::from(spans).iter().map(|it| it.value).collect();
            assert_eq!(order, [3, 0, 2, 4, 1]);
        }
    }

    #[test]
    fn finds_what_a_scan_finds() {
        let length = |n: u64| if n % 97 == 5 { 900 } else { n % 7 };
        let span = |n: u64| Span { start: n * 37 % 2000, end: n * 37 % 2000 + length(n), value: n };
        let intervals = Intervals::from((0..500).map(span).collect::<Vec<_>>());
        for address in 0..3000 {
            let holds = |span: &&Span<u64>| (span.start..span.end).contains(&address);
            let mut scanned: Vec<u64> = intervals.iter().filter(holds).map(|it| it.value).collect();
            scanned.reverse();
            assert_eq!(intervals.covering(address).map(|it| it.value).collect::<Vec<_>>(), scanned);
        }
    }
}
