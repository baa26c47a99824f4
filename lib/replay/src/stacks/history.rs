//! What is kept from one sample's stack to the next.

use std::rc::Rc;

use foldhash::HashMap;
use perfpipe_runtimes::{Frame, Function};
use perfpipe_unwind::{AddressKind, Arch};

use super::caller::Caller;
use super::check::JoinCheck;
use super::join::PreviousStack;
use crate::options::{Options, StackMethod};

/// How many calls the branch records hold, unless the source knows.
const DEFAULT_BRANCH_DEPTH: usize = 32;

/// What a thread's earlier records tell about its stack.
#[derive(Default)]
pub(super) struct ThreadHistory {
    pub previous: PreviousStack,
    /// The time of that stack.
    pub time: u64,
    pub check: JoinCheck,
    /// When a hole in its stack was last read. Earlier samples still have that hole.
    pub hole_read_at: u64,
    /// The callers whose return addresses a `%return` probe has replaced, outermost first.
    pub probed: Vec<Caller>,
    /// The outermost function of a language runtime in its last complete stack, and the native frames
    /// beyond that.
    pub entry: Option<(Rc<Function>, Vec<u32>)>,
}

pub(crate) struct Stacks {
    pub(super) arch: Option<Arch>,
    pub(super) branch_depth: usize,
    pub(super) methods: Vec<StackMethod>,
    pub(super) sees_all_cpus: bool,
    pub(super) threads: HashMap<i32, ThreadHistory>,
    /// Those of the sample at hand, innermost first.
    pub(super) callers: Vec<Caller>,
    /// The stack pointer and the context of the frame within those, if they were unwound.
    pub(super) leaf: Option<(u64, u64)>,
    /// The room in which runtimes are given the frames.
    pub(super) spare: Vec<Frame>,
    /// For each recent sample of [`StackMethod::Auto`], the smallest copy that gives its stack.
    /// Where the copy was too small to tell, it is one byte more than that.
    pub needs: Vec<u32>,
}

impl Stacks {
    /// The address of a frame of the latest stack, whose leaf is frame 0.
    pub fn caller_address(&self, frame: usize) -> Option<u64> {
        Some(self.callers.get(frame.checked_sub(1)?)?.address)
    }

    pub fn new(options: &Options) -> Self {
        Self {
            arch: options.arch,
            branch_depth: options.branch_depth.unwrap_or(DEFAULT_BRANCH_DEPTH),
            methods: options.stack_methods.clone(),
            sees_all_cpus: options.sees_all_cpus,
            threads: HashMap::default(),
            callers: Vec::new(),
            leaf: None,
            spare: Vec::new(),
            needs: Vec::new(),
        }
    }

    /// Takes the stack pointer and the return address at the entry of a function whose return is
    /// probed.
    pub fn note_probed_call(&mut self, tid: i32, sp: u64, address: u64) {
        let probed = &mut self.threads.entry(tid).or_default().probed;
        let sp = sp.wrapping_add(self.arch.map_or(0, Arch::pushed_by_call));
        probed.truncate(probed.partition_point(|outer| outer.sp > sp));
        probed.push(Caller::new(sp, address, AddressKind::Return));
    }

    /// Says that samples are missing, so that no stack follows from the one before it.
    pub fn interrupt(&mut self) {
        self.threads.values_mut().for_each(|thread| thread.previous.clear());
    }

    pub fn forget_thread(&mut self, tid: i32) {
        self.threads.remove(&tid);
    }

    /// For a sweep, which also changes the ids of frames.
    pub fn retain_threads(&mut self, mut is_known: impl FnMut(i32) -> bool) {
        self.threads.retain(|&tid, _| is_known(tid));
        self.threads.values_mut().for_each(|thread| thread.entry = None);
    }
}
