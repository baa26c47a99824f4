//! Hardware breakpoints: `mem:ADDRESS[/LENGTH][:ACCESS]`.

use anyhow::{Context, Result, bail, ensure};
use perf_event_open::event::bp::{Breakpoint, Len, Type};

use super::syntax::number;
use super::{BREAKPOINT, Code};

const READ: u32 = 1;
const WRITE: u32 = 2;
const EXECUTE: u32 = 4;

/// Reads what follows `mem:`.
pub(super) fn code(text: &str) -> Result<Code> {
    let (place, letters) = text.split_once(':').unwrap_or((text, "rw"));
    let bp_type = match letters {
        "r" => READ,
        "w" => WRITE,
        "rw" | "wr" => READ | WRITE,
        "x" => EXECUTE,
        _ => bail!("a breakpoint's access is r, w, rw or x, not `{letters}`"),
    };
    let (address, length) = place.split_once('/').map_or((place, None), |it| (it.0, Some(it.1)));
    let address = number(address).with_context(|| {
        format!("`{address}` is no address; write a breakpoint as mem:0x404018/8:w")
    })?;
    let word = size_of::<usize>() as u64;
    let length = match length {
        Some(length) => number(length).filter(|length| (1..=8).contains(length)),
        None => Some(if bp_type == EXECUTE { word } else { 4 }),
    };
    let length = length.context("a breakpoint's length is from 1 to 8 bytes")?;
    ensure!(bp_type != EXECUTE || length == word, "a breakpoint on code has no length; drop it");
    Ok(Code { kind: BREAKPOINT, config: [0, address, length], bp_type })
}

impl Code {
    /// The same numbers in the only form in which the crate takes a `bp_type`.
    pub(crate) fn breakpoint(&self) -> Option<Breakpoint> {
        let lengths = [Len::_1, Len::_2, Len::_3, Len::_4, Len::_5, Len::_6, Len::_7, Len::_8];
        let length = lengths.into_iter().zip(1..).find(|it| it.1 == self.config[2])?.0;
        let ty = match self.bp_type {
            0 => return None,
            READ => Type::R(length),
            WRITE => Type::W(length),
            EXECUTE => Type::X,
            _ => Type::Rw(length),
        };
        Some(Breakpoint { ty, addr: self.config[1] })
    }
}
