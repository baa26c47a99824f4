//! Copies what later stages need into the cache.

use std::fs::File;
use std::io;
use std::sync::Arc;

use perfpipe_binary::{Cache, ObjectId};

/// Something that later stages need, and that may be gone by then.
pub(crate) enum CacheItem {
    File(ObjectId, Arc<File>),
    Kernel,
    Vdso,
}

/// The cache, which is opened when it is first needed.
pub(crate) enum CacheWriter {
    Unopened,
    Open(Cache),
    Off,
}

impl CacheWriter {
    /// The cache is a convenience: after a failure it is left alone, and sampling goes on.
    pub fn add(&mut self, item: &CacheItem) {
        if let Err(error) = self.store(item) {
            log::warn!(
                "cannot keep copies of the sampled files: {error}; set XDG_CACHE_HOME to a folder \
                 with room, or pass -N"
            );
            *self = CacheWriter::Off;
        }
    }

    fn store(&mut self, item: &CacheItem) -> io::Result<()> {
        if let CacheWriter::Unopened = self {
            *self = CacheWriter::Open(Cache::open()?);
        }
        let CacheWriter::Open(cache) = self else { return Ok(()) };
        match item {
            CacheItem::File(id, file) => cache.store(id, file),
            CacheItem::Kernel => cache.store_kernel(),
            CacheItem::Vdso => cache.store_vdso(),
        }
    }
}
