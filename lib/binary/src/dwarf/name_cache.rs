//! Formats and allocates the name of each function and file once.

use std::os::unix::ffi::OsStrExt;
use std::sync::Arc;

use foldhash::HashMap;
use gimli::UnitOffset;

use super::cpp_names::CppNames;
use super::entries::{Entry, EntryId};
use super::lines::file_path;
use super::unit::Unit;
use super::units::Units;
use crate::demangle::NameStyle;
use crate::location::SourceFrame;
use crate::path_text::escape_path;

/// A [`SourceFrame`] whose names are ids in a [`NameCache`], and whose line is 0 if unknown.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct FrameIds {
    pub function: Option<u32>,
    pub file: Option<u32>,
    pub line: u32,
}

pub struct NameCache {
    style: NameStyle,
    names: Vec<Arc<str>>,
    /// Has both the entries that were asked for and their origins, which many of them share.
    functions: HashMap<EntryId, Option<u32>>,
    /// By the address and length of the raw name, which units share. That saves hashing its text.
    raw_names: HashMap<(usize, usize), u32>,
    /// By unit and index.
    files: HashMap<(usize, u32), Option<u32>>,
    cpp: CppNames,
}

impl NameCache {
    pub fn new(style: NameStyle) -> Self {
        let (names, functions, raw_names, files, cpp) = Default::default();
        Self { style, names, functions, raw_names, files, cpp }
    }

    /// The name of a function, or of the one that an inlined call calls.
    pub fn function(&mut self, units: &Units, unit: &Unit, offset: UnitOffset) -> Option<u32> {
        if let Some(&id) = self.functions.get(&(unit.id(), offset)) {
            return id;
        }
        let entry = Entry::new(units, unit, offset)?;
        let origin = entry.follow(gimli::DW_AT_abstract_origin).unwrap_or_else(|| entry.clone());
        let key = origin.id();
        let id = self.functions.get(&key).copied().unwrap_or_else(|| self.add(&entry, origin));
        self.functions.extend([(key, id), (entry.id(), id)]);
        id
    }

    fn add(&mut self, user: &Entry<'_>, function: Entry<'_>) -> Option<u32> {
        let linkage_name = function.clone().origins().find_map(|it| it.linkage_name());
        if linkage_name.is_none()
            && self.style == NameStyle::Demangled
            && let Some(name) = self.cpp.qualified(user, &function)
        {
            return Some(push(&mut self.names, name.into()));
        }
        let raw = linkage_name.or_else(|| function.name())?;
        let id = self.raw_names.entry((raw.as_ptr().addr(), raw.len()));
        Some(*id.or_insert_with(|| push(&mut self.names, self.style.format(&raw))))
    }

    pub fn file(&mut self, unit: &Unit, index: u32) -> Option<u32> {
        *self.files.entry((unit.id(), index)).or_insert_with(|| {
            let path = file_path(unit.get(), index)?;
            Some(push(&mut self.names, escape_path(path.as_os_str().as_bytes()).into()))
        })
    }

    pub fn get(&self, id: u32) -> Arc<str> {
        self.names[id as usize].clone()
    }

    pub fn frame(&self, FrameIds { function, file, line }: FrameIds) -> SourceFrame {
        let [function, file] = [function, file].map(|id| id.map(|id| self.get(id)));
        SourceFrame { function, file, line: Some(line).filter(|&line| line != 0) }
    }
}

fn push(names: &mut Vec<Arc<str>>, name: Arc<str>) -> u32 {
    names.push(name);
    names.len() as u32 - 1
}
