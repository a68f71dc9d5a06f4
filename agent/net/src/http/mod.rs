//! One HTTP exchange, with Puppet's redirects, timeouts and proxies.

mod concurrent;
mod failure;
pub(crate) mod proxy;
mod reply;
mod request;
mod retry;
pub(crate) mod url;

use std::cell::OnceCell;
use std::net::IpAddr;
use std::time::Duration;

use anyhow::{Context, Result};
use ragent_base::log;
use ragent_config::{Header, Settings};
use reqwest::header::HeaderMap;
use reqwest::{RequestBuilder, Url};
use tokio::runtime::Runtime;

pub(crate) use self::concurrent::Prefetched;
pub use self::failure::Failure;
pub(crate) use self::failure::none_if_404;
use self::proxy::ProxySettings;
pub(crate) use self::reply::Reply;
pub(crate) use self::request::{Body, Request};
pub(crate) use self::retry::{Retries, RetryPolicy};
use self::url::redacted;

pub(crate) const JSON: &str = "application/json";

const MAX_REDIRECTS: usize = 10;
/// How soon a wait notices that the run is asked to stop.
const STOP_POLL_INTERVAL: Duration = Duration::from_millis(100);

/// Sends requests, and knows nothing of which server or certificate to use.
pub(crate) struct Transport {
    /// Started by the first request.
    runtime: OnceCell<Runtime>,
    puppet_version: String,
    user_agent: String,
    extra_headers: Vec<Header>,
    connect_timeout: Duration,
    read_timeout: Duration,
    keepalive_timeout: Duration,
    source_address: Option<IpAddr>,
    proxy: ProxySettings,
}

impl Drop for Transport {
    fn drop(&mut self) {
        // A name look-up that hangs must not hold up the exit.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Transport {
    pub fn new(settings: &Settings) -> Self {
        let default_agent = || format!("Puppet/{} ragent/{}", settings.puppet_version, env!("CARGO_PKG_VERSION"));
        Transport {
            runtime: OnceCell::new(),
            puppet_version: settings.puppet_version.clone(),
            user_agent: settings.http_user_agent.clone().unwrap_or_else(default_agent),
            extra_headers: settings.http_extra_headers.clone(),
            connect_timeout: settings.http_connect_timeout,
            read_timeout: settings.http_read_timeout,
            keepalive_timeout: settings.http_keepalive_timeout,
            source_address: settings.sourceaddress,
            proxy: ProxySettings::new(settings),
        }
    }

    fn runtime(&self) -> Result<&Runtime> {
        if let Some(runtime) = self.runtime.get() {
            return Ok(runtime);
        }
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.context("Could not start the network runtime")?;
        Ok(self.runtime.get_or_init(|| runtime))
    }

    /// Connections that share one idea of whom to trust. Only with `unpacks_gzip` are replies unpacked on the way.
    pub fn new_pool(&self, tls: rustls::ClientConfig, unpacks_gzip: bool) -> Result<reqwest::Client> {
        let mut builder = reqwest::Client::builder()
            .tls_backend_preconfigured(tls)
            .redirect(reqwest::redirect::Policy::none())
            .user_agent(&self.user_agent)
            .gzip(unpacks_gzip)
            .http1_title_case_headers()
            .pool_idle_timeout(self.keepalive_timeout)
            .local_address(self.source_address)
            .no_proxy();
        if let Some(proxy) = self.proxy.build()? {
            builder = builder.proxy(proxy);
        }
        if !self.connect_timeout.is_zero() {
            builder = builder.connect_timeout(self.connect_timeout);
        }
        if !self.read_timeout.is_zero() {
            builder = builder.read_timeout(self.read_timeout);
        }
        Ok(builder.build()?)
    }

    /// Sends the request and follows redirects, keeping its method and body. A status other than 2xx is a failure.
    pub fn send(&self, pool: &reqwest::Client, request: &Request) -> Result<Reply<'_>, Failure> {
        let mut url = request.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let mut reply = self.send_once(pool, request, url)?;
            let status = reply.response.status();
            if status.is_success() {
                return Ok(reply);
            }
            let body = reply.error_body();
            if !matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308) {
                return Err(Failure::status(status, reply.response.headers(), &body));
            }
            url = redirect_target(&reply, request)?;
        }
        Err(Failure::Permanent(format!("Too many HTTP redirections for {}", redacted(&request.url))))
    }

    fn send_once(&self, pool: &reqwest::Client, request: &Request, url: Url) -> Result<Reply<'_>, Failure> {
        let runtime = self.runtime()?;
        let builder = self.prepare(pool, request, &url);
        let sending = async {
            reclaim_connections().await;
            builder.send().await
        };
        let result = reply::wait(runtime, request.ignores_stop, &url, sending);
        let response = result.map_err(|failure| self.proxy.name_in(failure, &url))?;
        log::debug!("HTTP {} {} returned {}", request.method, redacted(&url), response.status());
        Ok(Reply { runtime, response, url, ignores_stop: request.ignores_stop })
    }

    /// `url` is where redirects have led.
    fn prepare(&self, pool: &reqwest::Client, request: &Request, url: &Url) -> RequestBuilder {
        let mut builder = pool.request(request.method.clone(), url.clone());
        for (name, value) in &request.headers {
            builder = builder.header(*name, value);
        }
        if request.to_puppet {
            builder = builder.header("x-puppet-version", &self.puppet_version);
            for header in &self.extra_headers {
                let is_credential = ["authorization", "cookie"].iter().any(|it| header.name.eq_ignore_ascii_case(it));
                if !is_credential || url.host() == request.url.host() {
                    builder = builder.header(&header.name, &header.value.0);
                }
            }
        }
        if let Some(body) = &request.body {
            builder = builder.header("content-length", body.length()).body(body.open());
        }
        builder
    }
}

fn redirect_target(reply: &Reply, request: &Request) -> Result<Url, Failure> {
    let Some(next) = reply.header("location").and_then(|location| reply.url.join(location).ok()) else {
        return Err(Failure::Permanent(format!("The redirect from {} names no valid location", redacted(&reply.url))));
    };
    let is_allowed = next.scheme() == "https" || (next.scheme() == "http" && !request.to_puppet);
    if !is_allowed {
        return Err(Failure::Permanent(format!("Refusing the redirect to {}: it is not https", redacted(&next))));
    }
    Ok(with_credentials(next, &request.url))
}

/// A password goes along to the server that it is meant for, also when that moves to TLS, and to no other.
fn with_credentials(mut next: Url, first: &Url) -> Url {
    let is_upgrade = first.scheme() == "http" && next.scheme() == "https" && next.host() == first.host();
    let has_own = !next.username().is_empty() || next.password().is_some();
    if (next.origin() == first.origin() || is_upgrade) && !has_own {
        // Either fails only for a URL without a host.
        let _ = next.set_username(first.username());
        let _ = next.set_password(first.password());
    }
    next
}

/// The runtime slept since the last request. This lets it take that connection back, or see it closed.
async fn reclaim_connections() {
    for _ in 0..4 {
        tokio::task::yield_now().await;
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

pub(crate) fn parse_date(text: &str) -> Option<jiff::Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}
