//! Tells identical functions that were folded into one from the aliases of one function.
//!
//! Both are several symbols at one address, and no linker records which it is. Names decide where
//! they can, since that reads no debug info.

use std::ops::Range;
use std::sync::OnceLock;

use foldhash::{HashMap, HashSet};
use object::elf;

use super::elf_table::ElfSymbolTable;
use crate::demangle::{NameStyle, is_rust, without_clone_suffix};
use crate::dwarf::{FunctionStarts, SearchScope};
use crate::elf::Elf;

/// Follows the name of code that stands for several functions.
pub const FOLDED: &str = " [folded]";

/// More than this would take a report that needs no lines too long to decompress.
const MAX_COMPRESSED_SIZE: usize = 4 << 20;

/// One of the symbols that have the same code.
pub struct Alias<'a> {
    pub name: &'a [u8],
    pub is_local: bool,
}

impl Alias<'_> {
    fn starts_with(&self, starts: &[&str]) -> bool {
        starts.iter().any(|start| self.name.starts_with(start.as_bytes()))
    }

    /// A C++ function that is static, or in a namespace, a class or another function. Nobody
    /// declares those as aliases of each other.
    fn is_scoped(&self) -> bool {
        self.starts_with(&["_ZN", "_ZL", "_ZZ"])
    }

    /// Not `operator new` or `operator delete`, which allocators define as aliases, and not a
    /// transactional clone.
    fn is_plain_cpp(&self) -> bool {
        self.starts_with(&["_Z"]) && !self.is_allocator() && !self.starts_with(&["_ZG"])
    }

    fn is_allocator(&self) -> bool {
        self.starts_with(&["_Znw", "_Zna", "_Zdl", "_Zda"])
    }

    /// An inline function or a template, of which each unit has a copy.
    fn may_be_comdat(&self) -> bool {
        self.starts_with(&["_Z"])
            && !self.starts_with(&["_ZL", "_ZN12_GLOBAL__N_"])
            && !is_rust(self.name)
    }
}

/// The linkers that can fold. GNU ld cannot.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Linker {
    /// It drops the symbol of a static function that it folds.
    Gold,
    LldOrMold,
}

impl Linker {
    fn of(elf: &Elf) -> Option<Self> {
        if elf.section(".note.gnu.gold-version").is_some() {
            return Some(Self::Gold);
        }
        let mut comments = elf.section(".comment")?.data.split(|&byte| byte == 0);
        comments
            .any(|it| it.starts_with(b"Linker: ") || it.starts_with(b"mold "))
            .then_some(Self::LldOrMold)
    }
}

/// The evidence of folding in one object.
pub struct Folding {
    linker: Option<Linker>,
    with_symbols: Elf,
    with_dwarf: Option<Elf>,
    starts: OnceLock<FunctionStarts>,
    shared_by_files: OnceLock<HashSet<u64>>,
}

impl Folding {
    /// `with_dwarf` is called only if the object's linker can fold.
    pub fn new(with_symbols: Elf, with_dwarf: impl FnOnce() -> Option<Elf>) -> Self {
        let linker = Linker::of(&with_symbols);
        let is_quick = |elf: &Elf| {
            let info = elf.nonempty_section(".debug_info");
            info.is_some_and(|it| !it.is_compressed() || it.data.len() <= MAX_COMPRESSED_SIZE)
        };
        let with_dwarf = linker.and_then(|_| with_dwarf()).filter(is_quick);
        let (starts, shared_by_files) = Default::default();
        Self { linker, with_symbols, with_dwarf, starts, shared_by_files }
    }

    pub fn is_folded(&self, code: &Range<u64>, aliases: &[Alias<'_>]) -> bool {
        if aliases.len() < 2 && self.linker != Some(Linker::Gold) {
            return false;
        }
        let differ = |is_chosen: fn(&Alias<'_>) -> bool| {
            are_several_functions(aliases.iter().filter(|it| is_chosen(it)).map(|it| it.name))
        };
        // Compilers fold too. Rust has no aliases, but C++ libraries export some for old programs.
        if differ(|it| is_rust(it.name)) || differ(|it| it.is_local && it.is_scoped()) {
            return true;
        }
        let Some(linker) = self.linker else { return false };
        if differ(|it| it.is_scoped()) {
            return true;
        } else if aliases.iter().any(Alias::is_allocator) {
            return false;
        }
        let starts = || {
            let elf = self.with_dwarf.as_ref()?;
            Some(self.starts.get_or_init(|| FunctionStarts::new(elf)))
        };
        if !differ(|_| true) {
            let scope = || match aliases.iter().any(Alias::may_be_comdat) {
                true => SearchScope::OneUnit,
                false => SearchScope::AllUnits,
            };
            return linker == Linker::Gold
                && starts().is_some_and(|it| it.has_several_places(code.start, scope()));
        }
        match starts().map_or(0, |it| it.count(code)) {
            2.. => true,
            0 if differ(|it| it.is_plain_cpp()) => true,
            // gold lists hidden symbols under the last file, wherever they are from.
            _ => {
                linker != Linker::Gold
                    && differ(|it| it.is_local)
                    && self.is_shared_by_files(code.start)
            }
        }
    }

    /// Whether local functions of several source files are at an address. An alias is always in the
    /// file of its function.
    fn is_shared_by_files(&self, address: u64) -> bool {
        let find = || {
            let elf = &self.with_symbols;
            let table =
                elf.symbol_section(elf::SHT_SYMTAB).and_then(|it| ElfSymbolTable::new(elf, it));
            let (mut file, mut first_files, mut shared) =
                (0, HashMap::default(), HashSet::default());
            let symbols = table.iter().flat_map(ElfSymbolTable::iter);
            for symbol in symbols.take_while(|it| it.binding == elf::STB_LOCAL) {
                file += usize::from(symbol.kind == elf::STT_FILE);
                if symbol.kind == elf::STT_FUNC
                    && symbol.size > 0
                    && *first_files.entry(symbol.value).or_insert(file) != file
                {
                    shared.insert(symbol.value);
                }
            }
            shared
        };
        self.shared_by_files.get_or_init(find).contains(&address)
    }
}

/// The variants of a constructor demangle alike, and a clone is still the same function.
fn are_several_functions<'a>(names: impl Iterator<Item = &'a [u8]>) -> bool {
    let mut names = names.map(without_clone_suffix);
    let Some(first) = names.next() else { return false };
    let demangled = std::cell::LazyCell::new(|| NameStyle::Demangled.format(first));
    names.any(|other| other != first && NameStyle::Demangled.format(other) != *demangled)
}
