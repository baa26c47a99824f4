//! Reads the lists of kernel symbols and of modules, once for all the objects that need them.

use std::fs;
use std::path::Path;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::kernel;
use crate::miss::Miss;
use crate::object_names::{ObjectSymbols, OffsetBase};
use crate::symbols::{KallsymsError, TableBuilder};

#[derive(Default)]
pub struct KernelLists {
    running: OnceLock<Result<Bytes, Miss>>,
    given: OnceLock<Result<Bytes, Miss>>,
    modules: OnceLock<Vec<kernel::Module>>,
}

impl KernelLists {
    pub fn running(&self) -> Result<Bytes, Miss> {
        let read = || match kernel::text_address() {
            Some(_) => read_list(Path::new(kernel::KALLSYMS)),
            None => Err(Miss::HiddenAddresses),
        };
        self.running.get_or_init(read).clone()
    }

    /// The list that `--kallsyms` names.
    pub fn given(&self, path: &Path) -> Result<Bytes, Miss> {
        self.given.get_or_init(|| read_list(path)).clone()
    }

    pub fn modules(&self) -> &[kernel::Module] {
        self.modules.get_or_init(kernel::modules)
    }
}

/// Not for paths from a profile, since it opens anything: the user may give a pipe or a file in
/// `/proc`.
fn read_list(path: &Path) -> Result<Bytes, Miss> {
    fs::read(path)
        .map(Bytes::from)
        .map_err(|error| Miss::Unreadable(format!("{}: {error}", path.display())))
}

/// Symbols at their distance from `_text` or from a load address, with no debug info.
pub fn list_symbols(
    add: impl FnOnce(&mut TableBuilder) -> Result<(), KallsymsError>,
) -> Result<ObjectSymbols, Miss> {
    let mut symbols = TableBuilder::default();
    add(&mut symbols).map_err(|error| match error {
        KallsymsError::Hidden => Miss::HiddenAddresses,
        KallsymsError::Absent => Miss::NotFound,
    })?;
    Ok(ObjectSymbols {
        base: OffsetBase::Symbols,
        symbols: symbols.finish(),
        is_stripped: false,
        dwarf: None,
    })
}
