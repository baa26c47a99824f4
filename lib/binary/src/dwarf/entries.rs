//! An entry, and the ways from it to others, which may be in other units.

use gimli::{AttributeValue, DwAt, DwTag, UnitOffset};

use super::sections::Slice;
use super::unit::Unit;
use super::units::Units;
use super::walk::Die;

/// An inlined copy refers to the function, and that to its declaration. Link-time optimisation adds
/// a few steps. More than this are a cycle.
const MAX_ORIGINS: usize = 16;

/// Tells an entry from all others of its object.
pub type EntryId = (usize, UnitOffset);

#[derive(Clone)]
pub struct Entry<'a> {
    units: &'a Units,
    pub unit: &'a Unit,
    pub die: Die,
}

impl<'a> Entry<'a> {
    pub fn new(units: &'a Units, unit: &'a Unit, offset: UnitOffset) -> Option<Self> {
        Some(Self { units, unit, die: unit.get().entry(offset).ok()? })
    }

    pub fn of(units: &'a Units, unit: &'a Unit, die: Die) -> Self {
        Self { units, unit, die }
    }

    /// Another entry of its unit.
    pub fn at(&self, offset: UnitOffset) -> Option<Self> {
        Self::new(self.units, self.unit, offset)
    }

    pub fn id(&self) -> EntryId {
        (self.unit.id(), self.die.offset())
    }

    pub fn tag(&self) -> DwTag {
        self.die.tag()
    }

    pub fn has(&self, name: DwAt) -> bool {
        self.die.has_attr(name)
    }

    pub fn number(&self, name: DwAt) -> Option<u64> {
        self.die.attr(name)?.udata_value()
    }

    pub fn string(&self, name: DwAt) -> Option<Slice> {
        self.unit.get().attr_string(self.die.attr_value(name)?).ok()
    }

    pub fn linkage_name(&self) -> Option<Slice> {
        self.string(gimli::DW_AT_linkage_name)
            .or_else(|| self.string(gimli::DW_AT_MIPS_linkage_name))
    }

    /// The linker's name for it if it has one, and otherwise the source's.
    pub fn name(self) -> Option<Slice> {
        self.origins().find_map(|it| it.linkage_name().or_else(|| it.string(gimli::DW_AT_name)))
    }

    /// The entry that an attribute refers to.
    pub fn follow(&self, name: DwAt) -> Option<Self> {
        let (dwarf, offset) = match self.die.attr_value(name)? {
            AttributeValue::UnitRef(offset) => return self.at(offset),
            AttributeValue::DebugInfoRef(offset) => (&*self.unit.dwarf, offset),
            AttributeValue::DebugInfoRefSup(offset) => (self.unit.dwarf.sup()?, offset),
            _ => return None,
        };
        let unit = self.units.holding(dwarf, offset)?;
        Self::new(self.units, unit, offset.to_unit_offset(&unit.get().header)?)
    }

    /// The entry that it is a copy or the definition of.
    pub fn origin(&self) -> Option<Self> {
        self.follow(gimli::DW_AT_abstract_origin)
            .or_else(|| self.follow(gimli::DW_AT_specification))
    }

    /// Itself, its origin, and so on to its declaration.
    pub fn origins(self) -> impl Iterator<Item = Self> {
        std::iter::successors(Some(self), Self::origin).take(MAX_ORIGINS)
    }

    /// The root entry of its unit.
    pub fn root(&self) -> Option<Self> {
        self.at(self.unit.get().header.root_offset())
    }

    /// The namespace, class or function that it is in.
    pub fn parent(&self) -> Option<Self> {
        self.at(self.unit.outline().ok()?.parent(self.die.offset())?)
    }

    pub fn children(&self) -> Option<Vec<Self>> {
        let unit = self.unit.get();
        let mut tree = unit.unit.entries_tree(Some(self.die.offset())).ok()?;
        let (mut nodes, mut children) = (tree.root().ok()?.children(), Vec::new());
        while let Some(node) = nodes.next().ok()? {
            children.push(Self { die: node.entry().clone(), ..*self });
        }
        Some(children)
    }
}
