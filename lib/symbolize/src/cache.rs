//! The distinct addresses of a table, and what their objects say about each.

use std::vec;

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_binary::{Detail, Finder, Location, Miss, Names, ObjectId, ObjectKind};
use perfpipe_table::columns::{BUILD_ID, DSO_OFFSET, DSO_PATH, FILE, FILE_ID, FUNC, SYM};
use perfpipe_table::intern::{Distinct, NONE, Slices, Strings};
use perfpipe_table::view::{Addresses, Text};
use perfpipe_table::{RecordBatch, RowSet};
use rayon::prelude::*;

use crate::placeholder::is_placeholder;

const IDENTITY: [&str; 3] = [DSO_PATH, BUILD_ID, FILE_ID];

/// The fields that `psym` gives a frame, in a form that neighbouring addresses share. Text is an
/// id in [`AddressCache::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct SymbolizedFrame {
    /// The `dso_offset` that the address 0 would have.
    pub address_origin: Option<u64>,
    pub sym: u32,
    /// As a `dso_offset`.
    pub sym_start: Option<u64>,
    pub sym_size: Option<i64>,
    pub func: u32,
    pub inlined: bool,
    pub file: u32,
    pub line: Option<i32>,
}

/// How a frame gets its name.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Lookup {
    /// It has a name already.
    Named,
    /// It has a name from a JIT map, where the offset is the address.
    JitNamed,
    /// It has no name, and no object to get one from.
    NoObject,
    /// The result with this id.
    Found(u32),
    /// The pending address at this index, until [`AddressCache::look_up`] has its result.
    Pending(u32),
}

pub(crate) struct Object {
    pub id: ObjectId,
    pub kind: ObjectKind,
    pub names: Option<Result<Names, Miss>>,
    /// By offset.
    addresses: HashMap<u64, Lookup>,
    /// The offsets to look up next.
    wanted: Vec<u64>,
    /// The number of the last batch that had it.
    last_used: u64,
}

pub(crate) struct AddressCache {
    pub detail: Detail,
    batches: u64,
    /// The objects that were in use when all addresses were last forgotten.
    kept_open: HashMap<ObjectId, Result<Names, Miss>>,
    identities: RowSet,
    objects: Vec<Object>,
    /// The object and the offset of each address that is new in this batch.
    pending: Vec<(u32, u64)>,
    /// What is known about one or more addresses: their object, then their functions, innermost first.
    results: Slices<u32>,
    pub named: Distinct<SymbolizedFrame>,
    pub strings: Strings,
}

impl AddressCache {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            batches: 0,
            kept_open: HashMap::default(),
            identities: RowSet::new(IDENTITY).expect("three columns fit"),
            objects: Vec::new(),
            pending: Vec::new(),
            results: Slices::default(),
            named: Distinct::default(),
            strings: Strings::default(),
        }
    }

    /// How many objects and addresses it holds.
    pub fn size(&self) -> (usize, usize) {
        (self.objects.len(), self.objects.iter().map(|object| object.addresses.len()).sum())
    }

    /// Forgets every address, and closes the objects that the later half of the batches did not have.
    /// Gives the number of those that stay open.
    pub fn forget(&mut self) -> usize {
        let fresh = Self::new(self.detail);
        let Self { objects, batches, .. } = std::mem::replace(self, fresh);
        let recent = objects.into_iter().filter(|object| object.last_used >= batches / 2);
        self.kept_open = recent.filter_map(|object| Some((object.id, object.names?))).collect();
        self.kept_open.len()
    }

    /// How each row of a table of frames gets its name. New addresses wait for [`Self::look_up`].
    pub fn request(&mut self, frames: &RecordBatch) -> Result<Vec<Lookup>> {
        let objects = self.identities.intern(frames)?;
        let [path, sym, func, file] = [DSO_PATH, SYM, FUNC, FILE].map(|it| Text::new(frames, it));
        let offsets = Addresses::new(frames, DSO_OFFSET);
        for (row, &object) in objects.iter().enumerate() {
            if object as usize == self.objects.len() {
                let id = object_id(frames, row, IDENTITY)?;
                let (kind, names) = (id.kind(), self.kept_open.remove(&id));
                let (addresses, wanted, last_used) = Default::default();
                self.objects.push(Object { id, kind, names, addresses, wanted, last_used });
            }
        }
        // The debug package may have been installed since, so these are looked up again.
        let placeholders = Vec::from_iter(sym.dictionary().map(is_placeholder));
        let is_stripped =
            |row| sym.key(row).is_some_and(|it| placeholders[it]) && file.key(row).is_none();
        let lookup = |(row, &id): (usize, &u32)| {
            let object = &mut self.objects[id as usize];
            object.last_used = self.batches;
            let has_name = sym.key(row).or(func.key(row)).or(file.key(row)).is_some();
            match path.key(row).and(offsets.get(row)) {
                _ if has_name && object.kind == ObjectKind::Jit => Lookup::JitNamed,
                Some(offset) if !has_name || is_stripped(row) => {
                    *object.addresses.entry(offset).or_insert_with(|| {
                        object.wanted.push(offset);
                        self.pending.push((id, offset));
                        Lookup::Pending(self.pending.len() as u32 - 1)
                    })
                }
                _ if has_name => Lookup::Named,
                _ => Lookup::NoObject,
            }
        };
        Ok(objects.iter().enumerate().map(lookup).collect())
    }

    /// Looks up the pending addresses. Objects that are new load in parallel.
    pub fn look_up<'a>(&mut self, finder: &Finder, lookups: impl Iterator<Item = &'a mut Lookup>) {
        self.batches += 1;
        let (mut locations, pending) = (self.locate(finder), std::mem::take(&mut self.pending));
        let result = |(object, offset): (u32, u64)| {
            let location = locations.get_mut(&object).and_then(Iterator::next).unwrap_or_default();
            let result = Lookup::Found(self.keep(object, offset, &location));
            self.objects[object as usize].addresses.insert(offset, result);
            result
        };
        let results: Vec<Lookup> = pending.into_iter().map(result).collect();
        for lookup in lookups {
            if let Lookup::Pending(index) = *lookup {
                *lookup = results[index as usize];
            }
        }
    }

    /// For each object, the locations that it was asked for, in that order.
    fn locate(&mut self, finder: &Finder) -> HashMap<u32, vec::IntoIter<Location>> {
        let detail = self.detail;
        let busy = (0..).zip(&mut self.objects).filter(|(_, it)| !it.wanted.is_empty());
        let busy: Vec<(u32, &mut Object)> = busy.collect();
        let locate =
            |(id, object): (u32, &mut Object)| (id, object.locate(finder, detail).into_iter());
        if busy.len() > 1 && busy.iter().any(|(_, object)| object.names.is_none()) {
            busy.into_par_iter().with_max_len(1).map(locate).collect()
        } else {
            busy.into_iter().map(locate).collect()
        }
    }

    /// Whether a JIT's map, read afresh, names an address that has no name.
    pub fn has_late_jit_names(&self, finder: &Finder) -> bool {
        let is_unnamed = |lookup: &Lookup| matches!(*lookup, Lookup::Found(it) if self.subject(it).1.sym == NONE);
        self.objects.iter().filter(|object| object.kind == ObjectKind::Jit).any(|object| {
            let unnamed = object.addresses.iter().filter(|it| is_unnamed(it.1));
            let offsets: Vec<u64> = unnamed.map(|(&offset, _)| offset).collect();
            !offsets.is_empty()
                && perfpipe_runtimes::names(finder, &object.id, self.detail).is_ok_and(|mut it| {
                    it.lookup_all(&offsets).iter().any(|it| it.symbol.is_some())
                })
        })
    }

    /// Gives the id of the result.
    fn keep(&mut self, object: u32, offset: u64, location: &Location) -> u32 {
        let symbol = location.symbol.as_ref();
        let sym = self.strings.intern_optional(symbol.map(|it| &*it.name));
        let real = SymbolizedFrame {
            address_origin: location.address.map(|address| offset.wrapping_sub(address)),
            sym,
            sym_start: symbol.map(|it| offset.wrapping_sub(it.offset)),
            sym_size: symbol.and_then(|it| it.size?.try_into().ok()),
            func: sym,
            inlined: false,
            file: NONE,
            line: None,
        };
        if location.frames.is_empty() {
            return self.results.intern(&[object, self.named.intern(real)]);
        }
        let mut result = vec![object];
        for (depth, frame) in location.frames.iter().enumerate() {
            let inlined = depth + 1 < location.frames.len();
            let func = self.strings.intern_optional(frame.function.as_deref());
            result.push(self.named.intern(SymbolizedFrame {
                func: if func == NONE && !inlined { sym } else { func },
                inlined,
                file: self.strings.intern_optional(frame.file.as_deref()),
                line: frame.line.and_then(|line| line.try_into().ok()),
                ..real
            }));
        }
        self.results.intern(&result)
    }

    /// The functions of a frame as ids in [`Self::named`], innermost first. There is at least one,
    /// which is [`NONE`] if the frame stays as it is.
    #[inline]
    pub fn functions(&self, lookup: Lookup) -> &[u32] {
        match lookup {
            Lookup::Found(result) => &self.results.get(result)[1..],
            _ => &[NONE],
        }
    }

    /// The object that a result is about, and its real function.
    pub fn subject(&self, result: u32) -> (&Object, &SymbolizedFrame) {
        let ids = self.results.get(result);
        (&self.objects[ids[0] as usize], &self.named[ids[ids.len() - 1] as usize])
    }
}

/// The object that these three columns describe in a row.
pub(crate) fn object_id(table: &RecordBatch, row: usize, columns: [&str; 3]) -> Result<ObjectId> {
    let [path, build_id, file_id] = columns.map(|name| Text::new(table, name).get(row));
    let advice = || format!("column `{}`; keep it as the source wrote it", columns[2]);
    ObjectId::from_cells(path.unwrap_or_default(), build_id, file_id).with_context(advice)
}

impl Object {
    fn locate(&mut self, finder: &Finder, detail: Detail) -> Vec<Location> {
        let offsets = std::mem::take(&mut self.wanted);
        match self.names.get_or_insert_with(|| perfpipe_runtimes::names(finder, &self.id, detail)) {
            Ok(names) => names.lookup_all(&offsets),
            Err(_) => vec![Location::default(); offsets.len()],
        }
    }
}
