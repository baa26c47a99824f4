//! Split DWARF: units that were left in `.dwo` files, or gathered in a `.dwp` package.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use gimli::{Dwarf, DwarfPackage, UnitRef};

use super::files::SplitSearch;
use super::sections::{Sections, Slice};
use crate::elf::Elf;
use crate::files;

pub struct SplitFiles {
    search: SplitSearch,
    packages: Option<Vec<DwarfPackage<Slice>>>,
}

impl SplitFiles {
    pub fn new(search: SplitSearch) -> Self {
        Self { search, packages: None }
    }

    /// Each unit carries a hash of its content, so a file from another build never matches.
    pub fn load(
        &mut self,
        skeleton: UnitRef<'_, Slice>,
        sections: &mut Sections,
    ) -> Option<Dwarf<Slice>> {
        let id = skeleton.dwo_id?;
        let packages = self.packages.get_or_insert_with(|| {
            self.search
                .packages
                .iter()
                .filter_map(|path| {
                    sections.load_package(&Elf::open(&self.search.mapper, path).ok()?).ok()
                })
                .collect()
        });
        if let Some(unit) =
            packages.iter().find_map(|package| package.find_cu(id, skeleton.dwarf).ok()?)
        {
            return Some(unit);
        }
        let as_path = |slice: Slice| Path::new(OsStr::from_bytes(slice.slice()));
        let name = as_path(skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?);
        let recorded = skeleton.comp_dir.map_or(Path::new(""), as_path).join(name);
        let found = self.candidates(&recorded, name).iter().find_map(|path| {
            let mut dwarf = sections.load_dwo(&Elf::open(&self.search.mapper, path).ok()?);
            dwarf.make_dwo(skeleton.dwarf);
            let unit = dwarf.unit(dwarf.units().next().ok()??).ok()?;
            (unit.dwo_id == Some(id)).then_some(dwarf)
        });
        if found.is_none() {
            self.search.warning.call_once(|| {
                log::warn!(
                    "{}: not found or from another build; inlined functions will be missing",
                    recorded.display()
                );
            });
        }
        found
    }

    fn candidates(&self, recorded: &Path, name: &Path) -> Vec<PathBuf> {
        let mut paths =
            Vec::from_iter(self.search.symfs.iter().map(|root| files::under(root, recorded)));
        paths.push(recorded.to_owned());
        for folder in &self.search.folders {
            paths.push(files::under(folder, name));
            paths.extend(name.file_name().map(|name| folder.join(name)));
        }
        paths
    }
}
