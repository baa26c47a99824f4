//! The bounds and frames of functions, from the unwind entries that even stripped code keeps.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, RunTimeEndian,
    UnwindContext, UnwindSection,
};

use crate::intervals::{Intervals, Span};
use crate::unwind_tables::UnwindTables;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

/// Where an unwind entry is: its section, and its offset there.
#[derive(Clone, Copy)]
enum FdeOffset {
    EhFrame(usize),
    DebugFrame(usize),
}

/// An address in a stack frame: the value of a register, by its DWARF number, plus an offset.
#[derive(Clone, Copy)]
pub struct FrameAddress {
    pub register: u16,
    pub offset: i64,
}

pub struct FdeIndex {
    tables: UnwindTables,
    /// The entries that `.eh_frame_hdr` does not index.
    unindexed: OnceLock<Intervals<FdeOffset>>,
}

impl FdeIndex {
    pub fn new(tables: UnwindTables) -> Self {
        Self { tables, unindexed: OnceLock::new() }
    }

    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        self.entry(address).map(|span| span.start..span.end)
    }

    fn entry(&self, address: u64) -> Option<Span<FdeOffset>> {
        self.search_index(address).flatten().or_else(|| {
            let scan = || self.scan(self.search_index(0).is_none()).into();
            self.unindexed.get_or_init(scan).covering(address).next().copied()
        })
    }

    pub fn all(&self) -> Vec<Range<u64>> {
        self.scan(true).iter().map(|span| span.start..span.end).collect()
    }

    /// The start of the code that an entry covers, and the address of its exception table.
    pub fn exception_table(&self, address: u64) -> Option<(u64, u64)> {
        let FdeOffset::EhFrame(offset) = self.entry(address)?.value else { return None };
        let (frames, bases) = self.eh_frame()?;
        let entry = frames.fde_from_offset(&bases, offset.into(), EhFrame::cie_from_offset).ok()?;
        Some((entry.initial_address(), entry.lsda()?.direct().ok().filter(|&table| table != 0)?))
    }

    /// The canonical frame address throughout the entry that covers an address.
    pub fn frame_addresses(&self, address: u64) -> Option<Vec<Span<FrameAddress>>> {
        match self.entry(address)?.value {
            FdeOffset::EhFrame(offset) => {
                let (frames, bases) = self.eh_frame()?;
                frame_addresses(&frames, &bases, offset)
            }
            FdeOffset::DebugFrame(offset) => {
                frame_addresses(&self.debug_frame()?, &BaseAddresses::default(), offset)
            }
        }
    }

    fn debug_frame(&self) -> Option<DebugFrame<Slice<'_>>> {
        let (elf, section) = (&self.tables.elf, self.tables.debug_frame.as_ref()?);
        let mut frames = DebugFrame::new(&section.data, elf.dwarf_endian());
        frames.set_address_size(elf.address_size());
        Some(frames)
    }

    fn eh_frame(&self) -> Option<(EhFrame<Slice<'_>>, BaseAddresses)> {
        let (tables, section) = (&self.tables, self.tables.eh_frame.as_ref()?);
        let mut frames = EhFrame::new(&section.data, tables.elf.dwarf_endian());
        frames.set_address_size(tables.elf.address_size());
        let start = |range: &Option<Range<u64>>| range.as_ref().map_or(0, |range| range.start);
        let bases = BaseAddresses::default()
            .set_eh_frame(section.address)
            .set_text(start(&tables.text))
            .set_got(start(&tables.got));
        Some((frames, bases))
    }

    /// `None` if there is no index to search.
    fn search_index(&self, address: u64) -> Option<Option<Span<FdeOffset>>> {
        let (elf, header) = (&self.tables.elf, self.tables.eh_frame_hdr.as_ref()?);
        let (frames, bases) = self.eh_frame()?;
        let bases = bases.set_eh_frame_hdr(header.address);
        let header = EhFrameHdr::new(&header.data, elf.dwarf_endian())
            .parse(&bases, elf.address_size())
            .ok()?;
        let entry =
            header.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
        Some(entry.ok().map(|entry| Span {
            start: entry.initial_address(),
            end: entry.end_address(),
            value: FdeOffset::EhFrame(entry.offset()),
        }))
    }

    fn scan(&self, with_eh_frame: bool) -> Vec<Span<FdeOffset>> {
        let mut spans = Vec::new();
        if let Some((frames, bases)) = self.eh_frame().filter(|_| with_eh_frame) {
            collect(&frames, &bases, FdeOffset::EhFrame, &mut spans);
        }
        if let Some(frames) = self.debug_frame() {
            collect(&frames, &BaseAddresses::default(), FdeOffset::DebugFrame, &mut spans);
        }
        spans
    }
}

fn frame_addresses<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    offset: usize,
) -> Option<Vec<Span<FrameAddress>>> {
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    let (mut context, mut spans) = (UnwindContext::new(), Vec::new());
    let mut rows = entry.rows(section, bases, &mut context).ok()?;
    while let Ok(Some(row)) = rows.next_row() {
        if let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() {
            let value = FrameAddress { register: register.0, offset };
            spans.push(Span { start: row.start_address(), end: row.end_address(), value });
        }
    }
    Some(spans)
}

fn collect<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    at: fn(usize) -> FdeOffset,
    spans: &mut Vec<Span<FdeOffset>>,
) {
    let mut entries = section.entries(bases);
    while let Ok(Some(entry)) = entries.next() {
        // The linker leaves the entry of a function that it discarded at address 0.
        if let CieOrFde::Fde(partial) = entry
            && let Ok(entry) = partial.parse(S::cie_from_offset)
            && entry.initial_address() != 0
        {
            spans.push(Span {
                start: entry.initial_address(),
                end: entry.end_address(),
                value: at(entry.offset()),
            });
        }
    }
}
