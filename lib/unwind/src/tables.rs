//! Reads the rule for an address out of an object's `.eh_frame`, `.debug_frame` or Go table.

use gimli::{
    BaseAddresses, CieOrFde, DebugFrame, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry,
    LittleEndian, Register, UnwindContext, UnwindExpression, UnwindSection,
};
use perfpipe_binary::{GoFrame, Segment, UnwindTables};

use crate::arch::{Arch, REGISTERS};
use crate::calls::{LONGEST_CALL, Site, call_before};
use crate::rule::{AddressKind, CfaRule, CfiRule, FramePointerUse, RegisterRule, UnwindRule};
use crate::{epilogue, go};

type Bytes<'a> = EndianSlice<'a, LittleEndian>;

/// The start address and section offset of each entry, in address order.
type Index = Vec<(u64, usize)>;

/// All that an unwinder knows of one address.
pub(crate) struct FrameRule {
    pub rule: UnwindRule,
    pub frame_pointer: FramePointerUse,
    pub site: Site,
}

/// A rule from a table, and the address at which its function begins.
type Row = (UnwindRule, FramePointerUse, u64);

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

    /// Whether a return address at this file offset was put on the stack by other means than a
    /// call, as that of a signal handler or of a fiber's first function is.
    pub fn is_planted(&mut self, offset: u64) -> bool {
        let Some((arch, address)) = self.arch.zip(self.object.address(offset)) else {
            return false;
        };
        self.object.code(address).starts_with(arch.signal_return())
            || self.call_before(arch, address).is_none()
                && self.go_rule(arch, address).is_none()
                && self.row(arch, address).is_none_or(|(.., start)| start == address)
    }

    fn call_before(&self, arch: Arch, address: u64) -> Option<Site> {
        let code = self.object.code(address.checked_sub(LONGEST_CALL as u64)?).first_chunk()?;
        let is_code =
            |it: i32| !self.object.code(address.wrapping_add_signed(it.into())).is_empty();
        call_before(arch, code, is_code)
    }

    /// For a return address, `offset` is that of the byte before it. With `infers`, code that no
    /// table covers is read.
    pub(crate) fn rule(
        &mut self,
        offset: u64,
        kind: AddressKind,
        infers: bool,
    ) -> Option<FrameRule> {
        let (arch, address) = (self.arch?, self.object.address(offset)?);
        let next = address.wrapping_add(kind as u64);
        let call = (kind == AddressKind::Return).then(|| self.call_before(arch, next)).flatten();
        let found = |(rule, frame_pointer), site| {
            Some(FrameRule { rule, frame_pointer, site: call.unwrap_or(site) })
        };
        if self.object.code(address).starts_with(arch.signal_return()) {
            let rule = UnwindRule::Cfi(CfiRule::signal_return(arch));
            return found((rule, FramePointerUse::Signal), Site::Unknown);
        } else if let Some(rule) = self.go_rule(arch, address) {
            return found(rule, Site::Unknown);
        } else if let Some((rule, usage, start)) = self.row(arch, address) {
            let site = match () {
                () if self.is_go || usage == FramePointerUse::Signal => Site::Unknown,
                () if start == next => Site::Entry,
                () => Site::Inside,
            };
            return found((rule, usage), site);
        } else if arch.is_stub(self.object.code(address)) {
            let rule = UnwindRule::Cfi(CfiRule::just_return(arch));
            return found((rule, FramePointerUse::NoFrame), Site::Inside);
        }
        let inferred = infers.then(|| epilogue::infer(arch, next, &|it| self.object.code(it)));
        match inferred.flatten() {
            Some((rule, usage)) => found((UnwindRule::Inferred(rule), usage), Site::Entry),
            None => found((UnwindRule::FramePointer, FramePointerUse::Unknown), Site::Entry),
        }
    }

    fn go_rule(&self, arch: Arch, address: u64) -> Option<(UnwindRule, FramePointerUse)> {
        Some(go::rule(arch, self.object.go.as_ref()?.frame(address)?))
    }

    fn row(&mut self, arch: Arch, address: u64) -> Option<Row> {
        self.in_eh_frame(arch, address).or_else(|| self.in_debug_frame(arch, address))
    }

    fn in_eh_frame(&mut self, arch: Arch, address: u64) -> Option<Row> {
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

    fn in_debug_frame(&mut self, arch: Arch, address: u64) -> Option<Row> {
        let mut section = DebugFrame::new(&self.object.debug_frame.as_ref()?.data, LittleEndian);
        section.set_address_size(arch.word_size());
        set_vendor(arch, |vendor| section.set_vendor(vendor));
        let entry = search(&section, &self.bases, &mut self.debug_index, address)?;
        let (rule, usage, start) =
            translate(arch, &section, &self.bases, &mut self.context, &entry, address)?;
        // Go before 1.18 has another table, so only this one tells the sizes of its frames.
        let is_old_go = self.is_go && self.object.go.is_none();
        let pushed = arch.pushed_by_call() as i64;
        let (rule, usage) = match rule {
            UnwindRule::Cfi(CfiRule { cfa: CfaRule::Register(_, size), .. }) if is_old_go => {
                go::rule(arch, GoFrame::Sized(size.checked_sub(pushed)?.try_into().ok()?))
            }
            rule => (rule, usage),
        };
        Some((rule, usage, start))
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
    if is_root {
        return Some((UnwindRule::Root, FramePointerUse::Root, entry.initial_address()));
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
    Some((UnwindRule::Cfi(rule), frame_pointer_use, entry.initial_address()))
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
