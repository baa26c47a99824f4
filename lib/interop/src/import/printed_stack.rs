//! A stack as tracers print it: a frame on each line, leaf first, and the kernel's part apart from
//! the program's.

use anyhow::{Result, ensure};
use foldhash::HashMap;
use perfpipe_table::intern::NONE;
use perfpipe_table::limits::check_depth;

use super::batch::{BatchBuilder, SampleRow};
use super::frames::{Frame, FrameTable};
use super::lines::decimal;

/// The column of an aggregation's keys, other than its stacks and the thread's name.
pub(super) const KEY: &str = "key";

/// Makes the frame of a line. Its `mode` is `kernel` only where the line itself shows that.
pub(super) type ParseFrame = fn(&[u8], &mut FrameTable) -> Frame;

pub(super) struct PrintedStack {
    parse: ParseFrame,
    /// The frame of each line, and the same frame in the kernel.
    known: HashMap<Box<[u8]>, (u32, u32)>,
    /// The lines since the last part ended.
    part: Vec<(u32, u32)>,
    kernel: Vec<u32>,
    user: Vec<u32>,
    keys: Vec<Vec<u8>>,
}

impl PrintedStack {
    pub fn new(parse: ParseFrame) -> Self {
        let (part, kernel, user, keys) = Default::default();
        Self { parse, known: HashMap::default(), part, kernel, user, keys }
    }

    pub fn has_frames(&self) -> bool {
        self.depth() > 0
    }

    fn depth(&self) -> usize {
        self.part.len() + self.kernel.len() + self.user.len()
    }

    /// Adds the line if it has been a frame before.
    #[inline]
    pub fn push_known(&mut self, text: &[u8]) -> Result<bool> {
        let Some(&ids) = self.known.get(text) else { return Ok(false) };
        self.part.push(ids);
        check_depth(self.depth()).map(|()| true)
    }

    pub fn push(&mut self, text: &[u8], frames: &mut FrameTable) -> Result<()> {
        if !self.push_known(text)? {
            let frame = (self.parse)(text.trim_ascii_start(), frames);
            let in_kernel = Frame { mode: frames.text(b"kernel"), ..frame };
            let ids = (frames.list.intern(frame), frames.list.intern(in_kernel));
            self.known.insert(text.into(), ids);
            self.push_known(text)?;
        }
        Ok(())
    }

    /// Ends a part. What a frame of the kernel has called is in the kernel too.
    pub fn end_part(&mut self) {
        let in_kernel = self.part.iter().rposition(|it| it.0 == it.1).map_or(0, |last| last + 1);
        self.kernel.extend(self.part[..in_kernel].iter().map(|it| it.1));
        self.user.extend(self.part[in_kernel..].iter().map(|it| it.0));
        self.part.clear();
    }

    pub fn add_key(&mut self, key: &[u8]) {
        self.keys.extend(Some(key.trim_ascii().to_vec()).filter(|it| !it.is_empty()));
    }

    /// Adds the row, and starts a new stack. The first key that is no number is the thread's name.
    pub fn finish(&mut self, mut row: SampleRow, rows: &mut BatchBuilder) {
        if let Some(name) = self.keys.iter().position(|it| decimal(it).is_none()) {
            row.comm = rows.frames.text(&self.keys.remove(name));
        }
        if !self.keys.is_empty() {
            row.label = rows.frames.text(&self.keys.join(&b", "[..]));
        }
        self.end_part();
        self.kernel.append(&mut self.user);
        rows.push(row, &self.kernel);
        self.discard();
    }

    pub fn discard(&mut self) {
        self.part.clear();
        self.kernel.clear();
        self.user.clear();
        self.keys.clear();
    }

    pub fn require_finished(&self) -> Result<()> {
        ensure!(
            !self.has_frames(),
            "its last stack has no count, so the result is partial; copy the whole file"
        );
        Ok(())
    }
}

/// The frame with this function, unless the text is only an address.
pub(super) fn with_name(frame: Frame, name: &[u8], frames: &mut FrameTable) -> Frame {
    let name = if name.starts_with(b"0x") { NONE } else { frames.name(name) };
    Frame { sym: name, func: name, ..frame }
}

/// `name+0x1f` and `name+31` as the name and the offset.
pub(super) fn split_offset(text: &[u8]) -> (&[u8], Option<u64>) {
    let split = || {
        let plus = memchr::memrchr(b'+', text)?;
        let offset = match &text[plus + 1..] {
            [b'0', b'x', digits @ ..] => super::lines::hexadecimal(digits)?,
            digits => decimal(digits)? as u64,
        };
        Some((&text[..plus], Some(offset)))
    };
    split().unwrap_or((text, None))
}
