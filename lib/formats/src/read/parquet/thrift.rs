//! Walks Thrift's compact form, in which Parquet describes itself, and keeps none of it.

use std::io::{self, BufRead, Read};

/// Parquet's own structures nest about eight deep.
const DEEPEST: usize = 32;

/// Gets the ids of the fields that lead to a value, and that value if it is an integer. The
/// end of a structure has none.
pub(super) type Visit<'a> = &'a mut dyn FnMut(&[i64], Option<i64>);

/// Reads one structure. `None` if it is truncated or damaged.
pub(super) fn walk(input: impl BufRead, visit: Visit) -> Option<()> {
    Walker { input, visit, path: Vec::new() }.value(kind::STRUCT, 0)
}

mod kind {
    pub const TRUE: u8 = 1;
    pub const FALSE: u8 = 2;
    pub const BYTE: u8 = 3;
    pub const I16: u8 = 4;
    pub const I64: u8 = 6;
    pub const DOUBLE: u8 = 7;
    pub const BINARY: u8 = 8;
    pub const LIST: u8 = 9;
    pub const SET: u8 = 10;
    pub const STRUCT: u8 = 12;
}

struct Walker<'a, R> {
    input: R,
    visit: Visit<'a>,
    path: Vec<i64>,
}

impl<R: BufRead> Walker<'_, R> {
    fn value(&mut self, kind: u8, depth: usize) -> Option<()> {
        match kind {
            _ if depth > DEEPEST => return None,
            kind::TRUE | kind::FALSE | kind::BYTE => self.skip(1)?,
            kind::I16..=kind::I64 => {
                let number = self.signed()?;
                (self.visit)(&self.path, Some(number));
            }
            kind::DOUBLE => self.skip(8)?,
            kind::BINARY => self.unsigned().and_then(|length| self.skip(length))?,
            kind::LIST | kind::SET => {
                let (short, kind) = self.nibbles()?;
                let length = if short == 15 { self.unsigned()? } else { short.into() };
                (0..length).try_for_each(|_| self.value(kind, depth + 1))?;
            }
            kind::STRUCT => self.fields(depth)?,
            _ => return None,
        }
        Some(())
    }

    fn fields(&mut self, depth: usize) -> Option<()> {
        let mut id = 0_i64;
        while let (delta, kind @ 1..) = self.nibbles()? {
            id = if delta == 0 { self.signed()? } else { id.checked_add(delta.into())? };
            // A field that is a bool has its value in its kind.
            if kind > kind::FALSE {
                self.path.push(id);
                self.value(kind, depth + 1)?;
                self.path.pop();
            }
        }
        (self.visit)(&self.path, None);
        Some(())
    }

    fn byte(&mut self) -> Option<u8> {
        self.input.by_ref().bytes().next()?.ok()
    }

    fn nibbles(&mut self) -> Option<(u8, u8)> {
        self.byte().map(|byte| (byte >> 4, byte & 15))
    }

    fn unsigned(&mut self) -> Option<u64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.byte()?;
            number |= u64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    fn signed(&mut self) -> Option<i64> {
        self.unsigned().map(|zigzag| (zigzag >> 1) as i64 ^ -((zigzag & 1) as i64))
    }

    fn skip(&mut self, length: u64) -> Option<()> {
        let skipped = io::copy(&mut self.input.by_ref().take(length), &mut io::sink()).ok()?;
        (skipped == length).then_some(())
    }
}
