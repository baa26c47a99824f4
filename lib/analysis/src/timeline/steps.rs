//! What a frame is called, and which functions it is credited to.

use anyhow::Result;
use perfpipe_table::RecordBatch;
use perfpipe_table::columns::{DSO, FUNC, SYM};
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::view::Text;

use crate::calls::labels::Labeller;
use crate::{FrameKey, Label};

/// A function of an object. Both names are for [`Steps::text`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Function {
    pub dso: u32,
    pub name: u32,
}

/// One frame of a path.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Step {
    pub label: u32,
    /// Its real function, then its source function. Both are [`NONE`] if it is no code.
    pub functions: [u32; 2],
}

/// The distinct frames of a timeline.
pub struct Steps {
    labeller: Labeller,
    strings: Strings,
    labels: Distinct<Label>,
    functions: Distinct<Function>,
    steps: Distinct<Step>,
    /// The step that stands for frames that were left out.
    pub(super) pruned: u32,
}

impl Steps {
    pub(super) fn new(key: FrameKey) -> Self {
        let mut steps = Self {
            labeller: Labeller::new(key),
            strings: Strings::default(),
            labels: Distinct::default(),
            functions: Distinct::default(),
            steps: Distinct::default(),
            pruned: NONE,
        };
        steps.pruned = steps.plain(Label::plain("[pruned]".to_owned()));
        steps
    }

    /// The step of each row of a table of frames.
    pub(super) fn of(&mut self, frames: &RecordBatch) -> Result<Vec<u32>> {
        let labels = self.labeller.label(frames, |label| self.labels.intern(label))?;
        let [dso, sym, func] = [DSO, SYM, FUNC].map(|name| self.text_ids(frames, name));
        let step = |(row, label)| {
            let functions = [[sym(row), func(row)], [func(row), sym(row)]].map(|[name, other]| {
                let name = if name == NONE { other } else { name };
                self.functions.intern(Function { dso: dso(row), name })
            });
            self.steps.intern(Step { label, functions })
        };
        Ok(labels.into_iter().enumerate().map(step).collect())
    }

    pub(super) fn plain(&mut self, label: Label) -> u32 {
        self.steps.intern(Step { label: self.labels.intern(label), functions: [NONE; 2] })
    }

    pub(super) fn text_ids<'a>(
        &mut self,
        batch: &'a RecordBatch,
        name: &str,
    ) -> impl Fn(usize) -> u32 + use<'a> {
        Text::new(batch, name).ids(&mut self.strings)
    }

    #[inline]
    pub fn all(&self) -> &[Step] {
        &self.steps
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
