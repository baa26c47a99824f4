//! Hardware breakpoints: `mem:ADDRESS[/LENGTH][:ACCESS]`.

use anyhow::{Context, Result, bail, ensure};
use perfpipe_perf::generic::BREAKPOINT;

use super::code::{BREAK_ON_EXECUTE, BREAK_ON_READ, BREAK_ON_WRITE, EventCode};
use super::syntax::number;

/// Reads what follows `mem:`.
pub(crate) fn parse_breakpoint(text: &str) -> Result<EventCode> {
    let (location, letters) = text.split_once(':').unwrap_or((text, "rw"));
    let bp_type = match letters {
        "r" => BREAK_ON_READ,
        "w" => BREAK_ON_WRITE,
        "rw" | "wr" => BREAK_ON_READ | BREAK_ON_WRITE,
        "x" => BREAK_ON_EXECUTE,
        _ => bail!("a breakpoint's access is r, w, rw or x, not `{letters}`"),
    };
    let (address, length) =
        location.split_once('/').map_or((location, None), |it| (it.0, Some(it.1)));
    let address = number(address).with_context(|| {
        format!("`{address}` is no address; write a breakpoint as mem:0x404018/8:w")
    })?;
    let word = size_of::<usize>() as u64;
    let length = match length {
        Some(length) => number(length).filter(|length| (1..=8).contains(length)),
        None => Some(if bp_type == BREAK_ON_EXECUTE { word } else { 4 }),
    };
    let length = length.context("a breakpoint's length is from 1 to 8 bytes")?;
    ensure!(
        bp_type != BREAK_ON_EXECUTE || length == word,
        "a breakpoint on code has no length; drop it"
    );
    Ok(EventCode { kind: BREAKPOINT, config: [0, address, length], bp_type })
}
