use crate::*;
use std::path::PathBuf;
#[derive(Clone, Debug, Default)]
pub struct Search {
    pub debug_dirs: Vec<PathBuf>,
    pub symfs: Option<PathBuf>,
    pub kallsyms: Option<PathBuf>,
    pub vmlinux: Option<PathBuf>,
}
pub struct Finder;
impl Finder {
    pub fn new(_: Search) -> Self {
        Self
    }
    pub fn names(&self, _: &ObjectId, _: Detail) -> Result<Names, Miss> {
        Err(Miss::NotFound)
    }
    pub fn unwind_tables(&self, _: &ObjectId) -> Result<UnwindTables, Miss> {
        Err(Miss::NotFound)
    }
}
