//! Fills the columns `func`, `file`, `line` and `source`.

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

    /// `columns` are those of the previous instruction.
    pub fn fill(
        &mut self,
        frame: Option<&'a SourceFrame>,
        columns: &mut InstructionColumns,
        rows: &mut BatchBuilder,
    ) {
        let previous = std::mem::replace(&mut self.last, frame);
        if frame.map(std::ptr::from_ref) == previous.map(std::ptr::from_ref) {
            return;
        }
        let mut intern = |name: &Arc<str>| {
            *self.names.entry(name.as_ptr()).or_insert_with(|| rows.intern(&**name))
        };
        let file = frame.and_then(|it| it.file.as_ref());
        columns.func = frame.and_then(|it| it.function.as_ref()).map_or(columns.sym, &mut intern);
        columns.file = file.map(intern).unwrap_or_default();
        columns.line = frame.and_then(|it| it.line?.try_into().ok());
        let source = file.zip(columns.line).map(|(file, line)| {
            let read = || rows.intern(self.reader.line(Some(file), Some(line)).as_deref());
            *self.lines.entry((file.as_ptr(), line)).or_insert_with(read)
        });
        columns.source = source.unwrap_or_default();
    }
}
