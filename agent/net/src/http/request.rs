//! A request and its body. Both can be sent again, for a retry or a redirect.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;
use reqwest::{Method, Url};

const CHUNK_BYTES: u64 = 64 << 10;

pub(crate) struct Request {
    pub method: Method,
    pub url: Url,
    pub headers: Vec<(&'static str, String)>,
    pub body: Option<Body>,
    /// Whether the peer is a Puppet server. It then gets Puppet's headers, and only over TLS.
    pub to_puppet: bool,
    /// A report is sent even though the run was stopped.
    pub ignores_stop: bool,
}

impl Request {
    pub fn new(method: Method, url: Url, accept: &str) -> Self {
        let headers = vec![("accept", accept.to_owned())];
        Request { method, url, headers, body: None, to_puppet: true, ignores_stop: false }
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn body(self, content_type: &str, body: impl Into<Body>) -> Self {
        Request { body: Some(body.into()), ..self.header("content-type", content_type) }
    }
}

pub(crate) enum Body {
    Bytes(Bytes),
    /// With its length. It is read as it is sent.
    File(Arc<File>, u64),
}

impl Body {
    pub fn of_file(file: File) -> io::Result<Self> {
        let length = file.metadata()?.len();
        Ok(Body::File(Arc::new(file), length))
    }

    pub(super) fn length(&self) -> u64 {
        match self {
            Body::Bytes(bytes) => bytes.len() as u64,
            Body::File(_, length) => *length,
        }
    }

    pub(super) fn open(&self) -> reqwest::Body {
        match self {
            Body::Bytes(bytes) => bytes.clone().into(),
            Body::File(file, length) => {
                reqwest::Body::wrap(Upload { file: Arc::clone(file), sent: 0, length: *length })
            }
        }
    }
}

impl From<String> for Body {
    fn from(text: String) -> Self {
        Body::Bytes(text.into())
    }
}

struct Upload {
    file: Arc<File>,
    sent: u64,
    length: u64,
}

impl http_body::Body for Upload {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        let mut chunk = vec![0; CHUNK_BYTES.min(self.length - self.sent) as usize];
        if chunk.is_empty() {
            return Poll::Ready(None);
        }
        let read = self.file.read_exact_at(&mut chunk, self.sent);
        self.sent += chunk.len() as u64;
        Poll::Ready(Some(read.map(|()| Frame::data(chunk.into()))))
    }
}
