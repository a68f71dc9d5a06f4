//! Plain HTTP to the metadata service: one fixed address, no proxy, no redirects, one deadline.

use std::cell::Cell;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use reqwest::{Client, Method, redirect};
use tokio::runtime::Runtime;

use crate::severity::Fatal;

const FIRST_CONNECT_TIMEOUT: Duration = Duration::from_millis(600);
const MAX_BODY_BYTES: usize = 4 << 20;

pub(super) struct MetadataService {
    runtime: Runtime,
    address: SocketAddr,
    deadline: Instant,
    has_answered: Cell<bool>,
    /// Sent with every request.
    headers: Vec<(&'static str, String)>,
}

impl MetadataService {
    /// All requests together must finish within `timeout`.
    pub fn new(address: Option<SocketAddr>, timeout: Duration) -> Result<Self> {
        Ok(MetadataService {
            address: address.context("no metadata service is set")?,
            runtime: tokio::runtime::Builder::new_current_thread().enable_all().build()?,
            deadline: Instant::now() + timeout,
            has_answered: Cell::new(false),
            headers: Vec::new(),
        })
    }

    pub fn header(mut self, name: &'static str, value: &str) -> Self {
        self.headers.push((name, value.to_owned()));
        self
    }

    /// The body, or `None` if there is nothing at that path.
    pub fn get(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.request(Method::GET, path)
    }

    pub fn request(&self, method: Method, path: &str) -> Result<Option<Vec<u8>>> {
        let url = format!("http://{}{path}", self.address);
        self.runtime.block_on(self.send(&method, &url)).with_context(|| format!("{method} {url}"))
    }

    async fn send(&self, method: &Method, url: &str) -> Result<Option<Vec<u8>>> {
        let time_left = self.deadline.saturating_duration_since(Instant::now());
        let mut request = self.client()?.request(method.clone(), url).timeout(time_left).header("Connection", "close");
        for (name, value) in &self.headers {
            request = request.header(*name, value);
        }
        if method == Method::PUT {
            request = request.header("Content-Length", "0");
        }
        let mut response = request.send().await.map_err(|error| self.classify(error))?;
        self.has_answered.set(true);
        match response.status().as_u16() {
            200 => {}
            404 => return Ok(None),
            status @ (408 | 429 | 500..) => bail!(Fatal(format!("status {status}"))),
            status => bail!("status {status}"),
        }
        let mut body = Vec::new();
        while let Some(chunk) = response.chunk().await.map_err(|error| self.classify(error))? {
            ensure!(body.len() + chunk.len() <= MAX_BODY_BYTES, Fatal("the reply is too large".into()));
            body.extend_from_slice(&chunk);
        }
        Ok(Some(body))
    }

    /// A client serves one request, since the connect timeout is lifted after the first.
    fn client(&self) -> Result<Client> {
        let mut builder = Client::builder()
            .no_proxy()
            .redirect(redirect::Policy::none())
            // Without a list of its own, reqwest would read the system's trust store.
            .tls_certs_only([])
            .no_gzip()
            .http1_title_case_headers();
        if !self.has_answered.get() {
            builder = builder.connect_timeout(FIRST_CONNECT_TIMEOUT);
        }
        Ok(builder.build()?)
    }

    /// A firewall may keep the service from this host for good, or something else may listen there. Facter then has
    /// no fact either. Any other failure costs a fact that Facter would have had.
    fn classify(&self, error: reqwest::Error) -> anyhow::Error {
        let is_unreachable = error.is_connect() && !self.has_answered.get();
        let is_timeout = error.is_timeout();
        let error = anyhow::Error::from(error);
        let message = if is_timeout { "timed out".to_owned() } else { error.root_cause().to_string() };
        if is_unreachable || error.chain().any(is_invalid_http) { anyhow!(message) } else { Fatal(message).into() }
    }
}

fn is_invalid_http(cause: &(dyn Error + 'static)) -> bool {
    let io_kind = cause.downcast_ref::<io::Error>().map(io::Error::kind);
    let is_invalid_chunk = matches!(io_kind, Some(io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData));
    is_invalid_chunk || cause.downcast_ref::<hyper::Error>().is_some_and(hyper::Error::is_parse)
}
