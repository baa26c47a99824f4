//! The magic numbers that binary inputs start with.

use crate::format::ARROW_MAGIC;

/// What the first bytes of an input say that it is. Text has no signature.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signature {
    ArrowStream,
    /// An Arrow stream in which one of the first two bytes is wrong. It is still not text.
    DamagedArrowStream,
    ArrowFile,
    Parquet,
    PerfData,
    Gzip,
    Zstd,
    Zip,
}

impl Signature {
    /// The bytes that [`Self::of`] looks at.
    pub const LENGTH: u64 = 8;

    pub fn of(head: &[u8]) -> Option<Self> {
        Some(match head {
            [0xff] | [0xff, 0xff, ..] => Self::ArrowStream,
            [_, 0xff, 0xff, 0xff, ..] | [0xff, _, 0xff, 0xff, ..] => Self::DamagedArrowStream,
            [0x1f, 0x8b, ..] => Self::Gzip,
            [0x28, 0xb5, 0x2f, 0xfd, ..] => Self::Zstd,
            _ if head.starts_with(ARROW_MAGIC) => Self::ArrowFile,
            _ if head.starts_with(b"PAR1") => Self::Parquet,
            _ if head.starts_with(b"PERFILE2") || head.starts_with(b"2ELIFREP") => Self::PerfData,
            _ if head.starts_with(b"PK\x03\x04") => Self::Zip,
            _ => return None,
        })
    }
}
