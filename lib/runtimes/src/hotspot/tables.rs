//! The tables in which HotSpot describes its own structures, for its debugger.

use foldhash::HashMap;
use perfpipe_binary::Program;

use crate::memory::Memory;

const MAX_ENTRIES: u64 = 8192;

/// Where libjvm says how to read a table: its address, the size of an entry, and the offsets of the
/// entry's fields. Each is the address of a word in the file.
#[derive(Clone)]
pub struct Symbols {
    /// The fields are the type, the field, whether it is static, its offset and its address.
    fields: [u64; 7],
    /// The fields are the type and its size.
    types: [u64; 4],
}

impl Symbols {
    pub fn find(program: &Program) -> Option<Self> {
        fn all<const N: usize>(
            program: &Program,
            table: &str,
            ends: [&str; N],
        ) -> Option<[u64; N]> {
            let found = ends
                .iter()
                .map(|end| Some(program.export(&format!("gHotSpotVM{table}{end}"))?.start));
            found.collect::<Option<Vec<_>>>()?.try_into().ok()
        }
        let fields = [
            "s",
            "EntryArrayStride",
            "EntryTypeNameOffset",
            "EntryFieldNameOffset",
            "EntryIsStaticOffset",
            "EntryOffsetOffset",
            "EntryAddressOffset",
        ];
        let types = ["s", "EntryArrayStride", "EntryTypeNameOffset", "EntrySizeOffset"];
        Some(Self { fields: all(program, "Struct", fields)?, types: all(program, "Type", types)? })
    }
}

/// Under `Type::field`, its offset or, if it is static, its address. Under `Type`, its size.
pub struct Tables(HashMap<String, u64>);

impl Tables {
    pub fn read(memory: &Memory, symbols: &Symbols, bias: u64) -> Option<Self> {
        let value = |address: u64| memory.u64(address.wrapping_add(bias), 0);
        // Each table ends with an entry that has no name.
        let entries = |table, stride: Option<u64>, name| {
            let (table, stride, name): (u64, _, _) =
                (table?, stride.filter(|&it| it < 256)?, name?);
            Some((0..MAX_ENTRIES).map_while(move |index| {
                let entry = memory.bytes(table.checked_add(index * stride)?, stride)?;
                Some((memory.c_string(entry.word(name)?)?, entry))
            }))
        };
        let mut all = HashMap::default();
        let [table, stride, owner, name, is_static, offset, address] = symbols.fields.map(value);
        for (owner, entry) in entries(table, stride, owner)? {
            let name = memory.c_string(entry.word(name?)?)?;
            let place = if entry.number(is_static?, 4)? == 0 { offset } else { address };
            all.insert(format!("{owner}::{name}"), entry.word(place?)?);
        }
        let [table, stride, name, size] = symbols.types.map(value);
        for (name, entry) in entries(table, stride, name)? {
            all.insert(name, entry.word(size?)?);
        }
        Some(Self(all))
    }

    pub fn address(&self, name: &str) -> Option<u64> {
        self.0.get(name).copied()
    }

    /// An offset or a size. It is small enough to read that much, and to add to any address.
    pub fn get(&self, name: &str) -> Option<u64> {
        self.address(name).filter(|&it| it < 4096)
    }
}
