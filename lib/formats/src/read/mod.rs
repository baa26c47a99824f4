//! Reads tables.

mod delimited;
mod folder_kinds;
mod input;
mod ipc;
mod jsonl;
mod open;
mod parquet;
mod reader;
mod selection;
mod source;
mod summary;
mod totals;

pub use self::delimited::is_header;
pub use self::folder_kinds::FolderKinds;
pub use self::input::{Input, seekable};
pub use self::reader::Reader;
