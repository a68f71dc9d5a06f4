//! What a request sends. It can be sent again, for a retry or a redirect.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use bytes::Bytes;
use http_body::Frame;

const CHUNK: u64 = 64 << 10;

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
        let mut chunk = vec![0; CHUNK.min(self.length - self.sent) as usize];
        if chunk.is_empty() {
            return Poll::Ready(None);
        }
        let read = self.file.read_exact_at(&mut chunk, self.sent);
        self.sent += chunk.len() as u64;
        Poll::Ready(Some(read.map(|()| Frame::data(chunk.into()))))
    }
}
