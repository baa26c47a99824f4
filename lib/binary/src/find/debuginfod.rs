//! Fetches files by build id from debuginfod servers, into the cache that elfutils and GDB use.

use std::error::Error;
use std::fs::{self, DirBuilder, File};
use std::io::{Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use ureq::Agent;
use ureq::tls::{Certificate, RootCerts, TlsConfig};

use super::elf_file::ElfFile;
use crate::build_id::BuildId;
use crate::files;
use crate::mapping::Mapper;

/// How long an empty file in the cache says that no server has the real one, as in elfutils.
const REMEMBER_MISS: Duration = Duration::from_secs(600);
const PROGRESS_EVERY: Duration = Duration::from_secs(1);

/// The settings of the debuginfod client.
#[derive(Clone, Debug)]
pub struct Debuginfod {
    /// Asked in order. With none, only the cache is read.
    pub urls: Vec<String>,
    /// Holds `BUILD_ID/debuginfo` and `BUILD_ID/executable`.
    pub cache: PathBuf,
    /// For a server to begin its answer. One that fails to is not asked again.
    pub timeout: Duration,
    /// For one whole download.
    pub max_time: Duration,
    /// The largest download, in bytes.
    pub max_size: u64,
}

impl Debuginfod {
    /// Reads elfutils' variables: `DEBUGINFOD_URLS`, `DEBUGINFOD_CACHE_PATH`,
    /// `DEBUGINFOD_TIMEOUT` (10 s), `DEBUGINFOD_MAXTIME` (600 s) and `DEBUGINFOD_MAXSIZE` (8 GiB).
    /// `None` when there is no folder for a cache.
    pub fn from_env() -> Option<Self> {
        let number = |name: &str, default: u64| {
            std::env::var(name)
                .ok()
                .and_then(|text| text.parse().ok())
                .filter(|&number| number > 0)
                .unwrap_or(default)
        };
        let urls = std::env::var("DEBUGINFOD_URLS").unwrap_or_default();
        Some(Self {
            // Entries such as `ima:enforcing` are settings, not servers.
            urls: urls
                .split_whitespace()
                .filter(|url| !url.starts_with("ima:"))
                .map(str::to_owned)
                .collect(),
            cache: files::env_dir("DEBUGINFOD_CACHE_PATH")
                .or_else(|| Some(files::cache_home()?.join("debuginfod_client")))?,
            timeout: Duration::from_secs(number("DEBUGINFOD_TIMEOUT", 10)),
            max_time: Duration::from_secs(number("DEBUGINFOD_MAXTIME", 600)),
            max_size: number("DEBUGINFOD_MAXSIZE", 8 << 30),
        })
    }
}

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
    settings: Debuginfod,
    /// One for each server, so that a dead one costs a single time-out and not one per object.
    is_down: Vec<AtomicBool>,
    agent: OnceLock<Agent>,
    mapper: Mapper,
}

impl DebuginfodClient {
    pub fn new(settings: Debuginfod, mapper: Mapper) -> Self {
        let is_down = settings.urls.iter().map(|_| AtomicBool::new(false)).collect();
        Self { settings, is_down, agent: OnceLock::new(), mapper }
    }

    pub fn cached_debug_file(&self, build_id: BuildId) -> PathBuf {
        self.folder(build_id).join(Artifact::DebugInfo.name())
    }

    fn folder(&self, build_id: BuildId) -> PathBuf {
        self.settings.cache.join(build_id.to_string())
    }

    /// `name` is the object's, for messages.
    pub fn find(&self, build_id: BuildId, artifact: Artifact, name: &str) -> Option<ElfFile> {
        let folder = self.folder(build_id);
        let path = folder.join(artifact.name());
        let cached = ElfFile::open_build(&self.mapper, &path, build_id);
        if cached.is_some() || self.settings.urls.is_empty() || is_recent_miss(&path) {
            return cached;
        }
        let mut all_answered = true;
        for (server, is_down) in self.settings.urls.iter().zip(&self.is_down) {
            if is_down.load(Ordering::Relaxed) {
                all_answered = false;
                continue;
            }
            let url =
                format!("{}/buildid/{build_id}/{}", server.trim_end_matches('/'), artifact.name());
            match self.agent().get(url).call() {
                Ok(response) => {
                    match self.download(response.into_body(), build_id, &folder, &path, name) {
                        Ok(file) => return Some(file),
                        Err(error) => log::warn!("debuginfod: {name} from {server}: {error}"),
                    }
                }
                Err(ureq::Error::StatusCode(404)) => continue,
                Err(error) => {
                    if !is_down.swap(true, Ordering::Relaxed) {
                        log::warn!("debuginfod: giving up on {server}: {error}");
                    }
                }
            }
            all_answered = false;
        }
        if all_answered && create_private(&folder).is_ok() {
            // Failing to note the miss only means asking again. The file is never truncated,
            // since another run may just have fetched and mapped it.
            let marker = File::options().append(true).create(true).open(&path);
            let _ = marker.and_then(|marker| marker.set_modified(std::time::SystemTime::now()));
        }
        None
    }

    fn download(
        &self,
        body: ureq::Body,
        build_id: BuildId,
        folder: &Path,
        path: &Path,
        name: &str,
    ) -> Result<ElfFile, Box<dyn Error>> {
        let megabytes = |bytes: u64| format!("{:.1}", bytes as f64 / 1e6);
        let total = body
            .content_length()
            .map_or_else(String::new, |total| format!(" of {}", megabytes(total)));
        let mut input = body.into_with_config().limit(self.settings.max_size).reader();
        create_private(folder)?;
        let mut output = tempfile::NamedTempFile::new_in(folder)?;
        let (mut buffer, mut done, mut reported) = (vec![0; 128 << 10], 0, Instant::now());
        log::info!("debuginfod: fetching {name}");
        while let len @ 1.. = input.read(&mut buffer)? {
            output.write_all(&buffer[..len])?;
            done += len as u64;
            if reported.elapsed() >= PROGRESS_EVERY {
                log::info!("debuginfod: fetching {name}: {}{total} MB", megabytes(done));
                reported = Instant::now();
            }
        }
        let file = ElfFile::open_build(&self.mapper, output.path(), build_id)
            .ok_or("the server sent another build")?;
        output.persist(path)?;
        Ok(ElfFile { path: path.to_owned(), ..file })
    }

    fn agent(&self) -> &Agent {
        self.agent.get_or_init(|| {
            // The system's roots rather than a bundled set, since companies run their own servers.
            let roots = rustls_native_certs::load_native_certs().certs;
            let roots: Vec<_> =
                roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
            #[allow(deprecated, reason = "its successor, aws-lc, is a far heavier build")]
            let tls = TlsConfig::builder()
                .unversioned_rustls_crypto_provider(Arc::new(
                    rustls::crypto::ring::default_provider(),
                ))
                .root_certs(RootCerts::new_with_certs(&roots));
            let timeout = Some(self.settings.timeout);
            Agent::config_builder()
                .tls_config(tls.build())
                .user_agent(concat!("perfpipe/", env!("CARGO_PKG_VERSION")))
                .timeout_resolve(timeout)
                .timeout_connect(timeout)
                .timeout_recv_response(timeout)
                .timeout_recv_body(Some(self.settings.max_time))
                .build()
                .into()
        })
    }
}

fn create_private(folder: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(folder)
}

fn is_recent_miss(path: &Path) -> bool {
    let is_recent = |metadata: &fs::Metadata| {
        metadata.modified().is_ok_and(|time| time.elapsed().is_ok_and(|age| age < REMEMBER_MISS))
    };
    fs::metadata(path).is_ok_and(|metadata| metadata.len() == 0 && is_recent(&metadata))
}
