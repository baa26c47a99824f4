//! Arrow's stream and file formats.
//!
//! Arrow's own readers decode a message as soon as they have it. Here its checksum and its sizes
//! are checked first.

mod body;
mod columns;
mod decoder;
pub(super) mod file;
mod frames;
mod messages;
mod stream;

pub(super) use self::messages::DAMAGED;
pub(super) use self::stream::Stream;
