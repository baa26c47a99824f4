//! Symbol tables: reading them from ELF, Go and kallsyms, and searching them by address.

mod dynamic;
mod elf_table;
mod folding;
mod from_elf;
mod from_go;
mod from_kallsyms;
mod plt;
mod relocations;
mod table;

pub use elf_table::{ElfSymbolTable, address_of, function_names};
pub use folding::{FOLDED, Folding};
pub use from_elf::{add_elf, add_module};
pub use from_go::add_go;
pub use from_kallsyms::{KallsymsError, add_kernel_list, add_module_from_list, add_module_list};
pub use plt::Plt;
pub use relocations::Relocation;
pub use table::{SymbolTable, TableBuilder};
