//! `http:` and `https:` sources.

use anyhow::{Context, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use flate2::write::MultiGzDecoder;
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{Metadata, Sink};
use reqwest::{Method, Url};

use super::{check, start_over};
use crate::client::{Client, TrustLevel};
use crate::http::{Failure, Reply, Request, RetryPolicy, none_if_404, parse_date};

const GZIP_ENDINGS: [&str; 4] = [".gz", ".tgz", ".svgz", ".gzip"];
const GZIP_TYPES: [&str; 4] = ["application/gzip", "application/x-gzip", "application/x-tar", "application/x-gtar"];

pub(super) fn request(method: Method, source: &str) -> Result<Request> {
    let url = Url::parse(source).context("The source is not a valid URL")?;
    Ok(Request { to_puppet: false, ..Request::new(method, url, "*/*").header("accept-encoding", "identity") })
}

pub(super) fn metadata(client: &Client, source: &str, wanted: Algorithm) -> Result<Option<Metadata>> {
    let ask = |request: Request| {
        client.exchange(TrustLevel::Web, "ask a web server about a file", RetryPolicy::Idempotent, &request, |reply| {
            Ok(Metadata::file(best_checksum(reply, wanted)))
        })
    };
    let mut result = ask(request(Method::HEAD, source)?);
    // Pre-signed URLs are valid for GET alone.
    if matches!(result, Err(Failure::Status { code: 403 | 405 | 501, .. })) {
        result = ask(request(Method::GET, source)?.header("range", "bytes=0-0"));
    }
    Ok(none_if_404(result)?)
}

fn best_checksum(reply: &Reply, wanted: Algorithm) -> Checksum {
    let best_first = [wanted, Algorithm::Sha256, Algorithm::Sha1, Algorithm::Md5, Algorithm::Mtime];
    let checksum = best_first.into_iter().find_map(|algorithm| checksum_in_headers(reply, algorithm));
    checksum.unwrap_or(Checksum { algorithm: Algorithm::None, value: String::new() })
}

fn checksum_in_headers(reply: &Reply, algorithm: Algorithm) -> Option<Checksum> {
    let in_hex = |name| reply.header(name).filter(|value| hex::decode(value).is_ok()).map(str::to_ascii_lowercase);
    let value = match algorithm {
        Algorithm::Etag => {
            // A weak one starts with W/, and so is no digest.
            let value = reply.header("etag")?.trim_matches('"').to_ascii_lowercase();
            return Some(Checksum { algorithm: Algorithm::of_etag(&value)?, value });
        }
        Algorithm::Sha256 => in_hex("x-checksum-sha256")?,
        Algorithm::Sha1 => in_hex("x-checksum-sha1")?,
        Algorithm::Md5 => in_hex("x-checksum-md5")
            .or_else(|| BASE64_STANDARD.decode(reply.header("content-md5")?).ok().map(hex::encode))?,
        Algorithm::Mtime => parse_date(reply.header("last-modified")?)?.strftime("%Y-%m-%d %H:%M:%S +0000").to_string(),
        _ => return None,
    };
    Some(Checksum { algorithm, value })
}

/// Some servers call a published .tar.gz "gzip-encoded", and others compress a text although they were asked not to.
/// The name and the type tell which is likely. If the checksum then disagrees, it was the other.
pub(super) fn download(client: &Client, request: &Request, sink: &mut dyn Sink) -> Result<()> {
    Ok(client.retries.run("download a file", RetryPolicy::Idempotent, || {
        let is_encoded = fetch(client, request, sink, |reply| !is_archive(reply, request))?;
        let verdict = check(sink);
        if verdict.is_ok() || !is_encoded {
            return verdict;
        }
        fetch(client, request, sink, |reply| is_archive(reply, request))?;
        check(sink)
    })?)
}

/// Returns whether the reply was gzip-encoded. Only then is `should_unpack` asked.
fn fetch(
    client: &Client,
    request: &Request,
    sink: &mut dyn Sink,
    should_unpack: impl Fn(&Reply) -> bool,
) -> Result<bool, Failure> {
    let mut reply = client.send(TrustLevel::Web, request)?;
    let is_encoded = reply.header("content-encoding").is_some_and(|name| name.to_lowercase().ends_with("gzip"));
    start_over(sink)?;
    if is_encoded && should_unpack(&reply) {
        unpack(&mut reply, sink)?;
    } else {
        reply.copy_to(sink)?;
    }
    Ok(is_encoded)
}

fn is_archive(reply: &Reply, request: &Request) -> bool {
    let kind = reply.header("content-type").and_then(|value| value.split(';').next()).unwrap_or_default();
    let has_ending = |url: &Url| GZIP_ENDINGS.iter().any(|ending| url.path().ends_with(ending));
    GZIP_TYPES.contains(&kind) || has_ending(&request.url) || has_ending(reply.url())
}

fn unpack(reply: &mut Reply, sink: &mut dyn Sink) -> Result<(), Failure> {
    let mut decoder = MultiGzDecoder::new(sink);
    reply.copy_to(&mut decoder)?;
    decoder.try_finish().map_err(Failure::storing)
}
