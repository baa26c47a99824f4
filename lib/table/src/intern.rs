//! Gives each distinct value a small number, so that later work handles numbers alone.

use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::types::Int32Type;
use arrow_array::{Array, ArrayRef, DictionaryArray, Int32Array};
use arrow_buffer::{BooleanBuffer, NullBuffer};
use arrow_schema::ArrowError;
use foldhash::fast::RandomState;
use hashbrown::HashTable;

/// The id that stands for no value.
pub const NONE: u32 = u32::MAX;

/// Finds the id of a value that is kept elsewhere.
#[derive(Default)]
pub(crate) struct Index {
    /// Each id with half of its hash, so that the table grows without reading the values.
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Index {
    /// The id for which `is_it` holds. If there is none, the value gets the next id, as `Err`.
    #[inline]
    pub fn find(&mut self, value: impl Hash, is_it: impl Fn(u32) -> bool) -> Result<u32, u32> {
        let spread = |half: u32| u64::from(half) << 32 | u64::from(half);
        let half = self.hasher.hash_one(value) as u32;
        if let Some(&(id, _)) = self.table.find(spread(half), |it| it.1 == half && is_it(it.0)) {
            return Ok(id);
        }
        let id = self.table.len() as u32;
        self.table.insert_unique(spread(half), (id, half), |&(_, half)| spread(half));
        Err(id)
    }

    pub fn len(&self) -> usize {
        self.table.len()
    }
}

/// Distinct values, numbered from 0 in the order of their first appearance. As a slice, it has
/// each at its id.
pub struct Distinct<T> {
    values: Vec<T>,
    index: Index,
}

impl<T> Default for Distinct<T> {
    fn default() -> Self {
        Self { values: Vec::new(), index: Index::default() }
    }
}

impl<T: Eq + Hash> Distinct<T> {
    /// The id of the value. A new one gets the id that was the length.
    #[inline]
    pub fn intern(&mut self, value: T) -> u32 {
        self.index.find(&value, |id| self.values[id as usize] == value).unwrap_or_else(|new| {
            self.values.push(value);
            new
        })
    }
}

impl<T> Deref for Distinct<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.values
    }
}

/// Distinct slices, numbered from 0 in the order of their first appearance.
pub struct Slices<T> {
    items: Vec<T>,
    bounds: Vec<usize>,
    index: Index,
}

impl<T> Default for Slices<T> {
    fn default() -> Self {
        Self { items: Vec::new(), bounds: vec![0], index: Index::default() }
    }
}

impl<T: Copy + Eq + Hash> Slices<T> {
    /// The id of the slice. A new one gets the id that [`Self::len`] had.
    #[inline]
    pub fn intern(&mut self, slice: &[T]) -> u32 {
        let Self { items, bounds, index } = self;
        let is_it = |id: u32| items[bounds[id as usize]..bounds[id as usize + 1]] == *slice;
        index.find(slice, is_it).unwrap_or_else(|new| {
            items.extend_from_slice(slice);
            bounds.push(items.len());
            new
        })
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
        let mut keys: Vec<i32> = ids.into_iter().map(|id| used.number(id) as i32).collect();
        let has_nulls = keys.iter().fold(0, |bits, key| bits | key) < 0;
        let valid = has_nulls.then(|| {
            let valid = BooleanBuffer::collect_bool(keys.len(), |row| keys[row] >= 0);
            // Some readers index with the key of a null too.
            keys.iter_mut().for_each(|key| *key = (*key).max(0));
            NullBuffer::new(valid)
        });
        let bytes = used.ids().iter().map(|&id| self.get(id).len()).sum();
        let mut values = StringBuilder::with_capacity(used.ids().len(), bytes);
        used.ids().iter().for_each(|&id| values.append_value(self.get(id)));
        let keys = Int32Array::new(keys.into(), valid);
        Arc::new(dictionary(keys, Arc::new(values.finish())).expect("each key has its value"))
    }
}

/// As `DictionaryArray::try_new`, whose check of the keys takes ten times as long as this one.
pub fn dictionary(
    keys: Int32Array,
    values: ArrayRef,
) -> Result<DictionaryArray<Int32Type>, ArrowError> {
    // The sign bit is set by a key below 0 or above the last.
    let last = i32::try_from(values.len()).unwrap_or(i32::MAX) - 1;
    let signs = keys.values().iter().fold(0, |signs, &key| signs | key | last.wrapping_sub(key));
    if signs < 0 && keys.null_count() < keys.len() {
        return DictionaryArray::try_new(keys, values);
    }
    // SAFETY: every key that is not null is an index into the values.
    Ok(unsafe { DictionaryArray::new_unchecked(keys, values) })
}

/// Numbers the ids that one batch uses from 0, which is what its own dictionary needs.
pub struct Renumbering {
    /// For [`NONE`] and then for each id, its new number plus two. So an unused entry is a page
    /// that was never touched.
    numbers: Vec<u32>,
    ids: Vec<u32>,
}

impl Renumbering {
    /// For ids below `limit`.
    pub fn new(limit: usize) -> Self {
        let mut numbers = vec![0; limit + 1];
        numbers[0] = NONE.wrapping_add(2);
        Self { numbers, ids: Vec::new() }
    }

    /// [`NONE`] stays as it is.
    #[inline]
    pub fn number(&mut self, id: u32) -> u32 {
        let slot = &mut self.numbers[id.wrapping_add(1) as usize];
        if *slot == 0 {
            self.ids.push(id);
            *slot = self.ids.len() as u32 + 1;
        }
        slot.wrapping_sub(2)
    }

    /// The ids that were met, in the order of their new numbers.
    pub fn ids(&self) -> &[u32] {
        &self.ids
    }
}
