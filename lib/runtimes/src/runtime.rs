//! The trait that every language runtime is behind.

use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use perfpipe_binary::JitSymbol;
use perfpipe_table::stack::Quality;
use perfpipe_unwind::{AddressKind, StepError, Unwinder};

use crate::frame::{Frame, SourceFrame};
use crate::shared::Shared;

/// How soon a sample should be looked at, if its names are in memory that may be freed, or go with
/// the process.
pub(crate) const PROMPT: Duration = Duration::from_millis(4);

/// A process that has loaded a runtime's executable or library.
#[derive(Clone)]
pub struct Process {
    pub pid: i32,
    /// The caller's id for that object, as in [`NativeFrame`](crate::NativeFrame).
    pub object: u32,
    /// What the process adds to the object's addresses.
    pub bias: u64,
    pub shared: Arc<Shared>,
}

/// What was learnt from a runtime's file, as a function that attaches to a process. That should
/// cost little, since most processes of a system are never sampled.
pub type Library = Rc<dyn Fn(Process) -> Box<dyn Runtime>>;

/// What a runtime needs of a sample besides its frames.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub tid: i32,
    pub time: u64,
    /// What a BPF program copied at the sample, if one did.
    pub capture: &'a [u8],
    pub occasion: Occasion,
}

/// What the thread was doing, which tells how much a later reading of it is worth.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Occasion {
    Running,
    Waiting,
    /// It was waking another thread.
    Waking,
}

/// The user frames of a sample.
#[derive(Default)]
pub struct Stack {
    /// Leaf first.
    pub frames: Vec<Frame>,
    pub quality: Quality,
    /// Whether the runtime's own frames reach the first that it ran in the thread, even if the native
    /// ones end earlier.
    pub reaches_entry: bool,
    /// Whether they were read after the sample, and nothing confirms them.
    pub is_read_late: bool,
}

/// A step out of a frame that only the runtime can unwind.
pub struct Stepped {
    /// What the frame ran, if its address does not tell. It comes back in the frame's `context`.
    pub context: u64,
    /// If it is `Ok`, the unwinder is at the caller.
    pub result: Result<(), StepError>,
}

/// One runtime in one process. The process is never stopped, signalled or written to. Its memory
/// is untrusted and changes while it is read, so every walk is bounded.
pub trait Runtime {
    /// Whether [`Self::step`] must see every frame, so that the kernel's chain is of no use.
    fn needs_every_step(&self) -> bool {
        false
    }

    /// Is told of each sample as soon as that has left its ring, some milliseconds before its stack
    /// is built. `now` is the present, if there is time to read the thread's frames. It gives how long
    /// the next samples may stay in their rings, if that matters.
    fn observe(&mut self, _sample: Sample, _now: Option<u64>) -> Option<Duration> {
        None
    }

    /// Is told of a new child just as soon.
    fn observe_fork(&mut self, _child: i32) {}

    /// The same runtime in a child, if a child can go on running it.
    fn forked(&self, _child: i32) -> Option<Box<dyn Runtime>> {
        None
    }

    /// Is called before the first frame of generated code is named. `has_names` tells whether the
    /// process has a perf map or a jitdump. It gives the path of a jitdump that it has just caused.
    fn prepare_generated_code(&mut self, _has_names: bool) -> Option<String> {
        None
    }

    /// What a symbol of the process's perf map or jitdump says, if it is one of this runtime's.
    fn parse_symbol(&mut self, _symbol: JitSymbol) -> Option<SourceFrame> {
        None
    }

    /// Sees the registers of each frame, from the leaf outwards. `None` leaves the step to the
    /// native unwinder.
    fn step(
        &mut self,
        _unwinder: &mut Unwinder,
        _kind: AddressKind,
        _time: u64,
    ) -> Option<Stepped> {
        None
    }

    /// Puts its own frames in place of the native ones that ran them.
    fn merge(&mut self, _sample: Sample, _stack: &mut Stack) {}
}
