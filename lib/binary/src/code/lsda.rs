//! Reads the call-site table at the start of a function's language-specific data area.

use std::ops::Range;

use gimli::{DwEhPe, EndianSlice, Reader, RunTimeEndian};

use crate::elf::Elf;

/// Where an exception goes when a call throws it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct LandingPad {
    /// The addresses of the calls.
    pub calls: Range<u64>,
    /// The address of the handler.
    pub pad: u64,
}

struct LsdaReader<'a> {
    rest: EndianSlice<'a, RunTimeEndian>,
    /// The address at which `rest` ends.
    end: u64,
    address_size: u8,
}

impl LsdaReader<'_> {
    fn encoding(&mut self) -> Option<DwEhPe> {
        self.rest.read_u8().ok().map(DwEhPe)
    }

    fn value(&mut self, encoding: DwEhPe) -> Option<u64> {
        let base = match encoding.application() {
            _ if encoding.is_indirect() => return None,
            gimli::DW_EH_PE_absptr => 0,
            gimli::DW_EH_PE_pcrel => self.end.wrapping_sub(self.rest.len() as u64),
            _ => return None,
        };
        let rest = &mut self.rest;
        let value = match encoding.format() {
            gimli::DW_EH_PE_absptr => rest.read_address(self.address_size),
            gimli::DW_EH_PE_uleb128 => rest.read_uleb128(),
            gimli::DW_EH_PE_udata2 => rest.read_u16().map(u64::from),
            gimli::DW_EH_PE_udata4 => rest.read_u32().map(u64::from),
            gimli::DW_EH_PE_udata8 | gimli::DW_EH_PE_sdata8 => rest.read_u64(),
            gimli::DW_EH_PE_sleb128 => rest.read_sleb128().map(|value| value as u64),
            gimli::DW_EH_PE_sdata2 => rest.read_i16().map(|value| value as u64),
            gimli::DW_EH_PE_sdata4 => rest.read_i32().map(|value| value as u64),
            _ => return None,
        };
        Some(base.wrapping_add(value.ok()?))
    }
}

/// The pads of the code that begins at `start`. `None` if its table cannot be read.
pub fn landing_pads(elf: &Elf, start: u64, table: u64) -> Option<Vec<LandingPad>> {
    let bytes = elf.bytes_from(table)?;
    let mut table = LsdaReader {
        rest: EndianSlice::new(bytes, elf.dwarf_endian()),
        end: table.wrapping_add(bytes.len() as u64),
        address_size: elf.address_size(),
    };
    let pads_start = match table.encoding()? {
        gimli::DW_EH_PE_omit => start,
        encoding => table.value(encoding)?,
    };
    if table.encoding()? != gimli::DW_EH_PE_omit {
        let _types = table.rest.read_uleb128().ok()?;
    }
    let encoding = table.encoding()?;
    let length = usize::try_from(table.rest.read_uleb128().ok()?).ok()?;
    let after = table.rest.len().checked_sub(length)?;
    let mut pads = Vec::new();
    while table.rest.len() > after {
        let first = start.checked_add(table.value(encoding)?)?;
        let calls = first..first.checked_add(table.value(encoding)?)?;
        let (pad, _action) = (table.value(encoding)?, table.rest.read_uleb128().ok()?);
        if pad != 0 {
            pads.push(LandingPad { calls, pad: pads_start.checked_add(pad)? });
        }
    }
    Some(pads)
}
