//! The table that the Go runtime keeps for its own stack traces, and that stripping therefore
//! leaves in place. It has each function's name, and the size of its frame at each address.

use std::ops::Range;

use bytes::Bytes;
use gimli::{EndianSlice, Reader, RunTimeEndian};

use crate::elf::{Elf, c_string};
use crate::symbols::Relocation;

/// The layouts of Go 1.18, and of Go 1.20 and later.
const MAGICS: [u32; 2] = [0xffff_fff0, 0xffff_fff1];

/// Go's `pclntab`.
#[derive(Clone)]
pub struct GoTable {
    data: Bytes,
    endian: RunTimeEndian,
    /// The address that functions count from.
    text: u64,
    /// The unit of the distances between instructions.
    quantum: u8,
    count: usize,
    /// The offsets of the parts.
    names: usize,
    values: usize,
    functions: usize,
    /// That of the flags in a function's record.
    flags: usize,
}

pub(crate) struct GoFunction {
    pub range: Range<u64>,
    /// An offset in [`GoTable::names`].
    pub name: u32,
    record: usize,
}

/// What a function has on the stack at one address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum GoFrame {
    /// It has lowered the stack pointer by this many bytes.
    Sized(u32),
    /// It may have moved to another stack, as `runtime.systemstack` does.
    Switch { has_frame: bool },
    /// No stack goes on beyond it.
    Root,
}

impl GoTable {
    /// `None` if this is no Go program, or its table cannot be read.
    pub(crate) fn find(elf: &Elf) -> Option<Self> {
        let mut own = [".gopclntab", ".data.rel.ro.gopclntab"].into_iter();
        if let Some(section) = own.find_map(|name| elf.nonempty_section(name)) {
            return Self::parse(elf, section.address, section.data.clone());
        }
        // A C linker merges it with the other data that it relocates.
        let section = elf.section(".go.buildinfo").and(elf.nonempty_section(".data.rel.ro"))?;
        let mut offsets = (0..section.data.len()).step_by(elf.address_size().into());
        offsets.find_map(|offset| {
            magic(EndianSlice::new(&section.data[offset..], elf.dwarf_endian()))?;
            Self::parse(
                elf,
                section.address.checked_add(offset as u64)?,
                section.data.slice(offset..),
            )
        })
    }

    fn parse(elf: &Elf, address: u64, data: Bytes) -> Option<Self> {
        let (endian, word) = (elf.dwarf_endian(), elf.address_size());
        let version = magic(EndianSlice::new(&data, endian))?;
        let &[0, 0, quantum @ (1 | 2 | 4), pointer_size] = data.get(4..8)? else { return None };
        let offset = |index: usize| {
            let field = data.get(8 + index * usize::from(word)..)?;
            let value = EndianSlice::new(field, endian).read_address(word).ok()?;
            usize::try_from(value).ok().filter(|&it| it < data.len() && pointer_size == word)
        };
        let field =
            |start: u64, index: u64| pointer(elf, start.checked_add(index * u64::from(word))?);
        // Since Go 1.26 only the module's record has it.
        let of_module = || field(elf.section(".go.module")?.address, 22);
        Some(Self {
            count: offset(0)?,
            names: offset(3)?,
            values: offset(6)?,
            functions: offset(7)?,
            text: field(address.checked_add(8)?, 2).or_else(of_module)?,
            flags: 37 + 4 * version,
            data,
            endian,
            quantum,
        })
    }

    /// Texts that each end with a NUL.
    pub(crate) fn names(&self) -> Bytes {
        self.data.slice(self.names..)
    }

    pub(crate) fn functions(&self) -> impl Iterator<Item = GoFunction> {
        (0..self.count).map_while(|index| self.function(index))
    }

    fn function(&self, index: usize) -> Option<GoFunction> {
        // Pairs of a function's start and the offset of its record. One more start ends the last.
        let pair = self.functions + index * 8;
        let address = |offset| self.text.checked_add(self.u32_at(offset)?.into());
        let record = self.functions.checked_add(self.u32_at(pair + 4)? as usize)?;
        let name = self.u32_at(record.checked_add(4)?)?;
        Some(GoFunction { range: address(pair)?..address(pair + 8)?, name, record })
    }

    fn u32_at(&self, offset: usize) -> Option<u32> {
        EndianSlice::new(self.data.get(offset..)?, self.endian).read_u32().ok()
    }

    fn function_at(&self, address: u64) -> Option<GoFunction> {
        let (mut low, mut high) = (0, self.count);
        while low < high {
            let middle = low.midpoint(high);
            match self.function(middle)? {
                function if address < function.range.start => high = middle,
                function if address >= function.range.end => low = middle + 1,
                function => return Some(function),
            }
        }
        None
    }

    pub fn function_start(&self, address: u64) -> Option<u64> {
        Some(self.function_at(address)?.range.start)
    }

    /// `None` outside Go's code.
    pub fn frame(&self, address: u64) -> Option<GoFrame> {
        const TOP_FRAME: u8 = 1;
        const WRITES_SP: u8 = 2;
        // These leave a goroutine for good, or start a thread, so their callers may have gone.
        const LEAVING: [&[u8]; 5] =
            [b"runtime.mcall", b"runtime.morestack", b"runtime.clone", b"runtime.gogo", b"gogo"];
        let function = self.function_at(address)?;
        let flags = *self.data.get(function.record.checked_add(self.flags)?)?;
        let name = c_string(self.data.get(self.names.checked_add(function.name as usize)?..)?)?;
        if flags & TOP_FRAME != 0 || LEAVING.contains(&name) {
            return Some(GoFrame::Root);
        }
        let size = self.frame_size(&function, address)?;
        Some(match flags & WRITES_SP {
            0 => GoFrame::Sized(size),
            _ => GoFrame::Switch { has_frame: size > 0 },
        })
    }

    /// The sizes are pairs of numbers: a change of the size, and for how much code it holds.
    fn frame_size(&self, function: &GoFunction, address: u64) -> Option<u32> {
        let table = self.u32_at(function.record.checked_add(16)?).filter(|&it| it != 0)?;
        let pairs = self.data.get(self.values.checked_add(table as usize)?..)?;
        let mut pairs = EndianSlice::new(pairs, self.endian);
        let (mut size, mut end) = (-1i64, function.range.start);
        while end <= address {
            let zigzag = pairs.read_uleb128_u32().ok().filter(|&it| it != 0)?;
            size += i64::from(zigzag >> 1) ^ -i64::from(zigzag & 1);
            let length = u64::from(pairs.read_uleb128_u32().ok()?) * u64::from(self.quantum);
            end = end.checked_add(length)?;
        }
        size.try_into().ok()
    }
}

/// The index of the layout.
fn magic(mut data: EndianSlice<RunTimeEndian>) -> Option<usize> {
    let magic = data.read_u32().ok()?;
    MAGICS.iter().position(|&it| it == magic)
}

/// The pointer at an address, unless it is null. Some linkers leave it to a relocation.
fn pointer(elf: &Elf, slot: u64) -> Option<u64> {
    let relocated = || Relocation::all(elf).find(|it| it.slot == slot)?.addend;
    elf.stored_pointer(slot).filter(|&it| it != 0).or_else(relocated)
}
