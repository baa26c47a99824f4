//! Finds the symbols of the kernel that was sampled, and of its modules.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use bytes::Bytes;

use super::{Finder, Located, debug_file};
use crate::cache::Key;
use crate::elf::Elf;
use crate::id::{BuildId, FileId, ObjectId};
use crate::miss::Miss;
use crate::names::Detail;
use crate::object_names::{Origin, Parts};
use crate::symbols::{ListError, TableBuilder, address_of};
use crate::{files, kallsyms, kernel};

/// What the kernel and every module would otherwise each read again.
#[derive(Default)]
pub struct Lists {
    running: OnceLock<Result<Bytes, Miss>>,
    users: OnceLock<Result<Bytes, Miss>>,
    modules: OnceLock<Vec<kernel::Module>>,
}

impl Lists {
    pub(super) fn running(&self) -> Result<Bytes, Miss> {
        let read = || match kernel::text_address() {
            Some(_) => read_list(Path::new(kernel::KALLSYMS)),
            None => Err(Miss::HiddenAddresses),
        };
        self.running.get_or_init(read).clone()
    }

    fn users(&self, path: &Path) -> Result<Bytes, Miss> {
        self.users.get_or_init(|| read_list(path)).clone()
    }
}

/// Only for paths that no profile chose: the user may well give a pipe, or a file in `/proc`.
fn read_list(path: &Path) -> Result<Bytes, Miss> {
    fs::read(path)
        .map(Bytes::from)
        .map_err(|error| Miss::Unreadable(format!("{}: {error}", path.display())))
}

fn map_file(path: &Path) -> Option<Bytes> {
    files::map(&files::open_regular(path).ok()?).ok()
}

/// Symbols at their distance from `_text` or from a load address, with no debug info.
fn relative(add: impl FnOnce(&mut TableBuilder) -> Result<(), ListError>) -> Result<Parts, Miss> {
    let mut symbols = TableBuilder::default();
    add(&mut symbols).map_err(|error| match error {
        ListError::Hidden => Miss::HiddenAddresses,
        ListError::Absent => Miss::NotFound,
    })?;
    Ok(Parts {
        origin: Origin::Symbols,
        symbols: symbols.finish(),
        is_stripped: false,
        dwarf: None,
    })
}

/// The build id of the sampled kernel, and whether that is the one that is running.
pub(super) fn sampled_build<'a>(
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

impl Finder {
    pub(super) fn kernel_parts(&self, id: &ObjectId, detail: Detail) -> Result<Parts, Miss> {
        if let Some(path) = &self.search.vmlinux {
            match self.users_vmlinux(path, id, detail) {
                Ok(parts) => return Ok(parts),
                Err(miss) => log::warn!("{}: not used for the kernel ({miss})", path.display()),
            }
        }
        if let Some(path) = &self.search.kallsyms {
            let list = self.kernel_lists.users(path)?;
            return relative(|symbols| symbols.add_kernel_list(&list)).map_err(|miss| match miss {
                Miss::NotFound => {
                    Miss::Unreadable(format!("{} lists no kernel symbols", path.display()))
                }
                other => other,
            });
        }
        let running = kernel::build_id();
        let (build_id, is_running) = sampled_build(id, running.as_deref())?;
        let from_file = |file: Option<Located>| self.vmlinux_parts(id, file?, detail);
        let local =
            |wanted: fn(&Elf) -> bool| from_file(self.local_vmlinux(id, build_id?, &wanted));
        if detail.needs_dwarf()
            && let Some(parts) = local(Elf::has_dwarf)
        {
            return Ok(parts);
        }
        // A stored list is read many times faster than the kernel formats its own.
        let stored = build_id.into_iter().flat_map(|build_id| {
            [self.cached(&Key::kallsyms(build_id)), self.perf_cached(build_id, "kallsyms")]
        });
        let from_list = |list: Bytes| relative(|symbols| symbols.add_kernel_list(&list));
        if let Some(parts) = stored.flatten().find_map(|path| from_list(map_file(&path)?).ok()) {
            return Ok(parts);
        }
        let from_running = match is_running {
            true => self.kernel_lists.running().and_then(from_list),
            false => Err(Miss::OtherKernel),
        };
        // A kernel's debug file is hundreds of megabytes, so it is fetched only as a last resort.
        from_running.or_else(|miss| {
            local(Elf::has_symtab)
                .or_else(|| from_file(self.fetch_debug_file(build_id?, "vmlinux")))
                .ok_or(miss)
        })
    }

    fn users_vmlinux(&self, path: &Path, id: &ObjectId, detail: Detail) -> Result<Parts, Miss> {
        self.vmlinux_parts(id, self.open_users_vmlinux(path, id)?, detail)
            .ok_or_else(|| Miss::Unreadable("it has no symbol _text".to_owned()))
    }

    pub(super) fn open_users_vmlinux(&self, path: &Path, id: &ObjectId) -> Result<Located, Miss> {
        let file = Located::open(path).map_err(|error| Miss::Unreadable(error.to_string()))?;
        if id.is_other_build(file.elf.build_id.as_deref()) {
            return Err(Miss::OtherBuild);
        }
        Ok(file)
    }

    pub(super) fn local_vmlinux(
        &self,
        id: &ObjectId,
        build_id: BuildId,
        wanted: &dyn Fn(&Elf) -> bool,
    ) -> Option<Located> {
        let paths = self.vmlinux_paths(id, build_id);
        paths.iter().find_map(|it| Located::open_build(it, build_id).filter(|it| wanted(&it.elf)))
    }

    pub(super) fn vmlinux_parts(
        &self,
        id: &ObjectId,
        file: Located,
        detail: Detail,
    ) -> Option<Parts> {
        let text = address_of(&file.elf, "_text")?;
        let mut symbols = TableBuilder::default();
        symbols.add_elf(&file.elf);
        let dwarf =
            (detail.needs_dwarf() && file.elf.has_dwarf()).then(|| self.dwarf_files(id, file));
        Some(Parts {
            origin: Origin::Text(text),
            symbols: symbols.finish(),
            is_stripped: false,
            dwarf,
        })
    }

    fn vmlinux_paths(&self, id: &ObjectId, build_id: BuildId) -> Vec<PathBuf> {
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
        let mut paths = Vec::from_iter(self.debug_paths_by_id(build_id));
        paths.extend(self.perf_cached(build_id, "elf"));
        paths.extend(self.search.debug_dirs.iter().map(|dir| dir.join("vmlinux")));
        for path in installed.iter().map(Path::new) {
            paths.extend(self.debug_dirs().map(|dir| files::under(&dir, path)));
            paths.extend(self.rooted_and_own(path));
        }
        paths.extend(self.debuginfod.as_ref().map(|client| client.cached_debug_file(build_id)));
        paths
    }

    pub(super) fn module_parts(&self, id: &ObjectId) -> Result<Parts, Miss> {
        let name = id.module_name().ok_or(Miss::NoObject)?;
        if let Some(path) = &self.search.kallsyms {
            let list = self.kernel_lists.users(path)?;
            if let Ok(parts) = relative(|symbols| symbols.add_module_from_list(&list, &name)) {
                return Ok(parts);
            }
        }
        let build_id = id.checked_build_id();
        let from_list = |list: Bytes| relative(|symbols| symbols.add_module_list(&list));
        let stored =
            build_id.and_then(|build_id| map_file(&self.cached(&Key::kallsyms(build_id))?));
        if let Some(Ok(parts)) = stored.map(from_list) {
            return Ok(parts);
        }
        let from_running = self.loaded_module(id, &name).and_then(|module| {
            from_list(kallsyms::module_list(&self.kernel_lists.running()?, module))
        });
        from_running.or_else(|miss| {
            let file = self.module_file(id, build_id).ok_or(miss)?;
            relative(|symbols| {
                symbols.add_module(&file);
                Ok(())
            })
        })
    }

    /// The module as it is loaded now, if that is the build that was sampled.
    pub(super) fn loaded_module(&self, id: &ObjectId, name: &str) -> Result<&kernel::Module, Miss> {
        if id.build_id.is_none() {
            kernel::check_boot(id)?;
        }
        let modules = self.kernel_lists.modules.get_or_init(kernel::modules);
        let module = modules.iter().find(|module| module.name == name).ok_or(Miss::NotFound)?;
        if id.is_other_build(module.build_id.as_deref()) {
            Err(Miss::OtherBuild)
        } else {
            Ok(module)
        }
    }

    fn module_file(&self, id: &ObjectId, build_id: Option<BuildId>) -> Option<Elf> {
        let open = |path: PathBuf| {
            let data = map_file(&path)?;
            debug_file::unpack(&data)
                .or_else(|| Elf::parse(data).ok())
                .filter(|elf| elf.is_relocatable && elf.has_symtab())
        };
        let Some(build_id) = build_id else {
            let root = self.search.symfs.as_ref().filter(|_| id.build_id.is_none())?;
            return open(files::under(root, Path::new(id.file_path())));
        };
        let mut files = self.object_paths(id, Some(build_id)).into_iter().filter_map(open);
        files
            .find(|elf| build_id.matches(elf.build_id.as_deref()))
            .or_else(|| Some(self.fetch_debug_file(build_id, &id.path)?.elf))
    }
}
