//! Frames in generated code, which perf maps and jitdump files name.

use perfpipe_binary::ObjectId;
use perfpipe_perf::Mode;
use perfpipe_table::intern::NONE;
use perfpipe_unwind::AddressKind;

use super::objects::{ObjectRole, jit_name};
use super::resolver::Resolver;
use super::store::{Frame, GeneratedSymbol, MappedObject, Region};
use crate::processes::jit::JitNames;
use crate::processes::maps::Mapping;
use crate::processes::task::Process;

/// How many bytes of generated code are read to find a return. That covers a trampoline or a small
/// function without a frame, and the end of any function.
const MAX_CODE: u64 = 64;

impl Resolver {
    /// Reads what is new in the process's JIT files, and tells whether there was anything.
    #[inline]
    pub fn refresh_jit(&mut self, process: &mut Process) -> bool {
        let jit = process.jit.as_mut().filter(|jit| jit.is_in_use());
        let renamed = jit.is_some_and(|jit| jit.refresh(self.round, &mut *self.host));
        if renamed {
            process.version = 0;
        }
        renamed
    }

    /// Reads the JIT files of a process that is about to fork, which may be gone by the time that
    /// its child is sampled.
    pub fn prepare_fork(&mut self, process: &mut Process) {
        if process.jit.as_mut().is_some_and(|jit| jit.refresh(self.round, &mut *self.host)) {
            process.version = 0;
        }
    }

    /// The frame with the name that it had at `time`, if it was unlisted and is listed now.
    pub fn name_deferred(&mut self, id: u32, process: &mut Process, time: u64) -> u32 {
        let (region, address) = self.frames.get(id);
        let is_unlisted =
            |it: MappedObject| self.objects.list[it.object as usize].role == ObjectRole::Unlisted;
        if region.symbol.is_some() || !region.mapped.is_some_and(is_unlisted) {
            return id;
        }
        let symbol = self.symbol(process, address, time);
        self.add_frame(Region { symbol, ..region }, address, |_| None)
    }

    /// Like [`Self::look_up`]. `None` if a file is behind the mapping, and nothing says that the
    /// address is in generated code.
    pub(super) fn generated_frame(
        &mut self,
        process: &mut Process,
        mapping: &Mapping,
        address: u64,
        kind: AddressKind,
    ) -> Option<(u32, bool)> {
        self.open_jit_files(process);
        let inside = address.wrapping_sub(kind as u64);
        let symbol = self.symbol(process, inside, self.now);
        let (own, pid) = (&self.objects.list[mapping.object as usize], process.pid);
        let (is_anonymous, jit) = (own.role == ObjectRole::Jit, process.jit());
        if !is_anonymous
            && symbol.is_none()
            && !(own.id.path.starts_with("/memfd:") && jit.has_files())
        {
            return None;
        }
        let dump = self.dump_of(jit, pid);
        self.saw_unlisted |= dump.is_some() && symbol.is_none();
        let object = dump
            .or(is_anonymous.then_some(mapping.object))
            .unwrap_or_else(|| self.jit_object(jit, pid));
        let mapped =
            MappedObject { object, mapping_size: mapping.end - mapping.start, has_offsets: true };
        let rest = |resolver: &mut Self| {
            let GeneratedSymbol { start, size, .. } = symbol?;
            let length = start.saturating_add(size).checked_sub(address)?;
            if address == start {
                return Some(resolver.arch?.return_instruction().to_vec());
            } else if kind == AddressKind::Return && size > MAX_CODE {
                return None;
            }
            let (files, index) = jit.find(inside, resolver.now)?;
            let dumped =
                files.borrow().code.instructions(index, address - start, length.min(MAX_CODE));
            dumped.or_else(|| {
                Some(resolver.host.read_memory(pid, address..address + length.min(MAX_CODE)))
            })
        };
        let frame =
            self.add_frame(Region { mode: Mode::User, mapped: Some(mapped), symbol }, inside, rest);
        // What a jitdump says depends on the time.
        Some((frame, dump.is_none()))
    }

    /// The object that stands for the process's perf map.
    pub(super) fn jit_object(&mut self, jit: &mut JitNames, pid: i32) -> u32 {
        *jit.object.get_or_insert_with(|| self.objects.of_jit(&mut *self.host, pid))
    }

    fn open_jit_files(&mut self, process: &mut Process) {
        let (pid, round, host) = (process.pid, self.round, &mut *self.host);
        let is_older = !process.has_called_exec && !process.is_forked && !process.jit().is_in_use();
        if let Some(parent) = is_older.then(|| host.forked_from(pid)).flatten() {
            process.jit().inherit_from(parent);
        }
        process.jit().refresh(round, host);
        let has_names = process.jit().has_files();
        if let Some(dumps) = process.runtimes.prepare(has_names) {
            dumps.iter().for_each(|path| process.jit().add_dump(path));
            process.jit().refresh_again(round, host);
        }
    }

    /// What held the address at that time.
    fn symbol(
        &mut self,
        process: &mut Process,
        address: u64,
        time: u64,
    ) -> Option<GeneratedSymbol> {
        let (files, index) = process.jit.as_ref()?.find(address, time)?;
        let files = &mut *files.borrow_mut();
        let symbol = files.code.symbol(index);
        files.ids.resize(files.ids.len().max(index as usize + 1), None);
        let (name, source) = *files.ids[index as usize].get_or_insert_with(|| {
            match process.runtimes.parse_symbol(symbol) {
                Some(frame) => self.frames.intern_source(&frame),
                None => (self.frames.symbols.intern(symbol.name), NONE),
            }
        });
        Some(GeneratedSymbol { name, source, start: symbol.start, size: symbol.size })
    }

    /// Where there is a jitdump a frame gets its path, which leads later stages to the code, and
    /// to a name that the dump did not have yet.
    fn dump_of(&mut self, jit: &JitNames, pid: i32) -> Option<u32> {
        let path = jit.dump()?;
        if self.last_dump.is_none_or(|last| self.objects.list[last as usize].id.path != path) {
            let id = ObjectId { path: path.to_owned(), build_id: None, file_id: None };
            self.last_dump = Some(self.objects.intern(id, ObjectRole::Unlisted, |_| jit_name(pid)));
        }
        self.last_dump
    }

    /// `rest` gives the instructions from the frame on, if they may tell how to leave it.
    pub(super) fn add_frame(
        &mut self,
        region: Region,
        offset: u64,
        rest: impl FnOnce(&mut Self) -> Option<Vec<u8>>,
    ) -> u32 {
        let region = self.frames.regions.intern(region);
        let id = self.frames.add(Frame { region, offset });
        if self.rules.as_ref().is_some_and(|rules| rules.next_id() == id) {
            let code = self.arch.and_then(|arch| Some((arch, rest(self)?)));
            match (self.rules.as_mut(), code) {
                (Some(rules), Some((arch, code))) => rules.push_generated(arch, &code),
                (rules, _) => rules.into_iter().for_each(|it| it.push_unknown()),
            }
        }
        id
    }
}
