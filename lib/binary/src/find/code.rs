//! Finds an object's code, under the same checks as its names.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::SystemTime;

use super::{Finder, Located};
use crate::code::{ObjectCode, Owner, Store, read_core};
use crate::elf::Elf;
use crate::id::{ObjectId, ObjectKind};
use crate::miss::Miss;
use crate::names::Detail;
use crate::object_names::{Origin, Parts};
use crate::symbols::TableBuilder;
use crate::{kallsyms, kernel};

const KCORE: &str = "/proc/kcore";
const ALL: Detail = Detail { lines: true, inlines: true, demangle: true };

impl Finder {
    /// Loads the symbols of an object and maps its code. Debug info is found, but not yet read.
    /// For JIT code, see `perfpipe_runtimes::code`.
    pub fn code(&self, id: &ObjectId) -> Result<ObjectCode, Miss> {
        match id.kind() {
            ObjectKind::File | ObjectKind::Vdso => Ok(self.file_code(id, self.object(id)?)),
            ObjectKind::Kernel => self.kernel_code(id),
            ObjectKind::Module => self.module_code(id),
            ObjectKind::Jit | ObjectKind::Other => Err(Miss::NoObject),
        }
    }

    /// The code of whatever executable or library is at a path.
    pub fn code_at(&self, path: &Path) -> io::Result<ObjectCode> {
        let object = Located::open(&path.canonicalize()?)?;
        if object.elf.is_relocatable {
            return Err(io::Error::other("it is not linked; name an executable or a library"));
        } else if object.elf.is_debug_only() {
            return Err(io::Error::other("it holds only debug info; name the program itself"));
        }
        let path = object.path.to_string_lossy().into_owned();
        let id = ObjectId { path, build_id: object.elf.build_id.clone(), file_id: None };
        Ok(self.file_code(&id, object))
    }

    fn file_code(&self, id: &ObjectId, object: Located) -> ObjectCode {
        // A copy in a cache dates from the recording, which is later than the build.
        let original = Path::new(id.file_path());
        let is_original = original != object.path && self.open_object(original, id).is_ok();
        let copies = [Some(&*object.path), is_original.then_some(original)];
        // Each use of a copy renews its time of change, but not its time of birth.
        let born = object
            .path
            .metadata()
            .and_then(|it| it.created())
            .ok()
            .filter(|_| original != object.path);
        let built = copies.into_iter().flatten().filter_map(modified).chain(born).min();
        let store = Store::file(object.elf.clone(), None);
        let with_dwarf = self.file_with(id, &object, &Elf::has_dwarf);
        let files = copies.into_iter().flatten().chain(with_dwarf.as_ref().map(|file| &*file.path));
        let owners = files.filter_map(|path| path.metadata().ok());
        let owners = owners.map(|it| Owner { uid: it.uid(), gid: it.gid() }).collect();
        let parts = self.parts_of(id, object, with_dwarf);
        ObjectCode::new(store, parts.symbols, parts.dwarf, built).owned_by(owners)
    }

    fn kernel_code(&self, id: &ObjectId) -> Result<ObjectCode, Miss> {
        let from_file = |file: Located| {
            let (elf, built) = (file.elf.clone(), modified(&file.path));
            let Parts { origin, symbols, dwarf, .. } = self.vmlinux_parts(id, file, ALL)?;
            let Origin::Text(text) = origin else { return None };
            Some(ObjectCode::new(Store::file(elf, Some(text)), symbols, dwarf, built))
        };
        let users = self.search.vmlinux.as_ref().map(|path| {
            let file = self.open_users_vmlinux(path, id)?;
            let code = Some(file).filter(|file| !file.elf.is_debug_only()).and_then(from_file);
            code.ok_or_else(|| Miss::Unreadable("--vmlinux lacks code or the symbol _text".into()))
        });
        let refusal = match users {
            Some(Ok(code)) => return Ok(code),
            Some(Err(Miss::OtherBuild)) => Miss::OtherVmlinux,
            Some(Err(miss)) => miss,
            None => Miss::NoKernelCode,
        };
        let running = kernel::build_id();
        let Ok((build_id, is_running)) = super::kernel::sampled_build(id, running.as_deref())
        else {
            return Err(refusal);
        };
        let local = |wanted: fn(&Elf) -> bool| {
            let has_all = |elf: &Elf| wanted(elf) && !elf.is_debug_only();
            from_file(self.local_vmlinux(id, build_id?, &has_all)?)
        };
        let from_memory = || {
            let core = File::open(KCORE).ok().filter(|_| is_running)?;
            let list = self.kernel_lists.running().ok()?;
            let end = kallsyms::lines(&list).find(|line| line.name == b"_etext")?.address;
            let mut symbols = TableBuilder::default();
            symbols.add_kernel_list(&list).ok()?;
            in_memory(&core, kernel::text_address()?..end, symbols)
        };
        local(Elf::has_dwarf).or_else(|| local(Elf::has_symtab)).or_else(from_memory).ok_or(refusal)
    }

    /// A module's file is not relocated, so none of its calls would lead where they do.
    fn module_code(&self, id: &ObjectId) -> Result<ObjectCode, Miss> {
        let from_memory = || {
            let core = File::open(KCORE).ok()?;
            let module = self.loaded_module(id, &id.module_name()?).ok()?;
            let list = kallsyms::module_list(&self.kernel_lists.running().ok()?, module);
            let mut symbols = TableBuilder::default();
            symbols.add_module_list(&list).ok()?;
            in_memory(&core, module.start..module.start.checked_add(module.size)?, symbols)
        };
        from_memory().ok_or(Miss::NoModuleCode)
    }
}

fn in_memory(core: &File, range: Range<u64>, symbols: TableBuilder) -> Option<ObjectCode> {
    Some(ObjectCode::new(read_core(core, range).ok()?, symbols.finish(), None, None))
}

fn modified(path: &Path) -> Option<SystemTime> {
    path.metadata().ok()?.modified().ok()
}
