//! From an address in a process to a frame.

use perfpipe_binary::ObjectId;
use perfpipe_perf::{Mmap, Mode, Words};
use perfpipe_table::intern::NONE;
use perfpipe_unwind::{AddressKind, FrameRules};

use super::cache::AddressCache;
use super::data::{DataLocation, DataLocator};
use super::kernel::KernelMaps;
use super::objects::{ObjectRole, Objects, jit_name};
use super::origin::confirm;
use super::store::{Frame, FrameLifetime, FrameStore, MappedObject, Region};
use crate::host::Host;
use crate::processes::jit::{GeneratedSymbol, JitNames};
use crate::processes::maps::Mapping;
use crate::processes::task::Process;

pub(crate) struct Resolver {
    pub host: Box<dyn Host>,
    pub frames: FrameStore,
    pub objects: Objects,
    /// How to step out of each frame; `None` when no stacks are wanted.
    pub rules: Option<FrameRules>,
    /// The time of the sample at hand, which JIT names can depend on.
    pub now: u64,
    /// Rises whenever JIT files may have grown.
    round: u64,
    /// Whether the sample at hand is in code that its jitdump does not list.
    pub saw_unlisted: bool,
    pub kernel: KernelMaps,
    /// Whether the host has been asked for the code that the kernel generated before the start.
    has_generated_code: bool,
    kernel_version: u32,
    last_version: u32,
    /// The object of the jitdump that a frame was last found in.
    last_dump: Option<u32>,
    cache: AddressCache,
    /// The mapping of a file that was last looked up, its address space's version, and its region.
    last_file: Option<(Mapping, u32, u32)>,
}

impl Resolver {
    pub fn new(host: Box<dyn Host>, lifetime: FrameLifetime, rules: Option<FrameRules>) -> Self {
        Self {
            host,
            frames: FrameStore::new(lifetime),
            objects: Objects::default(),
            rules,
            now: 0,
            round: 0,
            saw_unlisted: false,
            kernel: KernelMaps::default(),
            has_generated_code: false,
            kernel_version: 1,
            last_version: 1,
            last_dump: None,
            cache: AddressCache::default(),
            last_file: None,
        }
    }

    #[inline]
    pub fn rules(&self) -> &FrameRules {
        self.rules.as_ref().expect("rules are kept whenever stacks are built")
    }

    /// Reads the code of a leaf whose table has failed. Tells whether that gave it another rule.
    pub fn infer_rule(&mut self, frame: u32) -> bool {
        let (region, offset) = self.frames.get(frame);
        let object = region.mapped.map(|it| &self.objects.list[it.object as usize]);
        let tables = object.and_then(|it| it.tables.as_ref()?.as_ref());
        self.rules
            .as_mut()
            .zip(tables)
            .is_some_and(|(rules, tables)| rules.infer(frame, tables, offset))
    }

    fn new_version(&mut self) -> u32 {
        self.last_version += 1;
        self.last_version
    }

    pub fn map_user(&mut self, process: &mut Process, mmap: &Mmap) {
        self.objects.map_user(&mut *self.host, process, mmap);
    }

    pub fn map_kernel(&mut self, mmap: &Mmap) {
        self.kernel_version = self.new_version();
        self.kernel.map(&mut self.objects, &mut *self.host, mmap);
    }

    /// Adds a function that the kernel generated, or removes it when there is no name.
    pub fn kernel_symbol(&mut self, start: u64, length: u64, name: Option<&str>) {
        if self.kernel.set_symbol(&mut self.objects, start, length, name) {
            self.kernel_version = self.new_version();
        }
    }

    /// What holds a data address, in a sample of that mode.
    pub fn locate_data(
        &mut self,
        process: &Process,
        mode: Mode,
        address: u64,
    ) -> Option<DataLocation> {
        DataLocator { kernel: &self.kernel, objects: &mut self.objects, host: &mut *self.host }
            .locate(process, mode, address)
    }

    /// Says that JIT files may have grown.
    pub fn next_round(&mut self) {
        self.round += 1;
    }

    /// Readies the process for the addresses of a sample.
    #[inline]
    pub fn enter(&mut self, process: &mut Process, now: u64) {
        (self.now, self.saw_unlisted) = (now, false);
        self.refresh_jit(process);
        if process.version == 0 {
            process.version = self.new_version();
        }
    }

    /// Reads what is new in the process's JIT files, and tells whether there was anything.
    #[inline]
    pub fn refresh_jit(&mut self, process: &mut Process) -> bool {
        let jit = process.jit.as_mut().filter(|jit| jit.is_in_use());
        let renamed = jit.is_some_and(|jit| jit.refresh(self.round, process.pid, &mut *self.host));
        if renamed {
            process.version = 0;
        }
        renamed
    }

    /// The frame with the name that it had at `time`, if it was unlisted and is listed now.
    pub fn name_deferred(&mut self, id: u32, jit: &mut JitNames, time: u64) -> u32 {
        let (region, address) = self.frames.get(id);
        let is_unlisted =
            |it: MappedObject| self.objects.list[it.object as usize].role == ObjectRole::Unlisted;
        if region.symbol.is_some() || !region.mapped.is_some_and(is_unlisted) {
            return id;
        }
        let symbol = jit.name(address, time, &mut self.frames.symbols);
        self.jit_frame(Region { symbol, ..region }, address)
    }

    /// The id of the frame that was sampled.
    #[inline(always)]
    pub fn leaf(&mut self, process: &mut Process, mode: Mode, address: u64) -> u32 {
        if self.frames.lifetime == FrameLifetime::UntilSweep {
            return self.frame(process, mode, address, AddressKind::Exact);
        }
        match (mode, &self.last_file) {
            (Mode::User, &Some((ref file, version, region)))
                if version == process.version && (file.start..file.end).contains(&address) =>
            {
                self.frames.add(Frame { region, offset: file.offset_of(address) })
            }
            (Mode::User | Mode::Kernel, _) => {
                self.look_up(process, mode, address, AddressKind::Exact).0
            }
            _ => self.unmapped_frame(mode),
        }
    }

    /// The version of the address space of a mode, if its addresses mean anything here.
    #[inline]
    pub fn version(&self, process: &Process, mode: Mode) -> Option<u32> {
        match mode {
            Mode::User => Some(process.version),
            Mode::Kernel => Some(self.kernel_version),
            _ => None,
        }
    }

    /// The id of the frame at an address.
    #[inline]
    pub fn frame(
        &mut self,
        process: &mut Process,
        mode: Mode,
        address: u64,
        kind: AddressKind,
    ) -> u32 {
        let Some(version) = self.version(process, mode) else { return self.unmapped_frame(mode) };
        let cached = self.cache.get(address, version, kind);
        if cached != NONE {
            return cached;
        }
        let (frame, is_cacheable) = self.look_up(process, mode, address, kind);
        if is_cacheable {
            self.cache.insert(address, version, kind, frame);
        }
        frame
    }

    /// Appends the frame of each return address.
    #[inline]
    pub fn callers(
        &mut self,
        process: &mut Process,
        mode: Mode,
        chain: Words,
        stack: &mut Vec<u32>,
    ) {
        // Without a branch on each answer, the processor waits for all cache misses at once.
        let (first, version) = (stack.len(), self.version(process, mode).unwrap_or(0));
        let cached = |address| self.cache.get(address, version, AddressKind::Return);
        stack.extend(chain.iter().map(cached));
        if stack[first..].contains(&NONE) {
            let frames = stack[first..].iter_mut().zip(chain.iter());
            for (frame, address) in frames.filter(|(frame, _)| **frame == NONE) {
                *frame = self.frame(process, mode, address, AddressKind::Return);
            }
        }
    }

    /// The frame of an address that no mapping holds.
    pub fn unmapped_frame(&mut self, mode: Mode) -> u32 {
        let region = self.frames.regions.intern(Region { mode, mapped: None, symbol: None });
        let id = self.frames.add(Frame { region, offset: 0 });
        if let Some(rules) = self.rules.as_mut().filter(|rules| rules.next_id() == id) {
            rules.push_unmapped();
        }
        id
    }

    /// The frame, and whether it holds as long as the address space keeps its version.
    #[inline(never)]
    pub fn look_up(
        &mut self,
        process: &mut Process,
        mode: Mode,
        address: u64,
        mut kind: AddressKind,
    ) -> (u32, bool) {
        // The instruction after a call can be in the next line, or in the next function.
        let mut inside = address.wrapping_sub(kind as u64);
        // Generated code can lie within the range that a module is listed with.
        if mode == Mode::Kernel
            && !self.has_generated_code
            && self.kernel.image_at(inside).is_none()
        {
            self.has_generated_code = true;
            for (range, name) in self.host.generated_kernel_code() {
                self.kernel_symbol(range.start, range.end - range.start, Some(&name));
            }
        }
        let found = match mode {
            Mode::Kernel => self.kernel.find(inside),
            _ => process.maps.find(inside),
        };
        let Some(&mapping) = found else {
            return (self.unmapped_frame(mode), false);
        };
        let mapping = match mapping.is_provisional {
            true => confirm(&mut self.objects, &mut *self.host, process, mapping, inside),
            false => mapping,
        };
        let object = &mut self.objects.list[mapping.object as usize];
        if mapping.executable {
            object.preserve(&mut *self.host, process.pid, &mapping);
        }
        let role = object.role;
        let name =
            (role == ObjectRole::KernelSymbol).then(|| self.frames.symbols.intern(&object.name));
        let unwindable = mode == Mode::User && role == ObjectRole::Plain && mapping.executable;
        // A `%return` probe's trampoline stands in the place of the real caller.
        let is_code = mapping.executable && object.id.path != "[uprobes]";
        let mut tables =
            if unwindable && self.rules.is_some() { object.tables(&mut *self.host) } else { None };
        if kind == AddressKind::Return
            && tables.as_mut().is_some_and(|it| it.is_planted(mapping.offset_of(address)))
        {
            (inside, kind) = (address, AddressKind::Exact);
        }
        let (offset, mapping_size) = (mapping.offset_of(inside), mapping.end - mapping.start);
        let mut is_cacheable = true;
        let symbol = match role {
            ObjectRole::Plain | ObjectRole::Hidden | ObjectRole::Unlisted => None,
            ObjectRole::KernelSymbol => {
                name.map(|name| GeneratedSymbol { name, start: 0, size: mapping_size })
            }
            ObjectRole::Jit => {
                let jit = process.jit.get_or_insert_default();
                jit.refresh(self.round, process.pid, &mut *self.host);
                is_cacheable = !jit.depends_on_time();
                jit.name(inside, self.now, &mut self.frames.symbols)
            }
        };
        let has_offsets = role != ObjectRole::Hidden;
        let mapped = MappedObject { object: mapping.object, mapping_size, has_offsets };
        if role == ObjectRole::Jit {
            let dump = self.dump_of(process);
            self.saw_unlisted |= dump.is_some() && symbol.is_none();
            let mapped = Some(MappedObject { object: dump.unwrap_or(mapped.object), ..mapped });
            let is_cacheable = if symbol.is_some() { is_cacheable } else { dump.is_none() };
            return (self.jit_frame(Region { mode, mapped, symbol }, offset), is_cacheable);
        }
        let region = self.frames.regions.intern(Region { mode, mapped: Some(mapped), symbol });
        let id = self.frames.add(Frame { region, offset: if has_offsets { offset } else { 0 } });
        if mode == Mode::User && role == ObjectRole::Plain {
            self.last_file = Some((mapping, process.version, region));
        }
        match (self.rules.as_mut().filter(|rules| rules.next_id() == id), tables) {
            (Some(rules), Some(tables)) => rules.push(tables, offset, kind),
            (Some(rules), None) if is_code => rules.push_unknown(),
            (Some(rules), None) => rules.push_unmapped(),
            (None, _) => {}
        }
        (id, is_cacheable)
    }

    /// Forgets every address, and all frames and objects but these and the kernel's. Each frame's
    /// new id is its position in `frames`. The caller resets the versions of the processes.
    pub fn retain(&mut self, frames: &[u32], objects: impl IntoIterator<Item = u32>) {
        self.frames.retain(frames);
        if let Some(rules) = &mut self.rules {
            rules.retain(frames);
        }
        let own = self.kernel.objects().chain(self.frames.objects());
        self.objects.retain(own.chain(objects));
        (self.cache, self.last_file) = Default::default();
        (self.kernel_version, self.last_version, self.last_dump) = (1, 1, None);
    }

    /// Where there is a jitdump a frame gets its path, which leads later stages to the code, and
    /// to a name that the dump did not have yet.
    fn dump_of(&mut self, process: &Process) -> Option<u32> {
        let path = process.jit.as_ref()?.dump()?;
        if self.last_dump.is_none_or(|last| self.objects.list[last as usize].id.path != path) {
            let id = ObjectId { path: path.to_owned(), build_id: None, file_id: None };
            self.last_dump =
                Some(self.objects.intern(id, ObjectRole::Unlisted, |_| jit_name(process.pid)));
        }
        self.last_dump
    }

    fn jit_frame(&mut self, region: Region, offset: u64) -> u32 {
        let region = self.frames.regions.intern(region);
        let id = self.frames.add(Frame { region, offset });
        if let Some(rules) = self.rules.as_mut().filter(|rules| rules.next_id() == id) {
            rules.push_unknown();
        }
        id
    }
}
