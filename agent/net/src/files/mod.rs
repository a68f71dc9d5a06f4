//! File sources and buckets, for providers and pluginsync.

mod ahead;

use std::cell::RefCell;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ragent_api::checksum::{Algorithm, Checksum};
use ragent_api::remote::{BucketServer, Download, Metadata, Query, Recursion, Remote, Sink};
use reqwest::{Method, Url};

use self::ahead::Ahead;
use crate::client::{Access, Client, Service, found, origin, url};
use crate::http::{Failure, Patience, Reply, Request, parse_date};
use crate::server::JSON;

const BINARY: &str = "application/octet-stream";

/// The files of one environment.
pub struct Files {
    pub client: Rc<Client>,
    pub environment: String,
    /// The static catalog's version of the code.
    pub code_id: Option<String>,
    /// Told to the operator with each source that fails.
    pub caveat: Option<String>,
    /// With no server: the folders of modules that serve `puppet:///modules` sources.
    pub local_modules: Option<Vec<PathBuf>>,
    pub ahead: RefCell<Ahead>,
}

impl Files {
    pub fn new(client: Rc<Client>, environment: &str) -> Self {
        Files {
            client,
            environment: environment.to_owned(),
            code_id: None,
            caveat: None,
            local_modules: None,
            ahead: RefCell::default(),
        }
    }

    fn fetches_ahead(&self) -> bool {
        self.local_modules.is_none() && self.client.config.http_concurrency > 1
    }

    fn url(&self, server: &BucketServer, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let mut base = match &server.server {
            Some(host) => origin("https", host, self.client.config.serverport)?,
            None if path.starts_with("file_bucket_file/") => self.client.base(Service::Puppet, Access::Puppet)?,
            None => self.client.base(Service::Files, Access::Puppet)?,
        };
        if server.port.is_some() {
            base.set_port(server.port).ok().context("The server's address takes no port")?;
        }
        url(&base, &format!("/puppet/v3/{path}"), &[query, &[("environment", &self.environment)]].concat())
    }

    fn source_request(&self, endpoint: &str, source: &str, accept: &str, query: &[(&str, &str)]) -> Result<Request> {
        let (server, path) = split_source(source)?;
        if self.local_modules.is_some() && server.server.is_none() {
            bail!("{source} names no server, and without one only puppet:///modules/ sources can be found");
        }
        Ok(Request::new(Method::GET, self.url(&server, &format!("{endpoint}/{path}"), query)?, accept))
    }

    fn metadata_request(&self, source: &str, query: &Query) -> Result<Request> {
        self.source_request("file_metadata", source, JSON, &parameters(query))
    }

    fn search_request(&self, source: &str, query: &Query, recursion: &Recursion) -> Result<Request> {
        let (limit, max_files) = (recursion.limit.map(|limit| limit.to_string()), recursion.max_files.to_string());
        let mut pairs = parameters(query);
        pairs.extend([("recurse", "true"), ("max_files", &max_files)]);
        pairs.extend(limit.as_deref().map(|limit| ("recurselimit", limit)));
        pairs.extend(recursion.ignore.iter().map(|pattern| ("ignore", pattern.as_str())));
        self.source_request("file_metadatas", source, JSON, &pairs)
    }

    fn download_request(&self, what: &Download) -> Result<Request> {
        Ok(match what {
            Download::Source(source) => self.source_request("file_content", source, BINARY, &[])?,
            Download::Static(uri) => {
                let code_id = self.code_id.as_deref().context("The catalog has a content_uri but no code_id")?;
                let uri = percent_encoding::percent_decode_str(uri).decode_utf8_lossy();
                self.source_request("static_file_content", &uri, BINARY, &[("code_id", code_id)])?
            }
            Download::Web(source) => web_request(Method::GET, source)?,
            Download::Bucket(server, checksum) => {
                Request::new(Method::GET, self.url(server, &bucket_path(checksum), &[])?, BINARY)
            }
        })
    }

    fn describe<T: serde::de::DeserializeOwned>(&self, request: &Request) -> Result<Option<T>> {
        let read = |reply: &mut Reply| reply.json();
        Ok(found(self.client.exchange(Access::Puppet, "retrieve file metadata", Patience::Reading, request, read))?)
    }
}

/// Splits `puppet://host:port/mount/path` into the server and `mount/path`.
pub(crate) fn split_source(source: &str) -> Result<(BucketServer, &str)> {
    let malformed = || format!("'{source}' is not of the form puppet://[server[:port]]/mount/path");
    let rest = source.strip_prefix("puppet:").with_context(malformed)?;
    let (authority, path) = match rest.strip_prefix("//") {
        Some(rest) => rest.split_once('/').with_context(malformed)?,
        None => ("", rest),
    };
    let (host, port) = match authority.rsplit_once(':') {
        Some((host, port)) if !authority.ends_with(']') => (host, Some(port.parse().ok().with_context(malformed)?)),
        _ => (authority, None),
    };
    Ok((BucketServer { server: Some(host.to_owned()).filter(|host| !host.is_empty()), port }, path.trim_matches('/')))
}

fn parameters(query: &Query) -> Vec<(&'static str, &str)> {
    let links = if query.follow_links { "follow" } else { "manage" };
    vec![("links", links), ("checksum_type", query.checksum.name()), ("source_permissions", query.source_permissions)]
}

fn web_request(method: Method, source: &str) -> Result<Request> {
    let url = Url::parse(source).context("The source is not a valid URL")?;
    Ok(Request { to_puppet: false, ..Request::new(method, url, "*/*") })
}

fn bucket_path(checksum: &Checksum) -> String {
    format!("file_bucket_file/{}/{}", checksum.algorithm.name(), checksum.value)
}

fn checksum_in_headers(reply: &Reply, algorithm: Algorithm) -> Option<Checksum> {
    let in_hex = |name| reply.header(name).filter(|value| hex::decode(value).is_ok()).map(str::to_ascii_lowercase);
    let value = match algorithm {
        Algorithm::Sha256 => in_hex("x-checksum-sha256")?,
        Algorithm::Sha1 => in_hex("x-checksum-sha1")?,
        Algorithm::Md5 => in_hex("x-checksum-md5")
            .or_else(|| BASE64_STANDARD.decode(reply.header("content-md5")?).ok().map(hex::encode))?,
        Algorithm::Mtime => parse_date(reply.header("last-modified")?)?.strftime("%Y-%m-%d %H:%M:%S +0000").to_string(),
        _ => return None,
    };
    Some(Checksum { algorithm, value })
}

impl Remote for Files {
    fn metadata(&self, source: &str, query: &Query) -> Result<Option<Metadata>> {
        let known = self.ahead.borrow_mut().metadata(self, source, query);
        known.map_or_else(|| self.describe(&self.metadata_request(source, query)?), |known| Ok(Some(known)))
    }

    fn search(&self, source: &str, query: &Query, recursion: &Recursion) -> Result<Option<Vec<Metadata>>> {
        self.describe(&self.search_request(source, query, recursion)?)
    }

    fn web_metadata(&self, source: &str, wanted: Algorithm) -> Result<Option<Metadata>> {
        let ask = |request: Request| {
            self.client.exchange(Access::Web, "ask a web server about a file", Patience::Reading, &request, |reply| {
                let best_first = [wanted, Algorithm::Sha256, Algorithm::Sha1, Algorithm::Md5, Algorithm::Mtime];
                let checksum = best_first.into_iter().find_map(|algorithm| checksum_in_headers(reply, algorithm));
                Ok(Metadata::file(checksum.unwrap_or(Checksum { algorithm: Algorithm::None, value: String::new() })))
            })
        };
        Ok(found(match ask(web_request(Method::HEAD, source)?) {
            // Pre-signed URLs are valid for GET alone.
            Err(Failure::Status { code: 403 | 405 | 501, .. }) => {
                ask(web_request(Method::GET, source)?.header("range", "bytes=0-0"))
            }
            other => other,
        })?)
    }

    fn download(&self, what: &Download, sink: &mut dyn Sink) -> Result<()> {
        if let Some(content) = self.ahead.borrow_mut().content(self, what) {
            return sink.write_all(&content).context("Could not store the download");
        }
        let request = self.download_request(what)?;
        let (access, topic) = match request.to_puppet {
            true => (Access::Puppet, "retrieve a file"),
            false => (Access::Web, "download a file"),
        };
        let mut has_begun = false;
        Ok(self.client.exchange(access, topic, Patience::Reading, &request, |reply| {
            if std::mem::replace(&mut has_begun, true) {
                sink.start_over().context("Could not discard the partial download")?;
            }
            reply.copy_to(sink)
        })?)
    }

    fn back_up(&self, bucket: &BucketServer, checksum: &Checksum, path: &str, content: &mut dyn Read) -> Result<()> {
        ensure!(path.starts_with('/'), "Only a file with an absolute path can be backed up, not {path}");
        let url = self.url(bucket, &format!("{}/{path}", bucket_path(checksum)), &[])?;
        let send = |request: Request| {
            self.client.exchange(Access::Puppet, "back up a file", Patience::Reading, &request, |reply| reply.bytes())
        };
        if found(send(Request::new(Method::HEAD, url.clone(), BINARY)))?.is_none() {
            let mut body = Vec::new();
            content.read_to_end(&mut body).with_context(|| format!("Could not read {path}"))?;
            send(Request::new(Method::PUT, url, BINARY).body(BINARY, body))?;
        }
        Ok(())
    }

    fn expect_metadata(&self, source: &str, query: &Query, destination: &Path) {
        if self.fetches_ahead() {
            self.ahead.borrow_mut().expect_metadata(source, query, destination);
        }
    }

    fn expect_download(&self, what: &Download, checksum: &Checksum, destination: &Path) {
        if self.fetches_ahead() {
            self.ahead.borrow_mut().expect_download(what, checksum, destination);
        }
    }

    fn forget(&self) {
        self.ahead.borrow_mut().forget();
    }

    fn local_path(&self, source: &str) -> Option<PathBuf> {
        let folders = self.local_modules.as_ref()?;
        let (_, path) = split_source(source).ok().filter(|(server, _)| server.server.is_none())?;
        let path = path.strip_prefix("modules/").filter(|path| path.split('/').all(|part| part != ".."))?;
        let (module, rest) = path.split_once('/').unwrap_or((path, ""));
        let folder = folders.iter().find(|folder| folder.join(module).is_dir()).or(folders.first())?;
        Some(folder.join(module).join("files").join(rest.trim_start_matches('/')))
    }

    fn caveat(&self) -> Option<String> {
        self.caveat.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_source_is_plain_text() {
        let (server, path) = split_source("puppet://[::1]:8141/modules/m/a b#c?%41/").unwrap();
        assert_eq!((server.server.as_deref(), server.port), (Some("[::1]"), Some(8141)));
        let base = origin("https", "::1", 8141).unwrap();
        assert_eq!(
            url(&base, path, &[("a", "*+")]).unwrap().as_str(),
            "https://[::1]:8141/modules/m/a%20b%23c%3F%2541?a=%2A%2B"
        );
        assert!(url(&base, "/puppet/v3/file_content/../catalog", &[]).is_err());
    }
}
