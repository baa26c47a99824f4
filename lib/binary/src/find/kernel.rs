//! Finds the symbols of the kernel that was sampled.

use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::debug_file::dwarf_files;
use super::elf_file::ElfFile;
use super::kernel_lists::{KernelLists, list_symbols};
use super::locator::Locator;
use crate::build_id::BuildId;
use crate::cache::CacheKey;
use crate::elf::Elf;
use crate::file_id::FileId;
use crate::location::Detail;
use crate::miss::Miss;
use crate::object_id::ObjectId;
use crate::object_names::{ObjectSymbols, OffsetBase};
use crate::symbols::{self, TableBuilder, address_of};
use crate::{files, kernel};

/// The build id of the sampled kernel, and whether that is the one that is running.
pub fn sampled_build<'a>(
    id: &'a ObjectId,
    running: Option<&'a str>,
) -> Result<(Option<BuildId<'a>>, bool), Miss> {
    let Some(text) = &id.build_id else {
        kernel::check_boot(id)?;
        return Ok((running.and_then(BuildId::new), true));
    };
    let build_id = BuildId::new(text);
    Ok((build_id, build_id.is_some_and(|build_id| build_id.matches(running))))
}

pub fn kernel_symbols(
    locator: &Locator,
    lists: &KernelLists,
    id: &ObjectId,
    detail: Detail,
) -> Result<ObjectSymbols, Miss> {
    if let Some(path) = &locator.search.vmlinux {
        match given_vmlinux(locator, path, id, detail) {
            Ok(loaded) => return Ok(loaded),
            Err(miss) => log::warn!("{}: not used for the kernel ({miss})", path.display()),
        }
    }
    let origin = id.kernel_origin();
    let from_list =
        |list: Bytes| list_symbols(|table| symbols::add_kernel_list(table, &list, origin));
    if let Some(path) = &locator.search.kallsyms {
        return from_list(lists.given(path)?).map_err(|miss| match miss {
            Miss::NotFound if origin != "_text" => {
                Miss::Unreadable(format!("{} does not list {origin}", path.display()))
            }
            Miss::NotFound => {
                Miss::Unreadable(format!("{} lists no kernel symbols", path.display()))
            }
            other => other,
        });
    }
    let running = kernel::build_id();
    let (build_id, is_running) = sampled_build(id, running.as_deref())?;
    let from_file = |file: Option<ElfFile>| vmlinux_symbols(locator, id, file?, detail);
    let local =
        |wanted: fn(&Elf) -> bool| from_file(local_vmlinux(locator, id, build_id?, &wanted));
    if detail.needs_dwarf()
        && let Some(loaded) = local(Elf::has_dwarf)
    {
        return Ok(loaded);
    }
    // A stored list is read many times faster than the kernel formats its own.
    let stored = build_id.into_iter().flat_map(|build_id| {
        [locator.cached(&CacheKey::kallsyms(build_id)), locator.perf_cached(build_id, "kallsyms")]
    });
    if let Some(loaded) =
        stored.flatten().find_map(|path| from_list(locator.mapper.map_path(&path).ok()?).ok())
    {
        return Ok(loaded);
    }
    let from_running = match is_running {
        true => lists.running().and_then(from_list),
        false => Err(Miss::OtherKernel),
    };
    // A kernel's debug file is hundreds of megabytes, so it is fetched only as a last resort.
    from_running.or_else(|miss| {
        local(Elf::has_symtab)
            .or_else(|| from_file(locator.fetch_debug_file(build_id?, "vmlinux")))
            .ok_or(miss)
    })
}

fn given_vmlinux(
    locator: &Locator,
    path: &Path,
    id: &ObjectId,
    detail: Detail,
) -> Result<ObjectSymbols, Miss> {
    vmlinux_symbols(locator, id, open_given_vmlinux(locator, path, id)?, detail)
        .ok_or_else(|| Miss::Unreadable(format!("it has no symbol {}", id.kernel_origin())))
}

pub fn open_given_vmlinux(locator: &Locator, path: &Path, id: &ObjectId) -> Result<ElfFile, Miss> {
    let file = ElfFile::open(&locator.mapper, path)
        .map_err(|error| Miss::Unreadable(error.to_string()))?;
    if id.is_other_build(file.elf.build_id.as_deref()) {
        return Err(Miss::OtherBuild);
    }
    Ok(file)
}

pub fn local_vmlinux(
    locator: &Locator,
    id: &ObjectId,
    build_id: BuildId,
    wanted: &dyn Fn(&Elf) -> bool,
) -> Option<ElfFile> {
    let paths = vmlinux_paths(locator, id, build_id);
    paths.iter().find_map(|it| {
        ElfFile::open_build(&locator.mapper, it, build_id).filter(|it| wanted(&it.elf))
    })
}

pub fn vmlinux_symbols(
    locator: &Locator,
    id: &ObjectId,
    file: ElfFile,
    detail: Detail,
) -> Option<ObjectSymbols> {
    let text = address_of(&file.elf, id.kernel_origin())?;
    let mut table = TableBuilder::default();
    symbols::add_elf(&mut table, &file.elf);
    let dwarf =
        (detail.needs_dwarf() && file.elf.has_dwarf()).then(|| dwarf_files(locator, id, file));
    Some(ObjectSymbols {
        base: OffsetBase::Text(text),
        symbols: table.finish(),
        is_stripped: false,
        dwarf,
    })
}

fn vmlinux_paths(locator: &Locator, id: &ObjectId, build_id: BuildId) -> Vec<PathBuf> {
    let release = match &id.file_id {
        Some(FileId::Boot { release, .. }) => release.clone(),
        _ => kernel::release(),
    };
    let installed = [
        format!("/boot/vmlinux-{release}"),
        format!("/lib/modules/{release}/vmlinux"),
        format!("/lib/modules/{release}/build/vmlinux"),
        "/boot/vmlinux".to_owned(),
    ];
    let mut paths = Vec::from_iter(locator.debug_paths_by_id(build_id));
    paths.extend(locator.perf_cached(build_id, "elf"));
    paths.extend(locator.search.debug_dirs.iter().map(|dir| dir.join("vmlinux")));
    for path in installed.iter().map(Path::new) {
        paths.extend(locator.debug_dirs().map(|dir| files::under(&dir, path)));
        paths.extend(locator.symfs_and_host_paths(path));
    }
    paths.extend(locator.debuginfod.as_ref().map(|client| client.cached_debug_file(build_id)));
    paths
}
