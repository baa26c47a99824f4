//! What the file at an object's path says about where its symbols went.

use crate::elf::Elf;
use crate::mapping::Mapper;
use crate::object_id::ObjectId;

/// Whether the object names a separate debug file, as those do that have a debug package. `None`
/// unless this machine has that very build at its path.
pub fn has_debug_link(id: &ObjectId) -> Option<bool> {
    let elf = Elf::open(&Mapper::default(), &id.file_path()).ok()?;
    let is_same = id.build_id.is_none() || id.build_id == elf.build_id;
    is_same.then(|| elf.nonempty_section(".gnu_debuglink").is_some())
}
