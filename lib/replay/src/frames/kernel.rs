//! The kernel's address space, which all processes share.

use perfpipe_binary::ObjectId;
use perfpipe_perf::{Mmap, Mode};

use super::objects::{ObjectRole, Objects, module_name};
use crate::host::{Host, KERNEL};
use crate::processes::maps::{Mapping, Maps};

#[derive(Default)]
pub(crate) struct KernelMaps {
    /// Kept apart from the modules, since old recordings let it overlap them.
    pub image: Option<Mapping>,
    /// With the functions that the kernel generated.
    pub modules: Maps,
}

impl KernelMaps {
    pub fn find(&self, address: u64) -> Option<&Mapping> {
        let image = self.image.as_ref().filter(|it| (it.start..it.end).contains(&address));
        self.modules.find(address).or(image)
    }

    /// The address space of an address that comes without one, in a sample of that mode.
    #[inline]
    pub fn mode_of(&self, sampled: Mode, address: u64) -> Mode {
        if !matches!(sampled, Mode::User | Mode::Kernel | Mode::Unknown) {
            return sampled;
        }
        // A 32-bit kernel lies above all processes too, but for ARM's modules, just below it.
        let text = self.image.map_or(0, |image| image.start.wrapping_sub(image.offset));
        let is_narrow = text != 0 && text >> 32 == 0;
        let is_kernel = address >> 63 == 1
            || is_narrow && (address >= text || self.modules.find(address).is_some());
        if is_kernel { Mode::Kernel } else { Mode::User }
    }

    /// Adds the image or a module.
    pub fn map(&mut self, objects: &mut Objects, host: &mut dyn Host, mmap: &Mmap) {
        if !mmap.path.starts_with(KERNEL) {
            let id = host.identify(&mmap.path, mmap);
            let object = objects.intern(id, ObjectRole::Plain, module_name);
            self.modules.insert(Mapping::of(mmap, 0, object));
            return;
        }
        let (id, name) = (host.identify(KERNEL, mmap), host.kernel_name());
        let role = if mmap.offset == 0 { ObjectRole::Hidden } else { ObjectRole::Plain };
        let object = objects.intern(id, role, |_| name.to_owned());
        let image = Mapping::of(mmap, mmap.start.wrapping_sub(mmap.offset), object);
        self.image = Some(if image.end == 0 { Mapping { end: u64::MAX, ..image } } else { image });
    }

    /// Adds a function that the kernel generated, or removes it when there is no name. Tells
    /// whether anything changed.
    pub fn set_symbol(
        &mut self,
        objects: &mut Objects,
        start: u64,
        length: u64,
        name: Option<&str>,
    ) -> bool {
        let end = start.saturating_add(length);
        let Some(name) = name else { return self.modules.remove(start, end) };
        let id = ObjectId { path: name.to_owned(), build_id: None, file_id: None };
        let object = objects.intern(id, ObjectRole::KernelSymbol, str::to_owned);
        self.modules.insert(Mapping {
            start,
            end,
            offset: 0,
            object,
            executable: true,
            area: None,
            is_provisional: false,
        });
        true
    }

    pub fn objects(&self) -> impl Iterator<Item = u32> {
        self.modules.objects().chain(self.image.map(|image| image.object))
    }
}
