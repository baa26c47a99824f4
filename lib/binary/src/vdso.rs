//! The vdso that the kernel mapped into this process.

use bytes::Bytes;
use object::Endianness;
use object::read::elf::FileHeader;

use crate::elf::Elf;

#[cfg(target_pointer_width = "64")]
type Header = crate::elf::Header64;
#[cfg(target_pointer_width = "32")]
type Header = crate::elf::Header32;

/// This process's vdso as an ELF file. Every process of the same word size has the same one.
pub fn vdso_image() -> Option<&'static [u8]> {
    // SAFETY: getauxval only reads the auxiliary vector.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) } as *const u8;
    if start.is_null() {
        return None;
    }
    // SAFETY: the kernel maps an ELF image there, read-only and for the life of the process.
    let header =
        Header::parse(unsafe { std::slice::from_raw_parts(start, size_of::<Header>()) }).ok()?;
    let endian = Endianness::default();
    let table_size = usize::from(header.e_shnum(endian)) * usize::from(header.e_shentsize(endian));
    let len = usize::try_from(header.e_shoff(endian)).ok()? + table_size;
    // SAFETY: the whole file is mapped, and the section headers are a part of it: the last.
    Some(unsafe { std::slice::from_raw_parts(start, len) })
}

/// The build id of [`vdso_image`].
pub fn vdso_build_id() -> Option<String> {
    own_vdso()?.build_id
}

pub(crate) fn own_vdso() -> Option<Elf> {
    Elf::parse(Bytes::from_static(vdso_image()?)).ok()
}
