//! The requests of a run: node, catalog, facts and report.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use ragent_base::limits;
use reqwest::{Method, Url};
use serde::Deserialize;

use super::{Client, Service, TrustLevel};
use crate::http::url::{encode, encode_pairs, url};
use crate::http::{Body, Failure, JSON, Request, RetryPolicy};

/// What the server is told when asked for a node or its catalog.
pub struct CatalogRequest<'a> {
    pub node: &'a str,
    pub environment: &'a str,
    /// Why this environment is asked for, for messages.
    pub reason: &'a str,
    pub transaction_uuid: &'a str,
    pub job_id: Option<&'a str>,
}

#[derive(Deserialize)]
struct Node {
    environment: String,
}

/// A report can be large, and its sender still needs it if it is not delivered.
struct Shared(Arc<Vec<u8>>);

impl AsRef<[u8]> for Shared {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Client {
    fn endpoint(&self, service: Service, name: &str, node: &str, query: &[(&str, &str)]) -> Result<Url, Failure> {
        let base = self.base_url(service, TrustLevel::Puppet)?;
        Ok(url(&base, &format!("/puppet/v3/{name}/{node}"), query)?)
    }

    fn common_parameters<'a>(&'a self, about: &CatalogRequest<'a>) -> Vec<(&'static str, &'a str)> {
        let mut pairs = vec![("environment", about.environment), ("transaction_uuid", about.transaction_uuid)];
        if self.config.is_set("environment") {
            pairs.push(("configured_environment", &self.config.environment));
        }
        pairs
    }

    /// The environment that the server's classifier gives the node. The catalog request corrects a wrong guess,
    /// so a failure here is not retried.
    pub fn node_environment(&self, about: &CatalogRequest) -> Result<String, Failure> {
        let url = self.endpoint(Service::Puppet, "node", about.node, &self.common_parameters(about))?;
        let request = Request::new(Method::GET, url, JSON);
        self.exchange(TrustLevel::Puppet, "retrieve the node", RetryPolicy::OnlyRetryAfter, &request, |reply| {
            Ok(reply.json::<Node>()?.environment)
        })
    }

    /// Has a catalog compiled. A body that `decode` refuses counts as a transient error of the server.
    pub fn catalog<T>(
        &self,
        about: &CatalogRequest,
        facts: &str,
        mut decode: impl FnMut(Vec<u8>) -> Result<T>,
    ) -> Result<T, Failure> {
        let config = &self.config;
        // The server decodes the facts once more than the rest of the form.
        let facts = encode(facts);
        let checksums = config.supported_checksum_types.join(".");
        let mut form = self.common_parameters(about);
        form.extend([
            ("facts_format", JSON),
            ("facts", &facts),
            ("check_environment", "true"),
            ("job_uuid", about.job_id.unwrap_or_default()),
            ("static_catalog", if config.static_catalogs { "true" } else { "false" }),
            ("checksum_type", &checksums),
        ]);
        // Puppet 7 falls back to PSON for a catalog with text that is not UTF-8.
        let rich = if config.rich_data { "application/vnd.puppet.rich+json, " } else { "" };
        let url = self.endpoint(Service::Puppet, "catalog", about.node, &[("environment", about.environment)])?;
        let request = Request::new(Method::POST, url, &format!("{rich}{JSON}, text/pson"))
            .body("application/x-www-form-urlencoded", encode_pairs(&form));
        let action = format!("retrieve the catalog for environment '{}' ({})", about.environment, about.reason);
        self.exchange(TrustLevel::Puppet, &action, RetryPolicy::Compile, &request, |reply| {
            decode(reply.bytes_within(&limits::CATALOG)?).map_err(|error| {
                Failure::InvalidBody(format!("The server's reply is not this node's catalog: {error:#}"))
            })
        })
    }

    pub fn put_facts(&self, node: &str, environment: &str, facts: String) -> Result<(), Failure> {
        let url = self.endpoint(Service::Puppet, "facts", node, &[("environment", environment)])?;
        let request = Request::new(Method::PUT, url, JSON).body(JSON, facts);
        self.exchange(TrustLevel::Puppet, "submit the facts", RetryPolicy::Transient, &request, |reply| {
            reply.bytes().map(drop)
        })
    }

    pub fn put_report(&self, node: &str, environment: &str, report: Arc<Vec<u8>>) -> Result<(), Failure> {
        let url = self.endpoint(Service::Report, "report", node, &[("environment", environment)])?;
        let body = Body::Bytes(Bytes::from_owner(Shared(report)));
        let request = Request { ignores_stop: true, ..Request::new(Method::PUT, url, JSON).body(JSON, body) };
        let level = if self.config.report_include_system_store { TrustLevel::Web } else { TrustLevel::Puppet };
        // Once the status says that the report was taken, a cut body is no reason to send it twice.
        self.exchange(level, "send the report", RetryPolicy::Transient, &request, |reply| {
            let _ = reply.bytes();
            Ok(())
        })
    }
}
