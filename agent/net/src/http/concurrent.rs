//! Several requests at once, for prefetching. Nothing is retried and no error is reported: whatever fails here is
//! asked for again in its turn.

use ragent_base::{log, stop};
use reqwest::{RequestBuilder, StatusCode};
use tokio::task::JoinSet;

use super::url::redacted;
use super::{Request, STOP_POLL_INTERVAL, Transport, reclaim_connections};

pub(crate) struct Prefetched {
    /// In the order of the requests.
    pub bodies: Vec<Option<Vec<u8>>>,
    /// The server is in trouble, and must get no more requests than are needed.
    pub server_failed: bool,
}

impl Transport {
    /// Each pool takes one request at a time. A body of more than `max_bytes` is left for its turn.
    pub fn send_concurrently(&self, pools: &[reqwest::Client], requests: &[Request], max_bytes: usize) -> Prefetched {
        let mut prefetched = Prefetched { bodies: vec![None; requests.len()], server_failed: false };
        let Ok(runtime) = self.runtime() else { return prefetched };
        let mut idle_pools: Vec<_> = (0..pools.len()).rev().collect();
        let mut next = 0;
        runtime.block_on(async {
            let mut running = JoinSet::new();
            while !stop::requested() {
                if !prefetched.server_failed
                    && next < requests.len()
                    && let Some(pool) = idle_pools.pop()
                {
                    reclaim_connections().await;
                    let builder = self.prepare(&pools[pool], &requests[next], &requests[next].url);
                    running.spawn(async move { (next, pool, fetch(builder, max_bytes).await) });
                    next += 1;
                    continue;
                }
                let Ok(finished) = tokio::time::timeout(STOP_POLL_INTERVAL, running.join_next()).await else {
                    continue;
                };
                match finished {
                    Some(Ok((index, pool, Ok((status, body))))) => {
                        idle_pools.push(pool);
                        log::debug!("HTTP GET {} returned {status}", redacted(&requests[index].url));
                        prefetched.server_failed |= !status.is_success() && !matches!(status.as_u16(), 403 | 404);
                        prefetched.bodies[index] = body;
                    }
                    Some(_) => prefetched.server_failed = true,
                    None => break,
                }
            }
        });
        prefetched
    }
}

async fn fetch(builder: RequestBuilder, max_bytes: usize) -> reqwest::Result<(StatusCode, Option<Vec<u8>>)> {
    let mut response = builder.send().await?;
    let mut body = Vec::new();
    let status = response.status();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > max_bytes {
            return Ok((status, None));
        }
        body.extend_from_slice(&chunk);
    }
    Ok((status, (status == StatusCode::OK).then_some(body)))
}
