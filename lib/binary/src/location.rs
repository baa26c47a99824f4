//! What can be asked about an address, and the answer.

use std::sync::Arc;

/// How much to find out about each address.
#[derive(Clone, Copy, Debug)]
pub struct Detail {
    /// Files and lines.
    pub lines: bool,
    /// A frame for each inlined function.
    pub inlines: bool,
    /// C++ and Rust names as they are written in source.
    pub demangle: bool,
    /// Gives no frames, and so reads no DWARF. The symbols still come from the files that `lines`
    /// and `inlines` lead to, whose tables may differ from the object's own.
    pub symbols_only: bool,
}

impl Detail {
    pub(crate) fn needs_dwarf(self) -> bool {
        self.lines || self.inlines
    }
}

/// All that is known about one address.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Location {
    /// The address as objdump prints it. Unknown for a kernel that is named from kallsyms.
    pub address: Option<u64>,
    /// The symbol that holds the address.
    pub symbol: Option<Symbol>,
    /// Innermost first; the last is the real function. Empty without debug info.
    pub frames: Vec<SourceFrame>,
}

/// A symbol, and a position in it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Symbol {
    /// Without a version suffix.
    pub name: Arc<str>,
    /// The distance of the address from the start of the symbol.
    pub offset: u64,
    /// In bytes. For a symbol that states none, the distance to whatever follows it.
    pub size: Option<u64>,
}

/// A source function, and the line in it that an address belongs to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// For the real function, the symbol's name without a suffix such as `.cold`.
    pub function: Option<Arc<str>>,
    /// The path that the compiler recorded.
    pub file: Option<Arc<str>>,
    /// Counted from 1.
    pub line: Option<u32>,
}
