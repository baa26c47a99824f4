//! Gives each distinct value a small number, so that later work handles numbers alone.

use std::hash::{BuildHasher, Hash};
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The id that stands for no value.
pub const NONE: u32 = u32::MAX;

/// Distinct slices, numbered from 0 in the order of their first appearance.
pub struct Slices<T> {
    items: Vec<T>,
    bounds: Vec<usize>,
    /// Each id with half of its hash, so that the table grows without reading the slices.
    index: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Self {
            items: Vec::new(),
            bounds: vec![0],
            index: HashTable::new(),
            hasher: RandomState::default(),
        }
    }
}

impl<T: Copy + Eq + Hash> Slices<T> {
    /// The id of the slice. A new one gets the id that [`Self::len`] had.
    #[inline]
    pub fn intern(&mut self, slice: &[T]) -> u32 {
        let spread = |half: u32| u64::from(half) << 32 | u64::from(half);
        let half = self.hasher.hash_one(slice) as u32;
        let same = |&(id, other): &(u32, u32)| other == half && self.get(id) == slice;
        if let Some(&(id, _)) = self.index.find(spread(half), same) {
            return id;
        }
        let id = self.len() as u32;
        self.items.extend_from_slice(slice);
        self.bounds.push(self.items.len());
        self.index.insert_unique(spread(half), (id, half), |&(_, half)| spread(half));
        id
    }

    #[inline]
    pub fn get(&self, id: u32) -> &[T] {
        &self.items[self.bounds[id as usize]..self.bounds[id as usize + 1]]
    }

    pub fn len(&self) -> usize {
        self.bounds.len() - 1
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }
}

/// Distinct strings, numbered from 0 in the order of their first appearance.
#[derive(Default)]
pub struct Strings(Slices<u8>);

impl Strings {
    pub fn intern(&mut self, text: &str) -> u32 {
        self.0.intern(text.as_bytes())
    }

    /// Like [`Self::intern`], with [`NONE`] for no text.
    pub fn intern_optional(&mut self, text: Option<&str>) -> u32 {
        text.map_or(NONE, |text| self.intern(text))
    }

    pub fn get(&self, id: u32) -> &str {
        // SAFETY: every slice came whole from a `&str`.
        unsafe { std::str::from_utf8_unchecked(self.0.get(id)) }
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// A text column of these strings, null for [`NONE`]. Its dictionary holds only those used.
    pub fn column(&self, ids: impl IntoIterator<Item = u32>) -> ArrayRef {
        let mut used = Renumbering::new(self.len());
        let mut nulls = 0;
        let mut keys: Vec<i32> = ids
            .into_iter()
            .map(|id| {
                nulls += usize::from(id == NONE);
                if id == NONE { -1 } else { used.number(id) as i32 }
            })
            .collect();
        let valid = (nulls > 0).then(|| {
            let valid = BooleanBuffer::collect_bool(keys.len(), |row| keys[row] >= 0);
            // Some readers index with the key of a null too.
            keys.iter_mut().for_each(|key| *key = (*key).max(0));
            NullBuffer::new(valid)
        });
        let mut values = StringBuilder::with_capacity(used.ids().len(), 0);
        used.ids().iter().for_each(|&id| values.append_value(self.get(id)));
        let keys = Int32Array::new(keys.into(), valid);
        Arc::new(DictionaryArray::new(keys, Arc::new(values.finish())))
    }
}

/// Numbers the ids that one batch uses from 0, which is what its own dictionary needs.
pub struct Renumbering {
    /// The new number plus one, so that an unused entry is a page that was never touched.
    numbers: Vec<u32>,
    ids: Vec<u32>,
}

impl Renumbering {
    /// For ids below `limit`.
    pub fn new(limit: usize) -> Self {
        Self { numbers: vec![0; limit], ids: Vec::new() }
    }

    #[inline]
    pub fn number(&mut self, id: u32) -> u32 {
        let slot = &mut self.numbers[id as usize];
        if *slot == 0 {
            self.ids.push(id);
            *slot = self.ids.len() as u32;
        }
        *slot - 1
    }

    /// The ids that were met, in the order of their new numbers.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }
}
