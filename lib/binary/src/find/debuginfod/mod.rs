//! Fetches files by build id from debuginfod servers, into the cache that elfutils and GDB use.

mod proxy;
mod server;
mod settings;

use std::fs::{self, DirBuilder, File};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Once, OnceLock, mpsc};
use std::time::{Duration, Instant};

use ureq::{Error, Timeout};

use self::server::{Download, Headers, Server};
pub use self::settings::Debuginfod;
use super::elf_file::ElfFile;
use crate::build_id::BuildId;
use crate::mapping::Mapper;

const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// The bytes that a server must send within each time-out.
const LEAST_PROGRESS: u64 = 100 << 10;

#[derive(Clone, Copy)]
pub enum Artifact {
    DebugInfo,
    Executable,
}

impl Artifact {
    fn name(self) -> &'static str {
        match self {
            Self::DebugInfo => "debuginfo",
            Self::Executable => "executable",
        }
    }
}

pub struct DebuginfodClient {
    settings: Arc<Debuginfod>,
    servers: Vec<Arc<Server>>,
    headers: OnceLock<Arc<Headers>>,
    signature_warning: Once,
    mapper: Mapper,
}

type Answer = (Arc<Server>, Result<Option<Download>, Error>);

impl DebuginfodClient {
    pub fn new(settings: Debuginfod, mapper: Mapper) -> Self {
        let settings = Arc::new(settings);
        let servers = settings.urls.iter().map(|url| Arc::new(Server::new(url, settings.clone())));
        let (servers, signature_warning) = (servers.collect(), Once::new());
        Self { settings, servers, headers: OnceLock::new(), signature_warning, mapper }
    }

    pub fn cached_debug_file(&self, build_id: BuildId) -> PathBuf {
        self.folder(build_id).join(Artifact::DebugInfo.name())
    }

    fn folder(&self, build_id: BuildId) -> PathBuf {
        self.settings.cache.join(build_id.to_string())
    }

    /// `name` is the object's, for messages.
    pub fn find(&self, build_id: BuildId, artifact: Artifact, name: &str) -> Option<ElfFile> {
        let path = self.folder(build_id).join(artifact.name());
        let found = ElfFile::open_build(&self.mapper, &path, build_id)
            .or_else(|| self.fetch(build_id, artifact, &path, name));
        if found.is_none() && !self.settings.enforcing_urls.is_empty() {
            self.signature_warning.call_once(|| {
                log::warn!(
                    "debuginfod: no file is taken from {}, since ima:enforcing demands signatures \
                     that perfpipe cannot verify; fetch with `debuginfod-find debuginfo FILE`, or \
                     put ima:ignore before the URL",
                    self.settings.enforcing_urls.join(" ")
                )
            });
        }
        found
    }

    fn fetch(
        &self,
        build_id: BuildId,
        artifact: Artifact,
        path: &Path,
        name: &str,
    ) -> Option<ElfFile> {
        if self.servers.is_empty() || self.is_recent_miss(path) {
            return None;
        }
        let request = format!("buildid/{build_id}/{}", artifact.name());
        let mut to_ask: Vec<_> = self.servers.iter().filter(|it| !it.is_down()).cloned().collect();
        let (mut misses, mut retries) = (0, 0);
        while !to_ask.is_empty() {
            for (server, answer) in self.ask(std::mem::take(&mut to_ask), &request) {
                let save = |download| self.save(download, build_id, path, name);
                match answer.and_then(|it| it.map(save).transpose()) {
                    Ok(Some(file)) => return Some(file),
                    Ok(None) => misses += 1,
                    Err(error) => {
                        let may_retry = retries < self.settings.retry_limit;
                        to_ask
                            .extend(server.note_failure(&error, name, may_retry).then_some(server));
                    }
                }
            }
            retries += 1;
        }
        // Other clients read the cache too, and may get the file from a server that was not asked.
        let is_nowhere = misses == self.servers.len() + self.settings.enforcing_urls.len();
        if is_nowhere && create_private(&self.folder(build_id)).is_ok() {
            // Failing to note the miss only means asking again. The file is never truncated,
            // since another run may just have fetched and mapped it.
            let marker = File::options().append(true).create(true).open(path);
            let _ = marker.and_then(|marker| marker.set_modified(std::time::SystemTime::now()));
        }
        None
    }

    /// The answers as they come, so that a silent server does not delay a file that another has.
    fn ask(&self, servers: Vec<Arc<Server>>, request: &str) -> mpsc::Receiver<Answer> {
        let headers = self.headers.get_or_init(|| Arc::new(server::headers(&self.settings)));
        let (sender, answers) = mpsc::channel();
        for server in servers {
            let (sender, request, headers) = (sender.clone(), request.to_owned(), headers.clone());
            let ask = move || drop(sender.send((server.clone(), server.get(&request, &headers))));
            if let Err(error) = std::thread::Builder::new().spawn(ask) {
                log::warn!("debuginfod: cannot start a thread: {error}");
            }
        }
        answers
    }

    fn save(
        &self,
        Download { mut body, length }: Download,
        build_id: BuildId,
        path: &Path,
        name: &str,
    ) -> Result<ElfFile, Error> {
        let check_size = |size: u64| match self.settings.max_size {
            Some(limit) if size > limit => Err(Error::BodyExceedsLimit(limit)),
            _ => Ok(()),
        };
        check_size(length.unwrap_or(0))?;
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        let total = length.map_or_else(String::new, |total| format!(" of {}", megabytes(total)));
        let folder = self.folder(build_id);
        create_private(&folder)?;
        let mut output = tempfile::NamedTempFile::new_in(folder)?;
        let (mut buffer, mut done) = (vec![0; 128 << 10], 0);
        let (mut reported, mut progressed) = (Instant::now(), Instant::now());
        log::info!("debuginfod: fetching {name}");
        while let len @ 1.. = body.read(&mut buffer)? {
            let before = done;
            done += len as u64;
            check_size(done)?;
            output.write_all(&buffer[..len])?;
            if done / LEAST_PROGRESS > before / LEAST_PROGRESS {
                progressed = Instant::now();
            } else if self.settings.timeout.is_some_and(|limit| progressed.elapsed() > limit) {
                return Err(Error::Timeout(Timeout::RecvBody));
            }
            if reported.elapsed() >= PROGRESS_EVERY {
                log::info!("debuginfod: fetching {name}: {}{total} MB", megabytes(done));
                reported = Instant::now();
            }
        }
        let file = ElfFile::open_build(&self.mapper, output.path(), build_id).ok_or_else(|| {
            io::Error::new(ErrorKind::InvalidData, "the server sent another build")
        })?;
        output.persist(path).map_err(io::Error::from)?;
        Ok(ElfFile { path: path.to_owned(), ..file })
    }

    fn is_recent_miss(&self, path: &Path) -> bool {
        let marker = fs::metadata(path).ok().filter(|metadata| metadata.len() == 0);
        let age = marker.and_then(|metadata| metadata.modified().ok()?.elapsed().ok());
        age.is_some_and(|age| age < self.settings.miss_lifetime())
    }
}

fn create_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}
