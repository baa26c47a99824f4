//! The layout of types: which member lies at an offset, and where the pointer there leads.

mod layout;
mod paths;

use std::sync::Arc;

use foldhash::HashMap;
use gimli::UnitOffset;

pub use self::layout::TypeId;
use self::layout::{Layouts, Shape};
use self::paths::Path;
pub use self::paths::Pointee;
use super::entries::{Entry, EntryId};
use super::sections::Slice;
use super::shared::SharedDwarf;
use super::unit::Unit;

/// What lies where a pointer leads.
#[derive(Clone, Default)]
struct Contents {
    field: Option<Arc<str>>,
    target: Option<TypeId>,
}

/// One thread's reader of an object's types. It reads each when it is first needed.
#[derive(Default)]
pub struct TypeTable<'a> {
    pub(super) dwarf: Option<&'a SharedDwarf>,
    layouts: Layouts<'a>,
    /// The name and the type of each variable that inlined copies refer to.
    origins: HashMap<EntryId, Option<(Slice, Option<TypeId>)>>,
    /// The unit of the function at hand.
    pub(super) unit: Option<&'a Unit>,
    /// By unit and name. A name that two namespaces have is `None`.
    globals: HashMap<usize, HashMap<&'static [u8], Option<UnitOffset>>>,
    contents: HashMap<(Pointee, u8), Contents>,
}

impl<'a> TypeTable<'a> {
    pub(crate) fn new(dwarf: Option<&'a SharedDwarf>) -> Self {
        Self { dwarf, ..Self::default() }
    }

    /// The name and the type of a variable of the function at hand.
    pub(super) fn variable(&mut self, entry: Entry<'a>) -> Option<(Slice, Option<TypeId>)> {
        let describe = |layouts: &mut Layouts<'a>, entry: Entry<'a>| {
            let declared = entry.clone().origins().find(|it| it.has(gimli::DW_AT_type));
            Some((entry.name()?, declared.and_then(|it| layouts.type_of(&it))))
        };
        match entry.die.attr_value(gimli::DW_AT_abstract_origin) {
            Some(gimli::AttributeValue::UnitRef(origin)) => {
                let known = self.origins.entry((entry.unit.id(), origin));
                *known.or_insert_with(|| describe(&mut self.layouts, entry))
            }
            _ => describe(&mut self.layouts, entry),
        }
    }

    /// Whether the function at hand was built with types, which `-g1` leaves out.
    pub fn has_types(&self) -> bool {
        self.unit.is_some_and(|unit| unit.outline().is_ok_and(|it| it.has_types))
    }

    /// The type of the variable with this symbol, as the function at hand knows it.
    pub fn global(&mut self, symbol: &str) -> Option<TypeId> {
        let (units, unit) = (&self.dwarf?.units, self.unit?);
        let by_name = self.globals.entry(unit.id()).or_insert_with(|| {
            let mut by_name = HashMap::default();
            for &offset in unit.outline().iter().flat_map(|it| &it.globals) {
                let name =
                    Entry::new(units, unit, offset).and_then(|it| it.string(gimli::DW_AT_name));
                if let Some(name) = name {
                    by_name.entry(name.slice()).and_modify(|it| *it = None).or_insert(Some(offset));
                }
            }
            by_name
        });
        let offset = (*by_name.get(symbol.rsplit("::").next()?.as_bytes())?)?;
        self.layouts.type_of(&Entry::new(units, unit, offset)?)
    }

    /// In bytes.
    pub fn size(&self, id: TypeId) -> u64 {
        self.layouts.get(id).size
    }

    /// Whether it has members, or its elements have.
    pub fn is_aggregate(&self, id: TypeId) -> bool {
        matches!(self.layouts.get(id).shape, Shape::Record | Shape::Array(_))
    }

    /// `Type.member` for an access of this many bytes, if it is certain.
    pub fn field(&mut self, at: Pointee, size: u8) -> Option<Arc<str>> {
        self.contents(at, size).field.clone()
    }

    /// The type that the pointer there leads to.
    pub fn target(&mut self, at: Pointee) -> Option<TypeId> {
        let pointer_size = self.unit?.get().encoding().address_size;
        self.contents(at, pointer_size).target
    }

    fn contents(&mut self, at: Pointee, size: u8) -> &Contents {
        self.contents.entry((at, size)).or_insert_with(|| {
            let Some(path) = Path::find(&mut self.layouts, at, size.into()) else {
                return Contents::default();
            };
            let target = path.target(&mut self.layouts);
            Contents { field: path.field(&self.layouts, size.into()).map(Into::into), target }
        })
    }

    /// Whether `inner` describes a part of what `outer` does, as a base class or a member would.
    pub fn contains(&mut self, outer: Pointee, inner: Pointee) -> bool {
        let start = Pointee { offset: outer.offset.wrapping_sub(inner.offset), ..outer };
        Path::find(&mut self.layouts, start, 1).is_some_and(|it| it.starts(inner.object))
    }

    /// The members that lead to a piece of a variable, as `.length`. Empty for a piece of a number.
    pub(super) fn piece_name(&mut self, object: TypeId, offset: u64, size: u64) -> Option<String> {
        if !self.is_aggregate(object) {
            return Some(String::new());
        }
        let at = Pointee { object, offset: offset.try_into().ok()?, stride: 0 };
        let members = Path::find(&mut self.layouts, at, size)?.members(&self.layouts, 0, size);
        Some(members).filter(|it| !it.is_empty() || size >= self.size(object))
    }
}
