//! Chooses the server for each service: from SRV records, else `server_list`, else the service's own setting.

use anyhow::Result;
use ragent_base::log;
use ragent_config::Address;
use ragent_release::Behaviour;
use reqwest::{Method, Url};

use super::{Client, TrustLevel};
use crate::http::url::{authority, origin, url};
use crate::http::{Failure, Request, RetryPolicy};
use crate::srv;

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) enum Service {
    Puppet,
    Files,
    Ca,
    Report,
}

impl Client {
    /// The server that gives catalogs, as `host:port`. With SRV records or a list, it is the first healthy one.
    pub fn choose_server(&self) -> Result<String> {
        let url = if self.config.server_list.is_empty() {
            self.base_url(Service::Puppet, TrustLevel::Puppet)?
        } else if let Some(url) = self.srv_server(Service::Puppet, TrustLevel::Puppet) {
            url
        } else {
            self.listed_server().map_err(anyhow::Error::msg)?
        };
        Ok(authority(&url))
    }

    /// Whether the server that gives catalogs answers at all. One that is busy or refuses the request has been reached.
    pub fn reach_server(&self) -> Result<(), Failure> {
        match self.check_health(&self.base_url(Service::Puppet, TrustLevel::Puppet)?, TrustLevel::Puppet) {
            Err(Failure::Status { .. }) => Ok(()),
            checked => checked,
        }
    }

    pub(crate) fn base_url(&self, service: Service, level: TrustLevel) -> Result<Url, Failure> {
        if let Some(url) = self.srv_server(service, level) {
            return Ok(url);
        }
        let config = &self.config;
        let (host, port, has_own_setting) = match service {
            Service::Puppet | Service::Files => (&config.server, config.serverport, false),
            Service::Ca => (&config.ca_server, config.ca_port, config.is_set("ca_server")),
            Service::Report => (&config.report_server, config.report_port, config.is_set("report_server")),
        };
        if has_own_setting {
            return Ok(origin("https", host, port)?);
        }
        if let Some(first) = config.server_list.first() {
            if matches!(level, TrustLevel::Unverified | TrustLevel::WithoutCurrentCrl) {
                return self.search_list(level);
            }
            // With no healthy server, the first still gets its chance to serve files and take the report.
            return Ok(self.listed_server().or_else(|_| self.url_of(first))?);
        }
        let release = &config.followed.release;
        if !config.is_set("server") && release.has(Behaviour::RequiresServerSetting) {
            let advice = "run `ragent config set server NAME`";
            return Err(Failure::Permanent(format!("No server is set, and {release} has no default; {advice}")));
        }
        Ok(origin("https", host, port)?)
    }

    fn url_of(&self, address: &Address) -> Result<Url> {
        origin("https", &address.host, address.port.unwrap_or(self.config.serverport))
    }

    fn listed_server(&self) -> Result<Url, String> {
        let search = || self.search_list(TrustLevel::Puppet).map_err(|failure| failure.to_string());
        self.listed_server.get_or_init(search).clone()
    }

    fn search_list(&self, level: TrustLevel) -> Result<Url, Failure> {
        self.retries.run("find a server", RetryPolicy::Transient, || self.first_healthy_in_list(level))
    }

    fn first_healthy_in_list(&self, level: TrustLevel) -> Result<Url, Failure> {
        let mut reasons = Vec::new();
        let mut is_transient = false;
        for (index, address) in self.config.server_list.iter().enumerate() {
            let base = self.url_of(address)?;
            let failure = match self.check_health(&base, level) {
                Ok(()) => return Ok(base),
                Err(Failure::Stopped) => return Err(Failure::Stopped),
                Err(failure) => failure,
            };
            is_transient |= !matches!(failure, Failure::Permanent(_));
            let reason = format!("Puppet server {} is unavailable: {failure}", authority(&base));
            if index + 1 < self.config.server_list.len() {
                log::warning!("{reason}. Trying with next server from server_list.");
            }
            reasons.push(reason);
        }
        let list = self.config.show("server_list")?;
        let reasons = reasons.join("; ");
        let message = format!("Could not select a functional puppet server from server_list: '{list}': {reasons}");
        Err(if is_transient { Failure::Transport { message, timed_out: false } } else { Failure::Permanent(message) })
    }

    fn check_health(&self, base: &Url, level: TrustLevel) -> Result<(), Failure> {
        let status_of = |service| {
            let request = Request::new(Method::GET, url(base, &format!("/status/v1/simple/{service}"), &[])?, "*/*");
            self.send(level, &request)?.bytes().map(drop)
        };
        match status_of("server") {
            Err(failure) if failure.has_status(404) => status_of("master"),
            result => result,
        }
    }

    /// The first healthy server in the service's SRV records. One without records of its own follows `_x-puppet`.
    fn srv_server(&self, service: Service, level: TrustLevel) -> Option<Url> {
        if !self.config.use_srv_records {
            return None;
        }
        if let Some(known) = self.srv_servers.borrow().get(&service) {
            return known.clone();
        }
        let found = self.first_healthy_in_srv(service, level);
        // A server that was not verified has not shown that it is the right one.
        if level != TrustLevel::Unverified {
            self.srv_servers.borrow_mut().insert(service, found.clone());
        }
        found
    }

    fn first_healthy_in_srv(&self, service: Service, level: TrustLevel) -> Option<Url> {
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
            return self.srv_server(Service::Puppet, level);
        }
        for base in records.iter().filter_map(|record| origin("https", &record.host, record.port).ok()) {
            match self.check_health(&base, level) {
                // A server that only signs certificates or takes reports may keep its status to itself.
                Ok(()) | Err(Failure::Status { code: ..500, .. }) => return Some(base),
                Err(Failure::Stopped) => return None,
                Err(failure) => log::warning!("Puppet server {} is unavailable: {failure}", authority(&base)),
            }
        }
        log::warning!("No server was found through the SRV records of {name}; going by the settings");
        None
    }
}
