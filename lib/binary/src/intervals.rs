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

impl<T> From<Vec<Span<T>>> for Intervals<T> {
    fn from(spans: Vec<Span<T>>) -> Self {
        let mut intervals = Self::default();
        intervals.add(spans);
        intervals
    }
}

impl<T> Intervals<T> {
    pub fn add(&mut self, mut spans: Vec<Span<T>>) {
        if spans.is_empty() {
            return;
        }
        if self.spans.is_empty() {
            self.spans = spans;
        } else {
            self.spans.append(&mut spans);
        }
        // The stable sort finds the part that is sorted already, and only merges into it.
        self.spans.sort_by_key(|span| span.start);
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
        let block = self.spans[first..].iter().take(BLOCK);
        self.spans.split_at(first + block.filter(|span| span.start <= address).count())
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

#[cfg(test)]
mod tests {
    use super::*;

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
