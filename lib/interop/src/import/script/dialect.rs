//! Recognizes the text of `perf script`, and which of its fields start a sample.

use super::frame::{PrintedFrame, split_rest};
use super::header::{Header, core_type_of};

/// What the first lines tell about all of them.
#[derive(Clone, Copy)]
pub(super) struct Dialect {
    /// Whether the lines can be no other format, even if each ends in a number.
    pub is_certain: bool,
    pub is_timed: bool,
    /// Whether samples have neither a time nor an event, so that any line can start one.
    pub is_bare: bool,
    /// Whether events name their core type.
    pub is_hybrid: bool,
}

impl Dialect {
    pub fn of(lines: &[&[u8]]) -> Option<Self> {
        let any = |test: fn(&[u8]) -> bool| lines.iter().any(|line| test(line));
        let is_timed = any(|line| Header::timed(line).is_some());
        let has_events = any(|line| {
            let is_sample = |it: Header| {
                !it.comm.contains(&b';') && (it.tid.is_some() || it.period.is_some())
                    || it.rest.is_empty()
                    || split_rest(it.rest).1.is_some()
            };
            !is_indented_frame(line) && Header::untimed(line).is_some_and(is_sample)
        });
        let has_task = any(|line| Header::untimed(line).is_some_and(|it| it.tid.is_some()));
        let has_frames =
            any(is_indented_frame) || any(|line| split_rest(Header::bare(line).rest).1.is_some());
        // An instruction's bytes or a physical address can end every line in a number.
        let has_objects = any(|line| {
            let frame = split_rest(Header::bare(line).rest).1.and_then(PrintedFrame::parse);
            frame.is_some_and(|it| it.path.is_some())
        });
        (is_timed || has_frames || has_events && has_task).then_some(Self {
            is_certain: is_timed || has_objects || has_events && has_task && has_frames,
            is_timed,
            is_hybrid: any(|line| {
                let header = Header::timed(line).or_else(|| Header::untimed(line));
                header.and_then(|it| core_type_of(it.event?)).is_some()
            }),
            is_bare: !is_timed && !has_events,
        })
    }
}

fn is_indented_frame(line: &[u8]) -> bool {
    line.starts_with(b"\t") && PrintedFrame::parse(line).is_some()
}
