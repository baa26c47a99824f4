//! Decodes the three forms that a code object's table of lines has had.

/// From each offset in the bytecode on, the line. Some instructions have none.
pub struct Lines(Vec<(u32, Option<u32>)>);

impl Lines {
    /// A table that is cut short gives what it has.
    pub fn new(minor: u8, first_line: i32, table: &[u8]) -> Self {
        let (mut starts, mut offset, mut line) = (Vec::new(), 0u32, first_line);
        let mut add = |length: u32, change: Option<i32>| {
            line = line.wrapping_add(change.unwrap_or(0));
            let line = change.and(u32::try_from(line).ok()).filter(|&it| it > 0);
            if starts.last().is_none_or(|last: &(u32, _)| last.1 != line) {
                starts.push((offset, line));
            }
            offset = offset.saturating_add(length);
        };
        let pairs = table.as_chunks().0.iter().map(|&[a, b]| (u32::from(a), i32::from(b as i8)));
        match minor {
            // Each pair has the distance to the next line's code, and then the change of line.
            9 => {
                let last = pairs.fold(0, |change, (length, next)| {
                    add(length, Some(change));
                    next
                });
                add(0, Some(last));
            }
            10 => pairs
                .for_each(|(length, change)| add(length, Some(change).filter(|&it| it != -128))),
            // Only the first byte of an entry has its top bit set.
            _ => table.chunk_by(|_, next| next & 0x80 == 0).for_each(|entry| {
                add(2 * u32::from((entry[0] & 7) + 1), change_of_line(entry));
            }),
        }
        Self(starts)
    }

    pub fn at(&self, offset: u32) -> Option<u32> {
        self.0[self.0.partition_point(|it| it.0 <= offset).checked_sub(1)?].1
    }
}

fn change_of_line(entry: &[u8]) -> Option<i32> {
    match entry[0] >> 3 & 15 {
        15 => None,
        13 | 14 => {
            // Six bits in each byte, lowest first. The lowest bit of all is the sign.
            let length = entry[1..].iter().take(5).position(|byte| byte & 64 == 0)?;
            let bytes = entry[1..=length + 1].iter().rev();
            let value = bytes.fold(0, |value, byte| value << 6 | i32::from(byte & 63));
            Some(if value & 1 == 1 { -(value >> 1) } else { value >> 1 })
        }
        form @ 10..=12 => Some(i32::from(form) - 10),
        _ => Some(0),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_form_gives_the_line_of_an_offset() {
        let at = |minor, table: &[u8]| [0, 2, 4, 6].map(|it| Lines::new(minor, 10, table).at(it));
        let expected = [Some(11), Some(11), Some(111), Some(109)];
        assert_eq!(at(9, &[0, 1, 4, 100, 2, 0xfe]), expected);
        assert_eq!(at(10, &[4, 1, 2, 100, 2, 0xfe]), expected);
        assert_eq!(at(11, &[0xd9, 4, 8, 0xe8, 0x48, 3, 0xf0, 5, 0, 1, 1]), expected);
        assert_eq!(at(10, &[2, 0x80, 6, 1])[..2], [None, Some(11)]);
        assert_eq!(at(12, &[0xf8, 0xe8]), [None; 4]);
    }
}
