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
    // Kernel addresses have all 16 digits, and a loop of a fixed length needs no branches.
    if let Some((digits, rest @ [b' ', ..])) = text.split_first_chunk::<16>() {
        let digits = digits.map(|byte| DIGITS[usize::from(byte)]);
        if digits.iter().fold(0, |all, digit| all | digit) < 16 {
            return Some((digits.iter().fold(0, |value, &it| value << 4 | u64::from(it)), rest));
        }
    }
    let mut value = 0;
    let mut len = 0;
    for digit in text.iter().map(|&byte| DIGITS[usize::from(byte)]).take_while(|&digit| digit < 16)
    {
        value = value << 4 | u64::from(digit);
        len += 1;
    }
    (1..=16).contains(&len).then(|| (value, &text[len..]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_number_has_one_to_sixteen_digits() {
        assert_eq!(leading_hex(b"ffffffff8100aB0c T"), Some((0xffff_ffff_8100_ab0c, &b" T"[..])));
        assert_eq!(leading_hex(b"1f 0123456789abc x"), Some((0x1f, &b" 0123456789abc x"[..])));
        assert_eq!([&b"x"[..], b"", b"10000000000000000 T"].map(leading_hex), [None; 3]);
    }
}
