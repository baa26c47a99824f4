//! Finds the dynamic symbols as the loader does, for a file without section headers.

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable, ProgramHeader};
use object::{Endianness, elf};

use crate::elf::{Elf, Header32, Header64};

/// The bytes of the symbols, and of their names.
pub fn dynamic_symbols(elf: &Elf) -> Option<(&[u8], &[u8])> {
    if elf.is_64 { find::<Header64>(elf) } else { find::<Header32>(elf) }
}

fn find<H: FileHeader<Endian = Endianness>>(file: &Elf) -> Option<(&[u8], &[u8])> {
    let (data, endian) = (&file.data[..], file.endian);
    let segments = H::parse(data).ok()?.program_headers(endian, data).ok()?;
    let entries = segments.iter().find_map(|it| it.dynamic(endian, data).ok()?)?;
    let value = |tag| {
        let mut listed = entries.iter().take_while(|it| it.tag(endian) != elf::DT_NULL);
        Some(listed.find(|it| it.tag(endian) == tag)?.val(endian))
    };
    let table = |tag| file.bytes_from(value(tag)?);
    // Only the hash tables say how many symbols there are.
    let count = match table(elf::DT_HASH) {
        Some(hash) => HashTable::<H>::parse(endian, hash).ok()?.symbol_table_length(),
        None => {
            let hash = GnuHashTable::<H>::parse(endian, table(elf::DT_GNU_HASH)?).ok()?;
            hash.symbol_table_length(endian)?
        }
    };
    let symbols = table(elf::DT_SYMTAB)?.get(..count as usize * size_of::<H::Sym>())?;
    let strings = table(elf::DT_STRTAB)?.get(..value(elf::DT_STRSZ)?.try_into().ok()?)?;
    Some((symbols, strings))
}
