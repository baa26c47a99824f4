//! Finds the code that `BINARY:FUNCTION[+OFFSET][%return]` names.

use std::env;
use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow, ensure};
use iced_x86::{Decoder, DecoderOptions};
use object::read::elf::{ElfFile, FileHeader, Sym};
use object::{Endianness, Object, ObjectSymbol, ReadCache, elf};
use perfpipe_binary::{Finder, Function, Machine, ObjectCode, Search};

use super::patterns::suggestion;
use super::syntax::number;
use crate::proc;
use crate::proc::folder_entries;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Uprobe {
    pub path: PathBuf,
    /// In the file, one for each function of that name.
    pub offsets: Vec<u64>,
    pub on_return: bool,
}

/// The file that a name without a slash stands for: one here, a command, or a library.
pub(crate) fn locate(binary: &str) -> Option<PathBuf> {
    let listed =
        |name| env::split_paths(&env::var_os(name).unwrap_or_default()).collect::<Vec<_>>();
    let programs = [PathBuf::from(".")].into_iter().chain(listed("PATH"));
    let program = programs.map(|folder| folder.join(binary)).find(|path| path.is_file());
    let usual = ["/usr/local/lib", "/usr/lib64", "/usr/lib"].map(PathBuf::from);
    let library = || {
        let versioned = format!("{}.so.", binary.trim_end_matches(".so"));
        let folders = listed("LD_LIBRARY_PATH").into_iter().chain(proc::libc_folder());
        folders.chain(usual).find_map(|folder| {
            // A plain `libc.so` is a script for the linker, so a version is looked for first.
            let newest =
                folder_entries(&folder).into_iter().rfind(|name| name.starts_with(&versioned));
            let names = newest.into_iter().chain([binary.to_owned(), format!("{binary}.so")]);
            names.map(|name| folder.join(name)).find(|path| path.is_file())
        })
    };
    program.or_else(|| binary.starts_with("lib").then(library).flatten())
}

impl Uprobe {
    pub(crate) fn find(path: &Path, location: &str) -> Result<Self> {
        let unreadable = || format!("cannot probe {}", path.display());
        let code = Finder::new(Search::default()).code_at(path).with_context(unreadable)?;
        let (location, on_return) =
            location.strip_suffix("%return").map_or((location, false), |it| (it, true));
        let addresses = match number(location).filter(|_| location.starts_with("0x")) {
            Some(address) => vec![address],
            None => {
                let addresses = addresses(&code, location).with_context(unreadable)?;
                let file = File::open(path).with_context(unreadable)?;
                ensure!(
                    !is_indirect::<elf::FileHeader64<_>>(&file, &addresses)
                        && !is_indirect::<elf::FileHeader32<_>>(&file, &addresses),
                    "`{location}` only chooses a variant when the program loads; probe the variant, \
                     whose name a profile shows"
                );
                addresses
            }
        };
        ensure!(
            addresses.iter().all(|&address| starts_instruction(&code, address)),
            "no instruction starts at `{location}`; `pannotate --binary` lists those of a function"
        );
        let is_entry = |&it: &u64| code.function_at(it).is_some_and(|found| found.entry() == it);
        ensure!(
            !on_return || addresses.iter().all(is_entry),
            "%return needs the start of a function; drop the offset"
        );
        if on_return {
            check_return(&code, path)?;
        }
        let offsets = addresses.iter().map(|&it| code.file_offset(it)).collect::<Option<_>>();
        let offsets = offsets.with_context(|| format!("the file does not hold `{location}`"))?;
        Ok(Self { path: path.canonicalize().with_context(unreadable)?, offsets, on_return })
    }
}

/// The kernel swaps the return address on the stack for one of its own, which nothing that walks
/// the stack can make sense of.
fn check_return(code: &ObjectCode, path: &Path) -> Result<()> {
    let go = [".gopclntab", ".data.rel.ro.gopclntab", ".go.buildinfo", ".note.go.buildid"];
    ensure!(
        !go.iter().any(|section| code.has_section(section)),
        "a %return probe crashes a Go program when its stack grows; probe the function's entry, or \
         its `ret` instructions by their offsets"
    );
    // C++ that only passes exceptions on has no table for them.
    let is_cpp = |it: &Function| it.name.starts_with("__cxa_throw") || it.name.contains(['(', ':']);
    // One can also pass through a C library, from a callback to the library's caller.
    let is_library = path.file_name().is_some_and(|it| it.to_string_lossy().contains(".so"));
    if is_library || code.has_section(".gcc_except_table") || code.functions().iter().any(is_cpp) {
        log::warn!(
            "exceptions can pass through {}, and one that meets a %return probe aborts the \
             program; probe the function's entry if it or what it calls may throw",
            path.display()
        );
    }
    Ok(())
}

/// The function's names without the version of a shared library's symbol.
fn names(code: &ObjectCode, function: &Function) -> Vec<String> {
    let all = [function.name.clone()].into_iter().chain(code.other_names(function));
    let own = all.filter(|name| !name.ends_with("@plt"));
    own.map(|name| name.split('@').next().unwrap_or_default().to_owned()).collect()
}

fn addresses(code: &ObjectCode, location: &str) -> Result<Vec<u64>> {
    let split = location.rsplit_once('+').and_then(|(name, offset)| Some((name, number(offset)?)));
    let (name, offset) = split.unwrap_or((location, 0));
    let functions = code.functions();
    let is_it = |known: &String| {
        known.strip_prefix(name).is_some_and(|rest| rest.is_empty() || rest.starts_with('('))
    };
    let found: Vec<_> = functions.iter().filter(|it| names(code, it).iter().any(is_it)).collect();
    if found.is_empty() {
        let near = suggestion(name, functions.iter().flat_map(|it| names(code, it)));
        let hint = near.unwrap_or("it may be inlined or stripped, or lie in a library".into());
        return Err(anyhow!("it has no function `{name}`; {hint}"));
    }
    let within = |function: &Function| {
        let address = function.entry().checked_add(offset);
        address.filter(|address| offset == 0 || function.parts[0].contains(address))
    };
    let addresses = found.into_iter().map(within).collect::<Option<_>>();
    addresses.with_context(|| format!("`{name}` ends before the offset {offset:#x}"))
}

/// Whether one of the addresses is that of an IFUNC's resolver.
fn is_indirect<H: FileHeader<Endian = Endianness>>(file: &File, addresses: &[u64]) -> bool {
    let cache = ReadCache::new(file);
    let Ok(elf) = ElfFile::<H, _>::parse(&cache) else { return false };
    let mut symbols = elf.dynamic_symbols().chain(elf.symbols());
    symbols.any(|it| {
        it.elf_symbol().st_type() == elf::STT_GNU_IFUNC && addresses.contains(&it.address())
    })
}

/// A probe in the middle of an instruction would change what the program does.
fn starts_instruction(code: &ObjectCode, address: u64) -> bool {
    let Some(function) = code.function_at(address) else { return false };
    let bits = match code.machine() {
        Machine::X86_64 => 64,
        Machine::X86 => 32,
        // The kernel checks the alignment of instructions that have one size.
        _ => return true,
    };
    let Some(part) = function.parts.iter().find(|part| part.contains(&address)) else {
        return false;
    };
    let bytes = code.bytes(&function, part.start);
    let decoder = Decoder::with_ip(bits, bytes, part.start, DecoderOptions::NONE);
    decoder.into_iter().map(|it| it.ip()).find(|&start| start >= address) == Some(address)
}
