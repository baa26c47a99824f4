//! .NET. It lists its methods in a perf map and a jitdump when it is asked to, including those that
//! it compiled earlier. It keeps frame pointers, so its stacks need little help.

mod diagnostics;
mod names;

use std::collections::BTreeMap;
use std::rc::Rc;

use perfpipe_binary::{JitSymbol, Program};
use perfpipe_counters::proc;
use perfpipe_unwind::{AddressKind, Step, Unwinder};

use self::diagnostics::{Channel, PerfMap};
use crate::frame::SourceFrame;
use crate::leftovers::Folder;
use crate::memory::Memory;
use crate::runtime::{Library, Process, Runtime, Stepped};

pub fn recognize(program: &Program) -> Option<Library> {
    // A program that is published as a single file has the runtime linked in, and exports this too.
    program.export("DotNetRuntimeInfo").or_else(|| program.export("coreclr_initialize"))?;
    Some(Rc::new(|process| {
        Box::new(DotNet {
            memory: Memory::new(&process, "optimized .NET"),
            process,
            replacements: BTreeMap::new(),
        })
    }))
}

struct DotNet {
    process: Process,
    memory: Memory,
    /// By their first address.
    replacements: BTreeMap<u64, Replacement>,
}

/// A method that was compiled for on-stack replacement.
struct Replacement {
    size: u64,
    /// How far its frame pointer is below that of the frame that it has replaced.
    distance: Option<u64>,
    /// How often its code may still be read to find that.
    attempts: u8,
}

impl Runtime for DotNet {
    /// By now managed code runs, so the runtime is ready for the request.
    fn prepare_generated_code(&mut self, has_names: bool) -> Option<String> {
        let Process { pid, ref shared, .. } = self.process;
        // This also makes the other shards wait, which would ask a second time.
        let mut leftovers = shared.leftovers();
        let own = proc::innermost_pid(pid)?;
        let dump = format!("/tmp/jit-{own}.dump");
        if has_names || leftovers.has(pid) {
            return leftovers.has(pid).then_some(dump);
        }
        let (channel, folder) = (Channel::find(pid, own), Folder::temporary(pid));
        let enabled = channel.as_ref().map(|it| it.set_perf_map(PerfMap::WithJitdump));
        if enabled.as_ref().is_none_or(Result::is_err) && proc::innermost_pid(pid).is_some() {
            shared.warn_once("dotnet", || {
                let reason = enabled.and_then(Result::err).map(|error| error.to_string());
                format!(
                    "the .NET in process {pid} cannot be asked for its methods ({}); restart it \
                     with DOTNET_PerfMapEnabled=1",
                    reason.as_deref().unwrap_or("it has no diagnostics socket")
                )
            });
        }
        // A request that had no answer in time may still be carried out.
        let (channel, folder) = channel.zip(folder)?;
        leftovers.add(pid, move || {
            let _ = channel.set_perf_map(PerfMap::Off);
            for name in [format!("perf-{own}.map"), format!("perfinfo-{own}.map")] {
                folder.remove(&name);
            }
            folder.remove(&format!("jit-{own}.dump"));
        });
        Some(dump)
    }

    fn parse_symbol(&mut self, symbol: JitSymbol) -> Option<SourceFrame> {
        if symbol.name.ends_with("OSR]") {
            self.replacements.entry(symbol.start).or_insert(Replacement {
                size: symbol.size,
                distance: None,
                attempts: 16,
            });
        }
        names::parse(symbol.name)
    }

    fn needs_every_step(&self) -> bool {
        !self.replacements.is_empty()
    }

    /// A long loop goes on in an optimized replacement of its method. That has a frame of its own,
    /// below the first one, with a copy of its frame pointer. Following that copy would give the
    /// method twice and skip its caller. Its epilogue, which removes both frames, tells where the
    /// original is.
    fn step(&mut self, unwinder: &mut Unwinder, _: AddressKind, _: u64) -> Option<Stepped> {
        const MAX_CODE: u64 = 1 << 20;
        let pc = unwinder.pc();
        let (&start, method) =
            self.replacements.range_mut(..=pc).next_back().filter(|it| pc - it.0 < it.1.size)?;
        let record = unwinder.frame_pointer()?;
        let outer = unwinder.read(record)?;
        if method.distance.is_none() {
            method.attempts = method.attempts.checked_sub(1)?;
            let (code, mut trial) =
                (self.memory.bytes(start, method.size.min(MAX_CODE))?, unwinder.clone());
            let has_returned = matches!(trial.step_by_epilogue(start, &code.0), Step::Caller(..));
            method.distance = trial
                .stack_pointer()
                .checked_sub(record + 16)
                .filter(|_| has_returned && trial.frame_pointer() == Some(outer));
        }
        let original = record
            .checked_add(method.distance?)
            .filter(|&it| unwinder.read(it).is_none_or(|it| it == outer))?;
        let result =
            unwinder.try_read(original + 8).map(|pc| unwinder.move_to(pc, original + 16, outer));
        Some(Stepped { context: 0, result })
    }
}
