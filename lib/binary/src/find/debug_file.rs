//! Finds the symbols and DWARF that were taken out of an object.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::Once;

use gimli::{EndianSlice, Reader};

use super::elf_file::ElfFile;
use super::locator::Locator;
use crate::build_id::BuildId;
use crate::dwarf::{DwarfFiles, SplitSearch};
use crate::elf::{Elf, c_string};
use crate::files;
use crate::hex::hex;
use crate::object_id::ObjectId;

/// A file of the same build as `object` that has what is wanted.
pub fn debug_file(
    locator: &Locator,
    id: &ObjectId,
    object: &ElfFile,
    wanted: &dyn Fn(&Elf) -> bool,
) -> Option<ElfFile> {
    let link = debug_link(&object.elf);
    let by_name = debug_paths_by_name(locator, id, object, link.map(|(name, _)| name));
    let Some(build_id) = object.elf.build_id.as_deref().and_then(BuildId::new) else {
        // Only the link's checksum can tie a debug file to an object without a build id.
        let (_, checksum) = link?;
        let mut files = by_name.iter().filter_map(|path| ElfFile::open(&locator.mapper, path).ok());
        return files.find(|file| wanted(&file.elf) && crc32(&file.elf.data) == checksum);
    };
    // Another program may have the same build id.
    let code = |elf: &Elf| elf.section(".text").map(|text| text.range());
    let wanted = |elf: &Elf| {
        let is_alike = code(elf).zip(code(&object.elf)).is_none_or(|(a, b)| a == b);
        wanted(elf) && is_alike && !id.is_other_program(elf)
    };
    locator
        .debug_paths_by_id(build_id)
        .chain(by_name)
        // The object in hand may be a stripped copy of a complete file elsewhere.
        .chain(locator.object_paths(id, Some(build_id)))
        .find_map(|path| {
            ElfFile::open_build(&locator.mapper, &path, build_id).filter(|file| wanted(&file.elf))
        })
        .or_else(|| locator.fetch_debug_file(build_id, &id.path).filter(|file| wanted(&file.elf)))
}

/// GDB's places for a debug link, and the same places for the object's own name.
fn debug_paths_by_name(
    locator: &Locator,
    id: &ObjectId,
    object: &ElfFile,
    link: Option<&Path>,
) -> Vec<PathBuf> {
    let path = &*id.file_path();
    let (Some(folder), Some(own_name)) =
        (path.parent().filter(|_| path.is_absolute()), path.file_name())
    else {
        return Vec::new();
    };
    let mut folders = Vec::new();
    for beside in
        locator.symfs_and_host_paths(folder).chain(object.path.parent().map(Path::to_owned))
    {
        folders.extend([beside.clone(), beside.join(".debug")]);
    }
    for dir in locator.debug_dirs() {
        folders.push(files::under(&dir, folder));
        // Packages that predate the merging of /lib into /usr/lib.
        folders.extend(folder.strip_prefix("/usr").ok().map(|folder| dir.join(folder)));
        folders.push(dir);
    }
    let mut names = Vec::from_iter(link.map(Path::to_owned));
    names.extend([Path::new(own_name).with_added_extension("debug"), own_name.into()]);
    names
        .iter()
        .flat_map(|name| folders.iter().map(move |folder| files::under(folder, name)))
        .collect()
}

pub fn dwarf_files(locator: &Locator, id: &ObjectId, main: ElfFile) -> DwarfFiles {
    let path = &*id.file_path();
    // Split DWARF is looked for beside each path of the object, since a cache holds none.
    let mut homes =
        Vec::from_iter(locator.symfs_and_host_paths(path).filter(|_| path.is_absolute()));
    homes.push(main.path.clone());
    for dir in locator.debug_dirs() {
        homes.push(files::under(&dir, path));
        homes.extend(path.file_name().map(|name| dir.join(name)));
    }
    let mut unique = foldhash::HashSet::default();
    homes.retain(|home| unique.insert(home.clone()));
    let split = SplitSearch {
        packages: homes.iter().map(|home| home.with_added_extension("dwp")).collect(),
        folders: homes.iter().filter_map(|home| home.parent()).map(Path::to_owned).collect(),
        mapper: locator.mapper.clone(),
        symfs: locator.search.symfs.clone(),
        warning: Once::new().into(),
    };
    DwarfFiles {
        name: id.path.clone(),
        supplement: supplement(locator, &main, &split.folders),
        main: main.elf,
        split,
    }
}

/// The file that dwz moved shared DWARF to.
fn supplement(locator: &Locator, main: &ElfFile, folders: &[PathBuf]) -> Option<Elf> {
    let (name, identity) = supplement_link(&main.elf)?;
    let mut paths = Vec::new();
    if name.is_absolute() {
        paths.extend(locator.symfs_and_host_paths(name));
        let packaged = name.strip_prefix("/usr/lib/debug").unwrap_or(name);
        paths.extend(locator.search.debug_dirs.iter().map(|dir| files::under(dir, packaged)));
    } else {
        // The name is relative to the real file, not to its link in a `.build-id` tree.
        paths.extend(main.path.canonicalize().ok().map(|real| real.with_file_name("").join(name)));
        paths.extend(folders.iter().map(|folder| folder.join(name)));
    }
    paths.extend(folders.iter().filter_map(|folder| Some(folder.join(name.file_name()?))));

    let identity_text = hex(identity);
    let build_id = BuildId::new(&identity_text)?;
    let is_same = |file: &ElfFile| {
        build_id.matches(file.elf.build_id.as_deref())
            || standard_supplement(&file.elf)
                .is_some_and(|(is_supplement, _, own)| is_supplement && own == identity)
    };
    let found = paths
        .into_iter()
        .chain(locator.debug_paths_by_id(build_id))
        .find_map(|path| ElfFile::open(&locator.mapper, &path).ok().filter(is_same))
        .or_else(|| locator.fetch_debug_file(build_id, &name.to_string_lossy()));
    if found.is_none() {
        log::warn!(
            "{}: not found or from another build; inlined functions will lack names",
            name.display()
        );
    }
    found.map(|file| file.elf)
}

fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

/// The name and checksum in `.gnu_debuglink`.
fn debug_link(elf: &Elf) -> Option<(&Path, u32)> {
    let data = &elf.nonempty_section(".gnu_debuglink")?.data;
    let name = c_string(data)?;
    let checksum = data.get((name.len() + 1).next_multiple_of(4)..)?;
    Some((as_path(name), EndianSlice::new(checksum, elf.dwarf_endian()).read_u32().ok()?))
}

/// The name and identity of the supplement, in GNU's form or in DWARF 5's.
fn supplement_link(elf: &Elf) -> Option<(&Path, &[u8])> {
    if let Some(section) = elf.nonempty_section(".gnu_debugaltlink") {
        let name = c_string(&section.data)?;
        return Some((as_path(name), &section.data[name.len() + 1..]));
    }
    let (is_supplement, name, checksum) = standard_supplement(elf)?;
    (!is_supplement).then_some((name, checksum))
}

/// `.debug_sup`, which both files have: whether this is the supplement, its name, its checksum.
fn standard_supplement(elf: &Elf) -> Option<(bool, &Path, &[u8])> {
    let mut input = EndianSlice::new(&elf.nonempty_section(".debug_sup")?.data, elf.dwarf_endian());
    let (_version, is_supplement) = (input.read_u16().ok()?, input.read_u8().ok()? != 0);
    let name = input.read_null_terminated_slice().ok()?.slice();
    let len = usize::try_from(input.read_uleb128().ok()?).ok()?;
    Some((is_supplement, as_path(name), input.slice().get(..len)?))
}

fn crc32(data: &[u8]) -> u32 {
    let mut crc = flate2::Crc::new();
    crc.update(data);
    crc.sum()
}

/// The ELF file of symbols that Fedora and Android embed in stripped objects.
pub fn mini_debug_info(elf: &Elf) -> Option<Elf> {
    decompress(&elf.nonempty_section(".gnu_debugdata")?.data)
}

/// Reads an ELF file that is compressed with xz, zstd or gzip.
pub fn decompress(compressed: &[u8]) -> Option<Elf> {
    Elf::parse(crate::decompress::file(compressed)?.into()).ok()
}
