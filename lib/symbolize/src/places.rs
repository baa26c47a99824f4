//! The distinct addresses of a table, and what their objects say about each.

use std::num::NonZero;
use std::ops::Range;
use std::sync::Mutex;
use std::thread;

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_binary::{Detail, Finder, Location, Miss, Names, ObjectId, ObjectKind};
use perfpipe_table::columns::{BUILD_ID, DSO_OFFSET, DSO_PATH, FILE, FILE_ID, FUNC, SYM};
use perfpipe_table::intern::{NONE, Strings};
use perfpipe_table::view::{Addresses, Text};
use perfpipe_table::{RecordBatch, RowSet};

const IDENTITY: [&str; 3] = [DSO_PATH, BUILD_ID, FILE_ID];

/// The fields that `psym` gives a frame. Text is an id in [`Places::strings`].
#[derive(Clone, Copy)]
pub(crate) struct Named {
    pub address: Option<u64>,
    pub sym: u32,
    pub sym_offset: Option<u64>,
    pub sym_size: Option<i64>,
    pub func: u32,
    pub inlined: bool,
    pub file: u32,
    pub line: Option<i32>,
}

/// What a frame needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// It has a name already.
    Nothing,
    /// It has a name from a JIT map, where the offset is the address.
    Address,
    /// It has no name, and no object to get one from.
    Nowhere,
    /// The names of the place with this id.
    Place(u32),
}

pub(crate) struct Object {
    pub id: ObjectId,
    pub kind: ObjectKind,
    pub names: Option<Result<Names, Miss>>,
    /// The places to look up next, and their offsets.
    wanted: (Vec<u32>, Vec<u64>),
    /// The number of the last batch that had it.
    last_used: u64,
}

pub(crate) struct Places {
    detail: Detail,
    batches: u64,
    /// The objects that were in use when all places were last forgotten.
    spared: HashMap<ObjectId, Result<Names, Miss>>,
    identities: RowSet,
    objects: Vec<Object>,
    ids: HashMap<(u32, u64), u32>,
    /// For each place, its object and its part of `named`, innermost function first.
    places: Vec<(u32, Range<u32>)>,
    named: Vec<Named>,
    pub strings: Strings,
}

impl Places {
    pub fn new(detail: Detail) -> Self {
        Self {
            detail,
            batches: 0,
            spared: HashMap::default(),
            identities: RowSet::new(IDENTITY).expect("three columns fit"),
            objects: Vec::new(),
            ids: HashMap::default(),
            places: Vec::new(),
            named: Vec::new(),
            strings: Strings::default(),
        }
    }

    /// How many objects and places it holds.
    pub fn size(&self) -> (usize, usize) {
        (self.objects.len(), self.places.len())
    }

    /// Forgets every place, and closes the objects that the later half of the batches did not have.
    /// Gives the number of those that stay open.
    pub fn forget(&mut self) -> usize {
        let fresh = Self::new(self.detail);
        let Self { objects, batches, .. } = std::mem::replace(self, fresh);
        let recent = objects.into_iter().filter(|object| object.last_used >= batches / 2);
        self.spared = recent.filter_map(|object| Some((object.id, object.names?))).collect();
        self.spared.len()
    }

    /// What each row of a table of frames needs. New places wait for [`Self::look_up`].
    pub fn request(&mut self, frames: &RecordBatch) -> Result<Vec<Need>> {
        let objects = self.identities.intern(frames)?;
        let [path, sym, func, file] = [DSO_PATH, SYM, FUNC, FILE].map(|it| Text::new(frames, it));
        let offsets = Addresses::new(frames, DSO_OFFSET);
        let mut needs = Vec::with_capacity(objects.len());
        for (row, object) in objects.into_iter().enumerate() {
            if object as usize == self.objects.len() {
                let id = object_id(frames, row, IDENTITY)?;
                let (kind, names, wanted) =
                    (id.kind(), self.spared.remove(&id), Default::default());
                self.objects.push(Object { id, kind, names, wanted, last_used: 0 });
            }
            self.objects[object as usize].last_used = self.batches;
            let has_name = sym.key(row).or(func.key(row)).or(file.key(row)).is_some();
            let is_jit = self.objects[object as usize].kind == ObjectKind::Jit;
            needs.push(match path.key(row).and(offsets.get(row)) {
                _ if has_name && is_jit => Need::Address,
                _ if has_name => Need::Nothing,
                Some(offset) => Need::Place(self.place(object, offset)),
                None => Need::Nowhere,
            });
        }
        Ok(needs)
    }

    fn place(&mut self, object: u32, offset: u64) -> u32 {
        *self.ids.entry((object, offset)).or_insert_with(|| {
            let id = self.places.len() as u32;
            self.places.push((object, 0..0));
            let (places, offsets) = &mut self.objects[object as usize].wanted;
            places.push(id);
            offsets.push(offset);
            id
        })
    }

    /// Looks up the places that were requested. Objects that are new load in parallel.
    pub fn look_up(&mut self, finder: &Finder) {
        let detail = self.detail;
        self.batches += 1;
        let busy: Vec<_> = self.objects.iter_mut().filter(|it| !it.wanted.0.is_empty()).collect();
        let helpers = match busy.iter().any(|object| object.names.is_none()) {
            true => thread::available_parallelism().map_or(1, NonZero::get).min(busy.len()) - 1,
            false => 0,
        };
        let queue = Mutex::new(busy);
        let work = || {
            let mut found = Vec::new();
            while let Some(object) = queue.lock().ok().and_then(|mut queue| queue.pop()) {
                found.extend(object.look_up(finder, detail));
            }
            found
        };
        let found: Vec<(u32, Location)> = thread::scope(|scope| {
            let helpers: Vec<_> = (0..helpers).map(|_| scope.spawn(work)).collect();
            let own = work();
            let others = helpers.into_iter().map(|it| it.join().expect("a lookup does not panic"));
            others.flatten().chain(own).collect()
        });
        for (place, location) in found {
            self.places[place as usize].1 = self.keep(&location);
        }
    }

    fn keep(&mut self, location: &Location) -> Range<u32> {
        let first = self.named.len() as u32;
        let symbol = location.symbol.as_ref();
        let sym = self.strings.intern_optional(symbol.map(|it| &*it.name));
        let real = Named {
            address: location.address,
            sym,
            sym_offset: symbol.map(|it| it.offset),
            sym_size: symbol.and_then(|it| it.size?.try_into().ok()),
            func: sym,
            inlined: false,
            file: NONE,
            line: None,
        };
        if location.frames.is_empty() {
            self.named.push(real);
        }
        for (depth, frame) in location.frames.iter().enumerate() {
            let inlined = depth + 1 < location.frames.len();
            let func = self.strings.intern_optional(frame.function.as_deref());
            self.named.push(Named {
                func: if func == NONE && !inlined { sym } else { func },
                inlined,
                file: self.strings.intern_optional(frame.file.as_deref()),
                line: frame.line.and_then(|line| line.try_into().ok()),
                ..real
            });
        }
        first..self.named.len() as u32
    }

    /// The functions at a place, innermost first. There is at least one, if only without a name.
    pub fn named(&self, place: u32) -> &[Named] {
        let Range { start, end } = self.places[place as usize].1;
        &self.named[start as usize..end as usize]
    }

    pub fn object(&self, place: u32) -> &Object {
        &self.objects[self.places[place as usize].0 as usize]
    }
}

/// The object that these three columns describe in a row.
pub(crate) fn object_id(table: &RecordBatch, row: usize, columns: [&str; 3]) -> Result<ObjectId> {
    let [path, build_id, file_id] = columns.map(|name| Text::new(table, name).get(row));
    let advice = || format!("column `{}`; keep it as the source wrote it", columns[2]);
    Ok(ObjectId {
        path: path.unwrap_or_default().to_owned(),
        build_id: build_id.map(str::to_ascii_lowercase),
        file_id: file_id.map(str::parse).transpose().with_context(advice)?,
    })
}

impl Object {
    fn look_up(
        &mut self,
        finder: &Finder,
        detail: Detail,
    ) -> impl Iterator<Item = (u32, Location)> + use<> {
        let (places, offsets) = std::mem::take(&mut self.wanted);
        let locations = match self.names.get_or_insert_with(|| finder.names(&self.id, detail)) {
            Ok(names) => names.lookup_all(&offsets),
            Err(_) => vec![Location::default(); offsets.len()],
        };
        places.into_iter().zip(locations)
    }
}
