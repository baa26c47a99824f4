//! Reads the size and the members of types.

use std::ops::Range;

use foldhash::HashMap;

use crate::dwarf::entries::{Entry, EntryId};
use crate::dwarf::outline::is_class;
use crate::dwarf::sections::Slice;

/// Longer chains of typedefs, arrays or variants are cycles.
const MAX_DEPTH: u8 = 32;

/// The size of an array that ends a record and has no fixed length.
pub const OPEN_ENDED: u64 = 1 << 40;

/// A type's number in one [`TypeTable`](super::TypeTable).
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct TypeId(pub u32);

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Shape {
    Scalar,
    Pointer,
    Array(TypeId),
    /// A struct, a class, a union or an enum of Rust.
    Record,
}

pub struct Layout<'a> {
    entry: Entry<'a>,
    /// Its own, or else that of its typedef.
    pub name: Option<Slice>,
    /// 0 if it is only declared.
    pub size: u64,
    pub shape: Shape,
    /// Once they have been read.
    members: Option<Range<usize>>,
}

#[derive(Clone, Copy)]
pub struct Member {
    /// A base class and an anonymous union have none.
    pub name: Option<Slice>,
    pub offset: u64,
    pub size: u64,
    pub of: TypeId,
}

#[derive(Default)]
pub struct Layouts<'a> {
    types: Vec<Layout<'a>>,
    by_entry: HashMap<EntryId, Option<TypeId>>,
    pub members: Vec<Member>,
}

impl<'a> Layouts<'a> {
    pub fn get(&self, id: TypeId) -> &Layout<'a> {
        &self.types[id.0 as usize]
    }

    /// The type that an entry has, without its typedefs and qualifiers. `None` for `void`.
    pub fn type_of(&mut self, entry: &Entry<'a>) -> Option<TypeId> {
        self.follow(entry, 0)
    }

    fn follow(&mut self, from: &Entry<'a>, depth: u8) -> Option<TypeId> {
        if let Some(gimli::AttributeValue::UnitRef(offset)) = from.die.attr_value(gimli::DW_AT_type)
            && let Some(&known) = self.by_entry.get(&(from.unit.id(), offset))
        {
            return known;
        }
        let entry = from.follow(gimli::DW_AT_type).filter(|_| depth < MAX_DEPTH)?;
        let key = entry.id();
        let id = self.by_entry.get(&key).copied().unwrap_or_else(|| self.read(entry, depth + 1));
        self.by_entry.insert(key, id);
        id
    }

    fn read(&mut self, entry: Entry<'a>, depth: u8) -> Option<TypeId> {
        let (name, size) = (entry.string(gimli::DW_AT_name), entry.number(gimli::DW_AT_byte_size));
        let (shape, size) = match entry.tag() {
            gimli::DW_TAG_typedef
            | gimli::DW_TAG_const_type
            | gimli::DW_TAG_volatile_type
            | gimli::DW_TAG_restrict_type
            | gimli::DW_TAG_atomic_type => {
                let id = self.follow(&entry, depth)?;
                let own = &mut self.types[id.0 as usize].name;
                *own = own.or(name);
                return Some(id);
            }
            gimli::DW_TAG_pointer_type
            | gimli::DW_TAG_reference_type
            | gimli::DW_TAG_rvalue_reference_type => {
                (Shape::Pointer, Some(entry.unit.get().encoding().address_size.into()))
            }
            gimli::DW_TAG_array_type => {
                let element = self.follow(&entry, depth)?;
                let length = |it: &Entry<'_>| {
                    let last = it.number(gimli::DW_AT_upper_bound);
                    it.number(gimli::DW_AT_count).or(last.map(|it| it.wrapping_add(1))).unwrap_or(0)
                };
                let lengths = entry.children()?.iter().map(length).fold(1, u64::saturating_mul);
                (Shape::Array(element), Some(lengths.saturating_mul(self.get(element).size)))
            }
            tag if is_class(tag) => (Shape::Record, size),
            _ => (Shape::Scalar, size),
        };
        let size = size.unwrap_or(0).min(OPEN_ENDED);
        self.types.push(Layout { entry, name, size, shape, members: None });
        Some(TypeId(self.types.len() as u32 - 1))
    }

    /// What a pointer leads to.
    pub fn target(&mut self, pointer: TypeId) -> Option<TypeId> {
        self.type_of(&self.get(pointer).entry.clone())
    }

    /// The type that a generic record was first given.
    pub fn first_argument(&mut self, record: TypeId) -> Option<TypeId> {
        let children = self.get(record).entry.children()?;
        self.type_of(children.iter().find(|it| it.tag() == gimli::DW_TAG_template_type_parameter)?)
    }

    /// The indexes in `members` of a record's. Those of a union or an enum overlap.
    pub fn members_of(&mut self, record: TypeId) -> Range<usize> {
        if let Some(known) = &self.get(record).members {
            return known.clone();
        }
        let (first, entry) = (self.members.len(), self.get(record).entry.clone());
        self.add_members(&entry, 0);
        // `items[]`, `items[0]` and `items[1]` all stand for what was allocated after the record.
        if let Some(last) = self.members[first..].last_mut()
            && let Shape::Array(element) = self.types[last.of.0 as usize].shape
            && last.size <= self.types[element.0 as usize].size
            && entry.tag() != gimli::DW_TAG_union_type
        {
            last.size = OPEN_ENDED;
        }
        self.types[record.0 as usize].members.insert(first..self.members.len()).clone()
    }

    fn add_members(&mut self, parent: &Entry<'a>, depth: u8) {
        for child in parent.children().unwrap_or_default() {
            match child.tag() {
                gimli::DW_TAG_variant_part | gimli::DW_TAG_variant if depth < MAX_DEPTH => {
                    self.add_members(&child, depth + 1);
                }
                // This one is the discriminant, which may lie within a variant's pointer.
                gimli::DW_TAG_member if parent.tag() == gimli::DW_TAG_variant_part => {}
                gimli::DW_TAG_member | gimli::DW_TAG_inheritance => {
                    let member = self.member(&child);
                    self.members.extend(member);
                }
                _ => {}
            }
        }
    }

    /// `None` for a static member, and for a virtual base, whose place varies.
    fn member(&mut self, entry: &Entry<'a>) -> Option<Member> {
        let of = self.type_of(entry).filter(|_| !entry.has(gimli::DW_AT_declaration))?;
        let (offset, size) = match entry.number(gimli::DW_AT_data_bit_offset) {
            Some(bits) => {
                let length = entry.number(gimli::DW_AT_bit_size)?.min(128);
                (bits / 8, (bits % 8 + length).div_ceil(8))
            }
            None if entry.has(gimli::DW_AT_data_member_location) => {
                (entry.number(gimli::DW_AT_data_member_location)?, self.get(of).size)
            }
            None => (0, self.get(of).size),
        };
        Some(Member { name: entry.string(gimli::DW_AT_name), offset, size, of })
    }
}
