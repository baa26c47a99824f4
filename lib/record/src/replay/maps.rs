//! One address space's mappings.

/// A range of addresses and the object behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Mapping {
    pub start: u64,
    pub end: u64,
    /// The `dso_offset` of `start`.
    pub offset: u64,
    pub object: u32,
    pub executable: bool,
    /// `None` if a file is behind it.
    pub area: Option<Area>,
}

/// Memory with no file behind it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Area {
    Heap,
    Stack,
    Anonymous,
}

impl Area {
    /// The area that the kernel means by the path of a mapping.
    pub fn of(path: &str) -> Option<Self> {
        const ANONYMOUS: [&str; 5] = ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[anon"];
        match path {
            _ if path.starts_with("[heap]") => Some(Area::Heap),
            _ if path.starts_with("[stack") => Some(Area::Stack),
            _ if path.is_empty() || ANONYMOUS.iter().any(|it| path.starts_with(it)) => {
                Some(Area::Anonymous)
            }
            _ => None,
        }
    }

    /// The value of the column `data_dso`.
    pub fn name(self) -> &'static str {
        match self {
            Area::Heap => "[heap]",
            Area::Stack => "[stack]",
            Area::Anonymous => "[anon]",
        }
    }
}

impl Mapping {
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// Mappings that do not overlap, in address order.
#[derive(Clone, Default)]
pub(crate) struct Maps(Vec<Mapping>);

impl Maps {
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let index = self.0.partition_point(|mapping| mapping.end <= address);
        self.0.get(index).filter(|mapping| mapping.start <= address)
    }

    /// The mappings that end at or below the address, and the others.
    pub fn split(&self, address: u64) -> (&[Mapping], &[Mapping]) {
        self.0.split_at(self.0.partition_point(|mapping| mapping.end <= address))
    }

    pub fn objects(&self) -> impl Iterator<Item = u32> {
        self.0.iter().map(|mapping| mapping.object)
    }

    /// Adds a mapping in place of whatever it overlaps, since no record reports an unmapping.
    /// Tells whether an address that was mapped has changed.
    pub fn insert(&mut self, new: Mapping) -> bool {
        if new.start >= new.end || self.find(new.start) == Some(&new) {
            return false;
        }
        self.replace(new.start, new.end, Some(new))
    }

    pub fn remove(&mut self, start: u64, end: u64) -> bool {
        start < end && self.replace(start, end, None)
    }

    fn replace(&mut self, start: u64, end: u64, new: Option<Mapping>) -> bool {
        let first = self.0.partition_point(|mapping| mapping.end <= start);
        let after = self.0.partition_point(|mapping| mapping.start < end);
        let covered = &self.0[first..after];
        let left = covered.first().filter(|old| old.start < start);
        let left = left.map(|old| Mapping { end: start, ..*old });
        let right = covered.last().filter(|old| old.end > end);
        let right = right.map(|old| Mapping { start: end, offset: old.offset_of(end), ..*old });
        self.0.splice(first..after, [left, new, right].into_iter().flatten());
        first < after
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(start: u64, end: u64, object: u32) -> Mapping {
        Mapping { start, end, offset: 0, object, executable: true, area: None }
    }

    #[test]
    fn a_new_mapping_splits_what_it_overlaps() {
        let mut maps = Maps::default();
        assert!(!maps.insert(mapping(100, 200, 1)));
        assert!(!maps.insert(mapping(100, 200, 1)));
        assert!(maps.insert(mapping(120, 150, 2)));
        let at = |address| maps.find(address).map(|it| (it.object, it.offset_of(address)));
        assert_eq!(
            [99, 119, 120, 149, 150, 200].map(at),
            [None, Some((1, 19)), Some((2, 0)), Some((2, 29)), Some((1, 50)), None]
        );
    }

    #[test]
    fn a_new_mapping_covers_several() {
        let mut maps = Maps::default();
        maps.insert(mapping(0, 10, 1));
        maps.insert(mapping(10, 20, 2));
        maps.insert(mapping(30, 40, 3));
        maps.insert(mapping(5, 35, 4));
        let right = Mapping { offset: 5, ..mapping(35, 40, 3) };
        assert_eq!(maps.0, [mapping(0, 5, 1), mapping(5, 35, 4), right]);
    }
}
