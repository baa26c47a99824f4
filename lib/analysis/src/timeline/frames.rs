//! What a frame is called, and which functions it is credited to.

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, FUNC, SYM};
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::view::Text;

use crate::calls::labels::{Labeller, WOKEN_BY};
use crate::{FrameKey, Label};

/// A function of an object. Both names are for [`FrameTable::text`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Function {
    pub dso: u32,
    pub name: u32,
}

/// What a node of the timeline's call tree stands for.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame {
    pub label: u32,
    /// Its real function, then its source function. Both are [`NONE`] if it is no code.
    pub functions: [u32; 2],
    /// If so, it has the functions of the wait's leaf, which keeps its weight.
    pub is_of_waker: bool,
}

/// The distinct frames of a timeline.
pub struct FrameTable {
    labeller: Labeller,
    strings: Strings,
    labels: Distinct<Label>,
    functions: Distinct<Function>,
    frames: Distinct<Frame>,
    /// The frame that stands for those that were left out.
    pub(super) pruned: u32,
}

impl FrameTable {
    pub(super) fn new(key: FrameKey) -> Self {
        let mut table = Self {
            labeller: Labeller::new(key),
            strings: Strings::default(),
            labels: Distinct::default(),
            functions: Distinct::default(),
            frames: Distinct::default(),
            pruned: NONE,
        };
        table.pruned = table.plain(Label::plain("[pruned]".to_owned()));
        table
    }

    /// The id of each row of a table of frames.
    pub(super) fn intern(&mut self, table: &RecordBatch) -> Result<Vec<u32>> {
        let labels = self.label(table)?;
        let [dso, sym, func] = [DSO, SYM, FUNC].map(|name| self.text_ids(table, name));
        let frame = |(row, label)| {
            let functions = [[sym(row), func(row)], [func(row), sym(row)]].map(|[name, other]| {
                let name = if name == NONE { other } else { name };
                self.functions.intern(Function { dso: dso(row), name })
            });
            self.frames.intern(Frame { label, functions, is_of_waker: false })
        };
        Ok(labels.into_iter().enumerate().map(frame).collect())
    }

    /// The id of the label of each row of a table of frames.
    pub(super) fn label(&mut self, table: &RecordBatch) -> Result<Vec<u32>> {
        self.labeller.label(table, |label| self.labels.intern(label))
    }

    /// The id of a frame of the stack that ended a wait at `leaf`. Without a label, it is the one
    /// between the two stacks.
    pub(super) fn of_waker(&mut self, label: Option<u32>, leaf: u32) -> u32 {
        let label = label.unwrap_or_else(|| self.labels.intern(Label::plain(WOKEN_BY.to_owned())));
        self.frames.intern(Frame { label, is_of_waker: true, ..self.frames[leaf as usize] })
    }

    /// The id of a frame that is no code.
    pub(super) fn plain(&mut self, label: Label) -> u32 {
        self.frames.intern(Frame {
            label: self.labels.intern(label),
            functions: [NONE; 2],
            is_of_waker: false,
        })
    }

    pub(super) fn text_ids<'a>(
        &mut self,
        batch: &'a RecordBatch,
        name: &str,
    ) -> impl Fn(usize) -> u32 + use<'a> {
        Text::new(batch, name).ids(&mut self.strings)
    }

    #[inline]
    pub fn all(&self) -> &[Frame] {
        &self.frames
    }

    pub fn labels(&self) -> &[Label] {
        &self.labels
    }

    pub fn functions(&self) -> &[Function] {
        &self.functions
    }

    pub fn text(&self, id: u32) -> Option<&str> {
        (id != NONE).then(|| self.strings.get(id))
    }
}
