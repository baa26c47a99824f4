//! The files that hold DWARF.

use std::path::PathBuf;
use std::sync::{Arc, Once};

use crate::elf::Elf;
use crate::mapping::Mapper;

/// The files that hold one object's DWARF.
#[derive(Clone)]
pub struct DwarfFiles {
    /// For messages.
    pub name: String,
    pub main: Elf,
    /// The file that dwz made of what several objects have in common.
    pub supplement: Option<Elf>,
    pub split: SplitSearch,
}

/// Where to look for split DWARF, which is only opened for the units that are sampled.
#[derive(Clone)]
pub struct SplitSearch {
    pub packages: Vec<PathBuf>,
    /// Folders that may hold `.dwo` files which have left the place where they were compiled.
    pub folders: Vec<PathBuf>,
    pub symfs: Option<PathBuf>,
    pub mapper: Mapper,
    pub warning: Arc<Once>,
}
