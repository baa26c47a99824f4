//! What one pass over a unit's entries finds: the code of its functions, and how its scopes nest.

use std::ops::Range;
use std::sync::OnceLock;

use gimli::{UnitOffset, UnitRef};

use super::calls::InlinedCalls;
use super::sections::Slice;
use super::walk::Die;
use crate::intervals::{Intervals, Span};

/// A function that has code.
pub struct Subprogram {
    pub offset: UnitOffset,
    calls: OnceLock<gimli::Result<Box<InlinedCalls>>>,
}

impl Subprogram {
    pub fn calls(&self, unit: UnitRef<'_, Slice>) -> gimli::Result<&InlinedCalls> {
        let read = || InlinedCalls::read(unit, self.offset).map(Box::new);
        self.calls.get_or_init(read).as_deref().map_err(|error| *error)
    }
}

/// A namespace, a class or a function that has entries within it.
struct Scope {
    entries: Range<UnitOffset>,
    parent: Option<usize>,
}

#[derive(Default)]
pub struct Outline {
    subprograms: Vec<Subprogram>,
    by_address: Intervals<usize>,
    /// By offset. An entry does not say what its parent is.
    scopes: Vec<Scope>,
    /// The entries of the variables that are in no function.
    pub globals: Vec<UnitOffset>,
    /// Minimal debug info (`-g1`) has no types, and so no classes and no parameters.
    pub has_types: bool,
}

impl Outline {
    /// A range that starts before `code_start` is of discarded code.
    pub fn read(unit: UnitRef<'_, Slice>, code_start: u64) -> gimli::Result<Self> {
        let (mut outline, mut spans) = (Self::default(), Vec::new());
        let (mut entries, mut entry) = (unit.entries_raw(None)?, Die::null());
        // The depth and the index of each scope around the next entry, and whether it is a function.
        let mut open: Vec<(isize, usize, bool)> = Vec::new();
        while !entries.is_empty() {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            let Some(abbreviation) = entries.read_abbreviation()? else {
                if let Some((_, scope, _)) = open.pop_if(|(outer, ..)| *outer + 1 == depth) {
                    outline.scopes[scope].entries.end = offset;
                }
                continue;
            };
            let (tag, attributes) = (abbreviation.tag(), abbreviation.attributes());
            let is_function = tag == gimli::DW_TAG_subprogram;
            outline.has_types |= is_class(tag) || tag == gimli::DW_TAG_base_type;
            let is_in_scope = |&(outer, _, is_function): &(isize, usize, bool)| {
                outer + 1 == depth && !is_function
            };
            if tag == gimli::DW_TAG_variable && (depth == 1 || open.last().is_some_and(is_in_scope))
            {
                outline.globals.push(offset);
            }
            if abbreviation.has_children()
                && (is_function || is_class(tag) || tag == gimli::DW_TAG_namespace)
            {
                let parent = open.last().map(|&(_, scope, _)| scope);
                open.push((depth, outline.scopes.len(), is_function));
                outline.scopes.push(Scope { entries: offset..offset, parent });
            }
            let mut names = attributes.iter().map(|it| it.name());
            if is_function && names.any(|it| it == gimli::DW_AT_low_pc || it == gimli::DW_AT_ranges)
            {
                entries.read_attributes(attributes, &mut entry.attrs)?;
                let value = outline.subprograms.len();
                outline.subprograms.push(Subprogram { offset, calls: OnceLock::new() });
                for range in unit.die_ranges(&entry)? {
                    let gimli::Range { begin: start, end } = range?;
                    spans.extend((start >= code_start).then_some(Span { start, end, value }));
                }
            } else {
                entries.skip_attributes(attributes)?;
            }
        }
        Ok(Self { by_address: spans.into(), ..outline })
    }

    /// The functions that claim an address, each with the range that holds it.
    pub fn functions_at(&self, address: u64) -> impl Iterator<Item = (Range<u64>, &Subprogram)> {
        self.by_address.covering(address).map(|it| (it.start..it.end, &self.subprograms[it.value]))
    }

    fn scope_around(&self, entry: UnitOffset) -> Option<usize> {
        let last = self.scopes.partition_point(|it| it.entries.start < entry).checked_sub(1);
        std::iter::successors(last, |&scope| self.scopes[scope].parent)
            .find(|&scope| self.scopes[scope].entries.contains(&entry))
    }

    /// The namespace, class or function that an entry is in. Blocks do not count.
    pub fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        Some(self.scopes[self.scope_around(entry)?].entries.start)
    }

    /// The scopes that have the same [parent](Self::parent) as an entry.
    pub fn scopes_beside(&self, entry: UnitOffset) -> impl Iterator<Item = UnitOffset> {
        let parent = self.scope_around(entry);
        let later = self.scopes[parent.map_or(0, |it| it + 1)..].iter();
        let within = later.take_while(move |it| it.parent >= parent);
        within.filter(move |it| it.parent == parent).map(|it| it.entries.start)
    }
}

pub fn is_class(tag: gimli::DwTag) -> bool {
    matches!(
        tag,
        gimli::DW_TAG_structure_type | gimli::DW_TAG_class_type | gimli::DW_TAG_union_type
    )
}
