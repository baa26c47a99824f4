//! How a sweep reaches the ids that the other parts hold.

/// An id that outlives a batch. A sweep keeps what it stands for, and may renumber it.
pub(crate) enum IdRef<'a> {
    Frame(&'a mut u32),
    /// The name of a thread, or the path of a cgroup.
    Name(&'a mut u32),
    Object(u32),
}
