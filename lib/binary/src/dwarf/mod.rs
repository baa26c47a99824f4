//! Source lines, inlined functions and variables, from DWARF.

mod calls;
mod cpp_names;
mod entries;
mod files;
mod folded;
mod lines;
mod locations;
mod name_cache;
mod outline;
mod reader;
mod sections;
mod shared;
mod split;
mod types;
mod unit;
mod units;
mod variables;
mod walk;

pub use files::{DwarfFiles, SplitSearch};
pub use folded::{FunctionStarts, SearchScope};
pub use locations::VariableLocation;
pub use reader::{DebugInfo, FrameTable, KnownFunction};
pub use shared::SharedDwarf;
pub use types::{Pointee, TypeId, TypeTable};
pub use variables::Variables;
