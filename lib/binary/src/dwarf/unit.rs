//! One unit, whose parts are parsed when they are first needed.

use std::sync::{Arc, OnceLock};

use gimli::{Dwarf, UnitHeader, UnitRef};

use super::lines::LineTable;
use super::outline::Outline;
use super::sections::Slice;

/// Threads share it, so that each part is parsed once.
pub struct Unit {
    pub dwarf: Arc<Dwarf<Slice>>,
    root: gimli::Unit<Slice>,
    code_start: u64,
    lines: OnceLock<gimli::Result<LineTable>>,
    outline: OnceLock<gimli::Result<Outline>>,
    split: OnceLock<Option<Box<Unit>>>,
}

impl Unit {
    pub fn new(
        dwarf: Arc<Dwarf<Slice>>,
        header: UnitHeader<Slice>,
        code_start: u64,
    ) -> gimli::Result<Self> {
        let (lines, outline, split) = Default::default();
        Ok(Self { root: dwarf.unit(header)?, dwarf, code_start, lines, outline, split })
    }

    pub fn get(&self) -> UnitRef<'_, Slice> {
        self.root.unit_ref(&self.dwarf)
    }

    /// Tells it from the other units of its object.
    pub fn id(&self) -> usize {
        std::ptr::from_ref(self).addr()
    }

    pub fn lines(&self) -> gimli::Result<&LineTable> {
        let read = || LineTable::read(self.get(), self.code_start);
        self.lines.get_or_init(read).as_ref().map_err(|error| *error)
    }

    pub fn outline(&self) -> gimli::Result<&Outline> {
        let read = || Outline::read(self.get(), self.code_start);
        self.outline.get_or_init(read).as_ref().map_err(|error| *error)
    }

    /// Whether nobody has asked for [its entries](Self::with_entries) yet.
    pub fn is_new(&self) -> bool {
        self.split.get().is_none()
    }

    /// The unit that has the entries: its split unit if `load` finds one, or else itself.
    pub fn with_entries(&self, load: impl FnOnce() -> Option<Dwarf<Slice>>) -> &Self {
        let open = || {
            let dwarf = self.root.dwo_id.and_then(|_| load())?;
            let header = dwarf.units().next().ok()??;
            let mut split = Self::new(Arc::new(dwarf), header, self.code_start).ok()?;
            split.root.copy_relocated_attributes(&self.root);
            Some(Box::new(split))
        };
        self.split.get_or_init(open).as_deref().unwrap_or(self)
    }
}
