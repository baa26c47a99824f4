//! The objects that were mapped, under the names that perf gives them.

use foldhash::HashMap;
use perfpipe_binary::ObjectId;
use perfpipe_unwind::CfiTables;

use crate::options::Host;
use crate::processes::maps::Mapping;

pub(crate) const KERNEL: &str = "[kernel.kallsyms]";

pub(crate) struct Object {
    /// The column `dso`.
    pub name: String,
    pub id: ObjectId,
    pub role: Role,
    /// The last process in which the host was asked to secure it, until that has worked.
    pub unsecured: Option<i32>,
    /// `None` until a stack or a data address needs them.
    pub tables: Option<Option<CfiTables>>,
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
    /// Places in the list whose objects were forgotten.
    free: Vec<u32>,
}

impl Object {
    fn new(name: String, id: ObjectId, role: Role) -> Self {
        let unsecured = (role == Role::Plain).then_some(i32::MIN);
        Self { name, id, role, unsecured, tables: None }
    }

    /// Has the host improve its identity and keep a copy, unless that is done or has just failed.
    pub fn secure(&mut self, host: &mut dyn Host, pid: i32, mapping: &Mapping) {
        if self.unsecured.is_some_and(|last| last != pid) {
            let secured = host.secure(&mut self.id, pid, mapping.start..mapping.end);
            self.unsecured = (!secured).then_some(pid);
        }
    }

    pub fn tables(&mut self, host: &mut dyn Host) -> Option<&mut CfiTables> {
        self.tables.get_or_insert_with(|| host.unwind_tables(&self.id).map(CfiTables::new)).as_mut()
    }
}

impl Objects {
    pub fn intern(&mut self, id: ObjectId, role: Role, name: impl FnOnce(&str) -> String) -> u32 {
        *self.index.entry(id).or_insert_with_key(|id| {
            let object = Object::new(name(&id.path), id.clone(), role);
            let Some(place) = self.free.pop() else {
                self.list.push(object);
                return self.list.len() as u32 - 1;
            };
            self.list[place as usize] = object;
            place
        })
    }

    /// Forgets all others. These keep their ids.
    pub fn keep(&mut self, objects: impl IntoIterator<Item = u32>) {
        let mut kept = vec![false; self.list.len()];
        objects.into_iter().for_each(|object| kept[object as usize] = true);
        for (_, place) in self.index.extract_if(|_, place| !kept[*place as usize]) {
            let nothing = ObjectId { path: String::new(), build_id: None, file_id: None };
            self.list[place as usize] = Object::new(String::new(), nothing, Role::Hidden);
            self.free.push(place);
        }
    }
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
