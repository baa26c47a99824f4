//! Finds the symbols of a kernel module.

use std::path::PathBuf;

use bytes::Bytes;

use super::debug_file;
use super::kernel_lists::{KernelLists, list_symbols};
use super::locator::Locator;
use crate::build_id::BuildId;
use crate::cache::CacheKey;
use crate::elf::Elf;
use crate::miss::Miss;
use crate::object_id::ObjectId;
use crate::object_names::ObjectSymbols;
use crate::{files, kallsyms, kernel, symbols};

pub fn module_symbols(
    locator: &Locator,
    lists: &KernelLists,
    id: &ObjectId,
) -> Result<ObjectSymbols, Miss> {
    let name = id.module_name().ok_or(Miss::NoObject)?;
    if let Some(path) = &locator.search.kallsyms {
        let list = lists.given(path)?;
        if let Ok(loaded) = list_symbols(|table| symbols::add_module_from_list(table, &list, &name))
        {
            return Ok(loaded);
        }
    }
    let build_id = id.checked_build_id();
    let from_list = |list: Bytes| list_symbols(|table| symbols::add_module_list(table, &list));
    let stored = build_id.and_then(|build_id| {
        locator.mapper.map_path(&locator.cached(&CacheKey::kallsyms(build_id))?).ok()
    });
    if let Some(Ok(loaded)) = stored.map(from_list) {
        return Ok(loaded);
    }
    let from_running = loaded_module(lists, id, &name)
        .and_then(|module| from_list(kallsyms::module_list(&lists.running()?, module)));
    from_running.or_else(|miss| {
        let file = module_file(locator, id, build_id).ok_or(miss)?;
        list_symbols(|table| {
            symbols::add_module(table, &file);
            Ok(())
        })
    })
}

/// The module as it is loaded now, if that is the build that was sampled.
pub fn loaded_module<'a>(
    lists: &'a KernelLists,
    id: &ObjectId,
    name: &str,
) -> Result<&'a kernel::Module, Miss> {
    if id.build_id.is_none() {
        kernel::check_boot(id)?;
    }
    let modules = lists.modules();
    let module = modules.iter().find(|module| module.name == name).ok_or(Miss::NotFound)?;
    if id.is_other_build(module.build_id.as_deref()) { Err(Miss::OtherBuild) } else { Ok(module) }
}

fn module_file(locator: &Locator, id: &ObjectId, build_id: Option<BuildId>) -> Option<Elf> {
    let open = |path: PathBuf| {
        let data = locator.mapper.map_path(&path).ok()?;
        debug_file::decompress(&data)
            .or_else(|| Elf::parse(data).ok())
            .filter(|elf| elf.is_relocatable && elf.has_symtab())
    };
    let Some(build_id) = build_id else {
        let root = locator.search.symfs.as_ref().filter(|_| id.build_id.is_none())?;
        return open(files::under(root, &id.file_path()));
    };
    let mut files = locator.object_paths(id, Some(build_id)).into_iter().filter_map(open);
    files
        .find(|elf| build_id.matches(elf.build_id.as_deref()))
        .or_else(|| Some(locator.fetch_debug_file(build_id, &id.path)?.elf))
}
