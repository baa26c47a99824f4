//! CPython. Its frames are on the heap, which a sample does not have.
//!
//! With the privilege for BPF, `program` copies them at each sample. Without it, `threads` reads them
//! soon after, and `late` matches those readings with the sample's registers. Either way `code` names
//! them, and `merge` puts them among the native frames.

mod callers;
mod code;
mod evidence;
mod late;
mod layout;
mod lines;
mod merge;
mod objects;
mod program;
mod raw;
mod roles;
mod stack;
mod threads;

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use perfpipe_binary::Program;
use perfpipe_counters::proc;
use perfpipe_table::Language;
use perfpipe_table::stack::{Quality, StackFault};
use perfpipe_unwind::{AddressKind, Unwinder};

use self::callers::{COINCIDENT, Callers};
use self::code::Codes;
use self::evidence::{Activations, Votes};
use self::late::{MAX_DISTANCE, Readings};
use self::layout::Layout;
use self::merge::NativeStack;
use self::roles::{EVAL, Roles};
use self::stack::PythonStack;
use self::threads::ThreadReader;
use crate::frame::Function;
use crate::memory::Memory;
use crate::runtime::{Library, Occasion, PROMPT, Process, Runtime, Sample, Stack, Stepped};
use crate::unsupported;

/// The nanoseconds after which a process whose samples still lack captures is registered again.
const REGISTER_PAUSE: u64 = 100_000_000;

/// The time between two readings of a thread whose samples have no captures.
const READING_PAUSE: Duration = Duration::from_millis(1);

/// The nanoseconds for which a thread's first reading also serves the samples before it.
const GRACE: u64 = 2_000_000;

/// How often a reading is tried that a call or a return has damaged.
const ATTEMPTS: usize = 3;

/// What all processes with one build of CPython share.
struct Build {
    layout: Layout,
    roles: Roles,
    /// The address of `_PyRuntime` in the file.
    runtime: u64,
    /// Where its BPF program is, once that has been needed.
    slot: OnceCell<Option<u32>>,
    votes: RefCell<Votes>,
    /// What stands for code that could not be read.
    unknown: Rc<Function>,
}

pub fn recognize(program: &Program) -> Option<Library> {
    let eval = program.export(EVAL).or_else(|| program.export("PyEval_EvalFrameEx"))?;
    let runtime = program.export("_PyRuntime").map(|it| it.start);
    let layout = match Layout::of(program, runtime) {
        Ok(layout) => layout,
        Err(found) => return Some(unsupported::library(found, "CPython 3.9 to 3.15")),
    };
    let language = Some(Language::Python);
    let build = Rc::new(Build {
        layout,
        roles: Roles::new(program, eval),
        runtime: runtime?,
        slot: OnceCell::new(),
        votes: RefCell::default(),
        unknown: Rc::new(Function { language, name: None, file: None, is_generated: false }),
    });
    Some(Rc::new(move |process| Box::new(Python::new(Rc::clone(&build), process))))
}

struct Python {
    build: Rc<Build>,
    process: Process,
    memory: Memory,
    codes: Codes,
    readings: Readings,
    callers: Callers,
    /// When it was last registered for captures.
    registered_at: Option<u64>,
    /// Whether its last sample had a capture, so that the next will need no evidence.
    is_captured: bool,
    /// Whether samples without captures come between those with them, as those of tracepoints do.
    is_mixed: bool,
    /// Those of the sample at hand.
    activations: Activations,
    native: NativeStack,
}

impl Python {
    fn new(build: Rc<Build>, process: Process) -> Self {
        let memory = Memory::new(&process, "Python");
        let (codes, readings, registered_at, is_captured, activations, native) = Default::default();
        Self {
            build,
            process,
            memory,
            codes,
            readings,
            callers: Callers::default(),
            registered_at,
            is_captured,
            is_mixed: false,
            activations,
            native,
        }
    }

    fn runtime(&self) -> u64 {
        self.build.runtime.wrapping_add(self.process.bias)
    }

    /// Has BPF capture the frames of this process, or of a child of it.
    fn register(&self, pid: i32) {
        let Some(capturer) = &self.process.shared.capturer else { return };
        let load = || capturer.slot(program::assemble(&self.build.layout, capturer));
        if let Some(slot) = *self.build.slot.get_or_init(load) {
            capturer.register(pid, slot, self.runtime());
        }
    }

    /// `None` if the sample has no capture, or one that was made for the program before an exec.
    fn captured(&mut self, sample: Sample) -> Option<PythonStack> {
        let (header, frames) =
            raw::parse(sample.capture).filter(|it| it.0.runtime == self.runtime())?;
        let names = (&self.memory, &self.build.layout, &mut self.codes);
        Some(PythonStack::new(names, header, frames, sample.time))
    }

    fn read_late(&mut self, tid: i32, now: u64) {
        let (memory, layout, runtime) = (&self.memory, &self.build.layout, self.runtime());
        let thread = self.readings.threads.entry(tid).or_default();
        if std::mem::replace(&mut thread.tried_at, now) == now {
            return;
        }
        let own_id = *thread.own_id.get_or_insert_with(|| proc::innermost_pid(tid).unwrap_or(tid));
        for _ in 0..ATTEMPTS {
            let reader = ThreadReader { memory, layout, runtime };
            let Some((header, frames)) = reader.read(own_id, &mut thread.state) else { return };
            let stack = PythonStack::new((memory, layout, &mut self.codes), header, frames, now);
            if !stack.is_damaged && !stack.frames.is_empty() {
                return self.readings.add(tid, now, stack);
            }
        }
    }

    fn merge_late(&mut self, sample: Sample, stack: &mut Stack) {
        // No later sample has come to cause a reading, so the thread is still where this one left it.
        let thread = self.readings.threads.get(&sample.tid);
        if thread.is_some_and(|it| it.unread_since == Some(sample.time)) {
            self.read_late(sample.tid, sample.time);
        }
        let Self { build, memory, codes, readings, callers, activations, native, .. } = self;
        let call = activations.end_of_native_call();
        for reading in readings.near(sample.tid, sample.time, COINCIDENT) {
            callers.add(reading, call);
        }
        let mut near = readings.near(sample.tid, sample.time, MAX_DISTANCE);
        if let Some(call) = call {
            callers.choose(&mut near, call, sample.time);
        }
        let sps = native.activations.iter().map(|it| it.1);
        let nearest = near.first().map_or(&[][..], |it| &it.frames);
        let mut evidence =
            activations.evidence(sps, (codes, &mut build.votes.borrow_mut()), nearest);
        let exists = |code: &code::Code| code.exists(memory, &build.layout);
        let (frames, is_confirmed) =
            readings.frames(&near, &mut evidence, native.is_complete, exists);
        let followed_since = readings.threads.get(&sample.tid).and_then(|it| it.followed_since);
        let may_guess = match sample.occasion {
            Occasion::Waiting => true,
            // Before that, every reading is of a time when the thread had gone on.
            Occasion::Running => followed_since.is_some_and(|it| it < sample.time + GRACE),
            // The waker is mostly asleep again, somewhere else, when it is read.
            Occasion::Waking => evidence.first().is_some_and(|it| it.place.is_some()),
        };
        if !is_confirmed && !may_guess {
            return;
        }
        native.merge(stack, &frames, 0, &build.unknown);
        stack.reaches_entry = !frames.is_empty() && near.iter().all(|it| !it.is_truncated);
        stack.is_read_late = !is_confirmed && stack.frames.iter().any(|it| it.native().is_none());
    }
}

impl Runtime for Python {
    fn needs_every_step(&self) -> bool {
        true
    }

    fn observe(&mut self, sample: Sample, now: Option<u64>) -> Option<Duration> {
        if !self.process.shared.has_stacks {
            return None;
        } else if self.codes.sweep(sample.time) {
            self.readings.sweep(sample.time);
            self.callers = Callers::default();
        }
        // This names the code while it is still there.
        if self.captured(sample).is_some() {
            return Some(PROMPT);
        }
        let thread = self.readings.threads.entry(sample.tid).or_default();
        thread.unread_since = now.is_none().then_some(sample.time);
        if let Some(now) = now {
            thread.followed_since.get_or_insert(now);
            self.read_late(sample.tid, now);
        }
        if self.registered_at.is_none_or(|then| sample.time > then + REGISTER_PAUSE) {
            self.registered_at = Some(sample.time);
            self.register(self.process.pid);
        }
        Some(READING_PAUSE)
    }

    fn observe_fork(&mut self, child: i32) {
        if self.registered_at.is_some() {
            self.register(child);
        }
    }

    fn forked(&self, pid: i32) -> Option<Box<dyn Runtime>> {
        let mut child = Self::new(Rc::clone(&self.build), Process { pid, ..self.process.clone() });
        (child.codes, child.readings) = (self.codes.clone(), self.readings.for_child());
        child.is_mixed = self.is_mixed;
        child.registered_at = self.registered_at.map(|_| 0);
        Some(Box::new(child))
    }

    fn step(&mut self, unwinder: &mut Unwinder, kind: AddressKind, _: u64) -> Option<Stepped> {
        let address = unwinder.pc().wrapping_sub(kind as u64).wrapping_sub(self.process.bias);
        if !self.is_captured {
            let is_activation = self.build.roles.eval.iter().any(|part| part.contains(&address));
            self.activations.add_frame(unwinder, kind, is_activation);
        }
        None
    }

    fn merge(&mut self, sample: Sample, stack: &mut Stack) {
        let is_unseen =
            sample.capture.is_empty() && !self.readings.threads.contains_key(&sample.tid);
        if !self.process.shared.has_stacks {
            return;
        } else if self.registered_at.is_none() || is_unseen {
            // Its first samples had left their rings before the process was known.
            self.observe(sample, Some(sample.time));
            self.readings.threads.entry(sample.tid).and_modify(|it| it.followed_since = None);
        }
        self.native.read(stack, self.process.object, &self.build.roles);
        match self.captured(sample) {
            Some(python) => {
                let skipped = usize::from(self.native.has_extra_activation(&python));
                self.native.merge(stack, &python.frames, skipped, &self.build.unknown);
                stack.reaches_entry = !python.frames.is_empty() && !python.is_truncated;
                if python.is_truncated && !stack.quality.truncated {
                    // The native frames beyond would pass for the callers of the last one.
                    let last = stack.frames.iter().rposition(|frame| frame.native().is_none());
                    stack.frames.truncate(last.map_or(usize::MAX, |it| it + 1));
                    stack.quality = Quality::truncated_by(StackFault::DepthLimit);
                }
            }
            None => self.merge_late(sample, stack),
        }
        self.activations.clear();
        self.is_mixed |= self.is_captured && sample.capture.is_empty();
        self.is_captured = !sample.capture.is_empty() && !self.is_mixed;
    }
}

impl Drop for Python {
    fn drop(&mut self) {
        if let Some((capturer, _)) = self.process.shared.capturer.as_ref().zip(self.registered_at) {
            capturer.unregister(self.process.pid);
        }
    }
}
