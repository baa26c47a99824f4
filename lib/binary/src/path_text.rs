//! Paths as text. A column holds only UTF-8, but a path must still open the file that it came from.

use std::borrow::Cow;
use std::ffi::OsString;
use std::fmt::Write;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

/// The text with each byte that is not UTF-8 written as `\xe9`, so that different names stay
/// different. It is borrowed if there is no such byte.
pub fn escape_invalid(bytes: &[u8]) -> Cow<'_, str> {
    if let Ok(text) = str::from_utf8(bytes) {
        return text.into();
    }
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        text.push_str(chunk.valid());
        chunk.invalid().iter().for_each(|byte| _ = write!(text, "\\x{byte:02x}"));
    }
    text.into()
}

/// Writes each byte that is not UTF-8 as `\xe9`. A backslash that would be read as the start of
/// such an escape becomes `\x5c`. Others stay, as in systemd's `a\x2db`.
pub fn escape_path(bytes: &[u8]) -> Cow<'_, str> {
    if !bytes.contains(&b'\\') {
        return escape_invalid(bytes);
    }
    let mut guarded = Vec::new();
    for (index, &byte) in bytes.iter().enumerate() {
        match escaped_byte(&bytes[index..]) {
            Some(_) => guarded.extend(br"\x5c"),
            None => guarded.push(byte),
        }
    }
    escape_invalid(&guarded).into_owned().into()
}

/// The inverse of [`escape_path`].
pub fn unescape_path(text: &str) -> PathBuf {
    if !text.contains('\\') {
        return text.into();
    }
    let (mut rest, mut bytes) = (text.as_bytes(), Vec::with_capacity(text.len()));
    while let Some(&first) = rest.first() {
        let (byte, length) = escaped_byte(rest).map_or((first, 1), |byte| (byte, 4));
        bytes.push(byte);
        rest = &rest[length..];
    }
    OsString::from_vec(bytes).into()
}

/// The byte of the escape that the text starts with.
fn escaped_byte(text: &[u8]) -> Option<u8> {
    let digits = str::from_utf8(text.strip_prefix(br"\x")?.get(..2)?).ok()?;
    u8::from_str_radix(digits, 16).ok().filter(|&byte| !byte.is_ascii() || byte == b'\\')
}

#[cfg(test)]
mod tests {
    use std::os::unix::ffi::OsStrExt;

    use super::*;

    #[test]
    fn a_path_comes_back_from_its_text() {
        for (path, text) in [
            ("/café".as_bytes(), "/café"),
            (b"/caf\xe9", r"/caf\xe9"),
            (br"/caf\xe9", r"/caf\x5cxe9"),
            (br"/a\x2db\x5c\x", r"/a\x2db\x5cx5c\x"),
            (b"/\\\xff\\x\xff", r"/\\xff\x\xff"),
        ] {
            assert_eq!(escape_path(path), text);
            assert_eq!(unescape_path(text).as_os_str().as_bytes(), path);
        }
    }
}
