//! Copies what later stages need into the cache.

use std::fs::File;
use std::io;
use std::sync::Arc;

use perfpipe_binary::{Cache, ObjectId};

/// Something that later stages need, and that may be gone by then.
pub(crate) enum Keep {
    File(ObjectId, Arc<File>),
    Kernel,
    Vdso,
}

/// The cache, which is opened when it is first needed.
pub(crate) enum Keeper {
    Unopened,
    Open(Cache),
    Off,
}

impl Keeper {
    /// The cache is a convenience: after a failure it is left alone, and sampling goes on.
    pub fn keep(&mut self, keep: &Keep) {
        if let Err(error) = self.store(keep) {
            log::warn!(
                "cannot keep copies of the sampled files: {error}; set XDG_CACHE_HOME to a folder \
                 with room, or pass -N"
            );
            *self = Keeper::Off;
        }
    }

    fn store(&mut self, keep: &Keep) -> io::Result<()> {
        if let Keeper::Unopened = self {
            *self = Keeper::Open(Cache::open()?);
        }
        let Keeper::Open(cache) = self else { return Ok(()) };
        match keep {
            Keep::File(id, file) => cache.store(id, file),
            Keep::Kernel => cache.store_kernel(),
            Keep::Vdso => cache.store_vdso(),
        }
    }
}
