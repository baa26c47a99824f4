//! Uses proxies as curl does, on which elfutils' client is built.
//!
//! ureq takes any of the variables for any scheme, and asks for a tunnel even to an `http` server,
//! which most proxies refuse.

use std::net::Ipv4Addr;

use base64::prelude::{BASE64_STANDARD, Engine};
use ureq::config::Config;
use ureq::http::Uri;
use ureq::unversioned::transport::{
    Buffers, ConnectionDetails, Connector, DefaultConnector, NextTimeout, Transport,
};
use ureq::{Error, Proxy, ProxyProtocol};

/// The proxy that the environment names for this server.
pub fn proxy_for(server: &Uri) -> Result<Option<Proxy>, Error> {
    let first = |names: &[&str]| {
        names.iter().find_map(|name| std::env::var(name).ok().filter(|it| !it.is_empty()))
    };
    // `HTTP_PROXY` does not count, since a request to a CGI program can set it.
    let own: &[_] = match server.scheme_str() {
        Some("https") => &["https_proxy", "HTTPS_PROXY"],
        _ => &["http_proxy"],
    };
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']).to_lowercase();
    let exempt = first(&["no_proxy", "NO_PROXY"]).unwrap_or_default().to_lowercase();
    let url = first(own).or_else(|| first(&["all_proxy", "ALL_PROXY"]));
    let Some(url) = url.filter(|_| !exempt.split([',', ' ']).any(|it| covers(it, &host))) else {
        return Ok(None);
    };
    let proxy = Proxy::new(&url)?;
    match proxy.protocol() {
        ProxyProtocol::Http | ProxyProtocol::Https => Ok(Some(proxy)),
        _ => Err(std::io::Error::other("SOCKS proxies are not supported").into()),
    }
}

/// Whether an entry of `no_proxy` is the host, its domain or its network.
fn covers(entry: &str, host: &str) -> bool {
    let is_in_network = || {
        let (network, bits) = entry.split_once('/')?;
        let [network, host] = [network, host].map(|it| it.parse().ok().map(Ipv4Addr::to_bits));
        Some((network? ^ host?).leading_zeros() >= bits.parse().ok()?)
    };
    let subdomain = host.strip_suffix(entry.trim_matches('.')).filter(|_| !entry.is_empty());
    entry == "*"
        || subdomain.is_some_and(|it| it.is_empty() || it.ends_with('.'))
        || is_in_network() == Some(true)
}

/// Sends `http` requests to the proxy itself, and leaves all else to ureq.
#[derive(Debug)]
pub struct ForwardingConnector {
    pub inner: DefaultConnector,
    /// The agent's, without the proxy.
    pub direct: Config,
}

impl Connector for ForwardingConnector {
    type Out = Box<dyn Transport>;

    fn connect(&self, to: &ConnectionDetails, _: Option<()>) -> Result<Option<Self::Out>, Error> {
        let Some(proxy) = to.config.proxy().filter(|_| !to.needs_tls()) else {
            return self.inner.connect(to, None);
        };
        let to_proxy = ConnectionDetails {
            uri: proxy.uri(),
            addrs: to.resolver.resolve(proxy.uri(), &self.direct, to.timeout)?,
            config: &self.direct,
            current_time: to.current_time.clone(),
            run_connector: to.run_connector.clone(),
            register_shutdown: to.register_shutdown.clone(),
            ..*to
        };
        let authority = to.uri.authority().and_then(|it| it.as_str().rsplit('@').next());
        let authorization = proxy.username().map(|user| {
            let credentials = format!("{user}:{}", proxy.password().unwrap_or_default());
            format!("Proxy-Authorization: Basic {}\r\n", BASE64_STANDARD.encode(credentials))
        });
        Ok(Some(Box::new(Forwarded {
            inner: self.inner.connect(&to_proxy, None)?.ok_or(Error::ConnectionFailed)?,
            origin: format!("http://{}", authority.unwrap_or_default()),
            authorization: authorization.unwrap_or_default(),
        })))
    }
}

/// A connection to a proxy, which needs the whole URL in each request.
#[derive(Debug)]
struct Forwarded {
    inner: Box<dyn Transport>,
    origin: String,
    authorization: String,
}

impl Transport for Forwarded {
    fn transmit_output(&mut self, amount: usize, timeout: NextTimeout) -> Result<(), Error> {
        let output = self.inner.buffers().output();
        let request = output[..amount].strip_prefix(b"GET ");
        let Some((line, headers)) =
            request.and_then(|it| it.split_at_checked(memchr::memchr(b'\n', it)? + 1))
        else {
            return self.inner.transmit_output(amount, timeout);
        };
        let request =
            [b"GET ", self.origin.as_bytes(), line, self.authorization.as_bytes(), headers]
                .concat();
        output.get_mut(..request.len()).ok_or(Error::ConnectionFailed)?.copy_from_slice(&request);
        self.inner.transmit_output(request.len(), timeout)
    }

    fn buffers(&mut self) -> &mut dyn Buffers {
        self.inner.buffers()
    }

    fn await_input(&mut self, timeout: NextTimeout) -> Result<bool, Error> {
        self.inner.await_input(timeout)
    }

    fn is_open(&mut self) -> bool {
        self.inner.is_open()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_proxy_covers_domains_and_networks() {
        for entry in ["*", "a.example", ".a.example", "debug.a.example"] {
            assert!(covers(entry, "debug.a.example"), "{entry}");
        }
        assert!(!covers("g.a.example", "debug.a.example") && !covers("", "debug.a.example"));
        assert!(covers("10.0.0.0/8", "10.1.2.3") && !covers("10.0.0.0/16", "10.1.2.3"));
    }
}
