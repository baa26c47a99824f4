//! From an address in a process to a frame.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use perfpipe_perf::{EmbeddedFiles, Mmap, Mode, Words};
use perfpipe_runtimes::{Function, Shared};
use perfpipe_table::intern::NONE;
use perfpipe_unwind::{AddressKind, Arch, FrameRules};

use super::cache::AddressCache;
use super::data::{DataLocation, DataLocator};
use super::kernel::KernelMaps;
use super::objects::{ObjectRole, Objects};
use super::origin::confirm;
use super::store::{Frame, FrameLifetime, FrameStore, GeneratedSymbol, MappedObject, Region};
use crate::host::Host;
use crate::options::Options;
use crate::processes::maps::Mapping;
use crate::processes::task::Process;

/// A runtime's function, and a line in it.
type SourceKey = (*const Function, Option<u32>);

pub(crate) struct Resolver {
    pub host: Box<dyn Host>,
    pub frames: FrameStore,
    pub objects: Objects,
    /// How to step out of each frame; `None` when no stacks are wanted.
    pub rules: Option<FrameRules>,
    /// The time of the sample at hand, which JIT names can depend on.
    pub now: u64,
    /// Rises whenever JIT files may have grown.
    pub(super) round: u64,
    /// Whether the sample at hand is in code that its jitdump does not list.
    pub saw_unlisted: bool,
    pub kernel: KernelMaps,
    /// Whether the host has been asked for the code that the kernel generated before the start.
    has_generated_code: bool,
    kernel_version: u32,
    last_version: u32,
    /// The object of the jitdump that a frame was last found in.
    pub(super) last_dump: Option<u32>,
    pub(super) arch: Option<Arch>,
    /// `None` unless language runtimes are looked for.
    pub(super) runtimes: Option<Arc<Shared>>,
    pub has_found_runtime: bool,
    embedded_files: Option<Arc<EmbeddedFiles>>,
    /// The ids of runtimes' frames. Each holds on to its function, whose address is in its key.
    pub(super) source_frames: HashMap<SourceKey, (u32, Rc<Function>)>,
    cache: AddressCache,
    /// The mapping of a file that was last looked up, its address space's version, and its region.
    last_file: Option<(Mapping, u32, u32)>,
}

impl Resolver {
    pub fn new(
        host: Box<dyn Host>,
        lifetime: FrameLifetime,
        rules: Option<FrameRules>,
        options: &Options,
    ) -> Self {
        Self {
            host,
            frames: FrameStore::new(lifetime, options.is_live),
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
            arch: options.arch,
            runtimes: options.runtimes.clone(),
            has_found_runtime: false,
            embedded_files: options.embedded_files.clone(),
            source_frames: HashMap::default(),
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

    /// The offset at which the frame's function begins, and the least distance there from the stack
    /// pointer to the frame pointer.
    pub fn prologue(&mut self, frame: u32) -> Option<(u64, u64)> {
        let (region, offset) = self.frames.get(frame);
        let tables = self.objects.list[region.mapped?.object as usize].tables.as_mut()?.as_mut()?;
        let start = tables.function_start(offset)?;
        Some((start, tables.frame_pointer_distance(start)?))
    }

    fn new_version(&mut self) -> u32 {
        self.last_version += 1;
        self.last_version
    }

    pub fn map_user(&mut self, process: &mut Process, mmap: &Mmap) {
        let mapping = self.objects.map_user(&mut *self.host, process, mmap);
        if let Some(mapping) = mapping.filter(Mapping::is_file_code) {
            self.find_runtime(process, &mapping);
        }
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
        let is_user_code = mode == Mode::User && mapping.executable;
        let may_be_generated = role == ObjectRole::Jit
            || is_user_code && object.may_hold_generated_code(&mut *self.host);
        if may_be_generated
            && let Some(found) = self.generated_frame(process, &mapping, address, kind)
        {
            return found;
        }
        let object = &mut self.objects.list[mapping.object as usize];
        let name =
            (role == ObjectRole::KernelSymbol).then(|| self.frames.symbols.intern(&object.name));
        let unwindable = is_user_code && role == ObjectRole::Plain;
        // A `%return` probe's trampoline stands in the place of the real caller.
        // Android's interpreter runs dex files, which are mapped as data.
        let embedded = self.embedded_files.as_ref().and_then(|it| it.get(&object.id.path));
        let is_code = mapping.executable && object.id.path != "[uprobes]" || embedded.is_some();
        let mut tables =
            if unwindable && self.rules.is_some() { object.tables(&mut *self.host) } else { None };
        if kind == AddressKind::Return
            && tables.as_mut().is_some_and(|it| it.is_planted(mapping.offset_of(address)))
        {
            (inside, kind) = (address, AddressKind::Exact);
        }
        let (offset, mapping_size) = (mapping.offset_of(inside), mapping.end - mapping.start);
        let symbol = match embedded.and_then(|it| it.find(inside, inside - mapping.start, offset)) {
            Some(found) => {
                let (name, start) =
                    (self.frames.symbols.intern(found.name), offset.wrapping_sub(found.offset));
                Some(GeneratedSymbol { name, source: NONE, start, size: found.size })
            }
            None => name.map(|name| GeneratedSymbol {
                name,
                source: NONE,
                start: 0,
                size: mapping_size,
            }),
        };
        let has_offsets = role != ObjectRole::Hidden;
        let mapped = MappedObject { object: mapping.object, mapping_size, has_offsets };
        let region = self.frames.regions.intern(Region { mode, mapped: Some(mapped), symbol });
        let id = self.frames.add(Frame { region, offset: if has_offsets { offset } else { 0 } });
        // Parts of a file that is not ELF may be generated code.
        if mode == Mode::User
            && role == ObjectRole::Plain
            && !may_be_generated
            && embedded.is_none()
        {
            self.last_file = Some((mapping, process.version, region));
        }
        match (self.rules.as_mut().filter(|rules| rules.next_id() == id), tables) {
            (Some(rules), Some(tables)) => rules.push(tables, offset, kind),
            (Some(rules), None) if is_code => rules.push_unknown(),
            (Some(rules), None) => rules.push_unmapped(),
            (None, _) => {}
        }
        (id, true)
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
        (self.cache, self.last_file, self.source_frames) = Default::default();
        (self.kernel_version, self.last_version, self.last_dump) = (1, 1, None);
    }
}
