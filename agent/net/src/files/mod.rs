//! File sources and buckets, for providers and pluginsync.

mod prefetch;
mod queue;
mod web;

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{BucketServer, Download, Metadata, Query, Recursion, Remote, Sink};
use reqwest::{Method, Url};

use self::prefetch::Prefetcher;
use crate::client::{Client, Service, TrustLevel};
use crate::http::url::{origin, url};
use crate::http::{Body, Failure, JSON, Reply, Request, RetryPolicy, none_if_404};

const BINARY: &str = "application/octet-stream";

/// The files of one environment.
pub struct Files {
    pub client: Rc<Client>,
    pub environment: String,
    /// The static catalog's version of the code.
    pub code_id: Option<String>,
    /// Told to the operator with each source that fails.
    pub caveat: Option<String>,
    /// With no server: the directories of modules that serve `puppet:///modules` sources.
    pub local_modules: Option<Vec<PathBuf>>,
    pub prefetcher: RefCell<Prefetcher>,
}

impl Files {
    pub fn new(client: Rc<Client>, environment: &str) -> Self {
        Files {
            client,
            environment: environment.to_owned(),
            code_id: None,
            caveat: None,
            local_modules: None,
            prefetcher: RefCell::default(),
        }
    }

    fn prefetches(&self) -> bool {
        self.local_modules.is_none() && self.client.config.http_concurrency > 1
    }

    fn url(&self, server: &BucketServer, path: &str, query: &[(&str, &str)]) -> Result<Url> {
        let mut base = match &server.server {
            Some(host) => origin("https", host, self.client.config.serverport)?,
            None if path.starts_with("file_bucket_file/") => {
                self.client.base_url(Service::Puppet, TrustLevel::Puppet)?
            }
            None => self.client.base_url(Service::Files, TrustLevel::Puppet)?,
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
        let limit = recursion.limit.map(|limit| limit.to_string());
        let max_files = recursion.max_files.to_string();
        let mut pairs = parameters(query);
        pairs.extend([("recurse", "true"), ("max_files", &max_files)]);
        if let Some(limit) = &limit {
            pairs.push(("recurselimit", limit));
        }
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
            Download::Web(source) => web::request(Method::GET, source)?,
            Download::Bucket(server, checksum) => {
                Request::new(Method::GET, self.url(server, &bucket_path(checksum), &[])?, BINARY)
            }
        })
    }

    fn describe<T>(&self, request: &Request, read: fn(&mut Reply) -> Result<T, Failure>) -> Result<Option<T>> {
        let action = "retrieve file metadata";
        let result = self.client.exchange(TrustLevel::Puppet, action, RetryPolicy::Idempotent, request, read);
        Ok(none_if_404(result)?)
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
    let server = if host.is_empty() { None } else { Some(host.to_owned()) };
    Ok((BucketServer { server, port }, path.trim_matches('/')))
}

fn parameters(query: &Query) -> Vec<(&'static str, &str)> {
    let links = if query.follow_links { "follow" } else { "manage" };
    vec![
        ("links", links),
        ("checksum_type", query.checksum.without_etag().name()),
        ("source_permissions", query.source_permissions),
    ]
}

fn bucket_path(checksum: &Checksum) -> String {
    format!("file_bucket_file/{}/{}", checksum.algorithm.name(), checksum.value)
}

/// Even an empty directory lists itself. Taking less for the truth would purge all that was copied from it.
fn listing(reply: &mut Reply) -> Result<Vec<Metadata>, Failure> {
    let entries: Vec<Metadata> = reply.json()?;
    if entries.is_empty() { Err(Failure::InvalidBody("the server's listing is empty".into())) } else { Ok(entries) }
}

fn start_over(sink: &mut dyn Sink) -> Result<()> {
    sink.start_over().context("Could not discard the partial download")
}

/// A proxy's error page can come with the status 200.
fn check(sink: &dyn Sink) -> Result<(), Failure> {
    sink.check().map_err(|error| Failure::InvalidBody(format!("{error:#}")))
}

impl Remote for Files {
    fn metadata(&self, source: &str, query: &Query) -> Result<Option<Metadata>> {
        if let Some(prefetched) = self.prefetcher.borrow_mut().metadata(self, source, query) {
            return Ok(Some(prefetched));
        }
        self.describe(&self.metadata_request(source, query)?, |reply| reply.json())
    }

    fn search(&self, source: &str, query: &Query, recursion: &Recursion) -> Result<Option<Vec<Metadata>>> {
        self.describe(&self.search_request(source, query, recursion)?, listing)
    }

    fn web_metadata(&self, source: &str, wanted: Algorithm) -> Result<Option<Metadata>> {
        web::metadata(&self.client, source, wanted)
    }

    fn download(&self, what: &Download, sink: &mut dyn Sink) -> Result<()> {
        if let Some(content) = self.prefetcher.borrow_mut().content(self, what) {
            sink.write_all(&content).context("Could not store the download")?;
            if sink.check().is_ok() {
                return Ok(());
            }
            start_over(sink)?;
        }
        let request = self.download_request(what)?;
        if !request.to_puppet {
            return web::download(&self.client, &request, sink);
        }
        let mut has_begun = false;
        Ok(self.client.exchange(TrustLevel::Puppet, "retrieve a file", RetryPolicy::Idempotent, &request, |reply| {
            if has_begun {
                start_over(sink)?;
            }
            has_begun = true;
            reply.copy_to(sink)?;
            check(sink)
        })?)
    }

    fn back_up(&self, bucket: &BucketServer, checksum: &Checksum, path: &str, content: File) -> Result<()> {
        ensure!(path.starts_with('/'), "Only a file with an absolute path can be backed up, not {path}");
        let url = self.url(bucket, &format!("{}/{path}", bucket_path(checksum)), &[])?;
        let send = |request: Request| {
            self.client.exchange(TrustLevel::Puppet, "back up a file", RetryPolicy::Idempotent, &request, |reply| {
                reply.bytes()
            })
        };
        if none_if_404(send(Request::new(Method::HEAD, url.clone(), BINARY)))?.is_none() {
            let body = Body::of_file(content).with_context(|| format!("Could not read {path}"))?;
            send(Request::new(Method::PUT, url, BINARY).body(BINARY, body))?;
        }
        Ok(())
    }

    fn expect_metadata(&self, source: &str, query: &Query, destination: &Path) {
        if self.prefetches() {
            self.prefetcher.borrow_mut().expect_metadata(source, query, destination);
        }
    }

    fn expect_download(&self, what: &Download, checksum: &Checksum, destination: &Path) {
        if self.prefetches() {
            self.prefetcher.borrow_mut().expect_download(what, checksum, destination);
        }
    }

    fn forget(&self) {
        self.prefetcher.borrow_mut().forget();
    }

    fn local_path(&self, source: &str) -> Option<PathBuf> {
        let directories = self.local_modules.as_ref()?;
        let (server, path) = split_source(source).ok()?;
        if server.server.is_some() || path.split('/').any(|part| part == "..") {
            return None;
        }
        let path = path.strip_prefix("modules/")?;
        let (module, rest) = path.split_once('/').unwrap_or((path, ""));
        let directory = directories.iter().find(|directory| directory.join(module).is_dir()).or(directories.first())?;
        Some(directory.join(module).join("files").join(rest.trim_start_matches('/')))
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
