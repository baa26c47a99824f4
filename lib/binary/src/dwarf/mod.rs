//! Source lines, inlined functions and variables, from DWARF.

mod calls;
mod cpp_names;
mod entries;
mod files;
mod folded;
mod lines;
mod name_cache;
mod outline;
mod reader;
mod sections;
mod shared;
mod split;
mod unit;
mod units;
mod variables;
mod walk;

pub use files::{DwarfFiles, SplitSearch};
pub use folded::{FunctionStarts, SearchScope};
pub use reader::{DebugInfo, FrameTable, KnownFunction};
pub use shared::SharedDwarf;
pub use variables::{VariableLocation, Variables};
