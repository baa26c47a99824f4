//! Reads the row for an address out of an object's `.eh_frame` or `.debug_frame`.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, Register, UnwindContext, UnwindExpression, UnwindSection,
};
use perfpipe_binary::UnwindTables;

use crate::arch::{Arch, REGISTERS};
use crate::rule::{CfaRule, CfiRule, FramePointerUse, RegisterRule, UnwindRule};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The start address and section offset of each entry, in address order.
type Index = Vec<(u64, usize)>;

#[derive(Clone)]
pub(crate) struct Row {
    pub rule: Rc<UnwindRule>,
    pub frame_pointer: FramePointerUse,
    /// Where its function begins.
    pub function: u64,
    addresses: Range<u64>,
}

pub(crate) struct SectionReader {
    bases: BaseAddresses,
    context: UnwindContext<usize>,
    /// Built on first use, for the sections that bring no index of their own.
    eh_index: Option<Index>,
    debug_index: Option<Index>,
    /// Those read so far, by their first address. One row covers most of a function.
    rows: BTreeMap<u64, Row>,
}

impl SectionReader {
    pub fn new(object: &UnwindTables) -> Self {
        let start = |range: &Option<Range<u64>>| range.as_ref().map_or(0, |it| it.start);
        let bases = BaseAddresses::default()
            .set_eh_frame(object.eh_frame.as_ref().map_or(0, |it| it.address))
            .set_eh_frame_hdr(object.eh_frame_hdr.as_ref().map_or(0, |it| it.address))
            .set_text(start(&object.text))
            .set_got(start(&object.got));
        let (context, rows) = Default::default();
        Self { bases, context, eh_index: None, debug_index: None, rows }
    }

    pub fn row(&mut self, object: &UnwindTables, arch: Arch, address: u64) -> Option<Row> {
        let before = self.rows.range(..=address).next_back();
        if let Some((_, row)) = before.filter(|it| it.1.addresses.contains(&address)) {
            return Some(row.clone());
        }
        let row = self.in_eh_frame(object, arch, address);
        let row = row.or_else(|| self.in_debug_frame(object, arch, address))?;
        self.rows.insert(row.addresses.start, row.clone());
        Some(row)
    }

    fn in_eh_frame(&mut self, object: &UnwindTables, arch: Arch, address: u64) -> Option<Row> {
        let mut section = EhFrame::new(&object.eh_frame.as_ref()?.data, LittleEndian);
        section.set_address_size(arch.word_size());
        set_vendor(arch, |vendor| section.set_vendor(vendor));
        let header = object.eh_frame_hdr.as_ref().and_then(|header| {
            EhFrameHdr::new(&header.data, LittleEndian).parse(&self.bases, arch.word_size()).ok()
        });
        let entry = match header.as_ref().and_then(|header| header.table()) {
            Some(table) => {
                table.fde_for_address(&section, &self.bases, address, EhFrame::cie_from_offset).ok()
            }
            None => search(&section, &self.bases, &mut self.eh_index, address),
        };
        translate(arch, &section, &self.bases, &mut self.context, &entry?, address)
    }

    pub fn in_debug_frame(
        &mut self,
        object: &UnwindTables,
        arch: Arch,
        address: u64,
    ) -> Option<Row> {
        let mut section = DebugFrame::new(&object.debug_frame.as_ref()?.data, LittleEndian);
        section.set_address_size(arch.word_size());
        set_vendor(arch, |vendor| section.set_vendor(vendor));
        let entry = search(&section, &self.bases, &mut self.debug_index, address)?;
        translate(arch, &section, &self.bases, &mut self.context, &entry, address)
    }
}

/// aarch64 has an instruction of its own, for signed return addresses.
fn set_vendor(arch: Arch, set: impl FnOnce(gimli::Vendor)) {
    if arch == Arch::Aarch64 {
        set(gimli::Vendor::AArch64);
    }
}

fn search<'a, S: UnwindSection<Bytes<'a>>>(
    section: &S,
    bases: &BaseAddresses,
    index: &mut Option<Index>,
    address: u64,
) -> Option<FrameDescriptionEntry<Bytes<'a>>> {
    let index = index.get_or_insert_with(|| {
        let (mut index, mut entries) = (Index::new(), section.entries(bases));
        while let Ok(Some(entry)) = entries.next() {
            if let CieOrFde::Fde(entry) = entry
                && let Ok(entry) = entry.parse(S::cie_from_offset)
                && entry.len() > 0
            {
                index.push((entry.initial_address(), entry.offset()));
            }
        }
        index.sort_unstable();
        index
    });
    let &(_, offset) = index[..index.partition_point(|&(start, _)| start <= address)].last()?;
    let entry = section.fde_from_offset(bases, offset.into(), S::cie_from_offset).ok()?;
    entry.contains(address).then_some(entry)
}

fn translate<'a, S: UnwindSection<Bytes<'a>>>(
    arch: Arch,
    section: &S,
    bases: &BaseAddresses,
    context: &mut UnwindContext<usize>,
    entry: &FrameDescriptionEntry<Bytes<'a>>,
    address: u64,
) -> Option<Row> {
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let special = arch.special_registers();
    let number =
        |register: Register| (usize::from(register.0) < REGISTERS).then_some(register.0 as u8);
    let code =
        |expression: &UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice().into());
    let is_root = match row.register(Register(special.ra.into())) {
        Some(rule) => rule == gimli::RegisterRule::Undefined,
        // Only where calls leave the return address in a register can it go without a rule.
        None => special.ra == special.pc,
    };
    let (function, addresses) = (entry.initial_address(), row.start_address()..row.end_address());
    let found =
        |rule, frame_pointer| Some(Row { rule: Rc::new(rule), frame_pointer, function, addresses });
    if is_root {
        return found(UnwindRule::Root, FramePointerUse::Root);
    }
    let cfa = match row.cfa() {
        gimli::CfaRule::RegisterAndOffset { register, offset } => {
            CfaRule::Register(number(*register)?, *offset)
        }
        gimli::CfaRule::Expression(expression) => CfaRule::Expression(code(expression)?),
    };
    let saved = row.registers().filter_map(|(register, rule)| {
        let saved = match rule {
            gimli::RegisterRule::SameValue => return None,
            gimli::RegisterRule::Offset(offset) => Some(RegisterRule::Offset(*offset)),
            gimli::RegisterRule::ValOffset(offset) => Some(RegisterRule::ValOffset(*offset)),
            gimli::RegisterRule::Register(other) => number(*other).map(RegisterRule::Register),
            gimli::RegisterRule::Expression(expression) => {
                code(expression).map(RegisterRule::Expression)
            }
            gimli::RegisterRule::ValExpression(expression) => {
                code(expression).map(RegisterRule::ValExpression)
            }
            _ => None,
        };
        Some((number(*register)?, saved.unwrap_or(RegisterRule::Undefined)))
    });
    let rule = CfiRule { cfa, saved: saved.collect(), signal: entry.is_signal_trampoline() };
    let frame_pointer_use = frame_pointer_use(arch, &rule);
    found(UnwindRule::Cfi(rule), frame_pointer_use)
}

fn frame_pointer_use(arch: Arch, rule: &CfiRule) -> FramePointerUse {
    let special = arch.special_registers();
    let saved = |wanted| rule.saved.iter().find(|it| it.0 == wanted).map(|it| &it.1);
    match (&rule.cfa, saved(special.fp)) {
        _ if rule.signal => FramePointerUse::Signal,
        (CfaRule::Register(register, _), _) if *register == special.fp => FramePointerUse::OwnFrame,
        // A realigned stack: the frame pointer is set, and the frame address is found through it.
        (_, Some(RegisterRule::Expression(_))) => FramePointerUse::OwnFrame,
        // aarch64 code keeps counting from the stack pointer when it has a frame record.
        (_, Some(_)) if arch == Arch::Aarch64 && saved(special.ra).is_some() => {
            FramePointerUse::OwnFrame
        }
        _ => FramePointerUse::NoFrame,
    }
}
