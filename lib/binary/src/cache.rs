//! Copies of sampled objects, so that a profile outlives a rebuild, a container or a reboot.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use crate::build_id::BuildId;
use crate::elf::Elf;
use crate::file_id::FileId;
use crate::fingerprint::Fingerprint;
use crate::identify::identify;
use crate::mapping::Mapper;
use crate::member::elf_at;
use crate::object_id::ObjectId;
use crate::{files, kallsyms, kernel, vdso};

const DEFAULT_LIMIT: u64 = 2 << 30;
const TEMPORARY_PREFIX: &str = "partial-";
/// A temporary file of this age belongs to a run that was killed.
const ABANDONED: Duration = Duration::from_secs(3600);

/// The name of an entry. It is made of validated parts only, so it cannot leave the folder.
pub(crate) struct CacheKey(String);

impl CacheKey {
    pub fn elf(build_id: BuildId) -> Self {
        Self(format!("{build_id}.elf"))
    }

    pub fn kallsyms(build_id: BuildId) -> Self {
        Self(format!("{build_id}.kallsyms"))
    }

    /// For a program that has the same build id as another one in the cache.
    pub fn with_fingerprint(id: &ObjectId) -> Option<Self> {
        let Some(FileId::Elf(Fingerprint { code, names })) = id.file_id else { return None };
        Some(Self(format!("{}-{code:x}-{names:x}.elf", id.checked_build_id()?)))
    }

    /// An image lacks most symbols, so it must never take the name of the complete file.
    pub fn image(id: &ObjectId) -> Option<Self> {
        let Some(FileId::Image(hash)) = id.file_id else { return None };
        Some(Self(format!("image-{hash:032x}.elf")))
    }

    pub fn object(id: &ObjectId) -> Option<Self> {
        match (&id.build_id, &id.file_id) {
            (Some(build_id), _) => BuildId::new(build_id).map(Self::elf),
            (None, Some(FileId::Content(hash))) => Some(Self(format!("xxh3-{hash:032x}.elf"))),
            (None, _) => Self::image(id),
        }
    }
}

/// A private folder of objects, each named after its identity.
///
/// An entry appears by a rename and never changes, so runs can share the folder without a lock.
/// Its modification time is the time of its last use.
pub struct Cache {
    dir: PathBuf,
    limit: u64,
}

impl Cache {
    /// Opens or creates `$XDG_CACHE_HOME/perfpipe`. It holds up to `PERFPIPE_CACHE_SIZE` bytes,
    /// which takes the suffixes `K`, `M` and `G` and is `2G` by default.
    pub fn open() -> io::Result<Self> {
        let dir = Self::default_dir()
            .ok_or_else(|| io::Error::other("neither XDG_CACHE_HOME nor HOME is set"))?;
        let limit = match std::env::var("PERFPIPE_CACHE_SIZE") {
            Ok(text) if !text.is_empty() => parse_size(&text).ok_or_else(|| {
                io::Error::other(format!(
                    "expected a size such as 500M in PERFPIPE_CACHE_SIZE, found {text:?}"
                ))
            })?,
            _ => DEFAULT_LIMIT,
        };
        Self::at(&dir, limit)
    }

    /// Opens or creates a cache of up to `limit` bytes in `dir`.
    pub fn at(dir: &Path, limit: u64) -> io::Result<Self> {
        DirBuilder::new().recursive(true).mode(0o700).create(dir)?;
        let metadata = fs::metadata(dir)?;
        if !is_ours(&metadata) {
            let reason = format!("{} belongs to another user", dir.display());
            return Err(io::Error::new(io::ErrorKind::PermissionDenied, reason));
        }
        if metadata.mode() & 0o077 != 0 {
            fs::set_permissions(dir, Permissions::from_mode(0o700))?;
        }
        Ok(Self { dir: dir.to_owned(), limit })
    }

    pub(crate) fn default_dir() -> Option<PathBuf> {
        Some(files::cache_home()?.join("perfpipe"))
    }

    /// Keeps a copy of `file`, which must have the build id or content hash in `id`. A file that
    /// is larger than the whole cache is left out. Of an archive, only the member is kept. The
    /// file's position is kept.
    pub fn store(&self, id: &ObjectId, file: &File) -> io::Result<()> {
        let key = CacheKey::image(id).or_else(|| CacheKey::object(id)).ok_or_else(|| {
            io::Error::new(
                io::ErrorKind::InvalidInput,
                "the object has neither a build id nor a content hash",
            )
        })?;
        // A hard link would be cheaper, but changes along with a file that is rewritten in place.
        let (metadata, first) =
            (file.metadata()?, Elf::open(&Mapper::default(), &self.dir.join(&key.0)));
        let is_id_in_use = first.is_ok_and(|first| id.is_other_program(&first));
        let key = CacheKey::with_fingerprint(id).filter(|_| is_id_in_use).unwrap_or(key);
        let len = match id.start() {
            0 => metadata.len(),
            start => elf_at(Mapper::default().map(file)?, start)?.data.len() as u64,
        };
        self.insert(&key, len, |copy| {
            copy_file(file, copy, id.start(), len)?;
            // The owner decides which source files a listing may show. Only root can keep it.
            let _ = std::os::unix::fs::fchown(copy, Some(metadata.uid()), Some(metadata.gid()));
            let (build_id, file_id) = identify(copy)?;
            let is_same = match id.checked_build_id() {
                Some(wanted) => wanted.matches(build_id.as_deref()),
                None => file_id == id.file_id || matches!(id.file_id, Some(FileId::Image(_))),
            };
            match is_same {
                true => Ok(()),
                false => Err(io::Error::new(
                    io::ErrorKind::InvalidData,
                    "the file is not the one that was sampled",
                )),
            }
        })
    }

    /// Keeps the symbols of the running kernel and of its modules, by their build ids. There is
    /// nothing to keep when addresses are hidden.
    pub fn store_kernel(&self) -> io::Result<()> {
        let missing_key = |build_id: Option<&str>| {
            let key = CacheKey::kallsyms(BuildId::new(build_id?)?);
            touch(&self.dir.join(&key.0)).is_none().then_some(key)
        };
        let core = missing_key(kernel::build_id().as_deref());
        let modules: Vec<_> = kernel::modules()
            .into_iter()
            .filter_map(|module| Some((missing_key(module.build_id.as_deref())?, module)))
            .collect();
        if (core.is_none() && modules.is_empty())
            || self.limit == 0
            || kernel::text_address().is_none()
        {
            return Ok(());
        }
        let text = fs::read(kernel::KALLSYMS)?;
        // One pass finds each module's lines, which the kernel lists together.
        let mut parts = foldhash::HashMap::<_, Vec<u8>>::default();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            if let Some(parsed) = kallsyms::KallsymsLine::parse(line) {
                parts.entry(parsed.module).or_default().extend_from_slice(line);
            }
        }
        for (key, module) in modules {
            if let Some(part) = parts.get(&Some(module.name.as_bytes())) {
                self.insert_bytes(&key, &kallsyms::module_list(part, &module))?;
            }
        }
        match (core, parts.get(&None)) {
            (Some(key), Some(part)) => self.insert_bytes(&key, part),
            _ => Ok(()),
        }
    }

    /// Keeps this process's vdso.
    pub fn store_vdso(&self) -> io::Result<()> {
        let Some(image) = vdso::own_vdso() else {
            return Ok(());
        };
        match image.build_id.as_deref().and_then(BuildId::new) {
            Some(build_id) => self.insert_bytes(&CacheKey::elf(build_id), &image.data),
            None => Ok(()),
        }
    }

    fn insert_bytes(&self, key: &CacheKey, bytes: &[u8]) -> io::Result<()> {
        self.insert(key, bytes.len() as u64, |mut file| file.write_all(bytes))
    }

    fn insert(
        &self,
        key: &CacheKey,
        len: u64,
        fill: impl FnOnce(&File) -> io::Result<()>,
    ) -> io::Result<()> {
        let path = self.dir.join(&key.0);
        // Stripping keeps the build id, so of two files that share one, the larger is kept.
        if len > self.limit || touch(&path).is_some_and(|stored| stored >= len) {
            return Ok(());
        }
        let temporary = tempfile::Builder::new().prefix(TEMPORARY_PREFIX).tempfile_in(&self.dir)?;
        fill(temporary.as_file())?;
        temporary.as_file().set_modified(SystemTime::now())?;
        temporary.persist(path)?;
        self.evict()
    }

    /// Removes the least recently used entries until the rest fit.
    fn evict(&self) -> io::Result<()> {
        let mut entries = Vec::new();
        for entry in fs::read_dir(&self.dir)?.flatten() {
            // Another run may have removed it already; that is no error here or below.
            let Ok(metadata) = entry.metadata() else {
                continue;
            };
            let (used, name) = (metadata.modified()?, entry.file_name());
            let name = name.to_string_lossy();
            if name.ends_with(".elf") || name.ends_with(".kallsyms") {
                entries.push((used, metadata.len(), entry.path()));
            } else if name.starts_with(TEMPORARY_PREFIX)
                && used.elapsed().is_ok_and(|age| age > ABANDONED)
            {
                let _ = fs::remove_file(entry.path());
            }
        }
        entries.sort_unstable();
        let mut total = 0u64;
        for (_, len, path) in entries.iter().rev() {
            total = total.saturating_add(*len);
            if total > self.limit {
                let _ = fs::remove_file(path);
            }
        }
        Ok(())
    }
}

/// The path of an entry, which this marks as used. Another user's cache has no entries.
pub(crate) fn entry(dir: &Path, key: &CacheKey) -> Option<PathBuf> {
    let path = dir.join(&key.0);
    (is_ours(&fs::metadata(dir).ok()?) && touch(&path).is_some()).then_some(path)
}

fn is_ours(metadata: &fs::Metadata) -> bool {
    metadata.uid() == rustix::process::geteuid().as_raw()
}

/// Marks an entry as used and returns its length, if it exists.
fn touch(path: &Path) -> Option<u64> {
    let file = files::open_regular(path).ok()?;
    // A cache on a read-only file system can still be read.
    let _ = file.set_modified(SystemTime::now());
    Some(file.metadata().ok()?.len())
}

fn copy_file(from: &File, to: &File, start: u64, len: u64) -> io::Result<()> {
    if start == 0 && rustix::fs::ioctl_ficlone(to, from).is_ok() {
        return Ok(());
    }
    let (mut offset, end) = (start, start + len);
    while offset < end {
        let count = (end - offset).min(1 << 30) as usize;
        if rustix::io::retry_on_intr(|| rustix::fs::sendfile(to, from, Some(&mut offset), count))?
            == 0
        {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    Ok(())
}

/// Bytes, with the suffix `K`, `M` or `G` if any.
pub fn parse_size(text: &str) -> Option<u64> {
    let (number, unit) =
        text.split_at(text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len()));
    let shift = match unit.to_ascii_uppercase().as_str() {
        "" => 0,
        "K" | "KB" | "KIB" => 10,
        "M" | "MB" | "MIB" => 20,
        "G" | "GB" | "GIB" => 30,
        _ => return None,
    };
    number.parse::<u64>().ok()?.checked_mul(1 << shift)
}
