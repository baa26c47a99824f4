//! The distinct frames of an export, and the functions that they show as.

use std::borrow::Cow;

use foldhash::HashMap;
use perfpipe_analysis::UNKNOWN;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Addresses, Flags, Int32s, Text};

use super::Target;
use crate::TRUNCATED;

/// The id of the frame that stands for the missing part of a stack.
pub(super) const CUT: u32 = u32::MAX;

/// The fields that tell frames apart. Only pprof has a place for addresses and lines.
pub(super) fn fields(target: Target) -> impl Iterator<Item = &'static str> {
    let more = [DSO_PATH, BUILD_ID, DSO_OFFSET, ADDRESS, LINE, INLINED];
    let more = more.into_iter().filter(move |_| target == Target::Pprof);
    [MODE, DSO, SYM, FUNC, FILE].into_iter().chain(more)
}

#[derive(Clone, Copy, Default)]
pub(super) struct Frame<'a> {
    pub name: Option<&'a str>,
    pub is_kernel: bool,
    pub dso: Option<&'a str>,
    pub dso_path: Option<&'a str>,
    pub build_id: Option<&'a str>,
    pub dso_offset: Option<u64>,
    pub address: Option<u64>,
    pub inlined: bool,
    pub file: Option<&'a str>,
    pub line: Option<i32>,
}

impl<'a> Frame<'a> {
    /// The name, or else the object in brackets, as in folded stacks.
    pub fn label(&self) -> Cow<'a, str> {
        match (self.name, self.dso.unwrap_or(UNKNOWN)) {
            (Some(name), _) => name.into(),
            (None, dso) if dso.starts_with('[') && dso.ends_with(']') => dso.into(),
            (None, dso) => format!("[{dso}]").into(),
        }
    }
}

/// The rows of a table of frames, and then the one that [`CUT`] stands for.
pub(super) struct Frames<'a>(Vec<Frame<'a>>);

impl<'a> Frames<'a> {
    pub fn new(table: &'a RecordBatch) -> Self {
        let texts = [FUNC, SYM, MODE, DSO, DSO_PATH, BUILD_ID, FILE].map(|it| Text::new(table, it));
        let (offsets, lines) = (Addresses::new(table, DSO_OFFSET), Int32s::new(table, LINE));
        let (inlined, addresses) = (Flags::new(table, INLINED), Addresses::new(table, ADDRESS));
        let frames = (0..table.num_rows()).map(|row| {
            let [func, sym, mode, dso, dso_path, build_id, file] =
                texts.map(|column| column.get(row).filter(|text| !text.is_empty()));
            Frame {
                name: func.or(sym),
                is_kernel: matches!(mode, Some("kernel" | "guest")),
                dso,
                dso_path,
                build_id,
                dso_offset: offsets.get(row),
                address: addresses.get(row),
                inlined: inlined.get(row),
                file,
                line: lines.get(row),
            }
        });
        Self(frames.chain([Frame { name: Some(TRUNCATED), ..Frame::default() }]).collect())
    }

    fn index(&self, id: u32) -> usize {
        (id as usize).min(self.0.len() - 1)
    }

    pub fn get(&self, id: u32) -> Frame<'a> {
        self.0[self.index(id)]
    }

    /// The first frame of each function, and a function from a frame's id to its place among them.
    pub fn functions(&self) -> (Vec<Frame<'a>>, impl Fn(u32) -> usize) {
        let (mut functions, mut places) = (Vec::new(), HashMap::default());
        let place = |frame: &Frame<'a>| {
            *places.entry((frame.name, frame.dso, frame.is_kernel)).or_insert_with(|| {
                functions.push(*frame);
                functions.len() - 1
            })
        };
        let places: Vec<usize> = self.0.iter().map(place).collect();
        (functions, move |id| places[self.index(id)])
    }
}
