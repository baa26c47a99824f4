//! An ELF file as a [`Program`].

use std::borrow::Cow;
use std::collections::HashMap;
use std::ops::Range;
use std::path::Path;

use gimli::{BaseAddresses, CieOrFde, EhFrame, EndianSlice, LittleEndian, Reader, UnwindSection};
use object::{Object, ObjectSection, ObjectSegment, ObjectSymbol, ObjectSymbolTable};
use object::{RelocationTarget, SymbolKind};
use perfpipe_flow::{Analyzer, FunctionRanges, Graph, LandingPad, Program, Symbol, Syntax};

use crate::support::{aarch64, x86_32, x86_64};

#[derive(Default)]
pub struct Elf {
    is_64: bool,
    is_arm: bool,
    segments: Vec<(u64, Vec<u8>)>,
    symbols: Vec<(Range<u64>, String)>,
    relocated: HashMap<u64, Option<u64>>,
    imports: HashMap<u64, String>,
    got: Option<u64>,
    /// The address of the exception table of each range that has one.
    exception_tables: HashMap<u64, u64>,
    /// By entry: a name, then the main range and any cold one.
    pub functions: std::collections::BTreeMap<u64, (String, Vec<Range<u64>>)>,
}

impl Elf {
    pub fn open(path: &Path) -> Self {
        let data = std::fs::read(path).unwrap();
        let file = object::File::parse(&*data).unwrap();
        let got = file.section_by_name(".got.plt").or(file.section_by_name(".got"));
        let mut elf = Self {
            is_64: file.is_64(),
            is_arm: file.architecture() == object::Architecture::Aarch64,
            segments: file.segments().map(|s| (s.address(), s.data().unwrap().to_vec())).collect(),
            got: got.map(|section| section.address()),
            ..Self::default()
        };
        elf.read_symbols(&file);
        elf.read_relocations(&file);
        elf.read_unwind_entries(&file);
        elf
    }

    fn read_symbols(&mut self, file: &object::File<'_>) {
        let mut entries = HashMap::new();
        let mut cold = Vec::new();
        for symbol in file.symbols().chain(file.dynamic_symbols()) {
            let (range, name) =
                (symbol.address()..symbol.address() + symbol.size(), symbol.name().unwrap());
            if symbol.is_undefined() || range.is_empty() || symbol.kind() == SymbolKind::Tls {
                continue;
            }
            self.symbols.push((range.clone(), name.into()));
            if let Some(parent) = name.strip_suffix(".cold") {
                cold.push((parent, range));
            } else if symbol.kind() == SymbolKind::Text {
                entries.insert(name, range.start);
                self.functions.entry(range.start).or_insert((name.into(), vec![range]));
            }
        }
        self.symbols.sort_by_key(|(range, _)| range.start);
        for (parent, range) in cold {
            if let Some(entry) = entries.get(parent) {
                self.functions.get_mut(entry).unwrap().1.push(range);
            }
        }
    }

    fn read_relocations(&mut self, file: &object::File<'_>) {
        for (slot, relocation) in file.dynamic_relocations().into_iter().flatten() {
            if let RelocationTarget::Symbol(index) = relocation.target() {
                let symbol = file.dynamic_symbol_table().unwrap().symbol_by_index(index).unwrap();
                self.imports.insert(slot, symbol.name().unwrap().into());
                self.relocated.insert(slot, (!symbol.is_undefined()).then(|| symbol.address()));
            } else if !relocation.has_implicit_addend() {
                self.relocated.insert(slot, Some(relocation.addend() as u64));
            }
        }
    }

    /// In a stripped file these are all that tells of most functions.
    fn read_unwind_entries(&mut self, file: &object::File<'_>) {
        let Some(section) = file.section_by_name(".eh_frame") else { return };
        let text = file.section_by_name(".text").unwrap();
        let text = text.address()..text.address() + text.size();
        let mut frames = EhFrame::new(section.data().unwrap(), LittleEndian);
        frames.set_address_size(if self.is_64 { 8 } else { 4 });
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let mut entries = frames.entries(&bases);
        while let Some(entry) = entries.next().unwrap() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let fde = partial.parse(EhFrame::cie_from_offset).unwrap();
            let start = fde.initial_address();
            if let Some(gimli::Pointer::Direct(table)) = fde.lsda() {
                self.exception_tables.insert(start, table);
            }
            // The entry of a signal trampoline starts one byte before its code.
            if self.symbol(start).is_none() && text.contains(&start) && !fde.is_signal_trampoline()
            {
                let ranges = Vec::from_iter(Some(start..fde.end_address()));
                self.functions.insert(start, (format!("sub_{start:x}"), ranges));
            }
        }
    }

    /// Reads a call-site table in the LEB128 form that gcc and clang write.
    fn call_sites(&self, start: u64, table: u64) -> gimli::Result<Vec<LandingPad>> {
        const OMITTED: u8 = 0xff;
        let mut reader = EndianSlice::new(self.bytes(table), LittleEndian);
        reader.skip(1)?;
        if reader.read_u8()? != OMITTED {
            reader.read_uleb128()?;
        }
        reader.skip(1)?;
        let length = reader.read_uleb128()?;
        reader.truncate(length as usize)?;
        let mut pads = Vec::new();
        while !reader.is_empty() {
            let [from, length, pad, _action] = [(); 4].map(|()| reader.read_uleb128());
            let (from, length, pad) = (start + from?, length?, pad?);
            pads.extend(
                (pad != 0).then(|| LandingPad { calls: from..from + length, pad: start + pad }),
            );
        }
        Ok(pads)
    }

    pub fn analyzer(&self, syntax: Syntax) -> Analyzer {
        let x86 = if self.is_64 { x86_64() } else { x86_32() };
        Analyzer::new(if self.is_arm { aarch64() } else { x86 }, syntax)
    }

    pub fn function(&self, name: &str) -> FunctionRanges<'_> {
        let found = self.functions.iter().find(|(_, (known, _))| known == name);
        let (&entry, (_, ranges)) = found.unwrap_or_else(|| panic!("no function {name}"));
        FunctionRanges { entry, ranges }
    }

    pub fn graph(&self, name: &str) -> Graph {
        self.analyzer(Syntax::Att).analyze(&self.function(name), self)
    }
}

impl Program for Elf {
    fn bytes(&self, address: u64) -> &[u8] {
        let mut tails = self.segments.iter().filter_map(|(start, bytes)| {
            bytes.get(address.checked_sub(*start)? as usize..).filter(|tail| !tail.is_empty())
        });
        tails.next().unwrap_or_default()
    }

    fn pointer(&self, address: u64) -> Option<u64> {
        match self.relocated.get(&address) {
            Some(&pointer) => pointer,
            None if self.is_64 => Some(u64::from_le_bytes(*self.bytes(address).first_chunk()?)),
            None => Some(u32::from_le_bytes(*self.bytes(address).first_chunk()?).into()),
        }
    }

    fn symbol(&self, address: u64) -> Option<Symbol> {
        let after = self.symbols.partition_point(|(range, _)| range.start <= address);
        let (range, name) = self.symbols[..after].last().filter(|(r, _)| r.contains(&address))?;
        Some(Symbol { name: name.as_str().into(), offset: address - range.start })
    }

    fn import(&self, address: u64) -> Option<Cow<'_, str>> {
        self.imports.get(&address).map(Cow::from)
    }

    fn global_offset_table(&self) -> Option<u64> {
        self.got
    }

    fn landing_pads(&self, entry: u64) -> Vec<LandingPad> {
        let ranges = self.functions.get(&entry).into_iter().flat_map(|(_, ranges)| ranges);
        let pads = ranges.filter_map(|range| {
            self.call_sites(range.start, *self.exception_tables.get(&range.start)?).ok()
        });
        pads.flatten().collect()
    }
}
