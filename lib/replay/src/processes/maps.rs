//! One address space's mappings.

use std::cmp::Ordering;
use std::ops::Bound;

use perfpipe_perf::Mmap;
use rpds::RedBlackTreeMap;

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
    /// Whether it may yet turn out to be another object's code: a copy, or a member of an archive.
    pub is_provisional: bool,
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
    /// The range of a record, with a file behind it.
    pub fn of(mmap: &Mmap, offset: u64, object: u32) -> Self {
        let end = mmap.start.saturating_add(mmap.length);
        let Mmap { start, executable, .. } = *mmap;
        Self { start, end, offset, object, executable, area: None, is_provisional: false }
    }

    /// The part between these addresses.
    pub fn within(&self, start: u64, end: u64) -> Self {
        let (start, end) = (start.max(self.start), end.min(self.end));
        Self { start, end, offset: self.offset_of(start), ..*self }
    }

    pub fn is_file_code(&self) -> bool {
        self.executable && self.area.is_none()
    }

    #[inline]
    pub fn offset_of(&self, address: u64) -> u64 {
        address.wrapping_sub(self.start).wrapping_add(self.offset)
    }
}

/// The first and the last address of a range. Ranges that overlap are equal, so that one address
/// finds the mapping around it.
#[derive(Clone, Copy)]
struct AddressRange(u64, u64);

impl Ord for AddressRange {
    #[inline]
    fn cmp(&self, other: &Self) -> Ordering {
        (self.0 > other.1).cmp(&(self.1 < other.0))
    }
}

impl PartialOrd for AddressRange {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for AddressRange {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for AddressRange {}

/// Mappings that do not overlap, in address order. A clone shares all that neither side changes, so
/// a fork costs nothing, however many its parent has.
#[derive(Clone, Default)]
pub(crate) struct Maps {
    tree: RedBlackTreeMap<AddressRange, Mapping>,
    /// The code of files that something else has been mapped over.
    replaced: Option<Box<Maps>>,
}

impl Maps {
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        self.tree.get(&AddressRange(address, address))
    }

    /// The mappings that end at or below the address, nearest first.
    pub fn below(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        self.tree.range(..AddressRange(address, address)).rev().map(|entry| entry.1)
    }

    /// The others, nearest first.
    pub fn above(&self, address: u64) -> impl Iterator<Item = &Mapping> {
        self.tree
            .range((Bound::Included(AddressRange(address, address)), Bound::Unbounded))
            .map(|it| it.1)
    }

    /// Where the highest mapping ends.
    pub fn end(&self) -> Option<u64> {
        self.tree.last().map(|entry| entry.1.end)
    }

    pub fn objects(&self) -> impl Iterator<Item = u32> {
        let replaced = self.replaced.iter().flat_map(|maps| maps.tree.values());
        self.tree.values().chain(replaced).map(|mapping| mapping.object)
    }

    /// Whether no code of a file is mapped yet, as during an exec.
    pub fn is_new(&self) -> bool {
        const MAX_EARLY_MAPPINGS: usize = 8;
        self.tree.size() <= MAX_EARLY_MAPPINGS && !self.tree.values().any(Mapping::is_file_code)
    }

    /// Remembers the code of other files that `new` is about to replace. Tells whether such code
    /// has ever been at its addresses.
    pub fn note_replaced(&mut self, new: &Mapping, is_other: impl Fn(&Mapping) -> bool) -> bool {
        for old in self.parts_under(new).filter(is_other).collect::<Vec<_>>() {
            self.replaced.get_or_insert_default().insert(old);
        }
        self.replaced.as_ref().is_some_and(|maps| maps.parts_under(new).next().is_some())
    }

    /// The code of files that was once at the addresses of this mapping.
    pub fn replaced_by(&self, new: &Mapping) -> Vec<Mapping> {
        self.replaced.iter().flat_map(|maps| maps.parts_under(new)).collect()
    }

    /// The code of files at the addresses of this mapping.
    fn parts_under(&self, new: &Mapping) -> impl Iterator<Item = Mapping> {
        let Mapping { start, end, .. } = *new;
        // Most mappings overlap nothing, and a range is slower to find than one entry.
        let is_mapped = start < end && self.tree.contains_key(&AddressRange(start, end - 1));
        let all = is_mapped.then(|| self.above(start)).into_iter().flatten();
        let code = all.take_while(move |it| it.start < end).filter(|it| it.is_file_code());
        code.map(move |it| it.within(start, end))
    }

    /// Adds a mapping in place of whatever it overlaps, since no record reports an unmapping.
    /// Tells whether an address that was mapped has changed.
    pub fn insert(&mut self, new: Mapping) -> bool {
        if new.start >= new.end || self.find(new.start) == Some(&new) {
            return false;
        }
        let was_mapped = self.remove(new.start, new.end);
        self.add(new);
        was_mapped
    }

    pub fn remove(&mut self, start: u64, end: u64) -> bool {
        let mut was_mapped = false;
        while start < end
            && let Some(&old) = self.tree.get(&AddressRange(start, end - 1))
        {
            was_mapped = self.tree.remove_mut(&AddressRange(old.start, old.end - 1));
            self.add(Mapping { end: start, ..old });
            self.add(Mapping { start: end, offset: old.offset_of(end), ..old });
        }
        was_mapped
    }

    fn add(&mut self, mapping: Mapping) {
        if mapping.start < mapping.end {
            self.tree.insert_mut(AddressRange(mapping.start, mapping.end - 1), mapping);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn mapping(start: u64, end: u64, object: u32) -> Mapping {
        Mapping {
            start,
            end,
            offset: 0,
            object,
            executable: true,
            area: None,
            is_provisional: false,
        }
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
        assert!(maps.above(0).eq(&[mapping(0, 5, 1), mapping(5, 35, 4), right]));
        assert!(maps.above(34).eq(&[mapping(5, 35, 4), right]));
        assert!(maps.below(35).eq(&[mapping(5, 35, 4), mapping(0, 5, 1)]));
    }
}
