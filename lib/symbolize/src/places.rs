//! The distinct addresses of a table, and what their objects say about each.

use std::vec;

use anyhow::{Context, Result};
use foldhash::HashMap;
use perfpipe_binary::{Detail, Finder, Location, Miss, Names, ObjectId, ObjectKind};
use perfpipe_table::columns::{BUILD_ID, DSO_OFFSET, DSO_PATH, FILE, FILE_ID, FUNC, SYM};
use perfpipe_table::intern::{Distinct, NONE, Slices, Strings};
use perfpipe_table::view::{Addresses, Text};
use perfpipe_table::{RecordBatch, RowSet, Threads};

const IDENTITY: [&str; 3] = [DSO_PATH, BUILD_ID, FILE_ID];

/// The fields that `psym` gives a frame, in a form that neighbouring addresses share. Text is an
/// id in [`Places::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Named {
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

/// What a frame needs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    /// It has a name already.
    Nothing,
    /// It has a name from a JIT map, where the offset is the address.
    Address,
    /// It has no name, and no object to get one from.
    Nowhere,
    /// The answer with this id.
    Answer(u32),
    /// The answer to the question with this number, until [`Places::look_up`] has it.
    Question(u32),
}

pub(crate) struct Object {
    pub id: ObjectId,
    pub kind: ObjectKind,
    pub names: Option<Result<Names, Miss>>,
    /// By offset.
    places: HashMap<u64, Need>,
    /// The offsets to look up next.
    wanted: Vec<u64>,
    /// The number of the last batch that had it.
    last_used: u64,
}

pub(crate) struct Places {
    pub detail: Detail,
    batches: u64,
    /// The objects that were in use when all places were last forgotten.
    spared: HashMap<ObjectId, Result<Names, Miss>>,
    identities: RowSet,
    objects: Vec<Object>,
    /// The object and the offset of each place that is new in this batch.
    questions: Vec<(u32, u64)>,
    /// What is known about one or more places: their object, then their functions, innermost first.
    answers: Slices<u32>,
    pub named: Distinct<Named>,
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
            questions: Vec::new(),
            answers: Slices::default(),
            named: Distinct::default(),
            strings: Strings::default(),
        }
    }

    /// How many objects and places it holds.
    pub fn size(&self) -> (usize, usize) {
        (self.objects.len(), self.objects.iter().map(|object| object.places.len()).sum())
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
        for (row, &object) in objects.iter().enumerate() {
            if object as usize == self.objects.len() {
                let id = object_id(frames, row, IDENTITY)?;
                let (kind, names) = (id.kind(), self.spared.remove(&id));
                let (places, wanted, last_used) = Default::default();
                self.objects.push(Object { id, kind, names, places, wanted, last_used });
            }
        }
        let need = |(row, &id): (usize, &u32)| {
            let object = &mut self.objects[id as usize];
            object.last_used = self.batches;
            let has_name = sym.key(row).or(func.key(row)).or(file.key(row)).is_some();
            match path.key(row).and(offsets.get(row)) {
                _ if has_name && object.kind == ObjectKind::Jit => Need::Address,
                _ if has_name => Need::Nothing,
                Some(offset) => *object.places.entry(offset).or_insert_with(|| {
                    object.wanted.push(offset);
                    self.questions.push((id, offset));
                    Need::Question(self.questions.len() as u32 - 1)
                }),
                None => Need::Nowhere,
            }
        };
        Ok(objects.iter().enumerate().map(need).collect())
    }

    /// Answers the questions among all that was requested. Objects that are new load in parallel.
    pub fn look_up<'a>(&mut self, finder: &Finder, needs: impl Iterator<Item = &'a mut Need>) {
        self.batches += 1;
        let (mut locations, questions) = (self.locate(finder), std::mem::take(&mut self.questions));
        let answer = |(object, offset): (u32, u64)| {
            let location = locations.get_mut(&object).and_then(Iterator::next).unwrap_or_default();
            let answer = Need::Answer(self.keep(object, offset, &location));
            self.objects[object as usize].places.insert(offset, answer);
            answer
        };
        let answers: Vec<Need> = questions.into_iter().map(answer).collect();
        for need in needs {
            if let Need::Question(question) = *need {
                *need = answers[question as usize];
            }
        }
    }

    /// For each object, the locations that it was asked for, in that order.
    fn locate(&mut self, finder: &Finder) -> HashMap<u32, vec::IntoIter<Location>> {
        let detail = self.detail;
        let busy = (0..).zip(&mut self.objects).filter(|(_, it)| !it.wanted.is_empty());
        let busy: Vec<(u32, &mut Object)> = busy.collect();
        let loads = busy.iter().any(|(_, object)| object.names.is_none());
        let threads = if loads { Threads::per_core() } else { Threads::at_most(1) };
        let locate = |(): &mut (), (id, object): (u32, &mut Object)| {
            (id, object.locate(finder, detail).into_iter())
        };
        threads.map(busy, || (), locate).into_iter().collect()
    }

    /// Gives the id of the answer.
    fn keep(&mut self, object: u32, offset: u64, location: &Location) -> u32 {
        let symbol = location.symbol.as_ref();
        let sym = self.strings.intern_optional(symbol.map(|it| &*it.name));
        let real = Named {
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
            return self.answers.intern(&[object, self.named.intern(real)]);
        }
        let mut answer = vec![object];
        for (depth, frame) in location.frames.iter().enumerate() {
            let inlined = depth + 1 < location.frames.len();
            let func = self.strings.intern_optional(frame.function.as_deref());
            answer.push(self.named.intern(Named {
                func: if func == NONE && !inlined { sym } else { func },
                inlined,
                file: self.strings.intern_optional(frame.file.as_deref()),
                line: frame.line.and_then(|line| line.try_into().ok()),
                ..real
            }));
        }
        self.answers.intern(&answer)
    }

    /// The functions of a frame as ids in [`Self::named`], innermost first. There is at least one,
    /// which is [`NONE`] if the frame stays as it is.
    #[inline]
    pub fn functions(&self, need: Need) -> &[u32] {
        match need {
            Need::Answer(answer) => &self.answers.get(answer)[1..],
            _ => &[NONE],
        }
    }

    /// The object that an answer is about, and its real function.
    pub fn subject(&self, answer: u32) -> (&Object, &Named) {
        let ids = self.answers.get(answer);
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
