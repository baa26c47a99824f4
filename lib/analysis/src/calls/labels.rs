//! What a frame is called in a tree or a folded stack.

use anyhow::Result;
use perfpipe_table::columns::*;
use perfpipe_table::view::{Addresses, Flags, Int32s, Text};
use perfpipe_table::{Language, RecordBatch, RowSet, Value};

use crate::UNKNOWN;
use crate::derive::base_name;

/// The fields that a function's label is made from.
pub(crate) const NAMING: [&str; 6] = [FUNC, SYM, DSO, MODE, INLINED, LANGUAGE];

/// What stands between the frames of a wait and those of its waker.
pub(crate) const WOKEN_BY: &str = "[woken by]";

/// What tells frames apart.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum FrameKey {
    #[default]
    Function,
    Address,
    Srcline,
}

/// What sort of code a frame is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum CodeKind {
    User,
    Kernel,
    Jit,
    Inlined,
    Runtime(Language),
    /// No code: the value of a key, or the root of truncated stacks.
    None,
}

/// A frame as it is shown.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Label {
    pub name: String,
    /// What follows the name when frames are told apart by more: `+0x79`, ` file.c:12`.
    pub place: String,
    pub code: CodeKind,
}

impl Label {
    pub(crate) fn plain(name: String) -> Self {
        Self { name, place: String::new(), code: CodeKind::None }
    }

    pub(crate) fn truncated() -> Self {
        Self::plain("[truncated]".to_owned())
    }
}

/// Makes a label once for each distinct frame.
pub(crate) struct Labeller {
    key: FrameKey,
    frames: RowSet,
    ids: Vec<u32>,
}

impl Labeller {
    pub fn new(key: FrameKey) -> Self {
        let more: &[&str] = match key {
            FrameKey::Function => &[],
            FrameKey::Address => &[FILE, LINE, SYM_OFFSET, ADDRESS, DSO_OFFSET],
            FrameKey::Srcline => &[FILE, LINE],
        };
        let frames = RowSet::new(NAMING.iter().chain(more));
        Self { key, frames: frames.expect("eleven columns fit"), ids: Vec::new() }
    }

    /// For each row of a table of frames, the id that `intern` gave its label.
    pub fn label(
        &mut self,
        frames: &RecordBatch,
        mut intern: impl FnMut(Label) -> u32,
    ) -> Result<Vec<u32>> {
        let mut ids = self.frames.intern(frames)?;
        for (row, id) in ids.iter_mut().enumerate() {
            if *id as usize == self.ids.len() {
                self.ids.push(intern(label(frames, row, self.key)));
            }
            *id = self.ids[*id as usize];
        }
        Ok(ids)
    }
}

fn label(frames: &RecordBatch, row: usize, key: FrameKey) -> Label {
    let text = |name| Text::new(frames, name).get(row).filter(|text| !text.is_empty());
    let number = |name| Addresses::new(frames, name).get(row);
    let dso = text(DSO).unwrap_or(UNKNOWN);
    let code = match text(MODE) {
        None if text(SYM) == Some(WOKEN_BY) => CodeKind::None,
        _ if Flags::new(frames, INLINED).get(row) => CodeKind::Inlined,
        Some("kernel" | "guest") => CodeKind::Kernel,
        None if dso.starts_with("[kernel.") => CodeKind::Kernel,
        _ if dso.starts_with("[JIT]") || dso.starts_with("jitted-") => CodeKind::Jit,
        _ => CodeKind::User,
    };
    let code = text(LANGUAGE).and_then(Language::from_name).map_or(code, CodeKind::Runtime);
    let line = text(FILE).map(|file| {
        srcline(
            base_name(file),
            Int32s::new(frames, LINE).get(row).map_or(Value::Null, |it| Value::Int(it.into())),
        )
    });
    let line =
        line.filter(|_| key != FrameKey::Function).map_or(String::new(), |it| format!(" {it}"));
    let (name, offset) = match (text(SYM), text(FUNC)) {
        // An offset counts from the start of the real symbol, which an inlined function is not.
        (Some(sym), _) if key == FrameKey::Address && code != CodeKind::Inlined => {
            (sym.to_owned(), symoff("", number(SYM_OFFSET)))
        }
        (_, Some(name)) | (Some(name), None) => (name.to_owned(), String::new()),
        (None, None) => {
            let is_bracketed = dso.starts_with('[') && dso.ends_with(']');
            let address =
                number(ADDRESS).or(number(DSO_OFFSET)).filter(|_| key == FrameKey::Address);
            (
                if is_bracketed { dso.to_owned() } else { format!("[{dso}]") },
                address.map_or(String::new(), |address| format!(" {address:#x}")),
            )
        }
    };
    Label { name, place: offset + &line, code }
}
