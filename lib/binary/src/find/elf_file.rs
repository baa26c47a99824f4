//! An ELF file that was found.

use std::io;
use std::path::{Path, PathBuf};

use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::mapping::Mapper;

/// An ELF file, and where it was.
#[derive(Clone)]
pub struct ElfFile {
    pub elf: Elf,
    pub path: PathBuf,
}

impl ElfFile {
    pub fn open(mapper: &Mapper, path: &Path) -> io::Result<Self> {
        Ok(Self { elf: Elf::open(mapper, path)?, path: path.to_owned() })
    }

    pub fn open_build(mapper: &Mapper, path: &Path, build_id: BuildId) -> Option<Self> {
        Self::open(mapper, path).ok().filter(|file| build_id.matches(file.elf.build_id.as_deref()))
    }
}
