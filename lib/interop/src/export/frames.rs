//! The distinct frames of an export, and the functions that they show as.

use std::borrow::Cow;

use foldhash::HashMap;
use perfpipe_analysis::UNKNOWN;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Addresses, Flags, Int32s, Text};
use perfpipe_table::{Language, RecordBatch};

use crate::names::TRUNCATED;

/// The id of the frame that stands for the missing part of a stack.
pub(super) const TRUNCATION_FRAME: u32 = u32::MAX;

/// The fields that tell functions apart, and those that tell a function's addresses apart.
pub(super) const FUNCTION_FIELDS: [&str; 6] = [MODE, DSO, SYM, FUNC, FILE, LANGUAGE];
pub(super) const ADDRESS_FIELDS: [&str; 6] =
    [DSO_PATH, BUILD_ID, DSO_OFFSET, ADDRESS, LINE, INLINED];

#[derive(Clone, Copy, Default)]
pub(super) struct ExportedFrame<'a> {
    pub name: Option<&'a str>,
    pub is_kernel: bool,
    pub language: Option<Language>,
    pub dso: Option<&'a str>,
    pub dso_path: Option<&'a str>,
    pub build_id: Option<&'a str>,
    pub dso_offset: Option<u64>,
    pub address: Option<u64>,
    pub inlined: bool,
    pub file: Option<&'a str>,
    pub line: Option<i32>,
}

impl<'a> ExportedFrame<'a> {
    /// The name, or else the object in brackets, as in folded stacks.
    pub fn label(&self) -> Cow<'a, str> {
        match (self.name, self.dso.unwrap_or(UNKNOWN)) {
            (Some(name), _) => name.into(),
            (None, dso) if dso.starts_with('[') && dso.ends_with(']') => dso.into(),
            (None, dso) => format!("[{dso}]").into(),
        }
    }
}

/// The rows of a table of frames, and then the one that [`TRUNCATION_FRAME`] stands for.
pub(super) struct ExportedFrames<'a>(Vec<ExportedFrame<'a>>);

impl<'a> ExportedFrames<'a> {
    pub fn new(table: &'a RecordBatch) -> Self {
        let texts = [FUNC, SYM, MODE, DSO, DSO_PATH, BUILD_ID, FILE, LANGUAGE]
            .map(|it| Text::new(table, it));
        let (offsets, lines) = (Addresses::new(table, DSO_OFFSET), Int32s::new(table, LINE));
        let (inlined, addresses) = (Flags::new(table, INLINED), Addresses::new(table, ADDRESS));
        let frames = (0..table.num_rows()).map(|row| {
            let [func, sym, mode, dso, dso_path, build_id, file, language] =
                texts.map(|column| column.get(row).filter(|text| !text.is_empty()));
            ExportedFrame {
                name: func.or(sym),
                is_kernel: matches!(mode, Some("kernel" | "guest")),
                language: language.and_then(Language::from_name),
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
        Self(
            frames
                .chain([ExportedFrame { name: Some(TRUNCATED), ..ExportedFrame::default() }])
                .collect(),
        )
    }

    fn index(&self, id: u32) -> usize {
        (id as usize).min(self.0.len() - 1)
    }

    pub fn get(&self, id: u32) -> ExportedFrame<'a> {
        self.0[self.index(id)]
    }

    /// The first frame of each function, and a function from a frame's id to its index among them.
    pub fn functions(&self) -> (Vec<ExportedFrame<'a>>, impl Fn(u32) -> usize) {
        let (mut functions, mut indices) = (Vec::new(), HashMap::default());
        let index = |frame: &ExportedFrame<'a>| {
            *indices.entry((frame.name, frame.dso, frame.is_kernel)).or_insert_with(|| {
                functions.push(*frame);
                functions.len() - 1
            })
        };
        let indices: Vec<usize> = self.0.iter().map(index).collect();
        (functions, move |id| indices[self.index(id)])
    }
}
