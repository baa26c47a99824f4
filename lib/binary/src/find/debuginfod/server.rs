//! One debuginfod server, or a folder that is laid out as one.

use std::ffi::OsString;
use std::io::{self, ErrorKind, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use percent_encoding::percent_decode_str;
use ureq::http::{HeaderName, HeaderValue};
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::unversioned::resolver::DefaultResolver;
use ureq::unversioned::transport::DefaultConnector;
use ureq::{Agent, Error, Timeout};

use super::proxy::{ForwardingConnector, proxy_for};
use super::settings::Debuginfod;
use crate::files;

pub struct Server {
    pub url: String,
    settings: Arc<Debuginfod>,
    agent: OnceLock<Agent>,
    /// So that a dead server costs a single time-out, and not one for each object.
    is_down: AtomicBool,
}

/// A file that has yet to be read.
pub struct Download {
    pub body: Box<dyn Read + Send>,
    pub length: Option<u64>,
}

pub type Headers = Vec<(HeaderName, HeaderValue)>;

/// The headers of every request. As in elfutils, a line that is no header is skipped.
pub fn headers(settings: &Debuginfod) -> Headers {
    let read = |path: &Path| {
        let warn = |error: &io::Error| log::warn!("debuginfod: {}: {error}", path.display());
        std::fs::read_to_string(path).inspect_err(warn).ok()
    };
    let text = settings.headers_file.as_deref().and_then(read).unwrap_or_default();
    let max_size = settings.max_size.map(|size| format!("X-DEBUGINFOD-MAXSIZE: {size}"));
    let parse = |line: &str| {
        let (name, value) = line.split_once(':')?;
        Some((name.trim().parse().ok()?, value.trim().parse().ok()?))
    };
    text.lines().chain(max_size.as_deref()).filter_map(parse).collect()
}

impl Server {
    pub fn new(url: &str, settings: Arc<Debuginfod>) -> Self {
        let url = url.trim_end_matches('/').to_owned();
        Self { url, settings, agent: OnceLock::new(), is_down: AtomicBool::new(false) }
    }

    pub fn is_down(&self) -> bool {
        self.is_down.load(Ordering::Relaxed)
    }

    /// `None` if the server has nothing at the path.
    pub fn get(&self, path: &str, headers: &Headers) -> Result<Option<Download>, Error> {
        if let Some(folder) = self.url.strip_prefix("file:") {
            let folder = folder.strip_prefix("//localhost").unwrap_or(folder);
            let folder = OsString::from_vec(percent_decode_str(folder).collect());
            return match files::open_regular(&Path::new(&folder).join(path)) {
                Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
                file => Ok(Some(Download { body: Box::new(file?), length: None })),
            };
        }
        let request = self.agent()?.get(format!("{}/{path}", self.url));
        match headers.iter().fold(request, |it, (name, value)| it.header(name, value)).call() {
            Err(Error::StatusCode(404)) => Ok(None),
            Err(Error::StatusCode(406)) => {
                Err(Error::BodyExceedsLimit(self.settings.max_size.unwrap_or(0)))
            }
            response => {
                let body = response?.into_body();
                let length = body.content_length();
                Ok(Some(Download { body: Box::new(body.into_reader()), length }))
            }
        }
    }

    /// Takes a failure to fetch `name`, and tells whether to try again.
    pub fn note_failure(&self, error: &Error, name: &str, may_retry: bool) -> bool {
        let (is_transient, is_dead) = match error {
            Error::Timeout(Timeout::Global) | Error::BodyExceedsLimit(_) => (false, false),
            Error::Timeout(_) => (false, true),
            Error::Io(error) if error.kind() == ErrorKind::InvalidData => (false, false),
            Error::Io(error) => {
                use ErrorKind::*;
                (true, ![UnexpectedEof, ConnectionReset, BrokenPipe].contains(&error.kind()))
            }
            Error::StatusCode(_) | Error::Protocol(_) => (true, false),
            _ => (true, true),
        };
        if is_transient && may_retry {
            return true;
        } else if !is_dead {
            log::warn!("debuginfod: {name} from {}: {error}", self.url);
        } else if !self.is_down.swap(true, Ordering::Relaxed) {
            log::warn!("debuginfod: giving up on {}: {error}", self.url);
        }
        false
    }

    fn agent(&self) -> Result<&Agent, Error> {
        let proxy = proxy_for(&self.url.parse().map_err(|_| Error::BadUri(self.url.clone()))?)?;
        Ok(self.agent.get_or_init(|| {
            let (tls, Debuginfod { timeout, max_time, .. }) = (tls_config(), &*self.settings);
            let config = |proxy| {
                Agent::config_builder()
                    .proxy(proxy)
                    .tls_config(tls.clone())
                    .user_agent(concat!("perfpipe/", env!("CARGO_PKG_VERSION")))
                    .timeout_resolve(*timeout)
                    .timeout_connect(*timeout)
                    .timeout_recv_response(*timeout)
                    .timeout_per_read(*timeout)
                    .timeout_global(*max_time)
                    .build()
            };
            let connector =
                ForwardingConnector { inner: DefaultConnector::new(), direct: config(None) };
            Agent::with_parts(config(proxy), connector, DefaultResolver::default())
        }))
    }
}

fn tls_config() -> TlsConfig {
    // The system's roots rather than a bundled set, since companies run their own servers.
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    #[allow(deprecated, reason = "its successor, aws-lc, is a far heavier build")]
    let tls = TlsConfig::builder()
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::ring::default_provider()));
    tls.root_certs(RootCerts::new_with_certs(&roots)).build()
}
