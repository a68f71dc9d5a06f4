//! Several requests at once, for what the run will probably ask for. Nothing is retried and nothing is told: whatever
//! fails here is asked for again in its turn, with all the usual care.

use ragent_base::{log, stop};
use ragent_config::Settings;
use reqwest::{RequestBuilder, StatusCode};
use tokio::runtime::Runtime;
use tokio::task::JoinSet;

use super::{Request, STOP_CHECK, prepare, shown};

#[derive(Default)]
pub(crate) struct Harvest {
    /// In the order of the requests.
    pub bodies: Vec<Option<Vec<u8>>>,
    /// The server is in trouble, and must get no more requests than are needed.
    pub met_trouble: bool,
}

/// Each lane takes one request at a time. A body of more than `largest` bytes is left for its turn.
pub(crate) fn send_all(
    runtime: &Runtime,
    lanes: &[reqwest::Client],
    settings: &Settings,
    requests: &[Request],
    largest: usize,
) -> Harvest {
    let mut idle = Vec::from_iter((0..lanes.len()).rev());
    let mut harvest = Harvest { bodies: vec![None; requests.len()], met_trouble: false };
    runtime.block_on(async {
        let mut running = JoinSet::new();
        let mut waiting = requests.iter().enumerate();
        while !stop::requested() {
            if !harvest.met_trouble
                && let Some(&lane) = idle.last()
                && let Some((index, request)) = waiting.next()
            {
                idle.pop();
                super::take_back_connections().await;
                let builder = prepare(&lanes[lane], settings, request, &request.url);
                running.spawn(async move { (index, lane, fetch(builder, largest).await) });
                continue;
            }
            match tokio::time::timeout(STOP_CHECK, running.join_next()).await {
                Ok(Some(Ok((index, lane, Ok((status, body)))))) => {
                    idle.push(lane);
                    log::debug!("HTTP GET {} returned {status}", shown(&requests[index].url));
                    harvest.met_trouble |= !status.is_success() && !matches!(status.as_u16(), 403 | 404);
                    harvest.bodies[index] = body;
                }
                Ok(Some(_)) => harvest.met_trouble = true,
                Ok(None) => break,
                Err(_still_waiting) => {}
            }
        }
    });
    harvest
}

async fn fetch(builder: RequestBuilder, largest: usize) -> reqwest::Result<(StatusCode, Option<Vec<u8>>)> {
    let mut response = builder.send().await?;
    let mut body = Vec::new();
    let status = response.status();
    while let Some(chunk) = response.chunk().await? {
        if body.len() + chunk.len() > largest {
            return Ok((status, None));
        }
        body.extend_from_slice(&chunk);
    }
    Ok((status, (status == StatusCode::OK).then_some(body)))
}
