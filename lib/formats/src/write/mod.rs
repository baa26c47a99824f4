//! Writes a table in any of the formats, so that a truncated one is never taken for complete.

mod coalescing;
mod encoder;
mod ipc;
mod ipc_file;
mod parquet;
mod safe_file;
mod table_file;
mod text;
mod truncation_mark;
mod unified;
mod writer;

pub use self::encoder::Ending;
pub use self::safe_file::SafeFile;
pub use self::table_file::TableFile;
pub use self::writer::Writer;
