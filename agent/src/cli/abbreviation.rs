//! Flags that are cut short, as Puppet's option parser allows.

use anyhow::{Result, bail};
use ragent_config::Definition;

/// The flag that `typed` stands for. Each word may be cut short. Of several, one that starts all the others wins.
pub fn complete<'a>(typed: &str, flags: &[&'a str]) -> Result<Option<&'a str>> {
    let mut matching: Vec<_> = flags.iter().copied().filter(|flag| abbreviates(typed, flag)).collect();
    // A script that was written for Puppet can't have meant one of ragent's own.
    if !matching.iter().all(|flag| is_ragents_own(flag)) {
        matching.retain(|flag| !is_ragents_own(flag));
    }
    matching.sort_unstable_by_key(|flag| (flag.len(), *flag));
    match matching.split_first() {
        None => Ok(None),
        Some((shortest, others)) if others.iter().all(|other| other.starts_with(shortest)) => Ok(Some(shortest)),
        Some(_) => bail!("--{typed} is ambiguous: it may mean --{}", matching.join(", --")),
    }
}

fn abbreviates(typed: &str, flag: &str) -> bool {
    // `--no` and `--n-o` must not stand for a negation that nobody spelled out.
    if flag.starts_with("no-") && !typed.starts_with("no-") {
        return false;
    }
    let mut words = flag.split(['-', '_']);
    typed.split(['-', '_']).all(|start| !start.is_empty() && words.next().is_some_and(|word| word.starts_with(start)))
}

fn is_ragents_own(flag: &str) -> bool {
    let name = flag.strip_prefix("no-").unwrap_or(flag);
    Definition::of(name).is_some_and(|setting| setting.is_ragent_only)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_flag_is_completed_only_if_it_is_clear_which() {
        let flags = ["detailed-exitcodes", "debug", "environment", "environmentpath", "no-daemonize", "server_retries"];
        let whole = |typed| complete(typed, &flags).unwrap();
        assert_eq!(whole("detailed-exitcode"), Some("detailed-exitcodes"));
        assert_eq!(whole("det-ex"), Some("detailed-exitcodes"));
        assert_eq!(whole("env"), Some("environment"));
        assert_eq!(whole("no-daemon"), Some("no-daemonize"));
        assert_eq!(whole("server_ret"), Some("server_retries"));
        assert_eq!(whole("no"), None);
        assert_eq!(whole("debugs"), None);
        assert!(complete("de", &flags).unwrap_err().to_string().contains("--debug, --detailed-exitcodes"));
    }
}
