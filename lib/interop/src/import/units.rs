//! pprof's units. A table has times in nanoseconds and sizes in bytes.

use anyhow::{Context, Result};
use perfpipe_table::Unit;

/// The names of a unit in the singular, what it measures, and its size.
const UNITS: [(&str, Option<Unit>, i64); 12] = [
    ("ns nanosecond nano nsec", Some(Unit::Nanoseconds), 1),
    ("us µs μs microsecond micro usec", Some(Unit::Nanoseconds), 1_000),
    ("ms millisecond milli msec", Some(Unit::Nanoseconds), 1_000_000),
    ("s sec second", Some(Unit::Nanoseconds), 1_000_000_000),
    ("min minute", Some(Unit::Nanoseconds), 60_000_000_000),
    ("h hr hour", Some(Unit::Nanoseconds), 3_600_000_000_000),
    ("b byte", Some(Unit::Bytes), 1),
    ("kb kib kbyte kilobyte", Some(Unit::Bytes), 1 << 10),
    ("mb mib mbyte megabyte", Some(Unit::Bytes), 1 << 20),
    ("gb gib gbyte gigabyte", Some(Unit::Bytes), 1 << 30),
    ("tb tib tbyte terabyte", Some(Unit::Bytes), 1 << 40),
    ("pb pib pbyte petabyte", Some(Unit::Bytes), 1 << 50),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Scale {
    pub unit: Option<Unit>,
    factor: i64,
}

impl Scale {
    pub fn of(name: &[u8]) -> Self {
        let name = String::from_utf8_lossy(name).to_lowercase();
        let singular = name.strip_suffix('s').filter(|it| it.len() > 1).unwrap_or(&name);
        let known = UNITS.iter().find(|it| it.0.split(' ').any(|it| it == name || it == singular));
        let (unit, factor) = known.map_or((None, 1), |it| (it.1, it.2));
        Self { unit, factor }
    }

    pub fn apply(self, value: i64) -> Result<i64> {
        value
            .checked_mul(self.factor)
            .context("a value is more nanoseconds or bytes than int64 holds")
    }
}
