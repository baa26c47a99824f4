//! How an ELF file asks to be loaded.

use std::fs::File;

use crate::elf::Segment;
use crate::member::headers_at;

pub struct Layout {
    /// The segments that are loaded from the file, in address order.
    pub segments: Vec<Segment>,
    /// Those of them that are executable.
    pub code: Vec<Segment>,
}

impl Layout {
    /// `None` unless the file is ELF. Only its first page is read.
    pub fn of(file: &File) -> Option<Self> {
        let mut elf = headers_at(file, 0)?;
        let code = elf.code_segments().filter(|segment| segment.size > 0).collect();
        elf.segments.retain(|segment| segment.size > 0);
        Some(Self { segments: elf.segments, code })
    }
}
