//! Fills the columns `func`, `file`, `line`, `source` and `inlined_at_*`.

use std::sync::Arc;

use foldhash::HashMap;
use perfpipe_binary::SourceFrame;

use crate::batch::{BatchBuilder, InstructionColumns, StringId};
use crate::source::SourceReader;

/// Remembers the strings that one function's instructions have used.
pub(crate) struct SourceColumns<'a> {
    reader: SourceReader<'a>,
    last: Option<&'a SourceFrame>,
    /// By the address of each name, which is cheaper to hash than its text.
    names: HashMap<*const u8, StringId>,
    lines: HashMap<(*const u8, i32), StringId>,
}

impl<'a> SourceColumns<'a> {
    pub fn new(reader: SourceReader<'a>) -> Self {
        Self { reader, last: None, names: HashMap::default(), lines: HashMap::default() }
    }

    /// `frames` are innermost first. `columns` are those of the previous instruction.
    pub fn fill(
        &mut self,
        frames: &'a [SourceFrame],
        columns: &mut InstructionColumns,
        rows: &mut BatchBuilder,
    ) {
        let frame = frames.first();
        let previous = std::mem::replace(&mut self.last, frame);
        if frame.map(std::ptr::from_ref) == previous.map(std::ptr::from_ref) {
            return;
        }
        let function = frame.and_then(|it| it.function.as_ref());
        columns.func = function.map_or(columns.sym, |name| self.name(name, rows));
        (columns.file, columns.line, columns.source) = self.line(frame, rows);
        let own = own_frame(frames).filter(|&own| !std::ptr::eq(own, &frames[0]));
        (columns.inlined_at_file, columns.inlined_at_line, columns.inlined_at_source) =
            self.line(own, rows);
        if let Some(file) =
            frames.last().and_then(|it| it.file.as_ref()).filter(|_| previous.is_none())
        {
            self.reader.expect(file);
        }
    }

    fn name(&mut self, name: &Arc<str>, rows: &mut BatchBuilder) -> StringId {
        *self.names.entry(name.as_ptr()).or_insert_with(|| rows.intern(&**name))
    }

    /// A frame's file, line and text.
    fn line(
        &mut self,
        frame: Option<&SourceFrame>,
        rows: &mut BatchBuilder,
    ) -> (StringId, Option<i32>, StringId) {
        let file = frame.and_then(|it| it.file.as_ref());
        let line = frame.and_then(|it| it.line?.try_into().ok());
        let source = file.zip(line).map(|(file, line)| {
            let read = || rows.intern(self.reader.line(Some(file), Some(line)).as_deref());
            *self.lines.entry((file.as_ptr(), line)).or_insert_with(read)
        });
        (file.map(|it| self.name(it, rows)).unwrap_or_default(), line, source.unwrap_or_default())
    }
}

/// The innermost frame that has a line in the file of the outermost. That is the user's own code,
/// where those within it may be a library's.
pub(crate) fn own_frame(frames: &[SourceFrame]) -> Option<&SourceFrame> {
    let file = &frames.last()?.file;
    frames.iter().find(|it| it.line.is_some() && it.file == *file)
}
