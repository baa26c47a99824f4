//! From an address in a process to a frame.

use perfpipe_binary::ObjectId;
use perfpipe_perf::{Mode, Words};
use perfpipe_table::intern::NONE;
use perfpipe_unwind::{AddressKind, FrameRules};

use super::cache::Cache;
use super::objects::{Objects, Role, jit_name};
use super::store::{Frame, Frames, Lifetime, Place, Region, Symbol};
use crate::options::Host;
use crate::processes::Process;
use crate::processes::jit::Jit;
use crate::processes::maps::{Mapping, Maps};

pub(crate) struct Resolver {
    pub host: Box<dyn Host>,
    pub frames: Frames,
    pub objects: Objects,
    /// How to step out of each frame; `None` when no stacks are wanted.
    pub rules: Option<FrameRules>,
    /// The time of the sample at hand, which JIT names can depend on.
    pub now: u64,
    /// Rises whenever JIT files may have grown.
    pub round: u64,
    /// Whether the sample at hand is in code that its jitdump does not list.
    pub met_unlisted: bool,
    /// The kernel's image is apart from its modules, since old recordings let it overlap them.
    pub image: Option<Mapping>,
    pub modules: Maps,
    has_generated_code: bool,
    pub kernel_version: u32,
    last_version: u32,
    /// The object of the jitdump that a frame was last found in.
    last_dump: Option<u32>,
    cache: Cache,
    /// The mapping of a file that was last looked up, its address space's version, and its region.
    last_file: Option<(Mapping, u32, u32)>,
}

impl Resolver {
    pub fn new(host: Box<dyn Host>, lifetime: Lifetime, rules: Option<FrameRules>) -> Self {
        Self {
            host,
            frames: Frames::new(lifetime),
            objects: Objects::default(),
            rules,
            now: 0,
            round: 0,
            met_unlisted: false,
            image: None,
            modules: Maps::default(),
            has_generated_code: false,
            kernel_version: 1,
            last_version: 1,
            last_dump: None,
            cache: Cache::default(),
            last_file: None,
        }
    }

    pub fn new_version(&mut self) -> u32 {
        self.last_version += 1;
        self.last_version
    }

    /// Readies the process for the addresses of a sample.
    #[inline]
    pub fn enter(&mut self, process: &mut Process, now: u64) {
        (self.now, self.met_unlisted) = (now, false);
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
    pub fn name_late(&mut self, id: u32, jit: &mut Jit, time: u64) -> u32 {
        let (region, address) = self.frames.get(id);
        let is_unlisted = |it: Place| self.objects.list[it.object as usize].role == Role::Unlisted;
        if region.symbol.is_some() || !region.place.is_some_and(is_unlisted) {
            return id;
        }
        let symbol = jit.name(address, time, &mut self.frames.symbols);
        self.jit_frame(Region { symbol, ..region }, address)
    }

    /// The id of the frame that was sampled.
    #[inline(always)]
    pub fn leaf(&mut self, process: &mut Process, mode: Mode, address: u64) -> u32 {
        if self.frames.lifetime == Lifetime::Lasting {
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
            _ => self.nowhere(mode),
        }
    }

    /// The version of the address space of a mode, if its addresses mean anything here.
    #[inline]
    fn version(&self, process: &Process, mode: Mode) -> Option<u32> {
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
        let Some(version) = self.version(process, mode) else { return self.nowhere(mode) };
        let cached = self.cache.get(address, version, kind);
        if cached != NONE {
            return cached;
        }
        let (frame, lasting) = self.look_up(process, mode, address, kind);
        if lasting {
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
    pub fn nowhere(&mut self, mode: Mode) -> u32 {
        let region = self.frames.regions.intern(Region { mode, place: None, symbol: None });
        let id = self.frames.add(Frame { region, offset: 0 });
        if let Some(rules) = self.rules.as_mut().filter(|rules| rules.next_id() == id) {
            rules.push_unmapped();
        }
        id
    }

    /// The frame, and whether it holds as long as the address space keeps its version.
    #[inline(never)]
    fn look_up(
        &mut self,
        process: &mut Process,
        mode: Mode,
        address: u64,
        kind: AddressKind,
    ) -> (u32, bool) {
        // The instruction after a call can be in the next line, or in the next function.
        let mut inside = address.wrapping_sub(kind as u64);
        let image = self.image.as_ref().filter(|it| (it.start..it.end).contains(&inside));
        let found = match mode {
            Mode::Kernel => self.modules.find(inside).or(image),
            _ => process.maps.find(inside),
        };
        let Some(&mapping) = found else {
            if mode == Mode::Kernel && !std::mem::replace(&mut self.has_generated_code, true) {
                for (range, name) in self.host.generated_kernel_code() {
                    self.kernel_symbol(range.start, range.end - range.start, Some(&name));
                }
                return self.look_up(process, mode, address, kind);
            }
            return (self.nowhere(mode), false);
        };
        let object = &mut self.objects.list[mapping.object as usize];
        if mapping.executable {
            object.secure(&mut *self.host, process.pid, &mapping);
        }
        let role = object.role;
        let name = (role == Role::KernelSymbol).then(|| self.frames.symbols.intern(&object.name));
        let unwindable = mode == Mode::User && role == Role::Plain && mapping.executable;
        let tables =
            if unwindable && self.rules.is_some() { object.tables(&mut *self.host) } else { None };
        // A signal handler "returns" to a trampoline that never called it.
        if kind == AddressKind::Return
            && tables.as_ref().is_some_and(|it| it.is_signal_return(mapping.offset_of(address)))
        {
            inside = address;
        }
        let (offset, mapping_size) = (mapping.offset_of(inside), mapping.end - mapping.start);
        let mut lasting = true;
        let symbol = match role {
            Role::Plain | Role::Hidden | Role::Unlisted => None,
            Role::KernelSymbol => name.map(|name| Symbol { name, start: 0, size: mapping_size }),
            Role::Jit => {
                let jit = process.jit.get_or_insert_default();
                jit.refresh(self.round, process.pid, &mut *self.host);
                lasting = !jit.depends_on_time();
                jit.name(inside, self.now, &mut self.frames.symbols)
            }
        };
        let has_offsets = role != Role::Hidden;
        let place = Place { object: mapping.object, mapping_size, has_offsets };
        if role == Role::Jit {
            let dump = self.dump_of(process);
            self.met_unlisted |= dump.is_some() && symbol.is_none();
            let place = Some(Place { object: dump.unwrap_or(place.object), ..place });
            let lasting = if symbol.is_some() { lasting } else { dump.is_none() };
            return (self.jit_frame(Region { mode, place, symbol }, offset), lasting);
        }
        let region = self.frames.regions.intern(Region { mode, place: Some(place), symbol });
        let id = self.frames.add(Frame { region, offset: if has_offsets { offset } else { 0 } });
        if mode == Mode::User && role == Role::Plain {
            self.last_file = Some((mapping, process.version, region));
        }
        match self.rules.as_mut().filter(|rules| rules.next_id() == id) {
            Some(rules) if mapping.executable => rules.push(tables, offset),
            Some(rules) => rules.push_unmapped(),
            None => {}
        }
        (id, lasting)
    }

    /// Forgets all frames but these, whose ids become their places here, and every address. The
    /// caller takes the processes' versions away.
    pub fn keep_frames(&mut self, ids: &[u32]) {
        self.frames.keep(ids);
        if let Some(rules) = &mut self.rules {
            rules.retain(ids);
        }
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
                Some(self.objects.intern(id, Role::Unlisted, |_| jit_name(process.pid)));
        }
        self.last_dump
    }

    fn jit_frame(&mut self, region: Region, offset: u64) -> u32 {
        let region = self.frames.regions.intern(region);
        let id = self.frames.add(Frame { region, offset });
        if let Some(rules) = self.rules.as_mut().filter(|rules| rules.next_id() == id) {
            rules.push(None, 0);
        }
        id
    }
}
