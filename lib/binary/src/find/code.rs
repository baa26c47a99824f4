//! Finds an object's code, under the same checks as its names.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use super::elf_file::ElfFile;
use super::file_symbols::{file_symbols, file_with};
use super::kernel::{local_vmlinux, open_given_vmlinux, sampled_build, vmlinux_symbols};
use super::kernel_lists::KernelLists;
use super::locator::Locator;
use super::module::loaded_module;
use super::object::open_object;
use crate::code::{CodeSource, FileOwner, ObjectCode};
use crate::elf::Elf;
use crate::location::Detail;
use crate::miss::Miss;
use crate::object_id::ObjectId;
use crate::object_names::{ObjectSymbols, OffsetBase};
use crate::path_text::escape_path;
use crate::symbols::{self, TableBuilder};
use crate::{kallsyms, kernel};

const KCORE: &str = "/proc/kcore";
const ALL: Detail = Detail { lines: true, inlines: true, demangle: true, symbols_only: false };

pub fn code_at(locator: &Locator, path: &Path) -> io::Result<ObjectCode> {
    let object = ElfFile::open(&locator.mapper, &path.canonicalize()?)?;
    if object.elf.is_relocatable {
        return Err(io::Error::other("it is not linked; name an executable or a library"));
    } else if object.elf.is_debug_only() {
        return Err(io::Error::other("it holds only debug info; name the program itself"));
    }
    let path = escape_path(object.path.as_os_str().as_bytes()).into_owned();
    let id = ObjectId { path, build_id: object.elf.build_id.clone(), file_id: None };
    Ok(file_code(locator, &id, object))
}

pub fn file_code(locator: &Locator, id: &ObjectId, object: ElfFile) -> ObjectCode {
    // A copy in a cache dates from the recording, which is later than the build.
    let original = &*id.file_path();
    let is_original = original != object.path && open_object(locator, original, id).is_ok();
    let copies = [Some(&*object.path), is_original.then_some(original)];
    // Each use of a cached copy updates its modification time, but not its creation time.
    let created =
        object.path.metadata().and_then(|it| it.created()).ok().filter(|_| original != object.path);
    let build_time = copies.into_iter().flatten().filter_map(modified).chain(created).min();
    let source = CodeSource::file(object.elf.clone(), None);
    let with_dwarf = file_with(locator, id, &object, &Elf::has_dwarf);
    let files = copies.into_iter().flatten().chain(with_dwarf.as_ref().map(|file| &*file.path));
    let owners = files.filter_map(|path| path.metadata().ok());
    let owners = owners.map(|it| FileOwner { uid: it.uid(), gid: it.gid() }).collect();
    let loaded = file_symbols(locator, id, object, with_dwarf);
    ObjectCode::new(source, loaded.symbols, loaded.dwarf, build_time).owned_by(owners)
}

pub fn kernel_code(
    locator: &Locator,
    lists: &KernelLists,
    id: &ObjectId,
) -> Result<ObjectCode, Miss> {
    let from_file = |file: ElfFile| {
        let (elf, build_time) = (file.elf.clone(), modified(&file.path));
        let ObjectSymbols { base, symbols, dwarf, .. } = vmlinux_symbols(locator, id, file, ALL)?;
        let OffsetBase::Text(text) = base else { return None };
        Some(ObjectCode::new(CodeSource::file(elf, Some(text)), symbols, dwarf, build_time))
    };
    let origin = id.kernel_origin();
    let given = locator.search.vmlinux.as_ref().map(|path| {
        let file = open_given_vmlinux(locator, path, id)?;
        let code = Some(file).filter(|file| !file.elf.is_debug_only()).and_then(from_file);
        code.ok_or_else(|| Miss::Unreadable(format!("--vmlinux lacks code or the symbol {origin}")))
    });
    let miss = match given {
        Some(Ok(code)) => return Ok(code),
        Some(Err(Miss::OtherBuild)) => Miss::OtherVmlinux,
        Some(Err(miss)) => miss,
        None => Miss::NoKernelCode,
    };
    let running = kernel::build_id();
    let Ok((build_id, is_running)) = sampled_build(id, running.as_deref()) else {
        return Err(miss);
    };
    let local = |wanted: fn(&Elf) -> bool| {
        let has_all = |elf: &Elf| wanted(elf) && !elf.is_debug_only();
        from_file(local_vmlinux(locator, id, build_id?, &has_all)?)
    };
    let from_memory = || {
        let core = File::open(KCORE).ok().filter(|_| is_running)?;
        let list = lists.running().ok()?;
        let end = kallsyms::lines(&list).find(|line| line.name == b"_etext")?.address;
        let mut table = TableBuilder::default();
        symbols::add_kernel_list(&mut table, &list, origin).ok()?;
        in_memory(&core, kallsyms::origin_address(&list, origin)?..end, table)
    };
    local(Elf::has_dwarf).or_else(|| local(Elf::has_symtab)).or_else(from_memory).ok_or(miss)
}

/// A module's file is not relocated, so none of its calls would lead where they do.
pub fn module_code(lists: &KernelLists, id: &ObjectId) -> Result<ObjectCode, Miss> {
    let from_memory = || {
        let core = File::open(KCORE).ok()?;
        let module = loaded_module(lists, id, &id.module_name()?).ok()?;
        let list = kallsyms::module_list(&lists.running().ok()?, module);
        let mut table = TableBuilder::default();
        symbols::add_module_list(&mut table, &list).ok()?;
        in_memory(&core, module.start..module.start.checked_add(module.size)?, table)
    };
    from_memory().ok_or(Miss::NoModuleCode)
}

fn in_memory(core: &File, range: Range<u64>, symbols: TableBuilder) -> Option<ObjectCode> {
    Some(ObjectCode::new(CodeSource::kcore(core, range).ok()?, symbols.finish(), None, None))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
