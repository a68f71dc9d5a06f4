//! One run's connections to its servers, and the trust and identity with which each is reached.
//!
//! The client holds the configuration, and hands the transport and the retries only their own settings.

mod requests;
mod routing;

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use ragent_config::Config;
use reqwest::Url;

pub use self::requests::CatalogRequest;
pub(crate) use self::routing::Service;
use crate::http::{Failure, Prefetched, Reply, Request, Retries, RetryPolicy, Transport};
use crate::ssldir::SslDir;
use crate::tls::{self, Crls, Trust};

/// A new connection costs more than a few requests do.
const REQUESTS_PER_CONNECTION: usize = 8;

/// Whom a connection trusts. All but the first present this host's certificate, if it has one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum TrustLevel {
    /// Anyone: for the first download of the CA bundle.
    Unverified,
    /// The Puppet CA, though its CRL is missing or has expired: for downloading the CRL.
    WithoutCurrentCrl,
    Puppet,
    /// The Puppet CA, the system's authorities and `ssl_trust_store`.
    Web,
}

/// One run's link to its servers.
pub struct Client {
    pub(crate) config: Arc<Config>,
    pub(crate) retries: Retries,
    /// A pool has one request at a time, and so one connection to a server. Concurrent requests use pools of
    /// different numbers.
    pools: RefCell<HashMap<(TrustLevel, usize), reqwest::Client>>,
    /// Pools share these, so that the key is checked once and a later connection can resume an earlier one's session.
    tls_configs: RefCell<HashMap<TrustLevel, rustls::ClientConfig>>,
    transport: Transport,
    /// The outcome of going through `server_list`.
    listed_server: OnceCell<Result<Url, String>>,
    /// The outcome of going through each service's SRV records.
    srv_servers: RefCell<HashMap<Service, Option<Url>>>,
}

impl Client {
    pub fn new(config: Arc<Config>) -> Self {
        Client {
            retries: Retries::new(config.server_retries, config.server_retry_delay, config.runinterval),
            pools: RefCell::default(),
            tls_configs: RefCell::default(),
            transport: Transport::new(&config),
            listed_server: OnceCell::new(),
            srv_servers: RefCell::default(),
            config,
        }
    }

    /// Errors that [`Client::lasting_errors`] gave in the last run get fewer attempts.
    pub fn with_lasting_errors(mut self, lasting_errors: BTreeSet<String>) -> Self {
        self.retries.exhausted_last_run = lasting_errors;
        self
    }

    /// Fingerprints of the errors that outlasted their retries.
    pub fn lasting_errors(&self) -> BTreeSet<String> {
        self.retries.exhausted.borrow().clone()
    }

    /// How many requests have been made again so far.
    pub fn retry_count(&self) -> u32 {
        self.retries.count.get()
    }

    /// Sends the request and reads its reply, both again if `policy` allows.
    pub(crate) fn exchange<T>(
        &self,
        level: TrustLevel,
        action: &str,
        policy: RetryPolicy,
        request: &Request,
        mut read: impl FnMut(&mut Reply) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.retries.run(action, policy, || read(&mut self.send(level, request)?))
    }

    pub(crate) fn send(&self, level: TrustLevel, request: &Request) -> Result<Reply<'_>, Failure> {
        let was_open = self.pools.borrow().contains_key(&(level, 0));
        match self.transport.send(&self.pool(level, 0)?, request) {
            // The run may have added to a trust store since that was read.
            Err(Failure::Permanent(_)) if level == TrustLevel::Web && was_open => {
                self.pools.borrow_mut().remove(&(level, 0));
                self.tls_configs.borrow_mut().remove(&level);
                self.send(level, request)
            }
            result => result,
        }
    }

    /// Asks the Puppet server for several things at once, with no second try.
    pub(crate) fn prefetch(&self, requests: &[Request], max_bytes: usize) -> Prefetched {
        let connections = requests.len().div_ceil(REQUESTS_PER_CONNECTION).min(self.config.http_concurrency as usize);
        let pools: Vec<_> = (0..connections).map_while(|number| self.pool(TrustLevel::Puppet, number).ok()).collect();
        self.transport.send_concurrently(&pools, requests, max_bytes)
    }

    /// Drops the open connections, so that the next ones use what `ssldir` now holds.
    pub(crate) fn reload_keys(&self) {
        self.pools.borrow_mut().clear();
        self.tls_configs.borrow_mut().clear();
    }

    fn pool(&self, level: TrustLevel, number: usize) -> Result<reqwest::Client> {
        if let Some(pool) = self.pools.borrow().get(&(level, number)) {
            return Ok(pool.clone());
        }
        let pool = self.transport.new_pool(self.tls_config(level)?, level != TrustLevel::Web)?;
        self.pools.borrow_mut().insert((level, number), pool.clone());
        Ok(pool)
    }

    fn tls_config(&self, level: TrustLevel) -> Result<rustls::ClientConfig> {
        if let Some(config) = self.tls_configs.borrow().get(&level) {
            return Ok(config.clone());
        }
        let config = self.read_tls_config(level)?;
        self.tls_configs.borrow_mut().insert(level, config.clone());
        Ok(config)
    }

    fn read_tls_config(&self, level: TrustLevel) -> Result<rustls::ClientConfig> {
        let ssldir = SslDir(&self.config);
        let (trust, identity) = match level {
            TrustLevel::Unverified => (None, None),
            TrustLevel::WithoutCurrentCrl => {
                let crls = ssldir.crls()?.map(Crls::ignoring_expiry);
                (Some(Trust::new(ssldir.required_authorities()?, crls)), ssldir.identity()?)
            }
            TrustLevel::Puppet => (Some(ssldir.trust()?), ssldir.identity()?),
            // `apply` may run on a host that never enrolled, or as a user who can't read the key.
            TrustLevel::Web => (Some(ssldir.web_trust()), ssldir.identity().unwrap_or_default()),
        };
        tls::client_config(trust, identity.as_ref(), self.config.ciphers.as_deref())
    }
}
