//! HotSpot, the JVM of OpenJDK. It is read as its own debugger does it, through the tables that
//! libjvm exports, so it needs no flag, agent or signal.
//!
//! Its frames are on the native stack, and a sample has them. Only what they mean is read from the
//! process: `code_cache` finds each frame's `blob`, and `methods` has the names.

mod blob;
mod code_cache;
mod methods;
mod partial;
mod stream;
mod tables;
mod vm;

use std::rc::Rc;
use std::time::Duration;

use perfpipe_binary::Program;
use perfpipe_unwind::{AddressKind, Unwinder};

use self::code_cache::CodeCache;
use self::methods::Methods;
use self::tables::{Symbols, Tables};
use self::vm::Vm;
use crate::frame::Frame;
use crate::memory::Memory;
use crate::runtime::{Library, PROMPT, Process, Runtime, Sample, Stack, Stepped};
use crate::unsupported;

const VERSIONS: std::ops::RangeInclusive<u32> = 17..=25;

/// The nanoseconds between attempts to read a JVM, which may still be starting.
const RETRY_PAUSE: u64 = 2_000_000;
const MAX_ATTEMPTS: u32 = 200;

/// Blobs and methods that have not been sampled for this many nanoseconds are forgotten.
const MAX_IDLE: u64 = 60_000_000_000;

pub fn recognize(program: &Program) -> Option<Library> {
    let symbols = Symbols::find(program)?;
    Some(Rc::new(move |process| {
        let (memory, symbols) = (Memory::new(&process, "Java"), symbols.clone());
        Box::new(HotSpot {
            process,
            memory,
            symbols,
            vm: None,
            next_attempt: u64::MAX,
            attempts: 0,
            swept_at: 0,
            spare: Vec::new(),
        })
    }))
}

struct HotSpot {
    process: Process,
    memory: Memory,
    symbols: Symbols,
    vm: Option<Vm>,
    /// When to try to read it. That is never, until generated code has run.
    next_attempt: u64,
    attempts: u32,
    swept_at: u64,
    /// The room that the next merge writes to.
    spare: Vec<Frame>,
}

impl HotSpot {
    fn start_if_due(&mut self, now: u64) {
        if self.vm.is_none() && now >= self.next_attempt && self.attempts < MAX_ATTEMPTS {
            (self.next_attempt, self.attempts) = (now + RETRY_PAUSE, self.attempts + 1);
            self.vm = self.read_vm();
        }
    }

    #[cold]
    fn read_vm(&mut self) -> Option<Vm> {
        let (memory, Process { pid, bias, shared, .. }) = (&self.memory, &self.process);
        let tables = Tables::read(memory, &self.symbols, *bias)?;
        let major = memory.u32(tables.address("Abstract_VM_Version::_vm_major_version")?, 0)?;
        // The JVM of Java 8 has the version 25 too.
        let major = if major == 25 && tables.get("CodeBlob::_kind").is_none() { 8 } else { major };
        let Some(methods) = Methods::new(&tables, major).filter(|_| VERSIONS.contains(&major))
        else {
            let found = format!("Java {major}");
            shared.warn_once(&found, || unsupported::warning(*pid, &found, "Java 17 to 25"));
            self.attempts = MAX_ATTEMPTS;
            return None;
        };
        let call_stub = memory.u64(tables.address("StubRoutines::_call_stub_return_address")?, 0);
        let call_stub = call_stub.filter(|&it| it != 0)?;
        Some(Vm { code: CodeCache::new(memory, tables, major)?, methods, major, call_stub })
    }
}

impl Runtime for HotSpot {
    fn needs_every_step(&self) -> bool {
        self.vm.is_some() || self.attempts < MAX_ATTEMPTS
    }

    fn observe(&mut self, _: Sample, _: Option<u64>) -> Option<Duration> {
        self.needs_every_step().then_some(PROMPT)
    }

    fn prepare_generated_code(&mut self, _: bool) -> Option<String> {
        self.next_attempt = 0;
        None
    }

    fn step(&mut self, unwinder: &mut Unwinder, kind: AddressKind, time: u64) -> Option<Stepped> {
        self.start_if_due(time);
        self.vm.as_mut()?.step(&self.memory, unwinder, kind, time)
    }

    fn merge(&mut self, sample: Sample, stack: &mut Stack) {
        self.start_if_due(sample.time);
        let Some(vm) = &mut self.vm else { return };
        if sample.time.saturating_sub(self.swept_at) > MAX_IDLE {
            vm.code.forget_before(self.swept_at);
            vm.methods.forget_before(self.swept_at);
            self.swept_at = sample.time;
        }
        let mut frames = stack.frames.drain(..);
        while let Some(frame) = frames.next() {
            match frame {
                Frame::Native(native) if native.object.is_none() => {
                    let is_unwound = native.sp.is_some() && frames.len() > 0;
                    vm.name(&self.memory, native, is_unwound, sample.time, &mut self.spare);
                }
                other => self.spare.push(other),
            }
        }
        drop(frames);
        std::mem::swap(&mut stack.frames, &mut self.spare);
    }
}
