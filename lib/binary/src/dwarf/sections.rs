//! Loads DWARF sections and keeps them alive.

use std::convert::Infallible;
use std::thread;

use bytes::Bytes;
use gimli::{Dwarf, DwarfPackage, EndianSlice, RunTimeEndian, SectionId};

use crate::elf::Elf;

/// The lifetime is really that of the [`Sections`] that made it, and must not leave `dwarf`.
/// A reader that counts references would be safe, but it is cloned for every attribute.
pub type Slice = EndianSlice<'static, RunTimeEndian>;

/// What lines and inlined functions need. The locations of variables, which are as large again,
/// are decompressed only for a listing.
const NEEDED: [SectionId; 11] = [
    SectionId::DebugAbbrev,
    SectionId::DebugAddr,
    SectionId::DebugAranges,
    SectionId::DebugCuIndex,
    SectionId::DebugInfo,
    SectionId::DebugLine,
    SectionId::DebugLineStr,
    SectionId::DebugRanges,
    SectionId::DebugRngLists,
    SectionId::DebugStr,
    SectionId::DebugStrOffsets,
];

/// What variables need besides.
const LOCATIONS: [SectionId; 2] = [SectionId::DebugLoc, SectionId::DebugLocLists];

/// A compressed section of this size takes longer to decompress than a thread takes to start.
const MIN_PARALLEL_SIZE: usize = 256 << 10;

/// The contents of some sections, decompressed side by side. One that is missing or damaged is
/// empty.
///
/// These threads are not rayon's. The caller holds a lock that rayon's tasks may need, and a worker
/// that waits for one task runs others meanwhile, which would deadlock.
fn contents(elf: &Elf, names: impl Iterator<Item = Option<&'static str>>) -> Vec<Bytes> {
    thread::scope(|scope| {
        let start = |name: Option<&str>| {
            let section = elf.nonempty_section(name?)?;
            let is_slow = section.is_compressed() && section.data.len() > MIN_PARALLEL_SIZE;
            let worker = is_slow
                .then(|| thread::Builder::new().spawn_scoped(scope, || elf.content(section)).ok());
            Some((section, worker.flatten()))
        };
        let started: Vec<_> = names.map(start).collect();
        let finished = started.into_iter().map(|started| match started? {
            (_, Some(worker)) => worker.join().ok()?,
            (section, None) => elf.content(section),
        });
        finished.map(Option::unwrap_or_default).collect()
    })
}

pub struct Sections {
    wanted: Vec<SectionId>,
    kept: Vec<Bytes>,
}

impl Sections {
    pub fn for_lines() -> Self {
        Self { wanted: NEEDED.to_vec(), kept: Vec::new() }
    }

    pub fn for_variables() -> Self {
        Self { wanted: [&NEEDED[..], &LOCATIONS].concat(), kept: Vec::new() }
    }

    pub fn load(&mut self, elf: &Elf) -> Dwarf<Slice> {
        let section = self.read(elf, |id| Some(id.name()));
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(section(id)));
        dwarf
    }

    pub fn load_dwo(&mut self, elf: &Elf) -> Dwarf<Slice> {
        let section = self.read(elf, SectionId::dwo_name);
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(section(id)));
        dwarf
    }

    pub fn load_package(&mut self, elf: &Elf) -> gimli::Result<DwarfPackage<Slice>> {
        let section = self.read(elf, SectionId::dwo_name);
        // A package's index is checked against the sections, even those that go unread.
        let unread =
            |id: SectionId| id.dwo_name().and_then(|name| elf.content(elf.nonempty_section(name)?));
        DwarfPackage::load(
            |id| {
                Ok(match self.wanted.contains(&id) {
                    true => section(id),
                    false => self.keep(unread(id).unwrap_or_default(), elf),
                })
            },
            Slice::new(&[], elf.dwarf_endian()),
        )
    }

    /// A section that is missing or damaged reads as empty.
    fn read(
        &mut self,
        elf: &Elf,
        name: fn(SectionId) -> Option<&'static str>,
    ) -> impl Fn(SectionId) -> Slice + use<> {
        let contents = contents(elf, self.wanted.iter().map(|&id| name(id)));
        let wanted = self.wanted.clone().into_iter().zip(contents);
        let slices: Vec<_> = wanted.map(|(id, content)| (id, self.keep(content, elf))).collect();
        let empty = Slice::new(&[], elf.dwarf_endian());
        move |id| slices.iter().find(|(wanted, _)| *wanted == id).map_or(empty, |found| found.1)
    }

    fn keep(&mut self, bytes: Bytes, elf: &Elf) -> Slice {
        // SAFETY: the memory behind a `Bytes` neither moves nor changes while it is held, and
        // `kept` holds it until `self` is dropped. Every `Slice` lives in the struct that owns
        // `self`, in a field that is dropped earlier, or is used while that struct is borrowed.
        let slice = unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) };
        self.kept.push(bytes);
        Slice::new(slice, elf.dwarf_endian())
    }
}
