//! Source lines, inlined functions and variables, from DWARF.

mod entries;
mod files;
mod reader;
mod sections;
mod shared;
mod slice;
mod split;
mod units;
mod variables;

pub use files::{DwarfFiles, SplitSearch};
pub use reader::{DebugInfo, FrameTable};
pub use shared::SharedDwarf;
pub use variables::{VariableLocation, Variables};
