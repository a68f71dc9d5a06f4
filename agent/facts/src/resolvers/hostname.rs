//! `networking.hostname`, `networking.domain` and `networking.fqdn`.

use anyhow::Result;
use ragent_release::FactChange;

use crate::host::Host;
use crate::resolver::Legacy::Alias;
use crate::resolver::{Output, Resolver};
use crate::timeout;

pub(super) const RESOLVER: Resolver = Resolver {
    name: "networking.fqdn",
    provides: &["networking.hostname", "networking.domain", "networking.fqdn"],
    legacy: &[
        Alias("hostname", "networking.hostname"),
        Alias("domain", "networking.domain"),
        Alias("fqdn", "networking.fqdn"),
    ],
    resolve,
};

pub(crate) struct Names {
    pub hostname: String,
    pub domain: Option<String>,
    fqdn: String,
}

impl Names {
    /// The domain comes from the kernel's host name, else the name service, else resolv.conf.
    pub fn find(host: &Host, canonical_name: impl FnOnce(&str) -> Option<String>) -> Names {
        let full = host.kernel.hostname.as_str();
        if let Some((hostname, domain)) = full.split_once('.').filter(|(_, domain)| !domain.is_empty()) {
            return Names { hostname: hostname.into(), domain: Some(domain.into()), fqdn: full.into() };
        }
        let canonical = canonical_name(full).filter(|name| !name.is_empty() && name != full);
        let from_canonical = canonical.as_ref().and_then(|name| name.strip_prefix(full)?.strip_prefix('.'));
        let domain =
            from_canonical.filter(|domain| !domain.is_empty()).map(String::from).or_else(|| resolver_domain(host));
        let fqdn = match (canonical, &domain) {
            (Some(canonical), _) => canonical,
            (None, Some(domain)) => format!("{full}.{domain}"),
            (None, None) => full.to_owned(),
        };
        Names { hostname: full.into(), domain, fqdn }
    }
}

fn resolve(host: &Host, out: &mut Output) -> Result<()> {
    let names = Names::find(host, |name| {
        let lookup = host.canonical_name;
        let owned = name.to_owned();
        timeout::run_one(move || lookup(&owned), host.step_timeout()).unwrap_or_else(|failure| {
            out.fatal(format!("looking up '{name}': {failure}; the domain is taken from /etc/resolv.conf"));
            None
        })
    });
    out.set("networking.hostname", names.hostname);
    out.set("networking.domain", names.domain);
    out.set("networking.fqdn", names.fqdn);
    Ok(())
}

fn resolver_domain(host: &Host) -> Option<String> {
    let text = host.read("/etc/resolv.conf")?;
    let first_word_after = |keyword: &str| {
        let rests = text.lines().filter_map(|line| line.strip_prefix(keyword)?.strip_prefix([' ', '\t']));
        let mut names = rests.filter_map(|rest| rest.split_whitespace().next());
        names.find(|name| !(name.starts_with('.') && host.has(FactChange::IgnoresDottedDomain)))
    };
    // systemd-resolved writes "search ." to say that there is no domain.
    first_word_after("domain").or_else(|| first_word_after("search")).filter(|name| *name != ".").map(String::from)
}
