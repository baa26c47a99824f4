//! An ELF file that was found.

use std::io;
use std::path::{Path, PathBuf};

use crate::build_id::BuildId;
use crate::elf::Elf;

/// An ELF file, and where it was.
#[derive(Clone)]
pub struct ElfFile {
    pub elf: Elf,
    pub path: PathBuf,
}

impl ElfFile {
    pub fn open(path: &Path) -> io::Result<Self> {
        Ok(Self { elf: Elf::open(path)?, path: path.to_owned() })
    }

    pub fn open_build(path: &Path, build_id: BuildId) -> Option<Self> {
        Self::open(path).ok().filter(|file| build_id.matches(file.elf.build_id.as_deref()))
    }
}
