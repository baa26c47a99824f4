//! What the formats in JSON share.

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::de::Read;

use super::frames::{Frame, FrameTable};
use super::head::Head;

/// Whether the input is JSON in which this key has a value that starts so.
pub(super) fn has_key(head: &Head, key: &str, value: &str) -> bool {
    let quoted = format!("\"{key}\"");
    let has_value = |at: usize| {
        let rest = head.bytes[at + quoted.len()..].trim_ascii_start().strip_prefix(b":");
        rest.is_some_and(|it| it.trim_ascii_start().starts_with(value.as_bytes()))
    };
    matches!(super::lines::clean(&head.bytes).trim_ascii_start(), [b'{' | b'[', ..])
        && memchr::memmem::find_iter(&head.bytes, &quoted).any(has_value)
}

/// Types that nest must bound their own depth.
pub(super) fn parse<'a, T: Deserialize<'a>>(input: impl Read<'a>, format: &str) -> Result<T> {
    let mut json = serde_json::Deserializer::new(input);
    json.disable_recursion_limit();
    let read = T::deserialize(&mut json).and_then(|value| json.end().map(|()| value));
    read.map_err(|error| damaged(format, &error.to_string()))
}

pub(super) fn damaged(format: &str, what: &str) -> anyhow::Error {
    anyhow!("this {format} is truncated or damaged ({what}); make it again")
}

/// A frame of source code. Its file stands for the object, as with Python's frames.
pub(super) fn source_frame(name: &str, file: &str, line: i64, frames: &mut FrameTable) -> Frame {
    let name = frames.name(name.as_bytes());
    Frame {
        dso: frames.text(base_name(file).as_bytes()),
        file: frames.text(file.as_bytes()),
        line: i32::try_from(line).ok().filter(|&line| line > 0),
        sym: name,
        func: name,
        ..Frame::UNKNOWN
    }
}

pub(super) fn base_name(file: &str) -> &str {
    file.rsplit(['/', '\\']).next().unwrap_or(file)
}
