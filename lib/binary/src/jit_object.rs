//! What this crate needs to know about code that a runtime generated. The caller supplies it,
//! because the formats that describe such code belong to the runtimes.

use crate::function::Function;
use crate::miss::Miss;

/// One piece of generated code.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JitSymbol<'a> {
    /// As the runtime wrote it.
    pub name: &'a str,
    /// The address of its first byte.
    pub start: u64,
    /// Its length in bytes.
    pub size: u64,
}

/// What a frame says about the function that it was sampled in.
#[derive(Clone, Copy, Debug, Default)]
pub struct SampledSymbol<'a> {
    /// Its `sym`.
    pub name: Option<&'a str>,
    /// Its `sym_offset`.
    pub offset: Option<u64>,
    /// Its `sym_size`.
    pub size: Option<u64>,
}

/// All the code that one process generated. A runtime reuses addresses, so several functions may
/// have been at the same one.
pub trait JitObject: Send + Sync {
    /// The symbol that holds an address, unless that depends on the time.
    fn symbol_at(&self, address: u64) -> Option<JitSymbol<'_>>;

    /// The one function that held an address and matches what the frame says.
    fn function_at(&self, address: u64, sampled: SampledSymbol<'_>) -> Result<Function, Miss>;

    /// The instruction set, as in an ELF header's `e_machine`. `None` if there is no code to read.
    fn elf_machine(&self) -> Option<u16>;
}
