//! What an input may ask of a stage. Each is far above any real profile, and is checked before the
//! memory for it is taken.

use anyhow::{Result, ensure};

/// The frames of one stack.
pub const DEEPEST_STACK: usize = 1 << 20;

/// The bytes of one line of text.
pub const LONGEST_LINE: usize = 256 << 20;

/// The columns of a table, and the fields of its frames.
pub const MOST_COLUMNS: usize = 4096;

/// Lists and structures within each other, in the type of a column.
pub const DEEPEST_TYPE: usize = 48;

/// The bytes that an Arrow batch and its dictionaries may unpack to.
pub const LARGEST_BATCH: u64 = 4 << 30;

/// The bytes that a Parquet page or a pprof profile may unpack to.
pub const LARGEST_PART: u64 = 1 << 30;

pub fn check_depth(frames: usize) -> Result<()> {
    ensure!(
        frames <= DEEPEST_STACK,
        "a stack has more than the limit of {DEEPEST_STACK} frames; drop some of them"
    );
    Ok(())
}

pub fn check_line(bytes: usize) -> Result<()> {
    ensure!(
        bytes < LONGEST_LINE,
        "it is longer than the limit of {} MiB; look for a missing line end or quote",
        LONGEST_LINE >> 20
    );
    Ok(())
}

pub fn check_columns(count: usize) -> Result<()> {
    ensure!(
        count <= MOST_COLUMNS,
        "there are more than the limit of {MOST_COLUMNS} columns; drop some"
    );
    Ok(())
}

pub fn check_nesting(levels: usize) -> Result<()> {
    ensure!(
        levels <= DEEPEST_TYPE,
        "a column is nested deeper than the limit of {DEEPEST_TYPE} levels; drop it"
    );
    Ok(())
}
