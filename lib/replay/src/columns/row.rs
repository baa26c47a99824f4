//! The values of one row.

use perfpipe_perf::DataSource;
use perfpipe_table::branches::Branch;

use super::syscalls::SyscallAbi;
use crate::frames::data::{DataLocation, DataOwner};
use crate::id_ref::IdRef;
use crate::processes::timeline::State;

/// One row, but for its stack and its optional columns.
#[derive(Clone, Copy)]
pub(crate) struct Row {
    pub event: usize,
    pub count: i64,
    pub period: i64,
    pub lost: i64,
    pub time: Option<i64>,
    pub task: Option<(i32, i32)>,
    pub cpu: Option<i32>,
    pub comm: u32,
    pub ip: Option<u64>,
    pub leaf: u32,
}

/// A weight as its column holds it.
#[inline]
pub(crate) fn saturate(weight: u64) -> i64 {
    weight.min(i64::MAX as u64) as i64
}

/// A row's values in the optional columns. One of these is reused for all samples.
#[derive(Clone, Default)]
pub(crate) struct OptionalValues {
    pub scalars: Scalars,
    pub branches: Vec<Branch>,
    pub raw: Vec<u8>,
    pub waker_stack: Vec<u32>,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Scalars {
    pub address: Option<u64>,
    pub location: Option<DataLocation>,
    pub weight: Option<i64>,
    pub source: Option<DataSource>,
    pub has_branches: bool,
    /// The event whose format the raw data has.
    pub traced: Option<u32>,
    pub abi: Option<SyscallAbi>,
    pub state: Option<State>,
    /// The id of the cgroup's path.
    pub cgroup: Option<u32>,
    pub ppid: Option<i32>,
    /// The id of the process's arguments.
    pub cmdline: Option<u32>,
    /// The waker's process and thread, and the id of its name.
    pub waker: Option<((i32, i32), u32)>,
    pub is_uninterruptible: Option<bool>,
    pub parallelism: Option<i32>,
    pub size: Option<i64>,
    pub lifetime: Option<i64>,
}

impl OptionalValues {
    /// Those in the row's own process.
    pub fn frames(&mut self) -> impl Iterator<Item = &mut u32> {
        self.branches.iter_mut().flat_map(|branch| [&mut branch.from, &mut branch.to])
    }

    pub fn visit(&mut self, visit: &mut impl FnMut(IdRef)) {
        self.frames().for_each(|frame| visit(IdRef::Frame(frame)));
        self.waker_stack.iter_mut().for_each(|frame| visit(IdRef::Frame(frame)));
        let Scalars { cgroup, cmdline, waker, .. } = &mut self.scalars;
        let names = cgroup.iter_mut().chain(cmdline).chain(waker.iter_mut().map(|it| &mut it.1));
        names.for_each(|name| visit(IdRef::Name(name)));
        if let Some(DataLocation { owner: DataOwner::Object(object), .. }) = self.scalars.location {
            visit(IdRef::Object(object));
        }
    }
}
