//! The column `file_id`, and its text form.

use std::fmt;
use std::str::FromStr;

use crate::fingerprint::Fingerprint;

/// An identity other than a build id. Its text form is stored in profiles.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum FileId {
    /// The XXH3 hash of the file's bytes: `xxh3:HEX`.
    Content(u128),
    /// Beside a build id: `elf:CODE:NAMES`.
    Elf(Fingerprint),
    /// For an object that was read from a process's memory, the XXH3 hash of its read-only
    /// segments: `image:HEX`.
    Image(u128),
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
        /// The address of `_text`, or of `_stext` if the recording gives that.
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
            Self::Image(hash) => write!(f, "image:{hash:032x}"),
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
#[error(
    "expected a file id that starts with xxh3:, elf:, image:, inode:, boot: or since:, found {0:?}"
)]
pub struct ParseFileIdError(String);

impl FromStr for FileId {
    type Err = ParseFileIdError;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = || match text.split_once(':')? {
            ("xxh3", hash) => u128::from_str_radix(hash, 16).ok().map(Self::Content),
            ("image", hash) => u128::from_str_radix(hash, 16).ok().map(Self::Image),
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
