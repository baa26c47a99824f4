//! HotSpot's compressed streams of numbers.

pub struct Stream<'a> {
    bytes: std::slice::Iter<'a, u8>,
    /// From Java 20 on no byte is 0, so each is 1 higher.
    excluded: u32,
}

impl<'a> Stream<'a> {
    pub fn new(bytes: &'a [u8], major: u32) -> Self {
        Self { bytes: bytes.iter(), excluded: u32::from(major >= 20) }
    }

    /// Up to five bytes, each worth 64 times the one before. One below 192 is the last.
    pub fn unsigned(&mut self) -> Option<u32> {
        let mut sum = 0u32;
        for index in 0..5 {
            let byte = u32::from(*self.bytes.next()?);
            sum = sum.wrapping_add(byte.checked_sub(self.excluded)? << (6 * index));
            if byte < 192 {
                break;
            }
        }
        Some(sum)
    }

    fn signed(&mut self) -> Option<u32> {
        self.unsigned().map(|it| (it >> 1) ^ (it & 1).wrapping_neg())
    }

    /// A method's table of lines, as the index of each line's first bytecode and the line, in order.
    pub fn lines(mut self) -> Vec<(u32, u32)> {
        let (mut index, mut line) = (0u32, 0u32);
        let next = || {
            let changes = match u32::from(*self.bytes.next()?) {
                0 => return None,
                0xff => (self.signed()?, self.signed()?),
                both => (both >> 3, both & 7),
            };
            (index, line) = (index.wrapping_add(changes.0), line.wrapping_add(changes.1));
            Some((index, line))
        };
        let mut lines: Vec<_> = std::iter::from_fn(next).collect();
        lines.sort_by_key(|it| it.0);
        lines
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_and_lines_are_read_in_both_forms() {
        assert_eq!(Stream::new(&[200, 3], 17).unsigned(), Some(200 + 3 * 64));
        assert_eq!(Stream::new(&[200, 3], 21).unsigned(), Some(199 + 2 * 64));
        assert_eq!([&[200][..], &[0]].map(|it| Stream::new(it, 21).unsigned()), [None, None]);
        let lines = Stream::new(&[0xff, 0, 60, 4 << 3 | 1, 0xff, 8, 3, 0, 9], 17).lines();
        assert_eq!(lines, [(0, 30), (4, 31), (8, 29)]);
    }
}
