//! From a data address to the file or area that holds it.

use perfpipe_binary::Segment;
use perfpipe_perf::Mode;

use super::kernel::KernelMaps;
use super::objects::{ObjectRole, Objects};
use crate::host::Host;
use crate::processes::maps::{Area, Mapping};
use crate::processes::task::Process;

/// The smallest and the largest size of a page.
const PAGE: u64 = 4 << 10;
const LARGEST_PAGE: u64 = 64 << 10;

/// The kernel's mapping covers only its code. Its variables follow, within this much of `_text`.
const KERNEL_SIZE: u64 = 128 << 20;

/// How far below the main stack an access is taken to be the one that makes it grow.
const MAX_STACK_GROWTH: u64 = 8 << 20;

/// How far address randomization moves the heap, and where it starts from on x86-64 for a static
/// position-independent program, which lies among the libraries.
const MAX_HEAP_SHIFT: u64 = (1 << 30) + HUGE_PAGE;
const STATIC_PIE_HEAP: u64 = 0x5555_5555_4000;

/// The most that `mmap` leaves free above a mapping, to align it.
const HUGE_PAGE: u64 = 2 << 20;

/// How many mappings a bss, or the segments of one object, may have been split into.
const MAX_PIECES: usize = 16;

/// What holds a data address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum DataOwner {
    Object(u32),
    Area(Area),
}

impl DataOwner {
    pub fn object(self) -> Option<u32> {
        if let DataOwner::Object(object) = self { Some(object) } else { None }
    }
}

/// The columns `data_dso` and `data_offset`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct DataLocation {
    pub owner: DataOwner,
    pub offset: u64,
}

pub(super) struct DataLocator<'a> {
    pub kernel: &'a KernelMaps,
    pub objects: &'a mut Objects,
    pub host: &'a mut dyn Host,
}

impl DataLocator<'_> {
    pub fn locate(
        &mut self,
        process: &Process,
        sampled: Mode,
        address: u64,
    ) -> Option<DataLocation> {
        match self.kernel.mode_of(sampled, address) {
            Mode::User => self.in_process(process, address),
            Mode::Kernel => self.in_kernel(address),
            _ => None,
        }
    }

    fn in_kernel(&mut self, address: u64) -> Option<DataLocation> {
        let image = self.kernel.image.filter(|image| image.offset_of(address) < KERNEL_SIZE);
        let mapping = self.kernel.modules.find(address).copied().or(image)?;
        let object = &mut self.objects.list[mapping.object as usize];
        object.preserve(self.host, -1, &mapping);
        let location = DataLocation {
            owner: DataOwner::Object(mapping.object),
            offset: mapping.offset_of(address),
        };
        (object.role != ObjectRole::Hidden).then_some(location)
    }

    fn in_process(&mut self, process: &Process, address: u64) -> Option<DataLocation> {
        let mut above = process.maps.above(address);
        let mapping = above.next()?;
        // Enough for a file's pieces, and for as many anonymous ones between it and the address.
        let below = || {
            let mut below: Vec<Mapping> =
                process.maps.below(address).take(2 * MAX_PIECES + 1).copied().collect();
            below.reverse();
            below
        };
        if address < mapping.start {
            // The fault is sampled first, and the stack then grows to that page.
            let grows =
                mapping.area == Some(Area::Stack) && mapping.start - address < MAX_STACK_GROWTH;
            return grows.then_some(DataLocation {
                owner: DataOwner::Area(Area::Stack),
                offset: address % PAGE,
            });
        }
        let Some(area) = mapping.area else {
            // Other files can be huge, and have no symbols.
            let object = &self.objects.list[mapping.object as usize];
            if object.tables.is_none()
                && (object.id.build_id.is_some() || self.is_loaded(&below(), mapping))
            {
                self.segments(process.pid, mapping);
            }
            let (owner, offset) = (DataOwner::Object(mapping.object), mapping.offset_of(address));
            return Some(DataLocation { owner, offset });
        };
        let below = &below();
        self.in_bss(process.pid, below, mapping, address).or_else(|| {
            let is_heap = area == Area::Anonymous && self.is_new_heap(below, mapping, above.next());
            let owner = DataOwner::Area(if is_heap { Area::Heap } else { area });
            Some(DataLocation { owner, offset: address - mapping.start })
        })
    }

    /// The kernel records the heap as anonymous until it has grown a second time, so only its position
    /// identifies it: it follows the program's bss, and lies far below what `mmap` gives out.
    fn is_new_heap(&self, below: &[Mapping], own: &Mapping, next: Option<&Mapping>) -> bool {
        let is_apart = |it: &Mapping| it.area != Some(Area::Heap) && it.start - own.end > HUGE_PAGE;
        if !next.is_none_or(is_apart) || below.len() > MAX_PIECES {
            return false;
        }
        let Some(last) = below.last() else {
            return own.start.wrapping_sub(STATIC_PIE_HEAP) <= MAX_HEAP_SHIFT;
        };
        let program = match below {
            [.., file, bss] if bss.area.is_some() && bss.start == file.end => {
                &below[..below.len() - 1]
            }
            _ => below,
        };
        let path = |it: &Mapping| &self.objects.list[it.object as usize].id.path;
        own.start - last.end <= MAX_HEAP_SHIFT
            && program.iter().all(|it| it.area.is_none() && path(it) == path(&program[0]))
            && program.iter().any(|it| it.executable)
    }

    /// The location, if the address is in the zeros that follow a segment of the file below. The
    /// kernel merges those with the heap and other neighbours, so only the file knows their end.
    fn in_bss(
        &mut self,
        pid: i32,
        below: &[Mapping],
        own: &Mapping,
        address: u64,
    ) -> Option<DataLocation> {
        let distance = below.iter().rev().take(MAX_PIECES).position(|it| it.area.is_none())?;
        let (file, earlier) = below[..below.len() - distance].split_last()?;
        if !self.is_loaded(earlier, file) {
            return None;
        }
        let offset = match self.segments(pid, file) {
            Some(segments) => bss_offset(segments, file, address)?,
            None if own.area == Some(Area::Anonymous)
                && own.start == file.end
                && file.offset > 0 =>
            {
                file.offset_of(address)
            }
            None => return None,
        };
        Some(DataLocation { owner: DataOwner::Object(file.object), offset })
    }

    /// Whether the mapping belongs to a program or library, rather than to a file that is read.
    fn is_loaded(&self, below: &[Mapping], mapping: &Mapping) -> bool {
        let path = |it: &Mapping| &self.objects.list[it.object as usize].id.path;
        let is_own = |it: &&Mapping| it.object == mapping.object || path(it) == path(mapping);
        let files = below.iter().rev().take(MAX_PIECES).filter(|it| it.area.is_none());
        mapping.executable || files.take_while(is_own).any(|it| it.executable)
    }

    /// Also preserves the object, so that later stages find one that was only touched as data.
    fn segments(&mut self, pid: i32, mapping: &Mapping) -> Option<&[Segment]> {
        let object = &mut self.objects.list[mapping.object as usize];
        if object.tables.is_none() {
            object.preserve(self.host, pid, mapping);
        }
        Some(object.tables(self.host)?.segments())
    }
}

/// The offset that the address would have if the file held its bss. `file` is the nearest mapping
/// of the file below the address.
fn bss_offset(segments: &[Segment], file: &Mapping, address: u64) -> Option<u64> {
    // A segment of nothing but zeros has no mapping of the file, and lies beside one that has.
    let mut mapped = None;
    segments.iter().find_map(|segment| {
        mapped = Some(segment).filter(|it| it.size > 0).or(mapped);
        let mapped = mapped.filter(|_| segment.memory_size > segment.size)?;
        let spare =
            file.offset_of(file.end).checked_sub(mapped.offset.checked_add(mapped.size)?)?;
        let linked =
            file.offset_of(address).wrapping_sub(mapped.offset).wrapping_add(mapped.address);
        let end =
            segment.address.checked_add(segment.memory_size)?.checked_next_multiple_of(PAGE)?;
        let is_inside = spare < LARGEST_PAGE && (segment.address..end).contains(&linked);
        is_inside.then(|| (linked - segment.address).wrapping_add(segment.offset))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bss_ends_with_its_segment() {
        let segment =
            |offset, address, size, memory_size| Segment { offset, address, size, memory_size };
        let code = segment(0, 0x400000, 0x1800, 0x1800);
        let file = |start, offset| Mapping {
            start,
            end: start + 0x1000,
            offset,
            object: 0,
            executable: false,
            area: None,
            is_provisional: false,
        };
        let segments = [code, segment(0x1800, 0x402800, 0x100, 0x2000)];
        let at = |address| bss_offset(&segments, &file(0x402000, 0x1000), address);
        assert_eq!([0x403000, 0x404fff, 0x405000].map(at), [Some(0x2000), Some(0x3fff), None]);

        let segments = [code, segment(0x2000, 0x404000, 0, 0x1000)];
        let at = |address| bss_offset(&segments, &file(0x401000, 0x1000), address);
        assert_eq!([0x403fff, 0x404010, 0x405000].map(at), [None, Some(0x2010), None]);
    }
}
