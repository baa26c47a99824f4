//! Parquet's hybrid of run-length encoding and bit-packing, for levels and dictionary indices.

/// Levels, in run-length encoded runs.
#[derive(Default)]
pub(super) struct Levels {
    bytes: Vec<u8>,
    level: u8,
    length: usize,
}

impl Levels {
    #[inline]
    pub fn push(&mut self, level: u8, count: usize) {
        if level != self.level && count > 0 {
            self.end_run();
            self.level = level;
        }
        self.length += count;
    }

    /// Adds a level for each of the lowest `count` bits: `levels[0]` for a 0, `levels[1]` for a 1.
    #[inline]
    pub fn push_bits(&mut self, mut bits: u64, mut count: u32, levels: [u8; 2]) {
        while count > 0 {
            let bit = bits & 1;
            let run = (bits ^ bit.wrapping_neg()).trailing_zeros().min(count);
            self.push(levels[bit as usize], run as usize);
            (bits, count) = (bits.unbounded_shr(run), count - run);
        }
    }

    #[inline]
    fn end_run(&mut self) {
        if self.length > 0 {
            push_varint(&mut self.bytes, std::mem::take(&mut self.length) << 1);
            self.bytes.push(self.level);
        }
    }

    /// Moves the levels to the end of a data page, after their length.
    pub fn move_to(&mut self, page: &mut Vec<u8>) {
        self.end_run();
        page.extend((self.bytes.len() as u32).to_le_bytes());
        page.append(&mut self.bytes);
    }
}

/// Appends dictionary indices of `width` bytes each, as one bit-packed run.
pub(super) fn push_indices(page: &mut Vec<u8>, indices: &[u8], width: usize) {
    page.push(width as u8 * 8);
    // A run counts its values in groups of eight.
    let groups = indices.len().div_ceil(8 * width);
    if groups > 0 {
        push_varint(page, groups << 1 | 1);
    }
    let end = page.len() + groups * 8 * width;
    page.extend_from_slice(indices);
    page.resize(end, 0);
}

#[inline]
fn push_varint(bytes: &mut Vec<u8>, mut number: usize) {
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn equal_levels_are_one_run_however_they_are_added() {
        let (mut levels, mut page) = (Levels::default(), Vec::new());
        levels.push(4, 1);
        levels.push_bits(u64::MAX, 64, [3, 4]);
        levels.push_bits(0b0_1001, 5, [3, 4]);
        levels.move_to(&mut page);
        assert_eq!(page, [9, 0, 0, 0, 0x84, 1, 4, 4, 3, 2, 4, 2, 3]);
    }

    #[test]
    fn indices_are_padded_to_a_group_of_eight() {
        let mut page = Vec::new();
        push_indices(&mut page, &[5, 6, 7], 1);
        assert_eq!(page, [8, 3, 5, 6, 7, 0, 0, 0, 0, 0]);
    }
}
