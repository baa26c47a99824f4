//! Finds language runtimes among mappings, and gives their frames ids.

use std::rc::Rc;
use std::sync::Arc;

use perfpipe_binary::ObjectKind;
use perfpipe_perf::Mode;
use perfpipe_runtimes::{SourceFrame, may_hold_runtime, recognize};

use super::resolver::Resolver;
use super::store::{GeneratedSymbol, MappedObject, Region};
use crate::processes::maps::Mapping;
use crate::processes::task::Process;

impl Resolver {
    /// Gives the process the runtime that this mapping of code holds.
    pub(super) fn find_runtime(&mut self, process: &mut Process, mapping: &Mapping) -> Option<()> {
        let (shared, pid, range) =
            (self.runtimes.as_ref()?, process.pid, mapping.start..mapping.end);
        let object = &mut self.objects.list[mapping.object as usize];
        let is_new = object.runtime.is_none() && object.searches.may_be_opened();
        if is_new && object.id.kind() == ObjectKind::File && may_hold_runtime(&object.name) {
            let program = self.host.open_program(&object.id, pid, range.clone());
            object.searches.unopened += usize::from(program.is_none());
            object.runtime = program.map(|program| recognize(&program).map(|it| (program, it)));
        }
        let (program, attach) = object.runtime.as_ref()?.as_ref()?;
        let (object, bias) = (mapping.object, program.load_bias(range, mapping.offset)?);
        if !process.runtimes.has(object) {
            let shared = Arc::clone(shared);
            process
                .runtimes
                .add(object, attach(perfpipe_runtimes::Process { pid, object, bias, shared }));
            self.has_found_runtime = true;
        }
        Some(())
    }

    #[inline]
    pub fn source_frame(&mut self, process: &mut Process, frame: &SourceFrame) -> u32 {
        let key = (Rc::as_ptr(&frame.function), frame.line);
        if let Some(known) = self.source_frames.get(&key) {
            return known.0;
        }
        let (function, pid) = (&frame.function, process.pid);
        let object = match function.is_generated {
            true => Some(self.jit_object(process.jit(), pid)),
            false => function.file.as_ref().map(|path| self.objects.of_script(path)),
        };
        let mapped =
            object.map(|object| MappedObject { object, mapping_size: 0, has_offsets: false });
        let (name, source) = self.frames.intern_source(frame);
        let symbol = Some(GeneratedSymbol { name, source, start: 0, size: 0 });
        let id = self.add_frame(Region { mode: Mode::User, mapped, symbol }, 0, |_| None);
        self.source_frames.insert(key, (id, Rc::clone(function)));
        id
    }
}
