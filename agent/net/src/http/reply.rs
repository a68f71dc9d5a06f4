//! Reads a response, and stops waiting for it when the run is asked to stop.

use std::io::Write;

use bytes::Bytes;
use ragent_base::limits::{self, Limit};
use ragent_base::stop;
use reqwest::Url;
use tokio::runtime::Runtime;

use super::url::redacted;
use super::{Failure, STOP_POLL_INTERVAL, header};

const MAX_ERROR_BODY_BYTES: usize = 64 << 10;

pub(super) fn wait<T>(
    runtime: &Runtime,
    ignores_stop: bool,
    url: &Url,
    work: impl Future<Output = reqwest::Result<T>>,
) -> Result<T, Failure> {
    runtime.block_on(async {
        let mut work = std::pin::pin!(work);
        while ignores_stop || !stop::requested() {
            if let Ok(result) = tokio::time::timeout(STOP_POLL_INTERVAL, &mut work).await {
                return result.map_err(|error| Failure::transport(url, &error));
            }
        }
        Err(Failure::Stopped)
    })
}

/// A response whose body is still to be read.
pub(crate) struct Reply<'a> {
    pub(super) runtime: &'a Runtime,
    pub(super) response: reqwest::Response,
    pub(super) url: Url,
    pub(super) ignores_stop: bool,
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
        wait(self.runtime, self.ignores_stop, &self.url, self.response.chunk())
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
                return Err(limit.refusal(&format!("The reply from {} holds", redacted(&self.url))).into());
            }
            body.extend_from_slice(&chunk);
        }
        Ok(body)
    }

    /// A body that isn't what was asked for may be a proxy's transient error page, so it is worth another try.
    pub fn json<T: serde::de::DeserializeOwned>(&mut self) -> Result<T, Failure> {
        serde_json::from_slice(&self.bytes()?).map_err(|error| {
            Failure::InvalidBody(format!("The reply from {} is not valid: {error}", redacted(&self.url)))
        })
    }

    /// As much as arrives: the status says enough if the body is cut.
    pub(super) fn error_body(&mut self) -> Vec<u8> {
        let mut body = Vec::new();
        while body.len() < MAX_ERROR_BODY_BYTES
            && let Ok(Some(chunk)) = self.chunk()
        {
            body.extend_from_slice(&chunk);
        }
        body
    }
}
