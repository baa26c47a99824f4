//! Finds the rule for an address of one object: in its tables, or else from its code.

use std::rc::Rc;

use perfpipe_binary::{GoFrame, Segment, UnwindTables};

use crate::arch::Arch;
use crate::calls::{LONGEST_CALL, Site, call_before};
use crate::rule::{AddressKind, CfaRule, CfiRule, FramePointerUse, UnwindRule};
use crate::sections::{Row, SectionReader};
use crate::{epilogue, go, prologue};

/// All that an unwinder knows of one address.
pub(crate) struct FrameRule {
    pub rule: Rc<UnwindRule>,
    pub frame_pointer: FramePointerUse,
    pub site: Site,
}

pub struct CfiTables {
    object: UnwindTables,
    arch: Option<Arch>,
    is_go: bool,
    sections: SectionReader,
}

impl CfiTables {
    pub fn new(object: UnwindTables) -> Self {
        let (arch, sections) = (Arch::of_machine(object.machine), SectionReader::new(&object));
        Self { is_go: object.is_go(), object, arch, sections }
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
                && self.go_frame(arch, address).is_none()
                && self.row(arch, address).is_none_or(|row| row.function == address)
    }

    /// The file offset at which the function around this one begins.
    pub fn function_start(&mut self, offset: u64) -> Option<u64> {
        let (arch, address) = (self.arch?, self.object.address(offset)?);
        let go = self.object.go.as_ref().and_then(|table| table.function_start(address));
        let start = go.or_else(|| Some(self.row(arch, address)?.function))?;
        offset.checked_sub(address.checked_sub(start)?)
    }

    /// How far the frame pointer is above the stack pointer, at least, in the function that begins at
    /// this file offset.
    pub fn frame_pointer_distance(&self, start: u64) -> Option<u64> {
        Some(prologue::frame_pointer_distance(
            self.arch?,
            self.object.code(self.object.address(start)?),
        ))
    }

    /// The file offset of the function that is called directly before this one.
    pub fn called_before(&self, offset: u64) -> Option<u64> {
        match self.call_before(self.arch?, self.object.address(offset)?)? {
            Site::DirectCall(distance) => offset.checked_add_signed(distance.into()),
            _ => None,
        }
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
            Some(FrameRule { rule: Rc::new(rule), frame_pointer, site: call.unwrap_or(site) })
        };
        let signal = || {
            found(
                (UnwindRule::Cfi(CfiRule::signal_return(arch)), FramePointerUse::Signal),
                Site::Unknown,
            )
        };
        if self.object.code(address).starts_with(arch.signal_return()) {
            return signal();
        } else if let Some(mut frame) = self.go_frame(arch, address) {
            // A preemption looks like a call, but the size may be that of one instruction earlier.
            // And `.debug_frame` does not tell which functions move to another stack.
            let is_certain =
                kind == AddressKind::Exact || call.is_some() && self.object.go.is_some();
            if frame == GoFrame::Sized(0) && !is_certain {
                frame = GoFrame::Switch { has_frame: false };
            }
            return found(go::rule(arch, frame), Site::Unknown);
        } else if let Some(Row { rule, frame_pointer, function, .. }) = self.row(arch, address) {
            let site = call.unwrap_or(match () {
                () if self.is_go || frame_pointer == FramePointerUse::Signal => Site::Unknown,
                () if function == next => Site::Entry,
                () => Site::Inside,
            });
            return Some(FrameRule { rule, frame_pointer, site });
        } else if arch.is_stub(self.object.code(address)) {
            let rule = UnwindRule::Cfi(CfiRule::just_return(arch));
            return found((rule, FramePointerUse::NoFrame), Site::Inside);
        }
        // The kernel leaves a thread after the trampoline's last instruction.
        let before = self.object.code(address.saturating_sub(arch.signal_return().len() as u64));
        if before.starts_with(arch.signal_return()) {
            return signal();
        }
        let inferred =
            infers.then(|| self.inferred_rule(offset + kind as u64, call.unwrap_or(Site::Entry)));
        inferred
            .flatten()
            .or_else(|| found((UnwindRule::FramePointer, FramePointerUse::Unknown), Site::Entry))
    }

    /// For the instruction at this offset.
    pub(crate) fn inferred_rule(&self, offset: u64, site: Site) -> Option<FrameRule> {
        let (arch, address) = (self.arch?, self.object.address(offset)?);
        let (rule, frame_pointer) = epilogue::infer(arch, address, &|it| self.object.code(it))?;
        Some(FrameRule { rule: Rc::new(UnwindRule::Inferred(rule)), frame_pointer, site })
    }

    fn go_frame(&mut self, arch: Arch, address: u64) -> Option<GoFrame> {
        match &self.object.go {
            Some(table) => table.frame(address),
            // Before Go 1.18 that table had another form. `.debug_frame` has the sizes too.
            None if self.is_go => {
                let row = self.sections.in_debug_frame(&self.object, arch, address)?;
                let UnwindRule::Cfi(CfiRule { cfa: CfaRule::Register(_, size), .. }) = *row.rule
                else {
                    return None;
                };
                let size = size.checked_sub_unsigned(arch.pushed_by_call())?;
                size.try_into().ok().map(GoFrame::Sized)
            }
            None => None,
        }
    }

    fn row(&mut self, arch: Arch, address: u64) -> Option<Row> {
        self.sections.row(&self.object, arch, address)
    }
}
