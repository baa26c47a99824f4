//! The settings that debuginfod-client-config(7) describes.

use std::path::PathBuf;
use std::time::Duration;

use crate::files;

/// The settings of the debuginfod client. A limit of `None` is no limit.
#[derive(Clone, Debug, Default)]
pub struct Debuginfod {
    /// Asked all at once. With none, only the cache is read.
    pub urls: Vec<String>,
    /// The servers under `ima:enforcing`. They are never asked, since no signature can be verified.
    pub enforcing_urls: Vec<String>,
    /// Holds `BUILD_ID/debuginfo` and `BUILD_ID/executable`.
    pub cache: PathBuf,
    /// For a server to answer, and to send each 100 KiB. One that fails to is not asked again.
    pub timeout: Option<Duration>,
    /// For one whole download.
    pub max_time: Option<Duration>,
    /// The largest download, in bytes.
    pub max_size: Option<u64>,
    /// How often a failed request is repeated.
    pub retry_limit: u64,
    /// Has headers for every request, one on each line.
    pub headers_file: Option<PathBuf>,
}

impl Debuginfod {
    /// Reads elfutils' variables. The defaults are its own, but that a download ends at 8 GiB, so
    /// that an endless one does not fill the disk. `None` when there is no folder for a cache.
    pub fn from_env() -> Option<Self> {
        let limit = |name: &str, default: i64| {
            let number = std::env::var(name).ok().and_then(|text| text.trim().parse().ok());
            u64::try_from(number.unwrap_or(default)).ok().filter(|&number| number > 0)
        };
        // Adding more to an `Instant` could overflow.
        let seconds = |number: u64| Duration::from_secs(number.min(u32::MAX.into()));
        let path = |name| std::env::var_os(name).filter(|it| !it.is_empty()).map(PathBuf::from);
        let old_cache = || Some(files::env_dir("HOME")?.join(".debuginfod_client_cache"));
        let mut settings = Self {
            cache: path("DEBUGINFOD_CACHE_PATH")
                .or_else(|| old_cache().filter(|it| it.is_dir()))
                .or_else(|| Some(files::cache_home()?.join("debuginfod_client")))?,
            timeout: limit("DEBUGINFOD_TIMEOUT", 90).map(seconds),
            max_time: limit("DEBUGINFOD_MAXTIME", 0).map(seconds),
            max_size: limit("DEBUGINFOD_MAXSIZE", 8 << 30),
            retry_limit: limit("DEBUGINFOD_RETRY_LIMIT", 2).unwrap_or(0),
            headers_file: path("DEBUGINFOD_HEADERS_FILE"),
            ..Self::default()
        };
        settings.add_urls(&std::env::var("DEBUGINFOD_URLS").unwrap_or_default());
        Some(settings)
    }

    /// A tag such as `ima:enforcing` holds for the URLs up to the next tag.
    fn add_urls(&mut self, list: &str) {
        let mut is_enforcing = false;
        for word in list.split_whitespace() {
            match word.strip_prefix("ima:") {
                Some("enforcing") => is_enforcing = true,
                Some("ignore") => is_enforcing = false,
                Some(_) => {}
                None => {
                    let scheme = if word.contains(":/") { "" } else { "http://" };
                    let url = format!("{scheme}{}", word.trim_end_matches('/'));
                    let urls = if is_enforcing { &mut self.enforcing_urls } else { &mut self.urls };
                    if !urls.contains(&url) {
                        urls.push(url);
                    }
                }
            }
        }
    }

    /// How long an empty file in the cache says that no server has the real one.
    pub(super) fn miss_lifetime(&self) -> Duration {
        let text = std::fs::read_to_string(self.cache.join("cache_miss_s")).unwrap_or_default();
        Duration::from_secs(text.trim().parse().unwrap_or(600))
    }
}
