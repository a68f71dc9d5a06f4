//! Proxies as Puppet reads them: `http_proxy` serves HTTPS too, and `https_proxy` is not looked at.

use anyhow::{Context, Result};
use ragent_base::pattern::{GlobRules, glob_matches};
use ragent_config::Settings;
use reqwest::{Proxy, Url};

use super::Failure;
use super::url::{authority, origin};

pub(super) struct ProxySettings {
    /// The environment's proxy, or else that of the settings. An error waits for the first request.
    url: Result<Option<Url>, String>,
    /// The hosts that are reached without it.
    exempt: String,
    user: Option<String>,
    password: String,
}

impl ProxySettings {
    pub fn new(settings: &Settings) -> Self {
        ProxySettings {
            url: proxy_url(settings).map_err(|error| format!("{error:#}")),
            exempt: variable("no_proxy").or_else(|| unless_none(&settings.no_proxy)).unwrap_or_default(),
            user: unless_none(&settings.http_proxy_user),
            password: unless_none(&settings.http_proxy_password.0).unwrap_or_default(),
        }
    }

    pub fn build(&self) -> Result<Option<Proxy>> {
        let Some(url) = self.url.clone().map_err(anyhow::Error::msg)? else { return Ok(None) };
        let url_has_user = !url.username().is_empty();
        let exempt = self.exempt.clone();
        let mut proxy = Proxy::custom(move |target| if is_exempt(&exempt, target) { None } else { Some(url.clone()) });
        if !url_has_user && let Some(user) = &self.user {
            proxy = proxy.basic_auth(user, &self.password);
        }
        Ok(Some(proxy))
    }

    /// Names the proxy in the failure of a connection that went through it, since the fault may well be the proxy's.
    pub fn name_in(&self, mut failure: Failure, target: &Url) -> Failure {
        if let Failure::Transport { message, .. } = &mut failure
            && let Ok(Some(proxy)) = &self.url
            && !is_exempt(&self.exempt, target)
        {
            *message += &format!(" (through the proxy {})", authority(proxy));
        }
        failure
    }
}

fn proxy_url(settings: &Settings) -> Result<Option<Url>> {
    let from_environment = variable("http_proxy").and_then(|text| Url::parse(&text).ok()).filter(Url::has_host);
    if from_environment.is_some() {
        return Ok(from_environment);
    }
    let Some(host) = unless_none(&settings.http_proxy_host) else { return Ok(None) };
    origin("http", &host, settings.http_proxy_port).map(Some).context("Invalid http_proxy_host")
}

fn variable(name: &str) -> Option<String> {
    std::env::var(name).or_else(|_| std::env::var(name.to_uppercase())).ok()
}

fn unless_none(value: &str) -> Option<String> {
    if matches!(value, "none" | "") { None } else { Some(value.to_owned()) }
}

/// Each item is the end of a host name, with `*` for anything, and an optional port.
pub(crate) fn is_exempt(list: &str, target: &Url) -> bool {
    let host = target.host_str().unwrap_or_default();
    let with_port = format!("{host}:{}", target.port_or_known_default().unwrap_or_default());
    list.split(',').map(str::trim).filter(|item| !item.is_empty()).any(|item| {
        let pattern = format!("*{}", item.to_ascii_lowercase().replace('[', "\\["));
        [host, &with_port].iter().any(|name| glob_matches(&pattern, name, GlobRules::default()))
    })
}

#[cfg(test)]
mod tests {
    #[test]
    fn exemptions_match_the_end_of_the_name() {
        let exempt = |url: &str| super::is_exempt("localhost, *.a.test,b.test:8140", &url.parse().unwrap());
        assert!(exempt("https://localhost:1") && exempt("http://x.a.test") && exempt("https://x.b.test:8140"));
        assert!(!exempt("https://a.test") && !exempt("https://b.test") && !exempt("https://localhost.test"));
    }
}
