//! Where the bytes of an object's code are.

use std::fs::File;
use std::io::{self, Read};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytes::Bytes;

use super::linked_file::LinkedFile;
use crate::elf::Elf;
use crate::jit_object::JitObject;

/// Enough bytes for the program headers of `/proc/kcore` on any machine.
const KCORE_HEADERS: u64 = 256 << 10;

pub enum CodeSource {
    File(Box<LinkedFile>),
    /// A copy of the running kernel's memory. Symbols and offsets count from its start.
    Memory {
        start: u64,
        bytes: Bytes,
        elf_machine: u16,
    },
    Jit(Box<dyn JitObject>),
}

impl CodeSource {
    /// For a kernel, `text` is the address that its offsets count from.
    pub fn file(elf: Elf, text: Option<u64>) -> Self {
        Self::File(Box::new(LinkedFile::new(elf, text)))
    }

    /// Copies a range out of `/proc/kcore`, which shows the kernel's memory as an ELF core file.
    /// That file is as large as the address space, and cannot be mapped.
    pub fn kcore(core: &File, range: Range<u64>) -> io::Result<Self> {
        let mut headers = Vec::new();
        core.take(KCORE_HEADERS).read_to_end(&mut headers)?;
        let elf = Elf::parse(headers.into())?;
        let offset = elf.offset_of(&range).ok_or_else(|| io::Error::other("it lacks the code"))?;
        let mut bytes = vec![0; (range.end - range.start) as usize];
        core.read_exact_at(&mut bytes, offset.0)?;
        Ok(Self::Memory {
            start: range.start,
            bytes: bytes.into(),
            elf_machine: elf.architecture.0,
        })
    }

    pub fn linked(&self) -> Option<&LinkedFile> {
        match self {
            Self::File(file) => Some(file),
            _ => None,
        }
    }
}
