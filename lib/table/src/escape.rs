//! Keeps a user's text from acting on a terminal.

use std::borrow::Cow;
use std::io::{self, Write};

use serde::Serialize;
use serde_json::ser::{Formatter, Serializer};

/// Whether a terminal does more with it than show it. The bidirectional controls and the line
/// separators reorder or break a line as well, and XML refuses the last two.
fn acts(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
}

/// The text with control characters escaped, as `\n` or `\x1b`.
pub fn printable(text: &str) -> Cow<'_, str> {
    // Without an early exit, the test for plain ASCII compiles to vector instructions.
    let is_plain =
        text.bytes().fold(true, |is_plain, byte| is_plain & (b' '..=b'~').contains(&byte));
    if is_plain || !text.contains(acts) {
        return text.into();
    }
    let mut escaped = String::with_capacity(text.len() + 8);
    for c in text.chars() {
        match c {
            _ if !acts(c) => escaped.push(c),
            '\n' | '\r' | '\t' | '\u{100}'.. => escaped.extend(c.escape_default()),
            _ => escaped.push_str(&format!("\\x{:02x}", c as u32)),
        }
    }
    escaped.into()
}

/// Writes JSON with all such characters escaped. JSON itself asks that only of the lowest.
pub fn write_json(out: impl Write, value: &(impl Serialize + ?Sized)) -> serde_json::Result<()> {
    value.serialize(&mut Serializer::with_formatter(out, Inert))
}

struct Inert;

impl Formatter for Inert {
    #[inline]
    fn write_string_fragment<W: Write + ?Sized>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().fold(0, u8::max) < 0x7f {
            return out.write_all(text.as_bytes());
        }
        let write =
            |c| if acts(c) { write!(out, "\\u{:04x}", c as u32) } else { write!(out, "{c}") };
        text.chars().try_for_each(write)
    }
}
