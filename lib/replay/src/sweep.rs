//! Forgets what only processes that have gone needed, so that a source can run for days.

use foldhash::HashSet;
use perfpipe_table::intern::{NONE, Renumbering, Strings};

use crate::context::Context;
use crate::id_ref::IdRef;

/// The nanoseconds between sweeps. Each costs a new lookup of the addresses that are still hot.
const INTERVAL: u64 = 60_000_000_000;

#[derive(Default)]
pub(crate) struct Sweeper {
    /// The time of the last sweep, or else of the first call.
    last: Option<u64>,
}

impl Sweeper {
    /// Tells whether it swept. It must be called between batches, whose rows hold ids too.
    pub fn sweep_if_due(&mut self, context: &mut Context, now: u64) -> bool {
        let is_due = now > 0 && now.saturating_sub(*self.last.get_or_insert(now)) >= INTERVAL;
        if is_due {
            self.last = Some(now);
            sweep(context, now);
        }
        is_due
    }
}

fn sweep(Context { processes, resolver, batch, heap }: &mut Context, now: u64) {
    processes.sweep(now, |pid, tid| resolver.host.is_running(pid, tid));
    resolver.host.retain_processes(&|pid| processes.contains(pid));

    let (mut frames, mut objects) = (Renumbering::new(resolver.frames.len()), HashSet::default());
    let (old_names, mut names) = (std::mem::take(&mut processes.names), Strings::default());
    let mut keep = |id: IdRef| match id {
        IdRef::Frame(id) => *id = frames.number(*id),
        IdRef::Name(&mut NONE) => {}
        IdRef::Name(id) => *id = names.intern(old_names.get(*id)),
        IdRef::Object(id) => _ = objects.insert(id),
    };
    batch.visit(&mut keep);
    heap.iter_mut().for_each(|heap| heap.visit(&mut keep));
    processes.visit(&mut keep);
    processes.names = names;
    resolver.retain(frames.ids(), objects);
    processes.invalidate_caches();
}
