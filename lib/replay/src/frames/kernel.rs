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
        self.modules.find(address).or(self.image_at(address))
    }

    pub fn image_at(&self, address: u64) -> Option<&Mapping> {
        self.image.as_ref().filter(|it| (it.start..it.end).contains(&address))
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
            return self.add_module(Mapping::of(mmap, 0, object));
        }
        // Only the kernel's symbols tell how far `_stext` is from `_text`, so the path passes it on.
        let path = if mmap.path.ends_with("]_stext") { &mmap.path } else { KERNEL };
        let (id, name) = (host.identify(path, mmap), host.kernel_name());
        let role = if mmap.offset == 0 { ObjectRole::Hidden } else { ObjectRole::Plain };
        let object = objects.intern(id, role, |_| name.to_owned());
        let image = Mapping::of(mmap, mmap.start.wrapping_sub(mmap.offset), object);
        self.image = Some(if image.end == 0 { Mapping { end: u64::MAX, ..image } } else { image });
    }

    /// Since Linux 6.4 a module's size includes data that lies elsewhere, so its range can reach
    /// over other code. Its own code comes first, and so ends where any other starts.
    fn add_module(&mut self, module: Mapping) {
        if let Some(&below) = self.modules.find(module.start).filter(|_| module.start < module.end)
        {
            self.modules.remove(module.start, below.end);
        }
        let next = self.modules.above(module.start).next().into_iter().chain(&self.image);
        let starts = next.map(|it| it.start).filter(|&start| start > module.start);
        self.modules.insert(Mapping { end: starts.fold(module.end, u64::min), ..module });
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
