//! The objects that were mapped, under the names that perf gives them.

use foldhash::HashMap;
use perfpipe_binary::{Member, ObjectId, ObjectKind, Program, is_jitdump, unescape_path};
use perfpipe_perf::Mmap;
use perfpipe_runtimes::Library;
use perfpipe_unwind::CfiTables;

use crate::host::Host;
use crate::processes::maps::{Area, Mapping};
use crate::processes::task::Process;

pub(crate) struct Object {
    /// The column `dso`.
    pub name: String,
    pub id: ObjectId,
    pub role: ObjectRole,
    /// The last process in which the host was asked to preserve it, until that has worked.
    pub not_preserved_in: Option<i32>,
    /// `None` until a stack or a data address needs them.
    pub tables: Option<Option<CfiTables>>,
    /// Whether a process was seen to exec it.
    pub is_program: bool,
    pub searches: Searches,
    /// The language runtime that it holds, once its file has been opened.
    pub runtime: Option<Option<(Program, Library)>>,
}

/// How often each kind of search may fail for one object. A JIT makes thousands of mappings.
const MAX_FAILURES: usize = 8;

/// What is known about the members of an object, and about copies of its code.
#[derive(Default)]
pub(crate) struct Searches {
    pub members: Vec<Member>,
    /// The file offsets of mappings that hold no member.
    pub plain_offsets: Vec<u64>,
    /// How often its code was replaced by something other than a copy.
    pub mismatches: usize,
    /// How often it could not be opened to look for a runtime.
    pub unopened: usize,
}

impl Searches {
    pub fn may_have_member(&self, offset: u64) -> bool {
        self.plain_offsets.len() < MAX_FAILURES && !self.plain_offsets.contains(&offset)
    }

    pub fn may_be_opened(&self) -> bool {
        self.unopened < MAX_FAILURES
    }

    pub fn may_be_copied(&self) -> bool {
        self.mismatches < MAX_FAILURES
    }
}

/// Who names the frames of an object.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ObjectRole {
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
    /// The source file of an interpreter's frames.
    Script,
}

#[derive(Default)]
pub(crate) struct Objects {
    pub list: Vec<Object>,
    index: HashMap<ObjectId, u32>,
    /// Slots of the list whose objects were forgotten.
    free: Vec<u32>,
}

impl Object {
    fn new(name: String, id: ObjectId, role: ObjectRole) -> Self {
        let not_preserved_in = (role == ObjectRole::Plain).then_some(i32::MIN);
        let searches = Searches::default();
        Self {
            name,
            id,
            role,
            not_preserved_in,
            tables: None,
            is_program: false,
            searches,
            runtime: None,
        }
    }

    /// Has the host improve its identity and keep a copy, unless that is done or has just failed.
    pub fn preserve(&mut self, host: &mut dyn Host, pid: i32, mapping: &Mapping) {
        if self.not_preserved_in.is_some_and(|last| last != pid) {
            let is_preserved = host.preserve(&mut self.id, pid, mapping.start..mapping.end);
            self.not_preserved_in = (!is_preserved).then_some(pid);
        }
    }

    /// Whether it is a file but no ELF file, like those that JIT compilers map their code from.
    pub fn may_hold_generated_code(&mut self, host: &mut dyn Host) -> bool {
        self.id.build_id.is_none()
            && self.role == ObjectRole::Plain
            && self.id.kind() == ObjectKind::File
            && self.tables(host).is_none()
    }

    pub fn tables(&mut self, host: &mut dyn Host) -> Option<&mut CfiTables> {
        self.tables.get_or_insert_with(|| host.unwind_tables(&self.id).map(CfiTables::new)).as_mut()
    }
}

impl Objects {
    pub fn intern(
        &mut self,
        id: ObjectId,
        role: ObjectRole,
        name: impl FnOnce(&str) -> String,
    ) -> u32 {
        *self.index.entry(id).or_insert_with_key(|id| {
            let object = Object::new(name(&id.path), id.clone(), role);
            let Some(slot) = self.free.pop() else {
                self.list.push(object);
                return self.list.len() as u32 - 1;
            };
            self.list[slot as usize] = object;
            slot
        })
    }

    /// The object that stands for a process's generated code.
    pub fn of_jit(&mut self, host: &mut dyn Host, pid: i32) -> u32 {
        self.intern(host.identify_perf_map(pid), ObjectRole::Jit, |_| jit_name(pid))
    }

    pub fn of_script(&mut self, path: &str) -> u32 {
        let id = ObjectId { path: path.to_owned(), build_id: None, file_id: None };
        self.intern(id, ObjectRole::Script, |path| {
            path.rsplit('/').next().unwrap_or(path).to_owned()
        })
    }

    /// Adds a mapping to a process, with the object behind it, and gives that mapping.
    pub fn map_user(
        &mut self,
        host: &mut dyn Host,
        process: &mut Process,
        mmap: &Mmap,
    ) -> Option<Mapping> {
        let (mut offset, path) = (mmap.offset, mmap.path.as_ref());
        let area = Area::of(path);
        let object = if mmap.executable && area.is_some() {
            offset = mmap.start;
            process.jit();
            self.of_jit(host, mmap.pid)
        } else {
            if path == "[vdso]" {
                offset = 0;
            } else if is_jitdump(path) {
                // The runtime maps it only to announce it.
                process.jit().add_dump(path);
                return None;
            }
            self.intern(host.identify(path, mmap), ObjectRole::Plain, file_name)
        };
        let mut mapping = Mapping { area, ..Mapping::of(mmap, offset, object) };
        let path_of = |object: u32| self.list[object as usize].id.file_path();
        let is_other =
            |old: &Mapping| old.object != object && path_of(old.object) != path_of(object);
        let may_be_copy = process.maps.note_replaced(&mapping, is_other);
        if mmap.executable {
            let own = &mut self.list[object as usize];
            let is_file = own.id.kind() == ObjectKind::File;
            if is_file && path.starts_with("/memfd:") {
                process.jit();
            }
            own.is_program |= is_file && mmap.time != 0 && process.maps.is_new();
            mapping.is_provisional = may_be_copy || is_file && own.searches.may_have_member(offset);
        }
        if process.maps.insert(mapping) {
            process.version = 0;
        }
        Some(mapping)
    }

    /// Forgets all others. These keep their ids.
    pub fn retain(&mut self, objects: impl IntoIterator<Item = u32>) {
        let mut kept = vec![false; self.list.len()];
        objects.into_iter().for_each(|object| kept[object as usize] = true);
        for (_, slot) in self.index.extract_if(|_, slot| !kept[*slot as usize]) {
            let nothing = ObjectId { path: String::new(), build_id: None, file_id: None };
            self.list[slot as usize] = Object::new(String::new(), nothing, ObjectRole::Hidden);
            self.free.push(slot);
        }
    }
}

/// Without escapes, so that it reads as the `comm` of the same program does.
fn base_name(path: &str) -> String {
    unescape_path(path.rsplit('/').next().unwrap_or(path)).to_string_lossy().into_owned()
}

/// simpleperf maps each piece of JIT code as `PATH_jit_app_cache:START-END`.
fn file_name(path: &str) -> String {
    let cache = path.rsplit_once("_cache:").and_then(|it| it.0.rsplit_once("jit_"));
    match cache {
        Some((_, owner @ ("app" | "zygote"))) => format!("[JIT {owner} cache]"),
        _ => base_name(path),
    }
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
