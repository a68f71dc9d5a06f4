//! Plain HTTP to the metadata service: one fixed address, no proxy, no redirects, one deadline.

use std::cell::Cell;
use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use httparse::Status;

use crate::host::Host;
use crate::loss::Loss;

const CONNECT_TIMEOUT: Duration = Duration::from_millis(600);
const MAX_REPLY: usize = 4 << 20;

pub(super) struct Service {
    address: SocketAddr,
    deadline: Instant,
    has_answered: Cell<bool>,
    /// Sent with every request.
    pub headers: Vec<(&'static str, String)>,
}

impl Service {
    /// All requests together must finish within `timeout`.
    pub fn new(host: &Host, timeout: Duration) -> Result<Service> {
        let address = host.metadata_service.context("no metadata service is set")?;
        Ok(Service {
            address,
            deadline: Instant::now() + timeout,
            has_answered: Cell::new(false),
            headers: vec![("Host", address.ip().to_string())],
        })
    }

    /// The body, or `None` if there is nothing at that path.
    pub fn get(&self, path: &str) -> Result<Option<Vec<u8>>> {
        self.request("GET", path)
    }

    pub fn request(&self, method: &str, path: &str) -> Result<Option<Vec<u8>>> {
        let result = self.exchange(method, path).and_then(|reply| match reply {
            (200, body) => Ok(Some(body)),
            (404, _) => Ok(None),
            (status @ (408 | 429 | 500..), _) => bail!(Loss(format!("status {status}"))),
            (status, _) => bail!("status {status}"),
        });
        result.with_context(|| format!("{method} http://{}{path}", self.address))
    }

    fn time_left(&self) -> Result<Duration> {
        Some(self.deadline.saturating_duration_since(Instant::now()))
            .filter(|left| !left.is_zero())
            .ok_or_else(|| Loss("timed out".into()).into())
    }

    /// A firewall may keep the service from this host for good, and Facter then has no fact either.
    /// Once the service has answered, that is ruled out.
    fn connect(&self) -> Result<TcpStream> {
        let patience = if self.has_answered.get() { Duration::MAX } else { CONNECT_TIMEOUT };
        match TcpStream::connect_timeout(&self.address, self.time_left()?.min(patience)) {
            Ok(stream) => {
                self.has_answered.set(true);
                Ok(stream)
            }
            Err(error) if self.has_answered.get() => bail!(Loss(error.to_string())),
            Err(error) => bail!("{error}"),
        }
    }

    fn exchange(&self, method: &str, path: &str) -> Result<(u16, Vec<u8>)> {
        let mut stream = self.connect()?;
        let headers: String = self.headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        let length = if method == "PUT" { "Content-Length: 0\r\n" } else { "" };
        stream
            .write_all(format!("{method} {path} HTTP/1.1\r\n{headers}{length}Connection: close\r\n\r\n").as_bytes())?;
        let mut received = Vec::new();
        let mut buffer = [0; 16 << 10];
        loop {
            stream.set_read_timeout(Some(self.time_left()?))?;
            let count = match stream.read(&mut buffer) {
                Err(error)
                    if matches!(error.kind(), std::io::ErrorKind::WouldBlock | std::io::ErrorKind::Interrupted) =>
                {
                    continue;
                }
                other => other?,
            };
            received.extend_from_slice(&buffer[..count]);
            ensure!(received.len() <= MAX_REPLY, Loss("the reply is too large".into()));
            if let Some(reply) = parse(&received, count == 0)? {
                return Ok(reply);
            }
            ensure!(count > 0, Loss("the reply was cut short".into()));
        }
    }
}

/// The status and body, once all of the reply is there.
pub(crate) fn parse(received: &[u8], closed: bool) -> Result<Option<(u16, Vec<u8>)>> {
    let mut headers = [httparse::EMPTY_HEADER; 64];
    let mut response = httparse::Response::new(&mut headers);
    let Status::Complete(head_len) = response.parse(received)? else { return Ok(None) };
    let header = |name: &str| response.headers.iter().find(|header| header.name.eq_ignore_ascii_case(name));
    let rest = &received[head_len..];
    let body = match (header("Transfer-Encoding"), header("Content-Length")) {
        (Some(_), _) => join_chunks(rest)?,
        (None, Some(length)) => rest.get(..str::from_utf8(length.value)?.trim().parse()?).map(<[u8]>::to_vec),
        (None, None) => closed.then(|| rest.to_vec()),
    };
    Ok(response.code.zip(body))
}

fn join_chunks(mut rest: &[u8]) -> Result<Option<Vec<u8>>> {
    let mut body = Vec::new();
    while let Status::Complete((start, size)) = httparse::parse_chunk_size(rest).ok().context("invalid chunk")? {
        if size == 0 {
            return Ok(Some(body));
        }
        let Some((chunk, after)) = rest[start..].split_at_checked(size.try_into()?) else { break };
        body.extend_from_slice(chunk);
        rest = after.get(2..).unwrap_or_default();
    }
    Ok(None)
}
