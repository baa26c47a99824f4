//! The code objects of one process that samples have been in.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::rc::Rc;

use foldhash::HashMap;
use perfpipe_table::Language;

use super::layout::Layout;
use super::lines::Lines;
use super::objects::Objects;
use super::raw::{RawFrame, fingerprint};
use crate::frame::{Function, SourceFrame};
use crate::memory::Memory;

const MAX_BYTECODE: u64 = 64 << 20;
const MAX_LINE_TABLE: u64 = 4 << 20;
const MAX_COPIES: u64 = 4096;

/// A program can compile new code forever, so code that has not been sampled for this many
/// nanoseconds is forgotten.
const MAX_IDLE: u64 = 10_000_000_000;

pub struct Code {
    pub function: Rc<Function>,
    address: u64,
    fingerprint: u64,
    /// Where its bytecode begins, and how many bytes that has.
    pub start: u64,
    size: u64,
    first_line: Option<u32>,
    lines: Lines,
    last_used: Cell<u64>,
}

impl Code {
    /// `offset` is that of an instruction, unless the function has yet to begin.
    pub fn line(&self, offset: Option<u32>) -> Option<u32> {
        offset.and_then(|offset| self.lines.at(offset)).or(self.first_line)
    }

    pub fn frame(&self, offset: Option<u32>) -> SourceFrame {
        SourceFrame::new(Rc::clone(&self.function), self.line(offset))
    }

    /// Whether it is the code with which the interpreter itself checks the result of an `__init__`.
    pub fn is_trampoline(&self) -> bool {
        self.function.file.as_deref() == Some("__init__")
    }

    pub fn is_idle(&self, now: u64) -> bool {
        now.saturating_sub(self.last_used.get()) > MAX_IDLE
    }

    /// Whether the process still has it.
    pub fn exists(&self, memory: &Memory, layout: &Layout) -> bool {
        let words = memory.bytes(self.address + layout.identity(), 32);
        words.is_some_and(|it| fingerprint(&it.0) == self.fingerprint)
    }

    fn read(mut objects: Objects, frame: &RawFrame) -> Option<Self> {
        let (address, layout) = (frame.code, objects.layout);
        let size = [layout.line_table, layout.name, layout.file, layout.first_line];
        let head = objects.head(address, "code", size.into_iter().fold(0, u64::max) + 8)?;
        let (start, size) = match layout.minor {
            ..11 => objects.bytes(head.word(layout.bytecode)?)?,
            _ => (address + layout.bytecode, head.word(layout.object_size)?.checked_mul(2)?),
        };
        let function = Function {
            language: Some(Language::Python),
            name: Some(objects.text(head.word(layout.name)?)?),
            file: objects.text(head.word(layout.file)?),
            is_generated: false,
        };
        let first_line = head.number(layout.first_line, 4)? as i32;
        let table = objects.bytes(head.word(layout.line_table)?);
        let table =
            table.and_then(|(at, length)| objects.memory.bytes(at, length.min(MAX_LINE_TABLE)));
        let code = Self {
            function: Rc::new(function),
            address,
            fingerprint: frame.fingerprint,
            start,
            size: Some(size).filter(|&it| it <= MAX_BYTECODE)?,
            first_line: u32::try_from(first_line).ok().filter(|&it| it > 0 && table.is_some()),
            lines: Lines::new(layout.minor, first_line, table.as_ref().map_or(&[], |it| &it.0)),
            last_used: Cell::new(0),
        };
        // Last of all, so that nothing above can be from another object at the same address.
        code.exists(objects.memory, layout).then_some(code)
    }
}

#[cfg(test)]
impl Code {
    pub fn starting_at(start: u64) -> Rc<Self> {
        let function = Function { language: None, name: None, file: None, is_generated: false };
        Rc::new(Self {
            function: Rc::new(function),
            address: start,
            fingerprint: 0,
            start,
            size: 16,
            first_line: None,
            lines: Lines::new(14, 1, &[]),
            last_used: Cell::new(0),
        })
    }
}

#[derive(Clone, Default)]
pub struct Codes {
    /// By address and fingerprint. `None` if that is no code, or has gone.
    by_identity: HashMap<(u64, u64), Option<Rc<Code>>>,
    /// By the start of its bytecode, or of a thread's copy of that.
    by_bytecode: BTreeMap<u64, Rc<Code>>,
    types: Vec<(u64, &'static str)>,
    swept_at: u64,
}

impl Codes {
    /// The code that a frame runs.
    pub fn of(
        &mut self,
        memory: &Memory,
        layout: &Layout,
        frame: &RawFrame,
        now: u64,
    ) -> Option<Rc<Code>> {
        let Self { by_identity, by_bytecode, types, .. } = self;
        let code = by_identity.entry((frame.code, frame.fingerprint)).or_insert_with(|| {
            let code = Rc::new(Code::read(Objects { memory, layout, types }, frame)?);
            index(by_bytecode, code.start, &code);
            Some(code)
        });
        code.clone().inspect(|code| code.last_used.set(now))
    }

    /// The offset of a frame's instruction in its code: `Some(None)` if it has yet to begin, and
    /// `None` if the two do not belong together.
    pub fn offset(
        &mut self,
        memory: &Memory,
        layout: &Layout,
        frame: &RawFrame,
        code: &Rc<Code>,
    ) -> Option<Option<u32>> {
        let offset = match layout.minor {
            9 => i64::from(frame.instruction as i32),
            10 => 2 * i64::from(frame.instruction as i32),
            _ => frame.instruction.wrapping_sub(code.start) as i64,
        };
        if (-2..code.size as i64).contains(&offset) {
            return Some(u32::try_from(offset).ok());
        }
        let copies = layout.bytecode_copies?;
        let in_copy = |all: &Self| {
            all.at(frame.instruction).filter(|it| Rc::ptr_eq(it.0, code)).map(|it| Some(it.1))
        };
        in_copy(self).or_else(|| {
            // The array is its length, and then a pointer for each thread.
            let array = memory.u64(code.address, copies)?;
            let starts =
                memory.bytes(array.checked_add(8)?, 8 * memory.u64(array, 0)?.min(MAX_COPIES))?;
            let mut starts = starts.0.as_chunks().0.iter().map(|it| u64::from_ne_bytes(*it));
            let start = starts.find(|it| frame.instruction.wrapping_sub(*it) < code.size)?;
            index(&mut self.by_bytecode, start, code);
            in_copy(self)
        })
    }

    /// The code whose bytecode has this address, and the offset there.
    pub fn at(&self, address: u64) -> Option<(&Rc<Code>, u32)> {
        let (start, code) = self.by_bytecode.range(..=address).next_back()?;
        (address - start < code.size).then(|| (code, (address - start) as u32))
    }

    /// Forgets idle code now and then, and tells whether it has.
    pub fn sweep(&mut self, now: u64) -> bool {
        let is_due = now.saturating_sub(self.swept_at) > MAX_IDLE;
        if is_due {
            self.swept_at = now;
            self.by_identity.retain(|_, code| code.as_ref().is_some_and(|it| !it.is_idle(now)));
            self.by_bytecode.retain(|_, code| !code.is_idle(now));
        }
        is_due
    }
}

/// Adds bytecode in place of whatever began within it.
fn index(by_bytecode: &mut BTreeMap<u64, Rc<Code>>, start: u64, code: &Rc<Code>) {
    by_bytecode.extract_if(start..start.saturating_add(code.size), |_, _| true).for_each(drop);
    by_bytecode.insert(start, Rc::clone(code));
}
