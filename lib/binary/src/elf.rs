//! The headers of an ELF file, in a form that is the same for every class and byte order.

use std::io;
use std::ops::Range;
use std::path::Path;

use bytes::Bytes;
use gimli::{EndianSlice, Reader};
use object::Endianness;
use object::elf;
use object::read::elf::{
    CompressionHeader, FileHeader, NoteIterator, ProgramHeader, SectionHeader,
};

use crate::decompress;
use crate::hex::hex;
use crate::mapping::Mapper;

pub type Header32 = elf::FileHeader32<Endianness>;
pub type Header64 = elf::FileHeader64<Endianness>;

/// An instruction set.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Machine {
    /// x86-64.
    X86_64,
    /// 32-bit x86.
    X86,
    /// 64-bit Arm.
    Aarch64,
    /// Any other.
    Other,
}

impl Machine {
    pub(crate) fn of(architecture: elf::Machine) -> Self {
        match architecture {
            elf::EM_X86_64 => Self::X86_64,
            elf::EM_386 => Self::X86,
            elf::EM_AARCH64 => Self::Aarch64,
            _ => Self::Other,
        }
    }
}

/// A position in a file, as opposed to the address that the file gives to it.
#[derive(Clone, Copy, Debug)]
pub struct FileOffset(pub u64);

/// A loaded segment.
#[derive(Clone, Copy, Debug)]
pub struct Segment {
    pub offset: u64,
    pub address: u64,
    /// The bytes that the file holds.
    pub size: u64,
    /// With the zeros that follow them in memory.
    pub memory_size: u64,
}

impl Segment {
    /// The file offset at which it ends.
    pub fn file_end(&self) -> u64 {
        self.offset.saturating_add(self.size)
    }

    pub(crate) fn holds(&self, offset: u64) -> bool {
        (self.offset..self.file_end()).contains(&offset)
    }
}

#[derive(Clone, Debug)]
pub struct SectionInfo {
    pub name: Bytes,
    pub kind: elf::SectionType,
    pub address: u64,
    pub size: u64,
    pub align: u64,
    pub link: usize,
    pub is_loaded: bool,
    pub is_code: bool,
    /// As stored, so possibly compressed. Empty if the file does not hold the content.
    pub data: Bytes,
    /// `SHF_COMPRESSED`.
    has_compression_header: bool,
}

impl SectionInfo {
    pub fn range(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.size)
    }

    pub fn is_compressed(&self) -> bool {
        self.has_compression_header || self.name.starts_with(b".zdebug_")
    }
}

#[derive(Clone)]
pub struct Elf {
    pub data: Bytes,
    pub endian: Endianness,
    pub is_64: bool,
    pub is_relocatable: bool,
    pub architecture: elf::Machine,
    pub build_id: Option<String>,
    /// Empty when the table is missing or damaged: a program runs without it.
    pub sections: Vec<SectionInfo>,
    /// Where `PT_GNU_EH_FRAME` says that `.eh_frame_hdr` is.
    pub eh_frame_hdr: Option<Range<u64>>,
    pub segments: Vec<Segment>,
    /// The flags of each of the segments.
    segment_flags: Vec<elf::ProgramFlags>,
    /// `PT_DYNAMIC`.
    pub dynamic: Option<Segment>,
    /// Where the last part ends that the headers describe.
    pub size: u64,
}

impl Elf {
    pub fn open(mapper: &Mapper, path: &Path) -> io::Result<Self> {
        Self::parse(mapper.map_path(path)?)
    }

    pub fn parse(data: Bytes) -> io::Result<Self> {
        const CLASS: usize = 4;
        let parsed = match data.get(CLASS) {
            Some(1) => Self::parse_as::<Header32>(&data),
            _ => Self::parse_as::<Header64>(&data),
        };
        parsed.map_err(|_| io::Error::new(io::ErrorKind::InvalidData, "not an ELF file"))
    }

    fn parse_as<H: FileHeader<Endian = Endianness>>(bytes: &Bytes) -> object::Result<Self> {
        let data = &bytes[..];
        let header = H::parse(data)?;
        let endian = header.endian()?;
        let mut parsed = Self {
            data: bytes.clone(),
            endian,
            is_64: header.is_type_64(),
            is_relocatable: header.e_type(endian) == elf::ET_REL,
            architecture: header.e_machine(endian),
            build_id: None,
            sections: Vec::new(),
            eh_frame_hdr: None,
            segments: Vec::new(),
            segment_flags: Vec::new(),
            dynamic: None,
            size: 0,
        };
        let table = header.sections(endian, data).unwrap_or_default();
        let table_size = (table.len() * size_of::<H::SectionHeader>()) as u64;
        parsed.size = table_size.saturating_add(header.e_shoff(endian).into());
        for section in table.iter() {
            if let (None, Ok(Some(notes))) = (&parsed.build_id, section.notes(endian, data)) {
                parsed.build_id = build_id_in(notes, endian);
            }
            let (offset, size) = section.file_range(endian).unwrap_or_default();
            parsed.size = parsed.size.max(offset.saturating_add(size));
            let flags = section.sh_flags(endian);
            parsed.sections.push(SectionInfo {
                name: bytes.slice_ref(table.section_name(endian, section).unwrap_or_default()),
                kind: section.sh_type(endian),
                address: section.sh_addr(endian).into(),
                size: section.sh_size(endian).into(),
                align: section.sh_addralign(endian).into(),
                link: section.sh_link(endian) as usize,
                is_loaded: flags.contains(elf::SHF_ALLOC),
                is_code: flags.contains(elf::SHF_EXECINSTR),
                data: bytes.slice_ref(section.data(endian, data).unwrap_or_default()),
                has_compression_header: flags.contains(elf::SHF_COMPRESSED),
            });
        }
        for segment in header.program_headers(endian, data).unwrap_or_default() {
            if let (None, Ok(Some(notes))) = (&parsed.build_id, segment.notes(endian, data)) {
                parsed.build_id = build_id_in(notes, endian);
            }
            let address: u64 = segment.p_vaddr(endian).into();
            let (offset, size) = segment.file_range(endian);
            let own =
                Segment { offset, address, size, memory_size: segment.p_memsz(endian).into() };
            parsed.size = parsed.size.max(own.file_end());
            match segment.p_type(endian) {
                elf::PT_LOAD => {
                    parsed.segments.push(own);
                    parsed.segment_flags.push(segment.p_flags(endian));
                }
                elf::PT_DYNAMIC => parsed.dynamic = Some(own),
                elf::PT_GNU_EH_FRAME => {
                    parsed.eh_frame_hdr = Some(address..address.saturating_add(size))
                }
                _ => {}
            }
        }
        Ok(parsed)
    }

    pub fn code_segments(&self) -> impl Iterator<Item = Segment> {
        self.segments_with(|flags| flags.contains(elf::PF_X))
    }

    pub fn read_only_segments(&self) -> impl Iterator<Item = Segment> {
        self.segments_with(|flags| !flags.contains(elf::PF_W))
    }

    fn segments_with(
        &self,
        wanted: fn(elf::ProgramFlags) -> bool,
    ) -> impl Iterator<Item = Segment> {
        let all = self.segments.iter().zip(&self.segment_flags);
        all.filter(move |(_, flags)| wanted(**flags)).map(|(segment, _)| *segment)
    }

    pub fn machine(&self) -> Machine {
        Machine::of(self.architecture)
    }

    pub fn address_size(&self) -> u8 {
        if self.is_64 { 8 } else { 4 }
    }

    pub fn dwarf_endian(&self) -> gimli::RunTimeEndian {
        match self.endian {
            Endianness::Little => gimli::RunTimeEndian::Little,
            Endianness::Big => gimli::RunTimeEndian::Big,
        }
    }

    /// Goes through the segment that holds the offset, since each has its own distance between
    /// offsets and addresses.
    pub fn address(&self, offset: FileOffset) -> Option<u64> {
        self.segments.iter().find_map(|segment| {
            let delta =
                offset.0.checked_sub(segment.offset).filter(|&delta| delta < segment.size)?;
            segment.address.checked_add(delta)
        })
    }

    /// Like [`Self::address`], counting on through each segment's bss. The bss has no bytes in
    /// the file, so a later segment may have the same offsets.
    pub fn data_addresses(&self, offset: FileOffset) -> impl Iterator<Item = u64> {
        self.segments.iter().filter_map(move |segment| {
            let delta = offset.0.checked_sub(segment.offset)?;
            segment.address.checked_add(delta).filter(|_| delta < segment.memory_size)
        })
    }

    /// Where the file has these addresses, if one segment holds them all.
    pub fn offset_of(&self, range: &Range<u64>) -> Option<FileOffset> {
        self.segments.iter().find_map(|segment| {
            let delta = range.start.checked_sub(segment.address)?;
            let fits = range.start <= range.end && range.end - segment.address <= segment.size;
            segment.offset.checked_add(delta).filter(|_| fits).map(FileOffset)
        })
    }

    /// The bytes from an address to the end of its segment.
    pub fn bytes_from(&self, address: u64) -> Option<&[u8]> {
        self.segments.iter().find_map(|segment| {
            let delta =
                address.checked_sub(segment.address).filter(|&delta| delta < segment.size)?;
            let rest =
                self.data.get(usize::try_from(segment.offset.checked_add(delta)?).ok()?..)?;
            Some(&rest[..(segment.size - delta).min(rest.len() as u64) as usize])
        })
    }

    /// The pointer that the file holds at an address, before any relocation.
    pub fn stored_pointer(&self, address: u64) -> Option<u64> {
        let mut bytes = EndianSlice::new(self.bytes_from(address)?, self.dwarf_endian());
        bytes.read_address(self.address_size()).ok()
    }

    /// The address of `_GLOBAL_OFFSET_TABLE_`.
    pub fn global_offset_table(&self) -> Option<u64> {
        Some(self.section(".got.plt").or_else(|| self.section(".got"))?.address)
    }

    pub fn section(&self, name: &str) -> Option<&SectionInfo> {
        self.sections.iter().find(|section| section.name == name.as_bytes())
    }

    /// A section with content, under its own name or the old name for a compressed one.
    pub fn nonempty_section(&self, name: &str) -> Option<&SectionInfo> {
        let section =
            self.section(name).or_else(|| self.section(&name.replacen(".debug_", ".zdebug_", 1)));
        section.filter(|section| !section.data.is_empty())
    }

    pub fn symbol_section(&self, kind: elf::SectionType) -> Option<&SectionInfo> {
        self.sections.iter().find(|section| section.kind == kind && !section.data.is_empty())
    }

    pub fn has_symtab(&self) -> bool {
        self.symbol_section(elf::SHT_SYMTAB).is_some()
    }

    pub fn has_dwarf(&self) -> bool {
        self.nonempty_section(".debug_info").is_some()
    }

    /// A separate debug file keeps the program headers but not their file offsets, so it cannot
    /// stand in for the object.
    pub fn is_debug_only(&self) -> bool {
        self.section(".text").is_some_and(|text| text.kind == elf::SHT_NOBITS)
    }

    /// The content of a section, decompressed. `None` if that fails.
    pub fn content(&self, section: &SectionInfo) -> Option<Bytes> {
        if !section.is_compressed() {
            return Some(section.data.clone());
        }
        let (format, size, compressed) = if !section.has_compression_header {
            let (size, compressed) = section.data.strip_prefix(b"ZLIB")?.split_first_chunk()?;
            (elf::ELFCOMPRESS_ZLIB, u64::from_be_bytes(*size), compressed)
        } else if self.is_64 {
            self.compression::<Header64>(&section.data)?
        } else {
            self.compression::<Header32>(&section.data)?
        };
        decompress::section(format, size, compressed).map(Bytes::from)
    }

    fn compression<'a, H: FileHeader<Endian = Endianness>>(
        &self,
        data: &'a [u8],
    ) -> Option<(elf::CompressionType, u64, &'a [u8])> {
        let (header, compressed) = object::pod::from_bytes::<H::CompressionHeader>(data).ok()?;
        Some((header.ch_type(self.endian), header.ch_size(self.endian).into(), compressed))
    }
}

pub fn build_id_in<H: FileHeader>(notes: NoteIterator<'_, H>, endian: H::Endian) -> Option<String> {
    notes
        .map_while(Result::ok)
        .find(|note| {
            note.name() == elf::ELF_NOTE_GNU
                && note.n_type(endian) == elf::NT_GNU_BUILD_ID
                && !note.desc().is_empty()
        })
        .map(|note| hex(note.desc()))
}

/// The text up to the first NUL.
pub fn c_string(data: &[u8]) -> Option<&[u8]> {
    memchr::memchr(0, data).map(|end| &data[..end])
}
