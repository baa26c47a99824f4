//! From a sample to its stack.

mod builder;
mod chain;
mod check;
mod join;
mod skid;
mod startup;
mod user;
mod walk;

use foldhash::HashMap;
use perfpipe_unwind::{AddressKind, Arch};

pub(crate) use self::builder::StackBuilder;
use self::check::JoinCheck;
use self::join::PreviousStack;
pub(crate) use self::startup::StartupFrames;
use crate::options::Options;

/// How many calls the branch records hold, unless the source knows.
const DEFAULT_BRANCH_DEPTH: usize = 32;

/// How an event's user frames are found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum StackMethod {
    /// The kernel follows frame pointers.
    FramePointers,
    /// A copy of the stack is unwound.
    Dwarf,
    /// Both, and what neither reaches is joined from the thread's previous sample.
    Auto,
}

/// A frame outside the leaf.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
struct Caller {
    /// Its stack pointer at the call, or [`Self::UNPLACED`].
    sp: u64,
    address: u64,
    kind: AddressKind,
}

impl Caller {
    /// The kernel's chain does not say where its frames are.
    const UNPLACED: u64 = u64::MAX;
}

/// What a thread's earlier records tell about its stack.
#[derive(Default)]
struct ThreadHistory {
    previous: PreviousStack,
    /// The time of that stack.
    time: u64,
    check: JoinCheck,
    /// When a hole in its stack was last read. Earlier samples still have that hole.
    hole_read_at: u64,
    /// The callers whose return addresses a `%return` probe has replaced, outermost first.
    probed: Vec<Caller>,
}

pub(crate) struct Stacks {
    arch: Option<Arch>,
    branch_depth: usize,
    methods: Vec<StackMethod>,
    sees_all_cpus: bool,
    threads: HashMap<i32, ThreadHistory>,
    /// Those of the sample at hand, innermost first.
    callers: Vec<Caller>,
    /// For each recent sample of [`StackMethod::Auto`], the smallest copy that gives its stack.
    /// Where the copy was too small to tell, it is one byte more than that.
    pub needs: Vec<u32>,
}

impl Stacks {
    pub fn new(options: &Options) -> Self {
        Self {
            arch: options.arch,
            branch_depth: options.branch_depth.unwrap_or(DEFAULT_BRANCH_DEPTH),
            methods: options.stack_methods.clone(),
            sees_all_cpus: options.sees_all_cpus,
            threads: HashMap::default(),
            callers: Vec::new(),
            needs: Vec::new(),
        }
    }

    /// Takes the stack pointer and the return address at the entry of a function whose return is
    /// probed.
    pub fn note_probed_call(&mut self, tid: i32, sp: u64, address: u64) {
        let probed = &mut self.threads.entry(tid).or_default().probed;
        let sp = sp.wrapping_add(self.arch.map_or(0, Arch::pushed_by_call));
        probed.truncate(probed.partition_point(|outer| outer.sp > sp));
        probed.push(Caller { sp, address, kind: AddressKind::Return });
    }

    /// Says that samples are missing, so that no stack follows from the one before it.
    pub fn interrupt(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.previous.clear());
    }

    pub fn forget_thread(&mut self, tid: i32) {
        self.threads.remove(&tid);
    }

    pub fn retain_threads(&mut self, mut is_known: impl FnMut(i32) -> bool) {
        self.threads.retain(|&tid, _| is_known(tid));
    }
}
