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
/// are never decompressed.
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

/// A compressed section of this size takes longer to unpack than a thread takes to start.
const WORTH_A_THREAD: usize = 256 << 10;

#[derive(Default)]
pub struct Sections {
    kept: Vec<Bytes>,
}

impl Sections {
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
            |id: SectionId| id.dwo_name().and_then(|name| elf.content(elf.filled_section(name)?));
        DwarfPackage::load(
            |id| {
                Ok(match NEEDED.contains(&id) {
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
        let contents = thread::scope(|scope| {
            let started = NEEDED.map(|id| {
                let section = elf.filled_section(name(id)?)?;
                let is_slow = section.is_packed() && section.data.len() > WORTH_A_THREAD;
                let worker = is_slow.then(|| {
                    thread::Builder::new().spawn_scoped(scope, || elf.content(section)).ok()
                });
                Some((section, worker.flatten()))
            });
            started.map(|started| match started? {
                (_, Some(worker)) => worker.join().ok()?,
                (section, None) => elf.content(section),
            })
        });
        let slices = contents.map(|content| self.keep(content.unwrap_or_default(), elf));
        let empty = Slice::new(&[], elf.dwarf_endian());
        move |id| {
            NEEDED.iter().position(|&needed| needed == id).map_or(empty, |index| slices[index])
        }
    }

    fn keep(&mut self, bytes: Bytes, elf: &Elf) -> Slice {
        // SAFETY: the memory behind a `Bytes` neither moves nor changes while it is held, and
        // `kept` holds it until `self` is dropped. Every `Slice` lives in the `DebugInfo` that
        // owns `self`, in a field that is dropped earlier.
        let slice = unsafe { std::slice::from_raw_parts(bytes.as_ptr(), bytes.len()) };
        self.kept.push(bytes);
        Slice::new(slice, elf.dwarf_endian())
    }
}
