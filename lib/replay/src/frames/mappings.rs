//! Applies the records that change an address space.

use perfpipe_binary::ObjectId;
use perfpipe_binary::is_jitdump;
use perfpipe_perf::Mmap;

use super::objects::{KERNEL, Role, base_name, jit_name, module_name};
use super::resolver::Resolver;
use crate::processes::Process;
use crate::processes::maps::{Area, Mapping};

impl Resolver {
    pub fn map_user(&mut self, process: &mut Process, mmap: &Mmap) {
        let (mut offset, path) = (mmap.offset, mmap.path.as_ref());
        let area = Area::of(path);
        let object = if mmap.executable && area.is_some() {
            offset = mmap.start;
            let path = format!("/tmp/perf-{}.map", mmap.pid);
            let id = self.host.identify(&path, mmap);
            self.objects.intern(id, Role::Jit, |_| jit_name(mmap.pid))
        } else {
            if path == "[vdso]" {
                offset = 0;
            } else if is_jitdump(path) {
                // The runtime maps it only to announce it.
                return process.jit.get_or_insert_default().add_dump(path);
            }
            self.objects.intern(self.host.identify(path, mmap), Role::Plain, base_name)
        };
        if process.maps.insert(Mapping { area, ..mapping(mmap, offset, object) }) {
            process.version = 0;
        }
    }

    pub fn map_kernel(&mut self, mmap: &Mmap) {
        self.kernel_version = self.new_version();
        if !mmap.path.starts_with(KERNEL) {
            let id = self.host.identify(&mmap.path, mmap);
            let object = self.objects.intern(id, Role::Plain, module_name);
            self.modules.insert(mapping(mmap, 0, object));
            return;
        }
        let (id, name) = (self.host.identify(KERNEL, mmap), self.host.kernel_name());
        let role = if mmap.offset == 0 { Role::Hidden } else { Role::Plain };
        let object = self.objects.intern(id, role, |_| name.to_owned());
        let image = mapping(mmap, mmap.start.wrapping_sub(mmap.offset), object);
        self.image = Some(if image.end == 0 { Mapping { end: u64::MAX, ..image } } else { image });
    }

    /// Adds a function that the kernel generated, or removes it when there is no name.
    pub fn kernel_symbol(&mut self, start: u64, length: u64, name: Option<&str>) {
        let end = start.saturating_add(length);
        let changed = match name {
            None => self.modules.remove(start, end),
            Some(name) => {
                let id = ObjectId { path: name.to_owned(), build_id: None, file_id: None };
                let object = self.objects.intern(id, Role::KernelSymbol, str::to_owned);
                let (offset, executable, area) = (0, true, None);
                self.modules.insert(Mapping { start, end, offset, object, executable, area });
                true
            }
        };
        if changed {
            self.kernel_version = self.new_version();
        }
    }
}

fn mapping(mmap: &Mmap, offset: u64, object: u32) -> Mapping {
    let end = mmap.start.saturating_add(mmap.length);
    Mapping { start: mmap.start, end, offset, object, executable: mmap.executable, area: None }
}
