//! A frame as bpftrace and the tools of bcc print it.

use super::frames::{Frame, FrameTable, KERNEL_START};
use super::lines::hexadecimal;
use super::printed_stack::{split_offset, with_name};

/// How the names of the outermost functions of Linux's stacks start. Most layouts have no other
/// sign of the mode.
const KERNEL_ENTRIES: &str = "entry_SYSCALL entry_SYSENTER entry_INT80 return_from_SYSCALL \
    system_call_fastpath do_syscall_64 ret_from_fork secondary_startup_64 common_startup_64 \
    cpu_startup_entry asm_exc_ asm_sysvec_ asm_common_interrupt apic_timer_interrupt ret_from_intr \
    async_page_fault do_page_fault el0t_ el0_svc el0_sync el1h_ __primary_switched \
    __secondary_switched";

fn is_kernel_entry(name: &[u8]) -> bool {
    name == b"page_fault" || KERNEL_ENTRIES.split(' ').any(|it| name.starts_with(it.as_bytes()))
}

/// Without `0x`, a short word such as `add` is a name.
fn address(word: &[u8]) -> Option<u64> {
    match word.strip_prefix(b"0x") {
        Some(digits) => hexadecimal(digits),
        None => {
            hexadecimal(word).filter(|_| word.len() >= 6 && word.iter().any(u8::is_ascii_digit))
        }
    }
}

/// What Python 3 prints for bytes, `b'read'`, without its quotes.
pub(super) fn unquoted(text: &[u8]) -> &[u8] {
    text.strip_prefix(b"b'").and_then(|it| it.strip_suffix(b"'")).unwrap_or(text)
}

/// `[ADDRESS] NAME[+OFFSET] [(PATH)]`, or an address alone.
pub(super) fn frame(text: &[u8], frames: &mut FrameTable) -> Frame {
    let first = memchr::memchr(b' ', text).unwrap_or(text.len());
    let address = address(&text[..first]);
    let rest = if address.is_some() { text[first..].trim_ascii_start() } else { text };
    let path = memchr::memmem::rfind(rest, b" (")
        .filter(|&at| rest.ends_with(b")") && matches!(rest[at + 2], b'/' | b'['));
    let (rest, path) =
        path.map_or((rest, &b""[..]), |at| (&rest[..at], &rest[at + 2..rest.len() - 1]));
    let (name, sym_offset) = split_offset(unquoted(rest));
    let mut frame = Frame { sym_offset, address, ..frames.in_object(path, address.unwrap_or(0)) };
    if address.is_some_and(|it| it >= KERNEL_START) || path.is_empty() && is_kernel_entry(name) {
        frame.mode = frames.text(b"kernel");
    }
    with_name(frame, name, frames)
}
