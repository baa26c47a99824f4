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

/// How far the spans of one block reach, and how far it and all blocks before it do.
#[derive(Clone, Copy)]
struct Reach {
    own: u64,
    so_far: u64,
}

pub struct Intervals<T> {
    /// By start, and in the order of insertion among equals.
    spans: Vec<Span<T>>,
    blocks: Vec<Reach>,
}

impl<T> Default for Intervals<T> {
    fn default() -> Self {
        Self { spans: Vec::new(), blocks: Vec::new() }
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
        let mut so_far = 0;
        let reaches = self.spans.chunks(BLOCK).map(|block| {
            let own = block.iter().fold(0, |end, span| span.end.max(end));
            so_far = own.max(so_far);
            Reach { own, so_far }
        });
        self.blocks = reaches.collect();
    }

    pub fn iter(&self) -> impl Iterator<Item = &Span<T>> {
        self.spans.iter()
    }

    /// The spans that start at or before an address, and those that start after it.
    pub fn split(&self, address: u64) -> (&[Span<T>], &[Span<T>]) {
        self.spans.split_at(self.spans.partition_point(|span| span.start <= address))
    }

    /// The spans that hold an address, nearest start first.
    pub fn covering(&self, address: u64) -> impl Iterator<Item = &Span<T>> {
        let (before, _) = self.split(address);
        before
            .chunks(BLOCK)
            .zip(&self.blocks)
            .rev()
            .take_while(move |(_, reach)| reach.so_far > address)
            .filter(move |(_, reach)| reach.own > address)
            .flat_map(|(block, _)| block.iter().rev())
            .filter(move |span| span.end > address)
    }
}
