//! Copies code out of `/proc/kcore`, which shows the kernel's memory as an ELF core file.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use super::Store;
use crate::elf::Elf;

/// Holds the program headers of any machine.
const HEADERS: u64 = 256 << 10;

/// The file is as large as the address space and cannot be mapped, so only `range` is read.
pub fn read_core(core: &File, range: Range<u64>) -> io::Result<Store> {
    let mut headers = Vec::new();
    core.take(HEADERS).read_to_end(&mut headers)?;
    let elf = Elf::parse(headers.into())?;
    let offset = elf.offset_of(&range).ok_or_else(|| io::Error::other("it lacks the code"))?;
    let mut bytes = vec![0; (range.end - range.start) as usize];
    core.read_exact_at(&mut bytes, offset.0)?;
    Ok(Store::Memory { start: range.start, bytes: bytes.into(), elf_machine: elf.architecture.0 })
}
