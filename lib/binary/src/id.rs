//! What a profile says about an object, and how a file proves to be that object.

use std::fmt;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::str::FromStr;

use twox_hash::XxHash3_128;

use crate::Fingerprint;
use crate::elf::Elf;
use crate::files;

/// An object as a frame describes it: the columns `dso_path`, `build_id` and `file_id`.
///
/// With neither identity there is nothing to check. A file's path is then trusted, and the
/// kernel, a module or the vdso stays unnamed.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct ObjectId {
    /// An absolute path, which may end in ` (deleted)`, or a name in brackets.
    pub path: String,
    /// Lower-case hex.
    pub build_id: Option<String>,
    /// The identity of an object that has no build id, or what backs its build id up.
    pub file_id: Option<FileId>,
}

/// The kinds of object, which differ in where they are found and in what `dso_offset` means.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    /// An executable or a shared library.
    File,
    /// `[vdso]`.
    Vdso,
    /// `[kernel.kallsyms]`.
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
        let path = self.file_path();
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

    /// The build id, if it is safe to search by.
    pub(crate) fn checked_build_id(&self) -> Option<BuildId<'_>> {
        BuildId::new(self.build_id.as_deref()?)
    }

    /// Whether it has a build id, and that is not this one.
    pub fn is_other_build(&self, actual: Option<&str>) -> bool {
        self.build_id.is_some() && !self.checked_build_id().is_some_and(|it| it.matches(actual))
    }

    /// Whether it has a fingerprint, and the file is another program than that.
    pub(crate) fn is_other_program(&self, elf: &Elf) -> bool {
        matches!(self.file_id, Some(FileId::Elf(fingerprint)) if !fingerprint.admits(elf))
    }

    /// The path without ` (deleted)`.
    pub fn file_path(&self) -> &str {
        self.path.strip_suffix(" (deleted)").unwrap_or(&self.path)
    }

    fn file_name(&self) -> &str {
        self.file_path().rsplit('/').next().unwrap_or_default()
    }

    /// The name as the kernel spells it, which has `_` where the file name may have `-`.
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

/// Whether the path is that of a jitdump, as `jit-PID.dump` is.
pub fn is_jitdump(path: &str) -> bool {
    let name = path.rsplit('/').next().unwrap_or(path);
    name.starts_with("jit-") && name.ends_with(".dump")
}

/// An identity other than a build id. Its text form is stored in profiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileId {
    /// The XXH3 hash of the file's bytes: `xxh3:HEX`.
    Content(u128),
    /// Beside a build id: `elf:CODE:NAMES`.
    Elf(Fingerprint),
    /// All that `perf.data` knows: `inode:INODE:GENERATION:BEFORE`. Beside a build id, it says that
    /// the file at the path has been replaced.
    Inode {
        /// 0 matches no file.
        inode: u64,
        /// Compared when it is not 0 and the file system has one.
        generation: u64,
        /// The file must not have changed after this Unix time, in seconds and nanoseconds.
        before: (i64, u32),
    },
    /// One boot of a kernel: `boot:TEXT:RELEASE`.
    Boot {
        /// As `uname -r` prints it.
        release: String,
        /// The address of `_text`.
        text: u64,
    },
    /// The perf map of a process that began at this Unix time: `since:TIME`. One that was last
    /// written before then is of an earlier process with the same id. If the process is known to
    /// have ended, `:TIME` follows for that.
    Since(i64, Option<i64>),
}

impl fmt::Display for FileId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Content(hash) => write!(f, "xxh3:{hash:032x}"),
            Self::Elf(Fingerprint { code, names }) => write!(f, "elf:{code:x}:{names:x}"),
            Self::Inode { inode, generation, before: (seconds, nanoseconds) } => {
                write!(f, "inode:{inode}:{generation}:{seconds}.{nanoseconds:09}")
            }
            Self::Boot { release, text } => write!(f, "boot:{text:x}:{release}"),
            Self::Since(time, None) => write!(f, "since:{time}"),
            Self::Since(time, Some(end)) => write!(f, "since:{time}:{end}"),
        }
    }
}

/// Text that is no [`FileId`].
#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("expected a file id that starts with xxh3:, elf:, inode:, boot: or since:, found {0:?}")]
pub struct ParseFileIdError(String);

impl FromStr for FileId {
    type Err = ParseFileIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.split_once(':')? {
            ("xxh3", hash) => u128::from_str_radix(hash, 16).ok().map(Self::Content),
            ("inode", fields) => {
                let mut fields = fields.splitn(3, ':');
                Some(Self::Inode {
                    inode: fields.next()?.parse().ok()?,
                    generation: fields.next()?.parse().ok()?,
                    before: {
                        let time = fields.next()?;
                        let (seconds, rest) = time.split_once('.').unwrap_or((time, "999999999"));
                        (seconds.parse().ok()?, rest.parse().ok()?)
                    },
                })
            }
            ("elf", hashes) => {
                let (code, names) = hashes.split_once(':')?;
                let [code, names] = [code, names].map(|it| u64::from_str_radix(it, 16).ok());
                Some(Self::Elf(Fingerprint { code: code?, names: names? }))
            }
            ("since", times) => match times.split_once(':') {
                Some((time, end)) => Some(Self::Since(time.parse().ok()?, Some(end.parse().ok()?))),
                None => Some(Self::Since(times.parse().ok()?, None)),
            },
            ("boot", fields) => {
                let (text, release) = fields.split_once(':')?;
                let text = u64::from_str_radix(text, 16).ok()?;
                Some(Self::Boot { release: release.to_owned(), text })
            }
            _ => None,
        };
        parse().ok_or_else(|| ParseFileIdError(text.to_owned()))
    }
}

/// The build id and the fingerprint of an ELF file, or else the hash of its content. The file's position is kept.
///
/// A file that is not ELF is an `InvalidData` error rather than hashed: runtimes map sparse
/// files of terabytes as code.
pub fn identify(file: &File) -> io::Result<(Option<String>, Option<FileId>)> {
    let elf = Elf::parse(files::map(file)?)?;
    Ok(match &elf.build_id {
        Some(build_id) => (Some(build_id.clone()), Some(FileId::Elf(Fingerprint::of(&elf)))),
        None => (None, Some(FileId::Content(content_hash(file)?))),
    })
}

/// Reads instead of mapping, so that a linker that truncates the file meanwhile causes no SIGBUS.
pub(crate) fn content_hash(file: &File) -> io::Result<u128> {
    // A sparse file costs its maker nothing, and a terabyte takes many minutes to read.
    const LARGEST: u64 = 8 << 30;
    if file.metadata()?.len() > LARGEST {
        let reason = format!("it has no build id, and is over {} GiB", LARGEST >> 30);
        return Err(io::Error::new(io::ErrorKind::FileTooLarge, reason));
    }
    let mut hasher = XxHash3_128::new();
    let mut buffer = vec![0; 128 << 10];
    let mut offset = 0;
    loop {
        match file.read_at(&mut buffer, offset) {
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

/// A build id that is safe to use in a path or a URL.
#[derive(Clone, Copy, Debug)]
pub(crate) struct BuildId<'a>(&'a str);

impl<'a> BuildId<'a> {
    pub fn new(text: &'a str) -> Option<Self> {
        let is_hex = text.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'));
        (is_hex && (4..=128).contains(&text.len())).then_some(Self(text))
    }

    /// `.build-id/ab/cdef`, the layout that GDB and perf share.
    pub fn tree_path(self) -> String {
        format!(".build-id/{}/{}", &self.0[..2], &self.0[2..])
    }

    /// perf keeps 20 bytes: it cuts a longer id, and older versions pad a shorter one with zeros.
    pub fn matches(self, actual: Option<&str>) -> bool {
        let Some(actual) = actual else { return false };
        let padded = || {
            self.0.strip_prefix(actual).is_some_and(|rest| rest.bytes().all(|byte| byte == b'0'))
        };
        self.0 == actual || (self.0.len() == 40 && (actual.starts_with(self.0) || padded()))
    }
}

impl fmt::Display for BuildId<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.0)
    }
}
