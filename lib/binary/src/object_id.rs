//! What a profile says about an object.

use std::path::PathBuf;

use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::file_id::{FileId, ParseFileIdError};
use crate::fingerprint::image_hash;
use crate::path_text::unescape_path;

/// An object as a frame describes it: the columns `dso_path`, `build_id` and `file_id`.
///
/// With neither identity there is nothing to check. A file's path is then trusted, and the
/// kernel, a module or the vdso stays unnamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId {
    /// An absolute path as [`escape_path`](crate::escape_path) writes it, which may end in
    /// ` (deleted)`, or a name in brackets. For the member of an archive, its offset follows:
    /// `/app.apk!0x4000`.
    pub path: String,
    /// Lower-case hex.
    pub build_id: Option<String>,
    /// The identity of an object that has no build id, or a further check of one that has.
    pub file_id: Option<FileId>,
}

/// The kinds of object, which differ in where they are found and in what `dso_offset` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    /// An executable or a shared library.
    File,
    /// `[vdso]`.
    Vdso,
    /// `[kernel.kallsyms]`, or `[kernel.kallsyms]_stext` if its offsets count from that symbol.
    Kernel,
    /// `[name]`, or the path of a `.ko`.
    Module,
    /// `/tmp/perf-PID.map`, or a jitdump.
    Jit,
    /// Memory with no object behind it, such as `[heap]`.
    Other,
}

/// Names in brackets that the kernel gives to mappings, and that are therefore not modules.
const SPECIAL_MAPPINGS: [&str; 12] = [
    "anon",
    "bpf",
    "heap",
    "sigpage",
    "stack",
    "unknown",
    "uprobes",
    "uprobes-trampoline",
    "vectors",
    "vsyscall",
    "vvar",
    "vvar_vclock",
];

impl ObjectId {
    /// From the cells `dso_path`, `build_id` and `file_id` of a row.
    pub fn from_cells(
        path: &str,
        build_id: Option<&str>,
        file_id: Option<&str>,
    ) -> Result<Self, ParseFileIdError> {
        Ok(Self {
            path: path.to_owned(),
            build_id: build_id.map(str::to_ascii_lowercase),
            file_id: file_id.map(str::parse).transpose()?,
        })
    }

    /// What the path says that the object is.
    pub fn kind(&self) -> ObjectKind {
        let path = self.file_text();
        let is_map = |name: &str| {
            let pid = name.strip_prefix("perf-").and_then(|rest| rest.strip_suffix(".map"));
            pid.is_some_and(|pid| pid.parse::<u32>().is_ok())
        };
        if path.starts_with("[kernel.kallsyms]") {
            ObjectKind::Kernel
        } else if matches!(path, "[vdso]" | "[vdso32]" | "[vdsox32]") {
            ObjectKind::Vdso
        } else if self.module_name().is_some() {
            ObjectKind::Module
        } else if !path.starts_with('/') || path == "//anon" {
            ObjectKind::Other
        } else if is_map(self.file_name()) || is_jitdump(path) {
            ObjectKind::Jit
        } else {
            ObjectKind::File
        }
    }

    /// The symbol that the kernel's offsets count from.
    pub(crate) fn kernel_origin(&self) -> &'static str {
        if self.path.ends_with("]_stext") { "_stext" } else { "_text" }
    }

    /// The build id, if it is safe to search by.
    pub(crate) fn checked_build_id(&self) -> Option<BuildId<'_>> {
        BuildId::new(self.build_id.as_deref()?)
    }

    /// Whether it has a build id, and that is not this one.
    pub fn is_other_build(&self, actual: Option<&str>) -> bool {
        self.build_id.is_some() && !self.checked_build_id().is_some_and(|it| it.matches(actual))
    }

    /// Whether it has a fingerprint or the hash of an image, and the file is another program.
    pub(crate) fn is_other_program(&self, elf: &Elf) -> bool {
        match self.file_id {
            Some(FileId::Elf(fingerprint)) => !fingerprint.matches(elf),
            Some(FileId::Image(hash)) => !elf.is_debug_only() && image_hash(elf) != hash,
            _ => false,
        }
    }

    /// The path to open: unescaped, and without ` (deleted)` or the offset of a member.
    pub fn file_path(&self) -> PathBuf {
        unescape_path(self.file_text())
    }

    /// Where the object starts in the file at its path.
    pub(crate) fn start(&self) -> u64 {
        self.as_member().map_or(0, |(_, start)| start)
    }

    /// The path of the member that starts at this offset of the object's file.
    pub(crate) fn member_path(&self, start: u64) -> String {
        format!("{}!{start:#x}", self.path)
    }

    /// The same object, in the file at another path.
    pub fn at(&self, path: String) -> Self {
        let moved = Self { path, ..self.clone() };
        match self.start() {
            0 => moved,
            start => Self { path: moved.member_path(start), ..moved },
        }
    }

    fn as_member(&self) -> Option<(&str, u64)> {
        let (archive, start) = self.path.rsplit_once('!')?;
        Some((archive, u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?))
    }

    fn mapped_path(&self) -> &str {
        self.as_member().map_or(&self.path, |(archive, _)| archive)
    }

    pub(crate) fn is_deleted(&self) -> bool {
        self.file_text() != self.mapped_path()
    }

    fn file_text(&self) -> &str {
        without_deleted(self.mapped_path())
    }

    fn file_name(&self) -> &str {
        self.file_text().rsplit('/').next().unwrap_or_default()
    }

    /// The name as the kernel writes it, which has `_` where the file name may have `-`.
    pub(crate) fn module_name(&self) -> Option<String> {
        let name = match self.path.strip_prefix('[') {
            Some(rest) => rest.strip_suffix(']').filter(|name| {
                !SPECIAL_MAPPINGS.contains(name) && !name.contains([':', '.', ' ', '/'])
            })?,
            None => [".ko", ".ko.xz", ".ko.zst", ".ko.gz"]
                .iter()
                .find_map(|suffix| self.file_name().strip_suffix(suffix))?,
        };
        Some(name.replace('-', "_"))
    }
}

/// Without the words that the kernel adds to the path of a file that has been unlinked.
pub fn without_deleted(path: &str) -> &str {
    path.strip_suffix(" (deleted)").unwrap_or(path)
}

/// Whether the path is that of a jitdump, as `jit-PID.dump` is.
pub fn is_jitdump(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("jit-") && name.ends_with(".dump")
}
