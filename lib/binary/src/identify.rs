//! Computes the identity of a file.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use twox_hash::XxHash3_128;

use crate::elf::Elf;
use crate::file_id::FileId;
use crate::fingerprint::Fingerprint;
use crate::mapping::Mapper;

/// The build id and the fingerprint of an ELF file, or else the hash of its content.
/// The file's position is kept.
///
/// A file that is not ELF is an `InvalidData` error rather than hashed: runtimes map sparse
/// files of terabytes as code.
pub fn identify(file: &File) -> io::Result<(Option<String>, Option<FileId>)> {
    let mapper = Mapper::default();
    let identity = identify_elf(&Elf::parse(mapper.map(file)?)?, file, 0);
    mapper.warn_if_shrunk();
    identity
}

/// For the ELF file that starts at this offset of `file`.
pub(crate) fn identify_elf(
    elf: &Elf,
    file: &File,
    start: u64,
) -> io::Result<(Option<String>, Option<FileId>)> {
    Ok(match &elf.build_id {
        Some(build_id) => (Some(build_id.clone()), Some(FileId::Elf(Fingerprint::of(elf)))),
        None => (None, Some(FileId::Content(content_hash(file, start, elf.data.len() as u64)?))),
    })
}

/// Reads instead of mapping, so that a linker that truncates the file meanwhile causes no SIGBUS.
pub(crate) fn content_hash(file: &File, start: u64, size: u64) -> io::Result<u128> {
    // A sparse file costs its maker nothing, and a terabyte takes many minutes to read.
    const MAX_FILE_SIZE: u64 = 8 << 30;
    if size > MAX_FILE_SIZE {
        let reason = format!("it has no build id, and is over {} GiB", MAX_FILE_SIZE >> 30);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
    }
    let mut hasher = XxHash3_128::new();
    let mut buffer = vec![0; 128 << 10];
    let mut offset = 0;
    loop {
        let wanted = (size - offset).min(buffer.len() as u64) as usize;
        match file.read_at(&mut buffer[..wanted], start + offset) {
            Ok(0) => return Ok(hasher.finish_128()),
            Ok(len) => {
                hasher.write(&buffer[..len]);
                offset += len as u64;
            }
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}
