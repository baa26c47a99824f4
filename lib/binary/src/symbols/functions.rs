//! The bounds of functions, from the unwind entries that even stripped code keeps.

use std::cell::OnceCell;
use std::ops::Range;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, RunTimeEndian,
    UnwindSection,
};

use crate::intervals::{Intervals, Span};
use crate::unwind::UnwindTables;

type Slice<'a> = EndianSlice<'a, RunTimeEndian>;

pub struct Functions {
    tables: UnwindTables,
    /// The entries that `.eh_frame_hdr` does not index.
    unindexed: OnceCell<Intervals<()>>,
}

impl Functions {
    pub fn new(tables: UnwindTables) -> Self {
        Self { tables, unindexed: OnceCell::new() }
    }

    pub fn find(&self, address: u64) -> Option<Range<u64>> {
        self.search_index(address).flatten().or_else(|| {
            let span = self.unindexed.get_or_init(|| self.scan()).covering(address).next()?;
            Some(span.start..span.end)
        })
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
    fn search_index(&self, address: u64) -> Option<Option<Range<u64>>> {
        let (elf, header) = (&self.tables.elf, self.tables.eh_frame_hdr.as_ref()?);
        let (frames, bases) = self.eh_frame()?;
        let bases = bases.set_eh_frame_hdr(header.address);
        let header = EhFrameHdr::new(&header.data, elf.dwarf_endian())
            .parse(&bases, elf.address_size())
            .ok()?;
        let entry =
            header.table()?.fde_for_address(&frames, &bases, address, EhFrame::cie_from_offset);
        Some(entry.ok().map(|entry| entry.initial_address()..entry.end_address()))
    }

    fn scan(&self) -> Intervals<()> {
        let mut spans = Vec::new();
        if let (None, Some((frames, bases))) = (self.search_index(0), self.eh_frame()) {
            collect(&frames, &bases, &mut spans);
        }
        if let Some(section) = &self.tables.debug_frame {
            let mut frames = DebugFrame::new(&section.data, self.tables.elf.dwarf_endian());
            frames.set_address_size(self.tables.elf.address_size());
            collect(&frames, &BaseAddresses::default(), &mut spans);
        }
        spans.into()
    }
}

fn collect<'a, S: UnwindSection<Slice<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    spans: &mut Vec<Span<()>>,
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
                value: (),
            });
        }
    }
}
