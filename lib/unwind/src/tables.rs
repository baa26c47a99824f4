//! Reads the rule for an address out of an object's `.eh_frame` or `.debug_frame`.

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, Register, UnwindContext, UnwindExpression, UnwindSection,
};
use perfpipe_binary::{Segment, UnwindTables};

use crate::arch::{Arch, REGISTERS};
use crate::rule::{CfaRule, CfiRule, FramePointerUse, RegisterRule, UnwindRule};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The start address and section offset of each entry, in address order.
type Index = Vec<(u64, usize)>;

pub struct CfiTables {
    object: UnwindTables,
    arch: Option<Arch>,
    is_go: bool,
    bases: BaseAddresses,
    context: UnwindContext<usize>,
    /// Built on first use, for the sections that bring no index of their own.
    eh_index: Option<Index>,
    debug_index: Option<Index>,
}

impl CfiTables {
    pub fn new(object: UnwindTables) -> Self {
        let start = |range: &Option<std::ops::Range<u64>>| range.as_ref().map_or(0, |it| it.start);
        let bases = BaseAddresses::default()
            .set_eh_frame(object.eh_frame.as_ref().map_or(0, |it| it.address))
            .set_eh_frame_hdr(object.eh_frame_hdr.as_ref().map_or(0, |it| it.address))
            .set_text(start(&object.text))
            .set_got(start(&object.got));
        let (arch, context) = (Arch::of_machine(object.machine), UnwindContext::new());
        Self {
            is_go: object.is_go(),
            object,
            arch,
            bases,
            context,
            eh_index: None,
            debug_index: None,
        }
    }

    pub fn segments(&self) -> &[Segment] {
        self.object.segments()
    }

    /// Whether the signal trampoline starts at this file offset.
    pub fn is_signal_return(&self, offset: u64) -> bool {
        let pattern = self.arch.map(Arch::signal_return);
        let code = pattern.and_then(|it| self.object.code(self.object.address(offset)?, it.len()));
        code.is_some() && code == pattern
    }

    pub(crate) fn rule(&mut self, offset: u64) -> Option<(UnwindRule, FramePointerUse)> {
        let (arch, address) = (self.arch?, self.object.address(offset)?);
        if self.is_signal_return(offset) {
            return Some((UnwindRule::signal_return(arch), FramePointerUse::Unknown));
        }
        self.in_eh_frame(arch, address).or_else(|| self.in_debug_frame(arch, address)).or_else(
            || {
                let code = (6..=16).rev().find_map(|length| self.object.code(address, length))?;
                arch.is_stub(code)
                    .then(|| (UnwindRule::just_return(arch), FramePointerUse::NoFrame))
            },
        )
    }

    fn in_eh_frame(&mut self, arch: Arch, address: u64) -> Option<(UnwindRule, FramePointerUse)> {
        let mut section = EhFrame::new(&self.object.eh_frame.as_ref()?.data, LittleEndian);
        section.set_address_size(arch.word_size());
        set_vendor(arch, |vendor| section.set_vendor(vendor));
        let header = self.object.eh_frame_hdr.as_ref().and_then(|header| {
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

    fn in_debug_frame(
        &mut self,
        arch: Arch,
        address: u64,
    ) -> Option<(UnwindRule, FramePointerUse)> {
        let mut section = DebugFrame::new(&self.object.debug_frame.as_ref()?.data, LittleEndian);
        section.set_address_size(arch.word_size());
        set_vendor(arch, |vendor| section.set_vendor(vendor));
        let entry = search(&section, &self.bases, &mut self.debug_index, address)?;
        let (rule, frame_pointer_use) =
            translate(arch, &section, &self.bases, &mut self.context, &entry, address)?;
        // Go keeps frame pointers, but its tables count from the stack pointer and never say so.
        // Such a function has a frame as soon as it has more on the stack than its return address.
        let pushed = i64::from(arch.word_size());
        let framed = self.is_go
            && matches!(&rule, UnwindRule::Cfi(CfiRule { cfa: CfaRule::Register(_, size), .. }) if *size > pushed);
        let frame_pointer_use = match frame_pointer_use {
            _ if framed => FramePointerUse::OwnFrame,
            FramePointerUse::NoFrame if self.is_go => FramePointerUse::CallersFrame,
            other => other,
        };
        Some((rule, frame_pointer_use))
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
) -> Option<(UnwindRule, FramePointerUse)> {
    let row = entry.unwind_info_for_address(section, bases, context, address).ok()?;
    let special = arch.special_registers();
    let number =
        |register: Register| (usize::from(register.0) < REGISTERS).then_some(register.0 as u8);
    let code =
        |expression: &UnwindExpression<usize>| Some(expression.get(section).ok()?.0.slice().into());
    match row.register(Register(special.ra.into())) {
        Some(gimli::RegisterRule::Undefined) => {
            return Some((UnwindRule::Root, FramePointerUse::Unknown));
        }
        // Only where calls leave the return address in a register can it go without a rule.
        None if special.ra == special.pc => {
            return Some((UnwindRule::Root, FramePointerUse::Unknown));
        }
        _ => {}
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
    Some((UnwindRule::Cfi(rule), frame_pointer_use))
}

fn frame_pointer_use(arch: Arch, rule: &CfiRule) -> FramePointerUse {
    let special = arch.special_registers();
    let saved = |wanted| rule.saved.iter().find(|it| it.0 == wanted).map(|it| &it.1);
    match (&rule.cfa, saved(special.fp)) {
        _ if rule.signal => FramePointerUse::Unknown,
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
