//! Rebuilds an ELF file from a process that has loaded it, when the file cannot be opened.
//!
//! An image has the read-only segments, which hold the code, the dynamic symbols and the unwind
//! tables. It has no sections, and none of the data that the process can write.

use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gimli::{EndianSlice, Reader};
use object::elf;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::elf::{Elf, FileOffset, Segment};
use crate::file_id::FileId;
use crate::fingerprint::image_hash;
use crate::mapping::Mapper;
use crate::member::{CodeOffset, Member, elf_at, headers_at, member_start};
use crate::object_id::ObjectId;

const MAX_IMAGE_SIZE: u64 = 512 << 20;
const MAX_DYNAMIC_SIZE: u64 = 64 << 10;
const CHUNK: usize = 128 << 10;

/// How far a header is looked for. Reading an unused page of a memfd makes the kernel allocate it.
const MAX_PAGES: usize = 256;

/// The parts of a file that a process has mapped. It is read by file offset, so no other memory
/// can be reached through it.
pub struct LoadedFile {
    /// `/proc/PID/mem`.
    pub memory: File,
    /// The addresses of each mapping, and the file offset of the first.
    pub mappings: Vec<(Range<u64>, u64)>,
}

impl FileExt for LoadedFile {
    fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        let read = |(addresses, first): &(Range<u64>, u64)| {
            let address = addresses.start.checked_add(offset.checked_sub(*first)?)?;
            let left = addresses.end.checked_sub(address).filter(|&left| left > 0)?;
            let length = left.min(buffer.len() as u64) as usize;
            self.memory.read_at(&mut buffer[..length], address).ok()
        };
        self.mappings.iter().find_map(read).ok_or_else(|| io::ErrorKind::UnexpectedEof.into())
    }

    fn write_at(&self, _: &[u8], _: u64) -> io::Result<usize> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

impl LoadedFile {
    /// The image of the file that is known as `id`, and its own identity.
    pub fn image(&self, id: &ObjectId) -> Option<(File, ObjectId)> {
        self.image_at(0, id.path.clone()).map(|(file, member)| (file, member.id))
    }

    /// Like [`Member::find`]. The image lies at the member's offset in an otherwise empty file.
    pub fn member_image(&self, archive: &ObjectId, code: CodeOffset) -> Option<(File, Member)> {
        let mapped = self.mappings.iter().map(|&(_, offset)| offset);
        let start = member_start(self, code, mapped.chain(code.pages(MAX_PAGES)))?;
        self.image_at(start, archive.member_path(start))
    }

    fn image_at(&self, start: u64, path: String) -> Option<(File, Member)> {
        let headers = headers_at(self, start)?;
        let file = File::from(memfd_create("image", MemfdFlags::CLOEXEC).ok()?);
        let (mut buffer, mut end) = (vec![0; CHUNK], 0);
        for segment in headers.read_only_segments() {
            // Segments that overlap would be copied again and again.
            if segment.offset < end || segment.file_end() > MAX_IMAGE_SIZE {
                return None;
            }
            end = segment.file_end();
            for offset in (segment.offset..end).step_by(CHUNK) {
                let chunk = &mut buffer[..CHUNK.min((end - offset) as usize)];
                self.read_exact_at(chunk, start.checked_add(offset)?).ok()?;
                file.write_all_at(chunk, start + offset).ok()?;
            }
        }
        let is_copied = |it: &Segment| headers.read_only_segments().any(|own| own.holds(it.offset));
        if let Some(dynamic) = headers.dynamic.filter(|it| !is_copied(it)) {
            let entries = self.symbol_entries(&headers, start, dynamic)?;
            file.write_all_at(&entries, start + dynamic.offset).ok()?;
        }
        // `e_shoff`. The section headers are not loaded.
        let (field, size) = if headers.is_64 { (40, 8) } else { (32, 4) };
        file.write_all_at(&[0; 8][..size], start + field).ok()?;

        let elf = elf_at(Mapper::default().map(&file).ok()?, start).ok()?;
        let (offsets, hash) = (start..start + elf.data.len() as u64, image_hash(&elf));
        let id = ObjectId { path, build_id: elf.build_id, file_id: Some(FileId::Image(hash)) };
        Some((file, Member { id, offsets }))
    }

    /// A dynamic section with only the entries that lead to the symbols, as the file had them.
    fn symbol_entries(&self, headers: &Elf, start: u64, dynamic: Segment) -> Option<Vec<u8>> {
        if dynamic.size > MAX_DYNAMIC_SIZE || dynamic.file_end() > MAX_IMAGE_SIZE {
            return None;
        }
        let mut loaded = vec![0; dynamic.size as usize];
        self.read_exact_at(&mut loaded, start.checked_add(dynamic.offset)?).ok()?;
        let (mut kept, size) = (Vec::new(), headers.address_size());
        for entry in loaded.chunks_exact(2 * usize::from(size)) {
            let mut words = EndianSlice::new(entry, headers.dwarf_endian());
            let (tag, value) = (words.read_address(size).ok()?, words.read_address(size).ok()?);
            let value = match elf::DynamicTag(tag as i64) {
                elf::DT_NULL => break,
                elf::DT_STRSZ => value,
                // glibc adds the load address to these, and other loaders do not.
                elf::DT_HASH | elf::DT_GNU_HASH | elf::DT_SYMTAB | elf::DT_STRTAB => {
                    let offset = self.offset_of(value).and_then(|it| it.checked_sub(start));
                    offset.and_then(|it| headers.address(FileOffset(it))).unwrap_or(value)
                }
                _ => continue,
            };
            match headers.is_64 {
                true => kept.extend([tag, value].map(u64::to_ne_bytes).concat()),
                false => kept.extend([tag as u32, value as u32].map(u32::to_ne_bytes).concat()),
            }
        }
        kept.resize(loaded.len(), 0);
        Some(kept)
    }

    fn offset_of(&self, address: u64) -> Option<u64> {
        let (addresses, first) = self.mappings.iter().find(|(it, _)| it.contains(&address))?;
        first.checked_add(address - addresses.start)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::vdso::{vdso_build_id, vdso_image};

    #[test]
    fn damaged_headers_give_no_image_larger_than_the_mappings() {
        let Some(vdso) = vdso_image() else { return };
        let mappings = vec![(0..vdso.len() as u64, 0)];
        let loaded = LoadedFile { memory: tempfile::tempfile().unwrap(), mappings };
        let id = ObjectId { path: "/memfd:a (deleted)".into(), build_id: None, file_id: None };
        loaded.memory.write_all_at(vdso, 0).unwrap();
        assert_eq!(loaded.image(&id).unwrap().1.build_id, vdso_build_id());
        for offset in (0..512).step_by(4) {
            for damage in [&[0xff; 8][..], &[0xff; 3], &[0; 8]] {
                loaded.memory.write_all_at(vdso, 0).unwrap();
                loaded.memory.write_all_at(damage, offset).unwrap();
                let size = loaded.image(&id).map(|(file, _)| file.metadata().unwrap().len());
                assert!(size <= Some(vdso.len() as u64), "at {offset}");
            }
        }
    }
}
