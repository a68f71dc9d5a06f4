//! File sources and buckets, for providers and pluginsync.

mod ahead;
mod web;

use std::cell::RefCell;
use std::fs::File;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use ragent_base::checksum::{Algorithm, Checksum};
use ragent_base::remote::{BucketServer, Download, Metadata, Query, Recursion, Remote, Sink};
use reqwest::{Method, Url};

use self::ahead::Ahead;
use crate::client::{Access, Client, Service, found, origin, url};
use crate::http::{Body, Failure, Patience, Reply, Request};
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
    /// With no server: the directories of modules that serve `puppet:///modules` sources.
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
        let limit = recursion.limit.map(|limit| limit.to_string());
        let max_files = recursion.max_files.to_string();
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
            Download::Web(source) => web::request(Method::GET, source)?,
            Download::Bucket(server, checksum) => {
                Request::new(Method::GET, self.url(server, &bucket_path(checksum), &[])?, BINARY)
            }
        })
    }

    fn describe<T>(&self, request: &Request, read: fn(&mut Reply) -> Result<T, Failure>) -> Result<Option<T>> {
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
    if entries.is_empty() { Err(Failure::Garbled("the server's listing is empty".into())) } else { Ok(entries) }
}

fn start_over(sink: &mut dyn Sink) -> Result<()> {
    sink.start_over().context("Could not discard the partial download")
}

/// A proxy's error page can come with the status 200.
fn check(sink: &dyn Sink) -> Result<(), Failure> {
    sink.check().map_err(|error| Failure::Garbled(format!("{error:#}")))
}

impl Remote for Files {
    fn metadata(&self, source: &str, query: &Query) -> Result<Option<Metadata>> {
        let known = self.ahead.borrow_mut().metadata(self, source, query);
        match known {
            Some(known) => Ok(Some(known)),
            None => self.describe(&self.metadata_request(source, query)?, |reply| reply.json()),
        }
    }

    fn search(&self, source: &str, query: &Query, recursion: &Recursion) -> Result<Option<Vec<Metadata>>> {
        self.describe(&self.search_request(source, query, recursion)?, listing)
    }

    fn web_metadata(&self, source: &str, wanted: Algorithm) -> Result<Option<Metadata>> {
        web::metadata(&self.client, source, wanted)
    }

    fn download(&self, what: &Download, sink: &mut dyn Sink) -> Result<()> {
        if let Some(content) = self.ahead.borrow_mut().content(self, what) {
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
        Ok(self.client.exchange(Access::Puppet, "retrieve a file", Patience::Reading, &request, |reply| {
            if std::mem::replace(&mut has_begun, true) {
                start_over(sink)?;
            }
            reply.copy_to(sink)?;
            check(sink)
        })?)
    }

    fn back_up(&self, bucket: &BucketServer, checksum: &Checksum, path: &str, content: File) -> Result<()> {
        ensure!(path.starts_with('/'), "Only a file with an absolute path can be backed up, not {path}");
        let url = self.url(bucket, &format!("{}/{path}", bucket_path(checksum)), &[])?;
        let send = |request: Request| {
            self.client.exchange(Access::Puppet, "back up a file", Patience::Reading, &request, |reply| reply.bytes())
        };
        if found(send(Request::new(Method::HEAD, url.clone(), BINARY)))?.is_none() {
            let body = Body::of_file(content).with_context(|| format!("Could not read {path}"))?;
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
        let directories = self.local_modules.as_ref()?;
        let (_, path) = split_source(source).ok().filter(|(server, _)| server.server.is_none())?;
        let path = path.strip_prefix("modules/").filter(|path| path.split('/').all(|part| part != ".."))?;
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
