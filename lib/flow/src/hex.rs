//! Writes hexadecimal numbers.

/// Like `{:x}`, and several times faster. A listing has a few numbers on every line.
pub fn write_hex(number: u64, out: &mut String) {
    for position in (0..=(number | 1).ilog2() / 4).rev() {
        out.push(char::from(b"0123456789abcdef"[(number >> (position * 4) & 15) as usize]));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn agrees_with_the_standard_library() {
        for number in [0, 1, 0xf, 0x10, 0x4a00c, u64::MAX] {
            let mut text = String::new();
            write_hex(number, &mut text);
            assert_eq!(text, format!("{number:x}"));
        }
    }
}
