//! The requests of a run: node, catalog, facts and report.

use std::sync::Arc;

use anyhow::Result;
use bytes::Bytes;
use ragent_base::limits;
use reqwest::{Method, Url};
use serde::Deserialize;

use crate::client::{Access, Client, Service, encode, encode_pairs, url};
use crate::http::{Body, Failure, Patience, Request};

pub(crate) const JSON: &str = "application/json";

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
        Ok(url(&self.base(service, Access::Puppet)?, &format!("/puppet/v3/{name}/{node}"), query)?)
    }

    fn identifying<'a>(&'a self, asking: &CatalogRequest<'a>) -> Vec<(&'static str, &'a str)> {
        let mut pairs = vec![("environment", asking.environment), ("transaction_uuid", asking.transaction_uuid)];
        if self.config.is_set("environment") {
            pairs.push(("configured_environment", &self.config.environment));
        }
        pairs
    }

    /// The environment that the server's classifier gives the node. The catalog request corrects a wrong guess,
    /// so a failure here is not retried.
    pub fn node_environment(&self, asking: &CatalogRequest) -> Result<String, Failure> {
        let request = Request::new(
            Method::GET,
            self.endpoint(Service::Puppet, "node", asking.node, &self.identifying(asking))?,
            JSON,
        );
        self.exchange(Access::Puppet, "retrieve the node", Patience::Obliging, &request, |reply| {
            Ok(reply.json::<Node>()?.environment)
        })
    }

    /// Has a catalog compiled. A body that `decode` refuses counts as a passing error of the server.
    pub fn catalog<T>(
        &self,
        asking: &CatalogRequest,
        facts: &str,
        mut decode: impl FnMut(Vec<u8>) -> Result<T>,
    ) -> Result<T, Failure> {
        let config = &self.config;
        // The server decodes the facts once more than the rest of the form.
        let facts = encode(facts);
        let checksums = config.supported_checksum_types.join(".");
        let mut form = self.identifying(asking);
        form.extend([
            ("facts_format", JSON),
            ("facts", &facts),
            ("check_environment", "true"),
            ("job_uuid", asking.job_id.unwrap_or_default()),
            ("static_catalog", if config.static_catalogs { "true" } else { "false" }),
            ("checksum_type", &checksums),
        ]);
        // Puppet 7 falls back to PSON for a catalog with text that is not UTF-8.
        let rich = if config.rich_data { "application/vnd.puppet.rich+json, " } else { "" };
        let url = self.endpoint(Service::Puppet, "catalog", asking.node, &[("environment", asking.environment)])?;
        let request = Request::new(Method::POST, url, &format!("{rich}{JSON}, text/pson"))
            .body("application/x-www-form-urlencoded", encode_pairs(&form));
        let topic = format!("retrieve the catalog for environment '{}' ({})", asking.environment, asking.reason);
        self.exchange(Access::Puppet, &topic, Patience::Compile, &request, |reply| {
            decode(reply.bytes_within(&limits::CATALOG)?)
                .map_err(|error| Failure::Garbled(format!("The server's reply is not this node's catalog: {error:#}")))
        })
    }

    pub fn put_facts(&self, node: &str, environment: &str, facts: String) -> Result<(), Failure> {
        let url = self.endpoint(Service::Puppet, "facts", node, &[("environment", environment)])?;
        let request = Request::new(Method::PUT, url, JSON).body(JSON, facts);
        self.exchange(Access::Puppet, "submit the facts", Patience::Transport, &request, |reply| {
            reply.bytes().map(drop)
        })
    }

    pub fn put_report(&self, node: &str, environment: &str, report: Arc<Vec<u8>>) -> Result<(), Failure> {
        let url = self.endpoint(Service::Report, "report", node, &[("environment", environment)])?;
        let request = Request {
            outlives_stop: true,
            ..Request::new(Method::PUT, url, JSON).body(JSON, Body::Bytes(Bytes::from_owner(Shared(report))))
        };
        let access = if self.config.report_include_system_store { Access::Web } else { Access::Puppet };
        // Once the status says that the report was taken, a cut body is no reason to send it twice.
        self.exchange(access, "send the report", Patience::Transport, &request, |reply| {
            reply.bytes().map(drop).or(Ok(()))
        })
    }
}
