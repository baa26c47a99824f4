//! From the times of records to the columns `time` and `started`.

/// Ties the records' clock to the columns `time` and `started`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Clock {
    /// When the recording began. By default, at its first record that has a time.
    pub origin: Option<u64>,
    /// One moment in the records' clock, and in nanoseconds since 1970.
    pub reference: Option<(u64, u64)>,
}

impl Clock {
    /// The nanoseconds since the origin, which is this time if there is none yet.
    #[inline]
    pub(crate) fn elapsed(&mut self, time: Option<u64>) -> Option<i64> {
        Some(time?.saturating_sub(*self.origin.get_or_insert(time?)) as i64)
    }

    /// The origin, in microseconds since 1970.
    pub(crate) fn started(&self) -> Option<i64> {
        let (origin, (then, wall)) = self.origin.zip(self.reference)?;
        Some(wall.wrapping_add(origin.wrapping_sub(then)) as i64 / 1000)
    }
}
