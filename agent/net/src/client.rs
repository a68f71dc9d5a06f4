//! Chooses the server for each service, and the trust and identity with which it is reached.

use std::cell::{OnceCell, RefCell};
use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::{Context, Result};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use ragent_base::log;
use ragent_config::Config;
use ragent_release::Behaviour;
use reqwest::{Method, Url};
use tokio::runtime::Runtime;

use crate::http::{self, Failure, Harvest, Patience, Reply, Request, Retries};
use crate::srv;
use crate::ssl::Keys;
use crate::tls::{self, Crls, Trust};

/// A new connection costs more than a few requests do.
const REQUESTS_FOR_A_CONNECTION: usize = 8;

/// Whom a connection trusts. All but the first present this host's certificate, if it has one.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Access {
    /// Anyone: for the first download of the CA bundle.
    Unverified,
    /// The Puppet CA, though its CRL is missing or has expired: for downloading the CRL.
    WithoutCurrentCrl,
    Puppet,
    /// The Puppet CA, the system's authorities and `ssl_trust_store`.
    Web,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Service {
    Puppet,
    Files,
    Ca,
    Report,
}

/// One run's link to its servers.
pub struct Client {
    pub(crate) config: Arc<Config>,
    pub(crate) retries: Retries,
    /// Each has one request at a time, and so one connection to a server. Requests made at once use several.
    pools: RefCell<HashMap<(Access, usize), reqwest::Client>>,
    runtime: OnceCell<Runtime>,
    /// The outcome of going through `server_list`.
    chosen: OnceCell<Result<Url, String>>,
    /// The outcome of going through each service's SRV records.
    announced: RefCell<HashMap<Service, Option<Url>>>,
}

impl Drop for Client {
    fn drop(&mut self) {
        // A name look-up that hangs must not hold up the exit.
        if let Some(runtime) = self.runtime.take() {
            runtime.shutdown_background();
        }
    }
}

impl Client {
    pub fn new(config: Arc<Config>) -> Self {
        Client {
            config,
            retries: Retries::default(),
            pools: RefCell::default(),
            runtime: OnceCell::new(),
            chosen: OnceCell::new(),
            announced: RefCell::default(),
        }
    }

    /// Errors that [`Client::lasting_errors`] gave in the last run get fewer attempts.
    pub fn knowing(mut self, lasting_errors: BTreeSet<String>) -> Self {
        self.retries.lasted_before = lasting_errors;
        self
    }

    /// Fingerprints of the errors that outlasted their retries.
    pub fn lasting_errors(&self) -> BTreeSet<String> {
        self.retries.lasted.borrow().clone()
    }

    /// How many requests have been made again so far.
    pub fn retry_count(&self) -> u32 {
        self.retries.count.get()
    }

    /// The server that gives catalogs, as `host:port`. With SRV records or a list, it is the first healthy one.
    pub fn choose_server(&self) -> Result<String> {
        let url = match self.config.server_list.is_empty() || self.announced(Service::Puppet, Access::Puppet).is_some()
        {
            true => self.base(Service::Puppet, Access::Puppet)?,
            false => self.chosen_from_list().map_err(anyhow::Error::msg)?,
        };
        Ok(authority(&url))
    }

    fn chosen_from_list(&self) -> Result<Url, String> {
        self.chosen.get_or_init(|| self.first_healthy(Access::Puppet).map_err(|failure| failure.to_string())).clone()
    }

    fn first_healthy(&self, access: Access) -> Result<Url, Failure> {
        let one_round = || {
            let mut reasons = Vec::new();
            let mut may_pass = false;
            for (index, address) in self.config.server_list.iter().enumerate() {
                let base = origin("https", &address.host, address.port.unwrap_or(self.config.serverport))?;
                let failure = match self.check_health(&base, access) {
                    Ok(()) => return Ok(base),
                    Err(Failure::Stopped) => return Err(Failure::Stopped),
                    Err(failure) => failure,
                };
                may_pass |= !matches!(failure, Failure::Lasting(_));
                let reason = format!("Puppet server {} is unavailable: {failure}", authority(&base));
                if index + 1 < self.config.server_list.len() {
                    log::warning!("{reason}. Trying with next server from server_list.");
                }
                reasons.push(reason);
            }
            let list = self.config.show("server_list")?;
            let message = format!(
                "Could not select a functional puppet server from server_list: '{list}': {}",
                reasons.join("; ")
            );
            Err(if may_pass { Failure::Transport { message, timed_out: false } } else { Failure::Lasting(message) })
        };
        self.retries.run(&self.config, "find a server", Patience::Transport, one_round)
    }

    fn check_health(&self, base: &Url, access: Access) -> Result<(), Failure> {
        let ask = |name| {
            let request = Request::new(Method::GET, url(base, &format!("/status/v1/simple/{name}"), &[])?, "*/*");
            self.send(access, &request)?.bytes().map(drop)
        };
        ask("server").or_else(|failure| if failure.has_status(404) { ask("master") } else { Err(failure) })
    }

    /// The first healthy server in the service's SRV records. One without records of its own follows `_x-puppet`.
    fn announced(&self, service: Service, access: Access) -> Option<Url> {
        if !self.config.use_srv_records {
            return None;
        } else if let Some(known) = self.announced.borrow().get(&service) {
            return known.clone();
        }
        let found = self.first_announced(service, access);
        // A server that was not verified has not shown that it is the right one.
        if access != Access::Unverified {
            self.announced.borrow_mut().insert(service, found.clone());
        }
        found
    }

    fn first_announced(&self, service: Service, access: Access) -> Option<Url> {
        let Some(domain) = self.config.domain() else {
            log::warning!("SRV records can't be looked up: this host has no domain, and srv_domain is not set");
            return None;
        };
        let suffix = match service {
            Service::Puppet => "",
            Service::Files => "-fileserver",
            Service::Ca => "-ca",
            Service::Report => "-report",
        };
        let name = format!("_x-puppet{suffix}._tcp.{domain}");
        let records = srv::look_up(&name);
        log::debug!("Found {} SRV records for: {name}", records.len());
        if records.is_empty() && service != Service::Puppet {
            return self.announced(Service::Puppet, access);
        }
        for base in records.iter().filter_map(|record| origin("https", &record.host, record.port).ok()) {
            match self.check_health(&base, access) {
                // A server that only signs certificates or takes reports may keep its status to itself.
                Ok(()) | Err(Failure::Status { code: ..500, .. }) => return Some(base),
                Err(Failure::Stopped) => return None,
                Err(failure) => {
                    log::warning!("Puppet server {} is unavailable: {failure}", authority(&base))
                }
            }
        }
        log::warning!("No server was found through the SRV records of {name}; going by the settings");
        None
    }

    pub(crate) fn base(&self, service: Service, access: Access) -> Result<Url, Failure> {
        if let Some(url) = self.announced(service, access) {
            return Ok(url);
        }
        let config = &self.config;
        let (host, port, is_own) = match service {
            Service::Puppet | Service::Files => (&config.server, config.serverport, false),
            Service::Ca => (&config.ca_server, config.ca_port, config.is_set("ca_server")),
            Service::Report => (&config.report_server, config.report_port, config.is_set("report_server")),
        };
        let Some(first) = config.server_list.first().filter(|_| !is_own) else {
            let release = &config.followed.release;
            if !is_own && !config.is_set("server") && release.has(Behaviour::RequiresServerSetting) {
                let advice = "run `ragent config set server NAME`";
                return Err(Failure::Lasting(format!("No server is set, and {release} has no default; {advice}")));
            }
            return Ok(origin("https", host, port)?);
        };
        if matches!(access, Access::Unverified | Access::WithoutCurrentCrl) {
            return self.first_healthy(access);
        }
        // With no healthy server, the first still gets its chance to serve files and take the report.
        Ok(self
            .chosen_from_list()
            .or_else(|_| origin("https", &first.host, first.port.unwrap_or(config.serverport)))?)
    }

    /// Sends the request and reads its reply, both again if that is worthwhile.
    pub(crate) fn exchange<T>(
        &self,
        access: Access,
        topic: &str,
        patience: Patience,
        request: &Request,
        mut read: impl FnMut(&mut Reply) -> Result<T, Failure>,
    ) -> Result<T, Failure> {
        self.retries.run(&self.config, topic, patience, || read(&mut self.send(access, request)?))
    }

    pub(crate) fn send(&self, access: Access, request: &Request) -> Result<Reply<'_>, Failure> {
        let was_open = self.pools.borrow().contains_key(&(access, 0));
        let (runtime, pool) = self.link(access, 0)?;
        match http::send(runtime, &pool, &self.config, request) {
            // The run may have added to a trust store since that was read.
            Err(Failure::Lasting(_)) if access == Access::Web && was_open => {
                self.pools.borrow_mut().remove(&(access, 0));
                self.send(access, request)
            }
            result => result,
        }
    }

    /// Asks the Puppet server for several things at once, with no second try.
    pub(crate) fn send_all(&self, requests: &[Request], largest: usize) -> Harvest {
        let width = requests.len().div_ceil(REQUESTS_FOR_A_CONNECTION).min(self.config.http_concurrency as usize);
        let lanes = Vec::from_iter((0..width).map_while(|lane| Some(self.link(Access::Puppet, lane).ok()?.1)));
        let send = |runtime| http::send_all(runtime, &lanes, &self.config, requests, largest);
        self.runtime.get().map(send).unwrap_or_default()
    }

    fn link(&self, access: Access, lane: usize) -> Result<(&Runtime, reqwest::Client)> {
        let runtime = match self.runtime.get() {
            Some(runtime) => runtime,
            None => {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                let runtime = runtime.context("Could not start the network runtime")?;
                self.runtime.get_or_init(|| runtime)
            }
        };
        let known = self.pools.borrow().get(&(access, lane)).cloned();
        let pool = known.map_or_else(|| self.new_pool(access), Ok)?;
        self.pools.borrow_mut().insert((access, lane), pool.clone());
        Ok((runtime, pool))
    }

    /// Drops the open connections, so that the next ones use what `ssldir` now holds.
    pub(crate) fn reload_keys(&self) {
        self.pools.borrow_mut().clear();
    }

    fn new_pool(&self, access: Access) -> Result<reqwest::Client> {
        let keys = Keys(&self.config);
        let (trust, identity) = match access {
            Access::Unverified => (None, None),
            Access::WithoutCurrentCrl => {
                let crls = keys.crls()?.map(Crls::overlooking_expiry);
                (Some(Trust::new(keys.required_authorities()?, crls)), keys.identity()?)
            }
            Access::Puppet => (Some(keys.trust()?), keys.identity()?),
            // `apply` may run on a host that never enrolled, or as a user who can't read the key.
            Access::Web => (Some(keys.web_trust()?), keys.identity().unwrap_or_default()),
        };
        let tls = tls::client_config(trust, identity.as_ref(), self.config.ciphers.as_deref())?;
        http::connections(&self.config, tls, access != Access::Web)
    }
}

pub(crate) fn origin(scheme: &str, host: &str, port: u16) -> Result<Url> {
    let bracketed = if host.contains(':') && !host.starts_with('[') { &format!("[{host}]") } else { host };
    let url = Url::parse(&format!("{scheme}://{bracketed}:{port}")).ok().filter(|url| url.path() == "/");
    url.with_context(|| format!("'{host}' is not a host name"))
}

pub(crate) fn authority(url: &Url) -> String {
    format!("{}:{}", url.host_str().unwrap_or_default(), url.port_or_known_default().unwrap_or_default())
}

const IN_QUERY: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
const IN_PATH: &AsciiSet = &IN_QUERY.remove(b'/');

pub(crate) fn encode(text: &str) -> String {
    utf8_percent_encode(text, IN_QUERY).to_string()
}

pub(crate) fn encode_pairs(pairs: &[(&str, &str)]) -> String {
    pairs.iter().map(|(name, value)| format!("{name}={}", encode(value))).collect::<Vec<_>>().join("&")
}

/// `path` is plain text: `#`, `?` and `%` in it are part of a name.
pub(crate) fn url(base: &Url, path: &str, query: &[(&str, &str)]) -> Result<Url> {
    anyhow::ensure!(!path.split('/').any(|part| part == ".."), "'..' is not allowed in the path {path}");
    let mut url = base.clone();
    url.set_path(&utf8_percent_encode(path, IN_PATH).to_string());
    url.set_query(Some(encode_pairs(query)).filter(|query| !query.is_empty()).as_deref());
    Ok(url)
}

/// Turns a 404 into `None`.
pub(crate) fn found<T>(result: Result<T, Failure>) -> Result<Option<T>, Failure> {
    match result {
        Err(failure) if failure.has_status(404) => Ok(None),
        other => other.map(Some),
    }
}
