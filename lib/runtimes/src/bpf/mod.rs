//! Copies a runtime's frames at the very moment of a sample, with BPF.
//!
//! A dispatcher is attached to every counter. It looks the process up, and passes on to the program
//! that was registered for it, which writes a record of its own just before the sample's. Programs are
//! assembled at run time with the runtime's offsets, so they need neither BTF nor a compiler.

pub(crate) mod assembler;
mod syscall;

use std::fs::{self, File};
use std::io;
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::sync::{Mutex, PoisonError};

use perfpipe_counters::proc;

use self::assembler::{Assembler, FP, Helper, Label, R0, R1, R2, R3, R4, R6, Test};
use self::syscall::{Map, MapKind, ProgramKind, attach, load};

/// The size of the buffer in which a program builds its record. The kernel allows no more.
pub(crate) const BUFFER_SIZE: usize = 32 << 10;

/// How many processes, and threads, are remembered. Those that were sampled last stay.
const MAX_TASKS: u32 = 8192;
const MAX_PROGRAMS: u32 = 32;

/// Where a program's stack has the ids of the thread and of its process, four bytes each, as this
/// process numbers them.
pub(crate) const IDS: i16 = -8;

/// The fields of a process's entry: the address that it was registered with, its program, and the
/// device and inode of its PID namespace. Those are 0 if that is ours.
pub(crate) const ENTRY_ADDRESS: i16 = 0;
const ENTRY_PROGRAM: i16 = 8;
pub(crate) const ENTRY_DEVICE: i16 = 16;
pub(crate) const ENTRY_INODE: i16 = 24;

/// The inode of the PID namespace that a machine starts with.
const FIRST_NAMESPACE: u64 = 0xefff_fffc;

pub struct Capturer {
    /// The device and inode of this process's PID namespace.
    namespace: (u64, u64),
    processes: Map,
    /// A word that a program keeps for each thread.
    pub(crate) threads: Map,
    pub(crate) buffer: Map,
    /// The counter that takes each CPU's records.
    pub(crate) outputs: Map,
    dispatcher: Dispatcher,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// The code in each slot of `programs`, and whether the kernel took it.
    loaded: Vec<(Vec<u8>, bool)>,
    /// The counters that get the dispatcher with the first program.
    waiting: Vec<File>,
    /// A tracepoint runs only programs of its own kind, so it gets a copy of each.
    tracepoint: Option<(Dispatcher, File)>,
}

struct Dispatcher {
    kind: ProgramKind,
    program: OwnedFd,
    /// Those that it passes on to.
    programs: Map,
}

impl Dispatcher {
    fn new(kind: ProgramKind, namespace: (u64, u64), processes: &Map) -> io::Result<Self> {
        let programs = Map::new(MapKind::Programs, 4, 4, MAX_PROGRAMS)?;
        let mut code = Assembler::default();
        let done = code.label();
        code.copy(R6, R1);
        find_process(&mut code, namespace, processes, done);
        code.load(8, R3, R0, ENTRY_PROGRAM).copy(R1, R6).map(R2, &programs).call(Helper::TailCall);
        code.place(done).keep_sample();
        Ok(Self { kind, program: load(kind, &code.finish())?, programs })
    }

    fn put(&self, slot: u32, code: &[u8]) -> io::Result<()> {
        let program = load(self.kind, code)?;
        self.programs.update(&slot.to_ne_bytes(), &program.as_raw_fd().to_ne_bytes())
    }

    fn attach(&self, counter: &File) -> io::Result<()> {
        attach(self.program.as_fd(), counter)
    }
}

fn namespace_of(folder: &str) -> io::Result<(u64, u64)> {
    fs::metadata(format!("{folder}/ns/pid")).map(|it| (it.dev(), it.ino()))
}

impl Capturer {
    /// It fails without the privilege for BPF. `cpus` is above the number of every CPU.
    pub fn new(cpus: u32) -> io::Result<Self> {
        let namespace = namespace_of("/proc/self")?;
        let processes = Map::new(MapKind::LruHash, 4, 32, MAX_TASKS)?;
        Ok(Self {
            namespace,
            dispatcher: Dispatcher::new(ProgramKind::PerfEvent, namespace, &processes)?,
            processes,
            threads: Map::new(MapKind::LruHash, 8, 8, MAX_TASKS)?,
            buffer: Map::new(MapKind::PerCpuArray, 4, BUFFER_SIZE as u32, 1)?,
            outputs: Map::new(MapKind::PerfEvents, 4, 4, cpus)?,
            state: Mutex::default(),
        })
    }

    /// Takes the `bpf-output` counter of a CPU.
    pub fn set_output(&self, cpu: u32, counter: &File) -> io::Result<()> {
        self.outputs.update(&cpu.to_ne_bytes(), &counter.as_raw_fd().to_ne_bytes())
    }

    /// Takes a counter of a thread, before any other thread has inherited it.
    pub fn attach(&self, counter: &File) -> io::Result<()> {
        self.dispatcher.attach(counter)
    }

    /// Takes a counter of a whole CPU. It is left alone until a runtime is sampled, since the kernel
    /// drops the samples that interrupt another tracing program once it has a program.
    pub fn attach_later(&self, counter: &File) -> io::Result<()> {
        let counter = counter.try_clone()?;
        self.state.lock().unwrap_or_else(PoisonError::into_inner).waiting.push(counter);
        Ok(())
    }

    /// Takes any counter of the one tracepoint whose hits get captures. The kernel then runs the programs
    /// at its hits on every CPU.
    pub fn attach_to_tracepoint(&self, counter: &File) -> io::Result<()> {
        let tracepoint = &mut self.state.lock().unwrap_or_else(PoisonError::into_inner).tracepoint;
        if tracepoint.is_none() {
            let dispatcher =
                Dispatcher::new(ProgramKind::Tracepoint, self.namespace, &self.processes)?;
            *tracepoint = Some((dispatcher, counter.try_clone()?));
        }
        Ok(())
    }

    /// Starts a program: it fills [`IDS`], and puts the process's entry in R0 or jumps to `missing`.
    pub(crate) fn find_process(&self, code: &mut Assembler, missing: Label) {
        find_process(code, self.namespace, &self.processes, missing);
    }

    /// The slot that has this program. `None` if the kernel refuses it, as those before 5.7 do.
    pub(crate) fn slot(&self, code: Vec<u8>) -> Option<u32> {
        let State { loaded, waiting, tracepoint } =
            &mut *self.state.lock().unwrap_or_else(PoisonError::into_inner);
        let slot = loaded.iter().position(|it| it.0 == code).unwrap_or_else(|| {
            let slot = loaded.len() as u32;
            let is_taken = self.dispatcher.put(slot, &code).is_ok();
            if let Some((dispatcher, counter)) = tracepoint {
                // From the second program on, it is attached already.
                let _ = dispatcher.put(slot, &code).and_then(|()| dispatcher.attach(counter));
            }
            loaded.push((code, is_taken));
            waiting.drain(..).for_each(|counter| drop(self.attach(&counter)));
            loaded.len() - 1
        });
        loaded[slot].1.then_some(slot as u32)
    }

    /// Has the program in this slot run for the samples of a process.
    pub(crate) fn register(&self, pid: i32, slot: u32, address: u64) {
        let namespace = namespace_of(&proc::folder(pid)).ok().filter(|&it| it != self.namespace);
        let (device, inode) = namespace.unwrap_or_default();
        let entry = [address, slot.into(), device, inode].map(u64::to_ne_bytes).concat();
        let _ = self.processes.update(&pid.to_ne_bytes(), &entry);
    }

    pub(crate) fn unregister(&self, pid: i32) {
        self.processes.delete(&pid.to_ne_bytes());
    }
}

fn find_process(code: &mut Assembler, namespace: (u64, u64), processes: &Map, missing: Label) {
    if namespace.1 == FIRST_NAMESPACE {
        code.call(Helper::CurrentIds).store(8, FP, IDS, R0);
    } else {
        // This fails for a thread of an inner namespace, whose frames are then read late.
        code.set(R1, namespace.0).set(R2, namespace.1).address(R3, FP, IDS.into()).set(R4, 8);
        code.call(Helper::IdsInNamespace).jump_if(R0, Test::NotEqual, 0, missing);
    }
    code.look_up(processes, IDS + 4).jump_if(R0, Test::Equal, 0, missing);
}
