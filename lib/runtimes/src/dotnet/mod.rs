//! .NET. It lists its methods in a perf map and a jitdump when it is asked to, including those that
//! it compiled earlier. It keeps frame pointers, so its stacks need little help.

mod diagnostics;
mod names;

use std::collections::BTreeMap;
use std::rc::Rc;

use perfpipe_binary::{JitSymbol, Program};
use perfpipe_counters::proc;
use perfpipe_unwind::{AddressKind, Unwinder};

use self::diagnostics::{Channel, PerfMap};
use crate::frame::SourceFrame;
use crate::leftovers::Folder;
use crate::runtime::{Library, Process, Runtime, Stepped};

pub fn recognize(program: &Program) -> Option<Library> {
    // A program that is published as a single file has the runtime linked in, and exports this too.
    program.export("DotNetRuntimeInfo").or_else(|| program.export("coreclr_initialize"))?;
    Some(Rc::new(|process| Box::new(DotNet { process, replacements: BTreeMap::new() })))
}

struct DotNet {
    process: Process,
    /// The start and the end of each method that was compiled for on-stack replacement.
    replacements: BTreeMap<u64, u64>,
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
            self.replacements.insert(symbol.start, symbol.start.saturating_add(symbol.size));
        }
        names::parse(symbol.name)
    }

    fn needs_every_step(&self) -> bool {
        !self.replacements.is_empty()
    }

    /// A long loop goes on in an optimized replacement of its method. That has a frame of its own,
    /// below the first one, with a copy of its frame pointer. Following that copy would give the
    /// method twice and skip its caller, so the original is looked for.
    fn step(&mut self, unwinder: &mut Unwinder, _: AddressKind, _: u64) -> Option<Stepped> {
        const MAX_FRAME: u64 = 64 << 10;
        let pc = unwinder.pc();
        self.replacements.range(..=pc).next_back().filter(|(_, end)| pc < **end)?;
        let record = unwinder.frame_pointer()?;
        let outer = unwinder.read(record).filter(|it| it.wrapping_sub(record) < MAX_FRAME)?;
        let original = (record + 16..outer)
            .step_by(8)
            .find(|&it| unwinder.read(it).is_none_or(|it| it == outer))?;
        let result =
            unwinder.try_read(original + 8).map(|pc| unwinder.move_to(pc, original + 16, outer));
        Some(Stepped { context: 0, result })
    }
}
