//! One HTTP exchange, with Puppet's redirects, timeouts and proxies.

mod body;
mod failure;
mod many;
pub(crate) mod proxy;
mod retry;

use std::future::Future;
use std::io::Write;
use std::time::{Duration, Instant};

use anyhow::Result;
use bytes::Bytes;
use ragent_base::limits::{self, Limit};
use ragent_base::{log, stop};
use ragent_config::Settings;
use reqwest::header::{HeaderMap, LOCATION};
use reqwest::{Method, RequestBuilder, Url};
use tokio::runtime::Runtime;

pub(crate) use body::Body;
pub use failure::Failure;
pub(crate) use many::{Harvest, send_all};
pub(crate) use retry::{Patience, Retries};

const MOST_REDIRECTS: usize = 10;
const LONGEST_ERROR_BODY: usize = 64 << 10;
/// How soon a wait notices that the run is asked to stop.
const STOP_CHECK: Duration = Duration::from_millis(100);

/// Sleeps, unless the run is asked to stop. Returns whether the whole time passed.
pub fn pause(time: Duration) -> bool {
    let end = Instant::now() + time;
    while !stop::requested() && Instant::now() < end {
        std::thread::sleep(end.saturating_duration_since(Instant::now()).min(STOP_CHECK));
    }
    !stop::requested()
}

pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<Body>,
    /// Whether the peer is a Puppet server. It then gets Puppet's headers, and only over TLS.
    pub to_puppet: bool,
    /// A report is sent even though the run was stopped.
    pub outlives_stop: bool,
}

impl Request {
    pub fn new(method: Method, url: Url, accept: &str) -> Self {
        let headers = vec![("accept", accept.to_owned())];
        Request { method, url, headers, body: None, to_puppet: true, outlives_stop: false }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Body>) -> Self {
        Request { body: Some(body.into()), ..self.header("content-type", content_type) }
    }
}

/// A URL without its credentials and its query, which may hold a token.
pub(crate) fn shown(url: &Url) -> String {
    format!("{}{}", url.origin().ascii_serialization(), url.path())
}

/// Connections that share one idea of whom to trust. Only with `takes_gzip` are replies unpacked on the way.
pub(crate) fn connections(settings: &Settings, tls: rustls::ClientConfig, takes_gzip: bool) -> Result<reqwest::Client> {
    let agent = || format!("Puppet/{} ragent/{}", settings.puppet_version, env!("CARGO_PKG_VERSION"));
    let mut builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        .redirect(reqwest::redirect::Policy::none())
        .user_agent(settings.http_user_agent.clone().unwrap_or_else(agent))
        .gzip(takes_gzip)
        .http1_title_case_headers()
        .pool_idle_timeout(settings.http_keepalive_timeout)
        .local_address(settings.sourceaddress)
        .no_proxy();
    if let Some(proxy) = proxy::configured(settings)? {
        builder = builder.proxy(proxy);
    }
    if !settings.http_connect_timeout.is_zero() {
        builder = builder.connect_timeout(settings.http_connect_timeout);
    }
    if !settings.http_read_timeout.is_zero() {
        builder = builder.read_timeout(settings.http_read_timeout);
    }
    Ok(builder.build()?)
}

/// Sends the request and follows redirects, keeping its method and body. A status other than 2xx is a failure.
pub(crate) fn send<'a>(
    runtime: &'a Runtime,
    connections: &reqwest::Client,
    settings: &Settings,
    request: &Request,
) -> Result<Reply<'a>, Failure> {
    let mut url = request.url.clone();
    for _ in 0..=MOST_REDIRECTS {
        let builder = prepare(connections, settings, request, &url);
        let sending = async {
            take_back_connections().await;
            builder.send().await
        };
        let response = wait(runtime, request.outlives_stop, &url, sending)
            .map_err(|failure| proxy::blame(settings, &url, failure))?;
        log::debug!("HTTP {} {} returned {}", request.method, shown(&url), response.status());
        let mut reply = Reply { runtime, response, url: url.clone(), outlives_stop: request.outlives_stop };
        let status = reply.response.status();
        if status.is_success() {
            return Ok(reply);
        }
        let body = reply.error_body();
        if !matches!(status.as_u16(), 301 | 302 | 303 | 307 | 308) {
            return Err(Failure::status(status, reply.response.headers(), &body));
        }
        url = match reply.header(LOCATION.as_str()).and_then(|location| url.join(location).ok()) {
            Some(next) if next.scheme() == "https" || next.scheme() == "http" && !request.to_puppet => {
                with_credentials(next, &request.url)
            }
            Some(next) => {
                return Err(Failure::Lasting(format!("Refusing the redirect to {}: it is not https", shown(&next))));
            }
            None => return Err(Failure::Lasting(format!("The redirect from {} names no valid location", shown(&url)))),
        };
    }
    Err(Failure::Lasting(format!("Too many HTTP redirections for {}", shown(&request.url))))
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

/// `url` is where the request has been led.
fn prepare(connections: &reqwest::Client, settings: &Settings, request: &Request, url: &Url) -> RequestBuilder {
    let mut builder = connections.request(request.method.clone(), url.clone());
    for (name, value) in &request.headers {
        builder = builder.header(*name, value);
    }
    if request.to_puppet {
        builder = builder.header("x-puppet-version", &settings.puppet_version);
        let extra = settings.http_extra_headers.iter().filter(|header| {
            let is_credential = ["authorization", "cookie"].iter().any(|it| header.name.eq_ignore_ascii_case(it));
            !is_credential || url.host() == request.url.host()
        });
        builder = extra.fold(builder, |builder, header| builder.header(&header.name, &header.value.0));
    }
    if let Some(body) = &request.body {
        builder = builder.header("content-length", body.length()).body(body.open());
    }
    builder
}

/// The runtime slept since the last request. This lets it take that connection back, or see it closed.
async fn take_back_connections() {
    for _ in 0..4 {
        tokio::task::yield_now().await;
    }
}

fn wait<T>(
    runtime: &Runtime,
    outlives_stop: bool,
    url: &Url,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    runtime.block_on(async {
        let mut work = std::pin::pin!(work);
        while outlives_stop || !stop::requested() {
            if let Ok(result) = tokio::time::timeout(STOP_CHECK, &mut work).await {
                return result.map_err(|error| Failure::transport(url, &error));
            }
        }
        Err(Failure::Stopped)
    })
}

/// A response whose body is still to be read.
pub(crate) struct Reply<'a> {
    runtime: &'a Runtime,
    response: reqwest::Response,
    url: Url,
    outlives_stop: bool,
}

impl Reply<'_> {
    /// Where redirects have led.
    pub fn url(&self) -> &Url {
        &self.url
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        header(self.response.headers(), name)
    }

    fn chunk(&mut self) -> Result<Option<Bytes>, Failure> {
        wait(self.runtime, self.outlives_stop, &self.url, self.response.chunk())
    }

    pub fn copy_to(&mut self, sink: &mut dyn Write) -> Result<(), Failure> {
        while let Some(chunk) = self.chunk()? {
            sink.write_all(&chunk).map_err(Failure::storing)?;
        }
        Ok(())
    }

    pub fn bytes(&mut self) -> Result<Vec<u8>, Failure> {
        self.bytes_within(&limits::RESPONSE)
    }

    /// The limit is on the unpacked size, and is met before more than that is held.
    pub fn bytes_within(&mut self, limit: &Limit) -> Result<Vec<u8>, Failure> {
        let mut body = Vec::new();
        while let Some(chunk) = self.chunk()? {
            if body.len() + chunk.len() > limit.get() {
                return Err(limit.refusal(&format!("The reply from {} holds", shown(&self.url))).into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// A body that isn't what was asked for may be a proxy's passing error page, so it is worth another try.
    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, Failure> {
        serde_json::from_slice(&self.bytes()?)
            .map_err(|error| Failure::Garbled(format!("The reply from {} is not valid: {error}", shown(&self.url))))
    }

    /// As much as arrives: the status says enough if the body is cut.
    fn error_body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        while body.len() < LONGEST_ERROR_BODY
            && let Ok(Some(chunk)) = self.chunk()
        {
            body.extend_from_slice(&chunk);
        }
        body
    }
}

fn header<'a>(headers: &'a HeaderMap, name: &str) -> Option<&'a str> {
    Some(headers.get(name)?.to_str().ok()?.trim())
}

pub(crate) fn parse_date(text: &str) -> Option<jiff::Timestamp> {
    jiff::fmt::rfc2822::DateTimeParser::new().parse_timestamp(text).ok()
}
