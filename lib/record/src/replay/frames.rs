//! The distinct frames of a recording. Rows and stacks hold their ids.

use std::sync::Arc;

use arrow_array::{ArrayRef, Int64Array, RecordBatch, UInt64Array};
use foldhash::HashMap;
use perfpipe_table::batch_of;
use perfpipe_table::columns::*;
use perfpipe_table::intern::{NONE, Strings};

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
    list: Vec<Frame>,
    index: HashMap<Frame, u32>,
    pub symbols: Strings,
}

impl Frames {
    pub fn intern(&mut self, frame: Frame) -> u32 {
        *self.index.entry(frame).or_insert_with(|| {
            self.list.push(frame);
            self.list.len() as u32 - 1
        })
    }

    pub fn len(&self) -> usize {
        self.list.len()
    }

    /// A table with a row for each of these frames.
    pub fn table(&self, ids: &[u32], objects: &[Object]) -> RecordBatch {
        let frames = || ids.iter().map(|&id| &self.list[id as usize]);
        let places = || frames().map(|frame| frame.place);
        let symbols = || frames().map(|frame| frame.symbol);
        let of_object = |text: fn(&Object) -> Option<String>| {
            let (mut strings, mut known) = (Strings::default(), HashMap::default());
            let mut id = |object: u32| {
                let intern = || strings.intern_optional(text(&objects[object as usize]).as_deref());
                *known.entry(object).or_insert_with(intern)
            };
            let ids: Vec<u32> = places().map(|it| it.map_or(NONE, |it| id(it.object))).collect();
            strings.column(ids)
        };
        let mut modes = Strings::default();
        let mode_ids: Vec<u32> = frames().map(|it| modes.intern_optional(it.mode.name())).collect();
        let names = self.symbols.column(symbols().map(|it| it.map_or(NONE, |it| it.name)));
        let columns: [(&str, ArrayRef); 11] = [
            (MODE, modes.column(mode_ids)),
            (DSO, of_object(|object| Some(object.name.clone()))),
            (DSO_PATH, of_object(|object| Some(object.id.path.clone()))),
            (BUILD_ID, of_object(|object| object.id.build_id.clone())),
            (FILE_ID, of_object(|object| object.id.file_id.as_ref().map(ToString::to_string))),
            (DSO_SIZE, sizes(places().map(|it| Some(it?.mapping_size)))),
            (DSO_OFFSET, Arc::new(UInt64Array::from_iter(places().map(|it| it?.offset)))),
            (SYM, names.clone()),
            (SYM_OFFSET, Arc::new(UInt64Array::from_iter(symbols().map(|it| Some(it?.offset))))),
            (SYM_SIZE, sizes(symbols().map(|it| Some(it?.size)))),
            (FUNC, names),
        ];
        batch_of(ids.len(), columns)
    }
}

/// Old recordings give the kernel half of all addresses or more, which is no size.
fn sizes(sizes: impl Iterator<Item = Option<u64>>) -> ArrayRef {
    Arc::new(Int64Array::from_iter(sizes.map(|size| i64::try_from(size?).ok())))
}
