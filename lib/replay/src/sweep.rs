//! Forgets what only processes that have gone needed, so that a source can run for days.

use foldhash::HashSet;
use perfpipe_table::intern::{NONE, Renumbering, Strings};

use crate::replay::Replay;

/// The nanoseconds between sweeps. Each costs a new lookup of the addresses that are still hot.
const PAUSE: u64 = 60_000_000_000;

/// An id that outlives a batch.
pub(crate) enum Reference<'a> {
    Frame(&'a mut u32),
    Name(&'a mut u32),
    Object(u32),
}

impl Replay {
    /// Must be called between batches, whose rows hold ids too.
    pub(crate) fn sweep_if_due(&mut self) {
        let now = self.now.max(self.resolver.now);
        if now > 0 && now.saturating_sub(*self.swept.get_or_insert(now)) >= PAUSE {
            self.swept = Some(now);
            self.sweep(now);
        }
    }

    fn sweep(&mut self, now: u64) {
        let Self { tasks, resolver, held, cgroups, waits, .. } = self;
        tasks.sweep(now, |pid, tid| resolver.host.is_running(pid, tid));
        waits.aliases.retain(|_, task| tasks.find_thread(task.1).is_some());
        cgroups.sweep();

        let (mut frames, mut objects) =
            (Renumbering::new(resolver.frames.len()), HashSet::default());
        let (old_names, mut names) = (&self.names, Strings::default());
        let mut keep = |reference: Reference| match reference {
            Reference::Frame(id) => *id = frames.number(*id),
            Reference::Name(&mut NONE) => {}
            Reference::Name(id) => *id = names.intern(old_names.get(*id)),
            Reference::Object(id) => _ = objects.insert(id),
        };
        held.visit(&mut keep);
        cgroups.paths().for_each(|path| keep(Reference::Name(path)));
        for thread in tasks.threads() {
            keep(Reference::Name(&mut thread.comm));
            thread.cgroup.iter_mut().for_each(|(_, path)| keep(Reference::Name(path)));
            if let Some(line) = &mut thread.timeline
                && let Some(departure) = &mut line.departure
            {
                let stack = line.stack.iter_mut().chain([&mut departure.leaf]);
                stack.for_each(|frame| keep(Reference::Frame(frame)));
            }
        }
        self.names = names;
        resolver.keep_frames(frames.ids());

        for process in tasks.processes() {
            process.version = 0;
            process.jit.iter_mut().for_each(|jit| jit.forget_names());
            // Most mappings of a process that has many are of one object.
            let mut last = NONE;
            objects.extend(
                process.maps.objects().filter(|&it| std::mem::replace(&mut last, it) != it),
            );
        }
        objects.extend(resolver.image.map(|image| image.object));
        objects.extend(resolver.modules.objects().chain(resolver.frames.objects()));
        resolver.objects.keep(objects);
    }
}
