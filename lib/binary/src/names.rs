//! From an offset in an object to its symbol, source line and inlined functions.

use std::sync::Arc;

use foldhash::HashSet;

use crate::jit_object::JitObject;
use crate::location::{Detail, Location, Symbol};
use crate::object_names::{ObjectNames, ObjectSymbols};

/// The symbols and debug info of one object.
pub struct Names {
    source: NameSource,
}

enum NameSource {
    Object(Box<ObjectNames>),
    /// With the names that were handed out, so that each is allocated once.
    Jit(Box<dyn JitObject>, HashSet<Arc<str>>),
    /// A BPF program is one function, and the kernel's name for it is the object's.
    BpfProgram(Arc<str>),
}

impl Names {
    pub(crate) fn object(loaded: ObjectSymbols, detail: Detail) -> Self {
        Self { source: NameSource::Object(Box::new(ObjectNames::new(loaded, detail))) }
    }

    /// The names of code that a runtime generated.
    pub fn jit(object: Box<dyn JitObject>) -> Self {
        Self { source: NameSource::Jit(object, HashSet::default()) }
    }

    pub(crate) fn bpf_program(name: &str) -> Self {
        Self { source: NameSource::BpfProgram(name.into()) }
    }

    /// The same answers as [`lookup`](Self::lookup) for each offset, but sooner: the compilation
    /// units that they need are parsed in parallel.
    pub fn lookup_all(&mut self, dso_offsets: &[u64]) -> Vec<Location> {
        if let NameSource::Object(object) = &self.source {
            object.prepare(dso_offsets);
        }
        // In address order, each search finds most of what it reads still in the cache.
        let mut order: Vec<(u64, usize)> = dso_offsets.iter().copied().zip(0..).collect();
        order.sort_unstable_by_key(|&(offset, _)| offset);
        let mut locations = Vec::new();
        locations.resize_with(order.len(), Location::default);
        order.into_iter().for_each(|(offset, index)| locations[index] = self.lookup(offset));
        locations
    }

    /// Names exactly this offset: a return address must have been adjusted already.
    pub fn lookup(&mut self, dso_offset: u64) -> Location {
        match &mut self.source {
            NameSource::Object(object) => object.lookup(dso_offset),
            NameSource::Jit(code, names) => {
                let symbol = code.symbol_at(dso_offset).map(|found| {
                    let name = names.get(found.name).cloned().unwrap_or_else(|| {
                        let name = Arc::<str>::from(found.name);
                        names.insert(name.clone());
                        name
                    });
                    Symbol { name, offset: dso_offset - found.start, size: Some(found.size) }
                });
                Location { address: Some(dso_offset), symbol, frames: Vec::new() }
            }
            NameSource::BpfProgram(name) => {
                let symbol = Symbol { name: name.clone(), offset: dso_offset, size: None };
                Location { symbol: Some(symbol), ..Location::default() }
            }
        }
    }

    /// The global variable at an offset, which counts on from the file's data through its bss.
    pub fn variable(&mut self, data_offset: u64) -> Option<Symbol> {
        let NameSource::Object(object) = &mut self.source else { return None };
        object.variable(data_offset)
    }

    /// Whether no full symbol table was found anywhere, so that only exported functions have
    /// their names.
    pub fn is_stripped(&self) -> bool {
        matches!(&self.source, NameSource::Object(object) if object.is_stripped())
    }
}
