//! The distinct frames of a recording. Rows and stacks hold their ids.

use arrow_array::types::{Int64Type, UInt64Type};
use arrow_array::{ArrayRef, RecordBatch};
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Renumbering, Strings};
use perfpipe_table::{batch_of, numbers_of};

use super::objects::Object;
use crate::format::Mode;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Frame {
    pub mode: Mode,
    /// `None` for an address outside every mapping.
    pub place: Option<Place>,
    /// Only for code that the source has to name itself.
    pub symbol: Option<Symbol>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub object: u32,
    pub mapping_size: u64,
    pub offset: Option<u64>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Symbol {
    pub name: u32,
    pub offset: u64,
    pub size: u64,
}

#[derive(Default)]
pub(crate) struct Frames {
    frames: Distinct<Frame>,
    pub symbols: Strings,
}

impl Frames {
    pub fn intern(&mut self, frame: Frame) -> u32 {
        self.frames.intern(frame)
    }

    pub fn get(&self, id: u32) -> Frame {
        self.frames[id as usize]
    }

    pub fn len(&self) -> usize {
        self.frames.len()
    }

    /// Forgets all frames but these, whose ids become their places here.
    pub fn keep(&mut self, ids: &[u32]) {
        let old = std::mem::take(self);
        for mut frame in ids.iter().map(|&id| old.get(id)) {
            if let Some(symbol) = &mut frame.symbol {
                symbol.name = self.symbols.intern(old.symbols.get(symbol.name));
            }
            self.intern(frame);
        }
    }

    pub fn objects(&self) -> impl Iterator<Item = u32> {
        self.frames.iter().filter_map(|frame| Some(frame.place?.object))
    }

    /// A table with a row for each of these frames.
    pub fn table(&self, ids: &[u32], objects: &[Object]) -> RecordBatch {
        // Gathered once, because each is a cache miss.
        let frames: Vec<Frame> = ids.iter().map(|&id| self.frames[id as usize]).collect();
        let mut used = Renumbering::new(objects.len());
        let owners: Vec<Option<u32>> =
            frames.iter().map(|frame| Some(used.number(frame.place?.object))).collect();
        let of_object = |text: fn(&Object) -> Option<String>| {
            let mut strings = Strings::default();
            let texts = used.ids().iter().map(|&object| text(&objects[object as usize]));
            let ids: Vec<u32> = texts.map(|it| strings.intern_optional(it.as_deref())).collect();
            strings.column(owners.iter().map(|owner| owner.map_or(NONE, |it| ids[it as usize])))
        };
        let (mut modes, mut mode_ids) = (Strings::default(), [None; 256]);
        let mut mode_id = |mode: Mode| {
            *mode_ids[mode as usize].get_or_insert_with(|| modes.intern_optional(mode.name()))
        };
        let mode_ids: Vec<u32> = frames.iter().map(|frame| mode_id(frame.mode)).collect();
        let names =
            self.symbols.column(frames.iter().map(|it| it.symbol.map_or(NONE, |it| it.name)));
        // Old recordings give the kernel half of all addresses or more, which is no size.
        let size = |size: u64| i64::try_from(size).ok();
        let columns: [(&str, ArrayRef); 11] = [
            (MODE, modes.column(mode_ids)),
            (DSO, of_object(|object| Some(object.name.clone()))),
            (DSO_PATH, of_object(|object| Some(object.id.path.clone()))),
            (BUILD_ID, of_object(|object| object.id.build_id.clone())),
            (FILE_ID, of_object(|object| object.id.file_id.as_ref().map(ToString::to_string))),
            (DSO_SIZE, numbers_of::<Int64Type, _>(&frames, |it| size(it.place?.mapping_size))),
            (DSO_OFFSET, numbers_of::<UInt64Type, _>(&frames, |it| it.place?.offset)),
            (SYM, names.clone()),
            (SYM_OFFSET, numbers_of::<UInt64Type, _>(&frames, |it| Some(it.symbol?.offset))),
            (SYM_SIZE, numbers_of::<Int64Type, _>(&frames, |it| size(it.symbol?.size))),
            (FUNC, names),
        ];
        batch_of(ids.len(), columns)
    }
}
