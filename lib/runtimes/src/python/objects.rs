//! Reads Python's objects. Each is checked by its type's name, since it may have been freed.

use super::layout::Layout;
use crate::memory::{Fields, Memory};

const MAX_CHARACTERS: u64 = 4096;

pub struct Objects<'a> {
    pub memory: &'a Memory,
    pub layout: &'a Layout,
    /// The types that have been recognized.
    pub types: &'a mut Vec<(u64, &'static str)>,
}

impl Objects<'_> {
    /// The first bytes of an object, if it is of this type.
    pub fn head(&mut self, address: u64, type_name: &'static str, size: u64) -> Option<Fields> {
        const MAX_TYPES: usize = 16;
        let (head, object_size) = (self.memory.bytes(address, size)?, self.layout.object_size);
        let known = (head.word(object_size - 8)?, type_name);
        if !self.types.contains(&known) {
            let name = self.memory.c_string(self.memory.u64(known.0, object_size + 8)?);
            name.filter(|name| name == type_name)?;
            self.types.truncate(MAX_TYPES);
            self.types.push(known);
        }
        Some(head)
    }

    /// Where the content of a `bytes` is, and its length.
    pub fn bytes(&mut self, address: u64) -> Option<(u64, u64)> {
        let object_size = self.layout.object_size;
        let length = self.head(address, "bytes", object_size + 8)?.word(object_size)?;
        Some((address + object_size + 16, length))
    }

    pub fn text(&mut self, address: u64) -> Option<String> {
        let Layout { minor, object_size, kind_bit, .. } = *self.layout;
        let head = self.head(address, "str", object_size + 24)?;
        let length = head.word(object_size).filter(|&it| it <= MAX_CHARACTERS)?;
        let flags = head.number(object_size + 16, 4)? >> kind_bit;
        let (width, is_compact, is_ascii) = (flags & 7, flags & 8 != 0, flags & 16 != 0);
        // Until 3.12 each of the two headers also had a field for a copy as `wchar_t`.
        let headers = if minor < 12 { [56, 32] } else { [40, 24] };
        let start = address + object_size + headers[usize::from(is_ascii)];
        let is_known = is_compact && [1, 2, 4].contains(&width);
        let content = is_known.then(|| self.memory.bytes(start, length * width))??;
        let character = |index: u64| {
            let number = content.number(index * width, width as usize)?;
            Some(char::from_u32(number as u32).unwrap_or(char::REPLACEMENT_CHARACTER))
        };
        (0..length).map(character).collect()
    }
}
