//! Finds the dynamic tables as the loader does, for a file without section headers.

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader};
use object::{Endianness, elf};

use crate::elf::{Elf, Header32, Header64};

/// The value of an entry of the dynamic segment.
pub fn dynamic_value(file: &Elf, tag: elf::DynamicTag) -> Option<u64> {
    fn find<H: FileHeader<Endian = Endianness>>(file: &Elf, tag: elf::DynamicTag) -> Option<u64> {
        let (data, endian) = (&file.data[..], file.endian);
        let segments = H::parse(data).ok()?.program_headers(endian, data).ok()?;
        let entries = segments.iter().find_map(|it| it.dynamic(endian, data).ok()?)?;
        let mut listed = entries.iter().take_while(|it| it.tag(endian) != elf::DT_NULL);
        Some(listed.find(|it| it.tag(endian) == tag)?.val(endian))
    }
    if file.is_64 { find::<Header64>(file, tag) } else { find::<Header32>(file, tag) }
}

/// The bytes from the start of a table to the end of its segment.
pub fn open_table(file: &Elf, start: elf::DynamicTag) -> Option<&[u8]> {
    file.bytes_from(dynamic_value(file, start)?)
}

pub fn sized_table(file: &Elf, start: elf::DynamicTag, size: elf::DynamicTag) -> Option<&[u8]> {
    open_table(file, start)?.get(..dynamic_value(file, size)?.try_into().ok()?)
}

/// The size of the symbol table in bytes, which only the hash tables tell.
pub fn symbols_size(file: &Elf) -> Option<usize> {
    fn find<H: FileHeader<Endian = Endianness>>(file: &Elf) -> Option<usize> {
        let count = match open_table(file, elf::DT_HASH) {
            Some(hash) => HashTable::<H>::parse(file.endian, hash).ok()?.symbol_table_length(),
            None => {
                let hash = open_table(file, elf::DT_GNU_HASH)?;
                GnuHashTable::<H>::parse(file.endian, hash)
                    .ok()?
                    .symbol_table_length(file.endian)?
            }
        };
        Some(count as usize * size_of::<H::Sym>())
    }
    if file.is_64 { find::<Header64>(file) } else { find::<Header32>(file) }
}
