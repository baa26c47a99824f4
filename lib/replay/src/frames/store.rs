//! The frames of a recording. Rows and stacks hold their ids.

use arrow_array::types::{Int32Type, Int64Type};
use arrow_array::{ArrayRef, RecordBatch};
use perfpipe_perf::Mode;
use perfpipe_runtimes::SourceFrame;
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Renumbering, Strings};
use perfpipe_table::{Language, batch_of, distances, numbers_of, take};

use super::objects::Object;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub region: u32,
    /// The `dso_offset`, or 0 in a region that has none.
    pub offset: u64,
}

/// All that the frames of one mapping, or of one piece of generated code, have in common.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Region {
    pub mode: Mode,
    /// `None` for the addresses outside every mapping.
    pub mapped: Option<MappedObject>,
    /// Only for code that the source has to name itself.
    pub symbol: Option<GeneratedSymbol>,
}

impl Region {
    /// The frames that a runtime puts in place of native ones have no place in any code.
    fn has_code(&self) -> bool {
        self.symbol.is_none() || self.mapped.is_some_and(|it| it.has_offsets)
    }
}

/// A function that was made at run time, which only the source can name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct GeneratedSymbol {
    pub name: u32,
    /// The id of its [`Source`], or `NONE`.
    pub source: u32,
    /// As a `dso_offset`.
    pub start: u64,
    pub size: u64,
}

/// What a language runtime says about a frame besides its name.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Source {
    language: Option<Language>,
    file: u32,
    line: Option<u32>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct MappedObject {
    pub object: u32,
    pub mapping_size: u64,
    pub has_offsets: bool,
}

/// How long the id of a frame holds.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum FrameLifetime {
    /// Until a sweep, and equal frames have one id.
    UntilSweep,
    /// Until the batch ends. Rows with nothing but a leaf need no more, and finding an equal frame
    /// would cost each of them a cache miss.
    Batch,
}

pub(crate) struct FrameStore {
    pub lifetime: FrameLifetime,
    distinct: Distinct<Frame>,
    of_batch: Vec<Frame>,
    pub regions: Distinct<Region>,
    /// The names of functions and of their files.
    pub symbols: Strings,
    sources: Distinct<Source>,
    /// Whether its tables have the fields that language runtimes fill.
    has_sources: bool,
}

impl FrameStore {
    pub fn new(lifetime: FrameLifetime, has_sources: bool) -> Self {
        let (distinct, of_batch, regions, symbols, sources) = Default::default();
        Self { lifetime, distinct, of_batch, regions, symbols, sources, has_sources }
    }

    /// The ids of the name and of the source of a runtime's frame.
    pub fn intern_source(&mut self, frame: &SourceFrame) -> (u32, u32) {
        let SourceFrame { ref function, line } = *frame;
        let [name, file] =
            [&function.name, &function.file].map(|it| self.symbols.intern_optional(it.as_deref()));
        (name, self.sources.intern(Source { language: function.language, file, line }))
    }

    fn source_of(&self, region: &Region) -> Option<Source> {
        self.sources.get(region.symbol?.source as usize).copied()
    }

    #[inline]
    pub fn add(&mut self, frame: Frame) -> u32 {
        if self.lifetime == FrameLifetime::UntilSweep {
            return self.distinct.intern(frame);
        }
        self.of_batch.push(frame);
        self.of_batch.len() as u32 - 1
    }

    pub fn end_batch(&mut self) {
        self.of_batch.clear();
    }

    fn all(&self) -> &[Frame] {
        if self.lifetime == FrameLifetime::UntilSweep { &self.distinct } else { &self.of_batch }
    }

    /// The frame's region and offset.
    pub fn get(&self, id: u32) -> (Region, u64) {
        let Frame { region, offset } = self.all()[id as usize];
        (self.regions[region as usize], offset)
    }

    pub fn len(&self) -> usize {
        self.all().len()
    }

    /// Forgets all frames but these. Each one's new id is its position in `ids`.
    pub fn retain(&mut self, ids: &[u32]) {
        let old = std::mem::replace(self, Self::new(self.lifetime, self.has_sources));
        for (mut region, offset) in ids.iter().map(|&id| old.get(id)) {
            let mut keep =
                |id| self.symbols.intern_optional((id != NONE).then(|| old.symbols.get(id)));
            let source = old.source_of(&region).map(|it| Source { file: keep(it.file), ..it });
            if let Some(symbol) = &mut region.symbol {
                symbol.name = keep(symbol.name);
                symbol.source = source.map_or(NONE, |it| self.sources.intern(it));
            }
            let region = self.regions.intern(region);
            self.add(Frame { region, offset });
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = u32> {
        self.regions.iter().filter_map(|region| Some(region.mapped?.object))
    }

    /// A table with a row for each of these frames.
    pub fn table(&self, ids: &[u32], objects: &[Object]) -> RecordBatch {
        let (frames, mut used) = (self.all(), Renumbering::new(self.regions.len()));
        let (mut indices, offsets): (Vec<u32>, Vec<u64>) =
            ids.iter().map(|&id| frames[id as usize]).map(|it| (it.region, it.offset)).unzip();
        indices.iter_mut().for_each(|region| *region = used.number(*region));
        let regions: Vec<Region> = used.ids().iter().map(|&id| self.regions[id as usize]).collect();

        let mut used = Renumbering::new(objects.len());
        let owners: Vec<Option<u32>> =
            regions.iter().map(|region| Some(used.number(region.mapped?.object))).collect();
        let of_object = |text: fn(&Object) -> Option<String>| {
            let mut strings = Strings::default();
            let texts = used.ids().iter().map(|&object| text(&objects[object as usize]));
            let ids: Vec<u32> = texts.map(|it| strings.intern_optional(it.as_deref())).collect();
            let ids = owners.iter().map(|owner| owner.map_or(NONE, |it| ids[it as usize]));
            take(&strings.column(ids), &indices)
        };
        let mut modes = Strings::default();
        let mode_ids: Vec<u32> =
            regions.iter().map(|region| modes.intern_optional(region.mode.name())).collect();
        let names = regions.iter().map(|it| it.symbol.map_or(NONE, |it| it.name));
        let names = take(&self.symbols.column(names), &indices);
        // Old recordings give the kernel half of all addresses or more, which is not a real size.
        let sizes = |size: fn(&Region) -> Option<u64>| {
            take(&numbers_of::<Int64Type, _>(&regions, |it| size(it)?.try_into().ok()), &indices)
        };
        let offsets_from = |origin: fn(&Region) -> Option<u64>| {
            distances(&regions.iter().map(origin).collect::<Vec<_>>(), &indices, &offsets)
        };
        let columns: [(&str, ArrayRef); 11] = [
            (MODE, take(&modes.column(mode_ids), &indices)),
            (DSO, of_object(|object| Some(object.name.clone()))),
            (DSO_PATH, of_object(|object| Some(object.id.path.clone()))),
            (BUILD_ID, of_object(|object| object.id.build_id.clone())),
            (FILE_ID, of_object(|object| object.id.file_id.as_ref().map(ToString::to_string))),
            (DSO_SIZE, sizes(|it| Some(it.mapped.filter(|_| it.has_code())?.mapping_size))),
            (DSO_OFFSET, offsets_from(|it| it.mapped?.has_offsets.then_some(0))),
            (SYM, names.clone()),
            (SYM_OFFSET, offsets_from(|it| Some(it.symbol.filter(|_| it.has_code())?.start))),
            (SYM_SIZE, sizes(|it| Some(it.symbol.filter(|_| it.has_code())?.size))),
            (FUNC, names),
        ];
        let sources = self.has_sources.then(|| self.source_columns(&regions));
        let sources = sources.into_iter().flatten().map(|(name, it)| (name, take(&it, &indices)));
        batch_of(ids.len(), columns.into_iter().chain(sources))
    }

    /// The columns of [`SOURCE_COLUMNS`], with a row for each region.
    fn source_columns(&self, regions: &[Region]) -> [(&'static str, ArrayRef); 3] {
        let sources: Vec<_> = regions.iter().map(|region| self.source_of(region)).collect();
        let mut names = Strings::default();
        let language = |it: &Option<Source>| {
            names.intern_optional(it.and_then(|it| Some(it.language?.name())))
        };
        let languages: Vec<u32> = sources.iter().map(language).collect();
        [
            (FILE, self.symbols.column(sources.iter().map(|it| it.map_or(NONE, |it| it.file)))),
            (LINE, numbers_of::<Int32Type, _>(&sources, |it| it.as_ref()?.line?.try_into().ok())),
            (LANGUAGE, names.column(languages)),
        ]
    }
}
