//! The sections that an unwinder needs.

use std::ops::Range;

use bytes::Bytes;

use crate::elf::{Elf, FileOffset, Machine, SectionInfo, Segment};
use crate::go::GoTable;

/// The content of a section, and the address that the object gives to it.
#[derive(Clone)]
pub struct Section {
    /// As objdump prints it; 0 for a section that is not loaded.
    pub address: u64,
    /// Decompressed.
    pub data: Bytes,
}

/// An object's call frame information and code.
#[derive(Clone)]
pub struct UnwindTables {
    /// The instruction set.
    pub machine: Machine,
    /// `.eh_frame`.
    pub eh_frame: Option<Section>,
    /// `.eh_frame_hdr`, the sorted index of `.eh_frame`.
    pub eh_frame_hdr: Option<Section>,
    /// `.debug_frame`, from the object or its debug file.
    pub debug_frame: Option<Section>,
    /// What a Go program has in their place.
    pub go: Option<GoTable>,
    /// The addresses of `.text`.
    pub text: Option<Range<u64>>,
    /// The addresses of `.got`.
    pub got: Option<Range<u64>>,
    pub(crate) elf: Elf,
}

impl UnwindTables {
    pub(crate) fn new(elf: &Elf) -> Self {
        let eh_frame_hdr = read_section(elf, ".eh_frame_hdr").or_else(|| header_from_segment(elf));
        Self {
            machine: elf.machine(),
            eh_frame: read_section(elf, ".eh_frame")
                .or_else(|| frames_from_header(elf, eh_frame_hdr.as_ref()?)),
            eh_frame_hdr,
            debug_frame: read_section(elf, ".debug_frame"),
            go: GoTable::find(elf),
            text: elf.section(".text").map(SectionInfo::range),
            got: elf.section(".got").map(SectionInfo::range),
            elf: elf.clone(),
        }
    }

    /// Those of an ELF file in memory, such as a vdso.
    pub fn of_image(bytes: Bytes) -> Option<Self> {
        Some(Self::new(&Elf::parse(bytes).ok()?))
    }

    /// Whether `.eh_frame` describes the object's own code. One that was compiled without unwind
    /// tables still gets the few entries of the start-up code and the PLT.
    pub(crate) fn has_own_entries(&self) -> bool {
        const START_UP_CODE: usize = 160;
        self.eh_frame.as_ref().is_some_and(|section| section.data.len() > START_UP_CODE)
    }

    /// Whether Go's toolchain made the object.
    pub fn is_go(&self) -> bool {
        self.elf.section(".go.buildinfo").is_some()
    }

    /// The loaded segments, in address order.
    pub fn segments(&self) -> &[Segment] {
        &self.elf.segments
    }

    /// The address, as objdump prints it, of a position in the file.
    pub fn address(&self, file_offset: u64) -> Option<u64> {
        self.elf.address(FileOffset(file_offset))
    }

    /// The bytes from an address to the end of its segment.
    pub fn code(&self, address: u64) -> &[u8] {
        self.elf.bytes_from(address).unwrap_or_default()
    }
}

pub(crate) fn read_section(elf: &Elf, name: &str) -> Option<Section> {
    let section = elf.nonempty_section(name)?;
    Some(Section { address: section.address, data: elf.content(section)? })
}

fn header_from_segment(elf: &Elf) -> Option<Section> {
    let range = elf.eh_frame_hdr.as_ref()?;
    let data = elf.bytes_from(range.start)?.get(..(range.end - range.start) as usize)?;
    Some(Section { address: range.start, data: elf.data.slice_ref(data) })
}

/// Without section headers only the start of `.eh_frame` is known; a terminator marks its end.
fn frames_from_header(elf: &Elf, header: &Section) -> Option<Section> {
    let bases = gimli::BaseAddresses::default().set_eh_frame_hdr(header.address);
    let parsed = gimli::EhFrameHdr::new(&header.data, elf.dwarf_endian())
        .parse(&bases, elf.address_size())
        .ok()?;
    let address = parsed.eh_frame_ptr().direct().ok()?;
    Some(Section { address, data: elf.data.slice_ref(elf.bytes_from(address)?) })
}
