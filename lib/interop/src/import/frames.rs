//! The distinct frames of an input, and all of its text. Rows and stacks hold their ids.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::types::{Int32Type, Int64Type, UInt64Type};
use arrow_array::{ArrayRef, BooleanArray, Int64Array};
use perfpipe_analysis::UNKNOWN;
use perfpipe_binary::escape_invalid;
use perfpipe_table::columns::*;
use perfpipe_table::intern::{Distinct, NONE, Strings};
use perfpipe_table::{RecordBatch, batch_of, numbers_of};

const KERNEL: &str = "[kernel.kallsyms]";

/// Where the kernel's half of a 64-bit address space starts, with five levels of page tables.
pub(super) const KERNEL_START: u64 = 0xff00 << 48;

/// Text is an id in [`FrameTable::strings`].
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Frame {
    pub mode: u32,
    pub dso: u32,
    pub dso_path: u32,
    pub build_id: u32,
    pub dso_size: Option<i64>,
    pub dso_offset: Option<u64>,
    pub address: Option<u64>,
    pub sym: u32,
    pub sym_offset: Option<u64>,
    pub func: u32,
    pub inlined: bool,
    pub file: u32,
    pub line: Option<i32>,
    pub language: u32,
}

impl Frame {
    pub const UNKNOWN: Self = Self {
        mode: NONE,
        dso: NONE,
        dso_path: NONE,
        build_id: NONE,
        dso_size: None,
        dso_offset: None,
        address: None,
        sym: NONE,
        sym_offset: None,
        func: NONE,
        inlined: false,
        file: NONE,
        line: None,
        language: NONE,
    };
}

#[derive(Default)]
pub(super) struct FrameTable {
    pub list: Distinct<Frame>,
    pub strings: Strings,
    /// Whether `psym` has something to name. Later stages see that from a table without `address`.
    pub awaits_psym: bool,
    /// Whether there is a column `language`.
    pub has_languages: bool,
    /// Whether some text was not UTF-8.
    pub has_escapes: bool,
}

impl FrameTable {
    /// The id of the text, or [`NONE`] if it is empty.
    pub fn text(&mut self, bytes: &[u8]) -> u32 {
        let text = escape_invalid(bytes);
        self.has_escapes |= matches!(text, Cow::Owned(_));
        self.strings.intern_optional(Some(&*text).filter(|text| !text.is_empty()))
    }

    /// Like [`Self::text`], for a name that may be `[unknown]`.
    pub fn name(&mut self, bytes: &[u8]) -> u32 {
        if bytes == UNKNOWN.as_bytes() { NONE } else { self.text(bytes) }
    }

    /// A frame without a name in the object at this path, which is called what `perf report`
    /// calls it.
    pub fn in_object(&mut self, path: &[u8], address: u64) -> Frame {
        let dso_path = self.name(path);
        let path = if dso_path == NONE { "" } else { self.strings.get(dso_path) };
        let name = if path.starts_with('[') { path } else { path.rsplit('/').next().unwrap_or("") };
        let jit = name.strip_prefix("perf-").and_then(|rest| rest.strip_suffix(".map"));
        let module =
            name.rsplit_once(".ko").filter(|it| ["", ".gz", ".xz", ".zst"].contains(&it.1));
        let (name, is_kernel) = match (jit, module) {
            (Some(pid), _) if pid.parse::<u32>().is_ok() => (format!("[JIT] tid {pid}"), false),
            (_, Some((stem, _))) => (format!("[{}]", stem.replace('-', "_")), true),
            _ if name.starts_with(KERNEL) || name.split('-').next() == Some("vmlinux") => {
                (KERNEL.to_owned(), true)
            }
            _ if path == "//anon" => (path.to_owned(), false),
            _ => (name.to_owned(), address >= KERNEL_START),
        };
        let is_user = path.starts_with('/') || path.starts_with("[vdso");
        let mode = if is_kernel { Some("kernel") } else { is_user.then_some("user") };
        let mode = self.strings.intern_optional(mode);
        Frame { mode, dso: self.text(name.as_bytes()), dso_path, ..Frame::UNKNOWN }
    }

    /// Gives each inlined frame of a stack the object and the symbol of the real function that it
    /// is in, which is the next one out at the same address. The stack is leaf first.
    pub fn resolve_inlined(&mut self, stack: &mut [u32]) {
        for inner in (0..stack.len().saturating_sub(1)).rev() {
            stack[inner] = self.within(stack[inner], stack[inner + 1]);
        }
    }

    /// The same for one frame, below one that has been resolved.
    pub fn within(&mut self, id: u32, outer: u32) -> u32 {
        let (frame, outer) = (self.list[id as usize], self.list[outer as usize]);
        if !frame.inlined || frame.address != outer.address {
            return id;
        }
        let Frame { func, file, line, .. } = frame;
        self.list.intern(Frame { func, file, line, inlined: true, ..outer })
    }

    /// A table with a row for each of these frames.
    pub fn table(&self, ids: &[u32]) -> RecordBatch {
        let frames: Vec<Frame> = ids.iter().map(|&id| self.list[id as usize]).collect();
        let text = |field: fn(&Frame) -> u32| self.strings.column(frames.iter().map(field));
        let inlined: Vec<bool> = frames.iter().map(|frame| frame.inlined).collect();
        let columns: [(&str, ArrayRef); 15] = [
            (MODE, text(|it| it.mode)),
            (DSO, text(|it| it.dso)),
            (DSO_PATH, text(|it| it.dso_path)),
            (BUILD_ID, text(|it| it.build_id)),
            (FILE_ID, text(|_| NONE)),
            (DSO_SIZE, numbers_of::<Int64Type, _>(&frames, |it| it.dso_size)),
            (DSO_OFFSET, numbers_of::<UInt64Type, _>(&frames, |it| it.dso_offset)),
            (ADDRESS, numbers_of::<UInt64Type, _>(&frames, |it| it.address)),
            (SYM, text(|it| it.sym)),
            (SYM_OFFSET, numbers_of::<UInt64Type, _>(&frames, |it| it.sym_offset)),
            (SYM_SIZE, Arc::new(Int64Array::new_null(ids.len()))),
            (FUNC, text(|it| it.func)),
            (INLINED, Arc::new(BooleanArray::from(inlined))),
            (FILE, text(|it| it.file)),
            (LINE, numbers_of::<Int32Type, _>(&frames, |it| it.line)),
        ];
        let columns = columns.into_iter().filter(|it| it.0 != ADDRESS || !self.awaits_psym);
        let language = self.has_languages.then(|| (LANGUAGE, text(|it| it.language)));
        batch_of(ids.len(), columns.chain(language))
    }
}
