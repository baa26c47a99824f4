//! Reads and writes hexadecimal numbers.

use std::fmt::Write;

/// Two lower-case digits for each byte.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().fold(String::new(), |mut text, byte| {
        let _ = write!(text, "{byte:02x}");
        text
    })
}

/// The hex number that `text` starts with, and the rest.
pub fn leading_hex(text: &[u8]) -> Option<(u64, &[u8])> {
    // A table, because a branch between digits and letters is mispredicted on every address.
    const DIGITS: [u8; 256] = {
        let mut digits = [u8::MAX; 256];
        let mut byte = 0;
        while byte < digits.len() {
            if let Some(digit) = (byte as u8 as char).to_digit(16) {
                digits[byte] = digit as u8;
            }
            byte += 1;
        }
        digits
    };
    let mut value = 0;
    let mut len = 0;
    for digit in text.iter().map(|&byte| DIGITS[usize::from(byte)]).take_while(|&digit| digit < 16)
    {
        value = value << 4 | u64::from(digit);
        len += 1;
    }
    (1..=16).contains(&len).then(|| (value, &text[len..]))
}
