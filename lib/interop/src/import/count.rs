//! The counts of folded stacks, which may have fractions.

use super::lines::decimal;

/// The decimal places that are kept of a count.
pub(super) const PLACES: u32 = 9;

/// A count, in units of its last place.
#[derive(Clone, Copy)]
pub(super) struct Count(i128);

impl Count {
    pub fn parse(word: &[u8]) -> Option<Self> {
        // awk and Python print large and small numbers as `1e+06`. `1e6` could be a name in hex.
        if word.windows(2).any(|pair| matches!(pair, [b'e' | b'E', b'+' | b'-'])) {
            let number = str::from_utf8(word).ok()?.parse::<f64>().ok()?;
            return Self::parse(number.to_string().as_bytes());
        }
        let (integer, fraction) = match memchr::memchr(b'.', word) {
            Some(point) => (&word[..point], &word[point + 1..]),
            None => (word, &b""[..]),
        };
        // One place more than is kept, to round by.
        let places = fraction.iter().chain(&[b'0'; PLACES as usize + 1]).take(PLACES as usize + 1);
        let integer = decimal(integer).filter(|_| fraction.iter().all(u8::is_ascii_digit))?;
        let tenths = places.fold(i128::from(integer), |sum, it| sum * 10 + i128::from(it - b'0'));
        Some(Self((tenths + 5) / 10))
    }

    pub fn plus(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }

    /// The count times ten to the power of `places`, if that is an integer.
    pub fn scaled(self, places: u32) -> Option<i128> {
        let unit = 10_i128.pow(PLACES - places);
        (self.0 % unit == 0).then_some(self.0 / unit)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_count_is_scaled_exactly_or_not_at_all() {
        let scaled = |text: &str, places| Count::parse(text.as_bytes())?.scaled(places);
        assert_eq!(
            [scaled("12", 0), scaled("0.25", 2), scaled("1e+3", 1)],
            [12, 25, 10_000].map(Some)
        );
        assert_eq!([scaled("0.25", 1), scaled("1e3", 0), scaled("-1", 0)], [None; 3]);
    }
}
