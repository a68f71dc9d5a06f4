//! Proxies as Puppet reads them: `http_proxy` serves HTTPS too, and `https_proxy` is not looked at.

use anyhow::{Context, Result};
use ragent_base::pattern::{GlobRules, glob_matches};
use ragent_config::Settings;
use reqwest::{Proxy, Url};

use super::Failure;
use crate::client::authority;

fn variable(name: &str) -> Option<String> {
    std::env::var(name).or_else(|_| std::env::var(name.to_uppercase())).ok()
}

fn unless_none(value: &str) -> Option<&str> {
    Some(value).filter(|value| !matches!(*value, "none" | ""))
}

/// The proxy, and the hosts that are reached without it.
fn chosen(settings: &Settings) -> Result<Option<(Url, String)>> {
    let from_environment = variable("http_proxy").and_then(|text| Url::parse(&text).ok()).filter(Url::has_host);
    let url = match (from_environment, unless_none(&settings.http_proxy_host)) {
        (Some(url), _) => url,
        (None, Some(host)) => {
            crate::client::origin("http", host, settings.http_proxy_port).context("Invalid http_proxy_host")?
        }
        (None, None) => return Ok(None),
    };
    let exempt = variable("no_proxy").unwrap_or_else(|| unless_none(&settings.no_proxy).unwrap_or_default().to_owned());
    Ok(Some((url, exempt)))
}

/// Names the proxy in the failure of a connection that went through it, since the fault may well be the proxy's.
pub(super) fn blame(settings: &Settings, target: &Url, failure: Failure) -> Failure {
    match (failure, chosen(settings)) {
        (Failure::Transport { message, timed_out }, Ok(Some((proxy, exempt)))) if !is_exempt(&exempt, target) => {
            Failure::Transport { message: format!("{message} (through the proxy {})", authority(&proxy)), timed_out }
        }
        (failure, _) => failure,
    }
}

pub(super) fn configured(settings: &Settings) -> Result<Option<Proxy>> {
    let Some((url, exempt)) = chosen(settings)? else { return Ok(None) };
    let has_user = !url.username().is_empty();
    let proxy = Proxy::custom(move |target| (!is_exempt(&exempt, target)).then(|| url.clone()));
    Ok(Some(match unless_none(&settings.http_proxy_user) {
        Some(user) if !has_user => {
            proxy.basic_auth(user, unless_none(&settings.http_proxy_password.0).unwrap_or_default())
        }
        _ => proxy,
    }))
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
