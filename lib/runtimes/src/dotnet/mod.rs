//! .NET. It lists its methods in a perf map and a jitdump when it is asked to, including those that
//! it compiled earlier. It keeps frame pointers, so its stacks need no help.

mod diagnostics;
mod names;

use std::rc::Rc;

use perfpipe_binary::Program;
use perfpipe_counters::proc;

use self::diagnostics::{Channel, PerfMap};
use crate::frame::SourceFrame;
use crate::leftovers::Folder;
use crate::runtime::{Library, Process, Runtime};

pub fn recognize(program: &Program) -> Option<Library> {
    // A program that is published as a single file has the runtime linked in, and exports this too.
    program.export("DotNetRuntimeInfo").or_else(|| program.export("coreclr_initialize"))?;
    Some(Rc::new(|process| Box::new(DotNet(process))))
}

struct DotNet(Process);

impl Runtime for DotNet {
    /// By now managed code runs, so the runtime is ready for the request.
    fn prepare_generated_code(&mut self, has_names: bool) -> Option<String> {
        let Process { pid, ref shared, .. } = self.0;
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

    fn parse_symbol(&self, symbol: &str) -> Option<SourceFrame> {
        names::parse(symbol)
    }
}
