//! A ring fills while its reader waits behind the target's threads, of which there can be hundreds.

/// After it has run, a thread waits until the others have had their shares. At this level one thread
/// has the share of 87.
const NICE: i32 = -20;

/// The nanoseconds of a time slice. Since Linux 6.12, a thread that asks for short ones runs sooner
/// after it wakes, which takes no privilege.
const SLICE: u64 = 100_000;

/// Until it is dropped, this thread is favoured as far as it may be. The threads that it starts
/// meanwhile stay so.
pub(crate) struct Priority(Option<libc::sched_attr>);

fn set(attr: &libc::sched_attr) -> bool {
    // SAFETY: the kernel only reads the structure, which has its own size.
    unsafe { libc::syscall(libc::SYS_sched_setattr, 0, attr, 0) == 0 }
}

impl Priority {
    pub fn raise() -> Self {
        // SAFETY: the structure has only numbers, and the kernel writes no more than its size.
        let own = unsafe {
            let mut attr: libc::sched_attr = std::mem::zeroed();
            let status = libc::syscall(
                libc::SYS_sched_getattr,
                0,
                &mut attr,
                size_of::<libc::sched_attr>(),
                0,
            );
            (status == 0).then_some(attr)
        };
        // A policy or a level that the user chose stays.
        let own =
            own.filter(|it| (it.sched_policy, it.sched_nice) == (libc::SCHED_OTHER as u32, 0));
        if let Some(own) = own {
            let prompt = libc::sched_attr { sched_runtime: SLICE, ..own };
            _ = set(&libc::sched_attr { sched_nice: NICE, ..prompt }) || set(&prompt);
        }
        Self(own)
    }
}

impl Drop for Priority {
    fn drop(&mut self) {
        self.0.inspect(|own| _ = set(own));
    }
}
