//! The objects that were mapped, under the names that perf gives them.

use foldhash::HashMap;
use perfpipe_binary::ObjectId;

use crate::unwind::Tables;

pub(crate) const KERNEL: &str = "[kernel.kallsyms]";

pub(crate) struct Object {
    /// The column `dso`.
    pub name: String,
    pub id: ObjectId,
    pub role: Role,
    /// The last process in which the host was asked to secure it, until that has worked.
    pub unsecured: Option<i32>,
    /// `None` until a stack needs them.
    pub tables: Option<Option<Tables>>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Role {
    /// Named by `psym`, from a file or from the kernel's symbols.
    Plain,
    /// Generated code, named from the process's own files.
    Jit,
    /// Generated code that the process's jitdump did not list when it was sampled.
    Unlisted,
    /// One function that the kernel generated, such as a BPF program.
    KernelSymbol,
    /// A kernel whose addresses were hidden, so that no offset can be given.
    Hidden,
}

#[derive(Default)]
pub(crate) struct Objects {
    pub list: Vec<Object>,
    index: HashMap<ObjectId, u32>,
}

impl Objects {
    pub fn intern(&mut self, id: ObjectId, role: Role, name: impl FnOnce(&str) -> String) -> u32 {
        *self.index.entry(id).or_insert_with_key(|id| {
            let (name, id) = (name(&id.path), id.clone());
            let unsecured = (role == Role::Plain).then_some(i32::MIN);
            self.list.push(Object { name, id, role, unsecured, tables: None });
            self.list.len() as u32 - 1
        })
    }
}

/// Whether the path is one of the kernel's names for memory with no file behind it.
pub(crate) fn is_anonymous(path: &str) -> bool {
    const PREFIXES: [&str; 7] =
        ["//anon", "/dev/zero", "/anon_hugepage", "/SYSV", "[stack", "[heap]", "[anon"];
    path.is_empty() || PREFIXES.iter().any(|prefix| path.starts_with(prefix))
}

pub(crate) fn base_name(path: &str) -> String {
    path.rsplit('/').next().unwrap_or(path).to_owned()
}

pub(crate) fn jit_name(pid: i32) -> String {
    format!("[JIT] tid {pid}")
}

/// `/lib/modules/6.1/snd-pcm.ko.xz` is `[snd_pcm]`.
pub(crate) fn module_name(path: &str) -> String {
    let name = base_name(path);
    match name.rsplit_once(".ko") {
        Some((stem, _)) => format!("[{}]", stem.replace('-', "_")),
        None => name,
    }
}
