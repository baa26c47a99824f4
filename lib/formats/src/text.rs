//! The encodings of text. Every text input goes through [`decode_text`].

use std::io::Read;

use encoding_rs_io::DecodeReaderBytesBuilder;

/// For a table, in which a name that is decoded by guesswork would be a wrong answer.
pub(crate) const NOT_UTF8: &str = "the text is not UTF-8; save it as UTF-8";

/// Text as UTF-8, whichever byte-order mark it starts with. Bytes without one pass unchanged.
pub fn decode_text<R: Read>(bytes: R) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bytes)
}

/// The line without a byte-order mark. [`decode_text`] removes the one that starts the input, but
/// where `cat` has joined files, each later file's mark starts a line.
#[inline]
pub fn without_joined_bom(line: &[u8]) -> &[u8] {
    line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(line)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_byte_order_mark_chooses_the_encoding_and_is_removed() {
        for bytes in
            [&b"\xc3\xa9"[..], b"\xef\xbb\xbf\xc3\xa9", b"\xff\xfe\xe9\0", b"\xfe\xff\0\xe9"]
        {
            assert_eq!(std::io::read_to_string(decode_text(bytes)).unwrap(), "é");
        }
    }
}
