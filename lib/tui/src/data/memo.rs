//! Remembers the last result of some work.

use anyhow::Result;

pub struct Memo<K, V>(Option<(K, V)>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(None)
    }
}

impl<K: PartialEq, V> Memo<K, V> {
    /// The value for this key. `work` runs unless the key is that of the last call.
    pub fn get(&mut self, key: K, work: impl FnOnce() -> Result<V>) -> Result<&mut V> {
        let known = self.0.take().filter(|(known, _)| *known == key);
        let value = known.map_or_else(work, |(_, value)| Ok(value))?;
        Ok(&mut self.0.insert((key, value)).1)
    }
}
