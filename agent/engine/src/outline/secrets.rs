//! What an outline keeps of a parameter's value.

use ragent_api::{Resource, Value, is_metaparameter};
use ragent_base::checksum::Algorithm;
use ragent_base::log::REDACTED;

use super::Item;

/// A longer value is kept as its checksum.
const LONGEST_VALUE: usize = 200;
/// These often hold secrets that no manifest marks, and are kept as checksums too.
const OPAQUE: [&str; 2] = ["content", "environment"];
/// A parameter whose name ends so counts as sensitive.
const SECRET_ENDINGS: [&str; 5] = ["password", "password_hash", "passphrase", "secret", "token"];
/// Under `show_diff => false` only these are kept, which say where a value goes and not what it is.
const NO_CONTENT: [&str; 14] = [
    "backup",
    "context",
    "ensure",
    "group",
    "incl",
    "lens",
    "mode",
    "name",
    "owner",
    "path",
    "section",
    "setting",
    "show_diff",
    "target",
];

pub(super) fn is_secret(resource: &Resource, parameter: &str) -> bool {
    let show_diff = resource.params.iter().find(|(name, _)| *name == "show_diff");
    resource.params.is_sensitive(parameter)
        || SECRET_ENDINGS.iter().any(|ending| parameter.ends_with(ending))
        || show_diff.is_some_and(|(_, value)| is_hidden(resource.kind, parameter, &value.to_string()))
}

/// The content of a whole file is kept only as its checksum anyway. An outline is read without any provider, so
/// these two names are part of its format.
fn is_hidden(kind: &str, parameter: &str, show_diff: &str) -> bool {
    !matches!(kind, "File" | "Concat_file")
        && matches!(show_diff.trim_matches('\''), "false" | "no" | "md5")
        && !NO_CONTENT.contains(&parameter)
        && !is_metaparameter(parameter)
}

/// An outline that is read may have been written with those values in it.
pub(super) fn hide_what_show_diff_hides(item: &mut Item) {
    let Some(show_diff) = item.parameters.get("show_diff").cloned() else { return };
    let kind = item.reference.split('[').next().unwrap_or_default();
    for (name, value) in &mut item.parameters {
        if is_hidden(kind, name, &show_diff) && !value.starts_with("Deferred(") {
            REDACTED.clone_into(value);
        }
    }
}

pub(super) fn shown(name: &str, value: &Value, secrets: &[String]) -> String {
    let mut holds_secret = false;
    value.walk(&mut |part| {
        holds_secret |= part.as_str().is_some_and(|text| secrets.iter().any(|it| text.contains(it.as_str())));
    });
    let checksum = |bytes: &[u8]| Algorithm::Sha256.of(bytes).to_string();
    if holds_secret {
        return REDACTED.into();
    }
    match value {
        Value::Bytes(bytes) => checksum(bytes),
        Value::Text(text) if OPAQUE.contains(&name) || text.len() > LONGEST_VALUE => checksum(text.as_bytes()),
        _ => match value.to_string() {
            text if OPAQUE.contains(&name) || text.len() > 2 * LONGEST_VALUE => checksum(text.as_bytes()),
            text => without_credentials(text),
        },
    }
}

/// Cuts `user:password` from each URL.
pub(crate) fn without_credentials(text: String) -> String {
    if !text.contains('@') {
        return text;
    }
    let mut parts = text.split("://");
    let mut clean = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let authority = &part[..part.find(['/', ' ']).unwrap_or(part.len())];
        clean.push_str("://");
        match authority.rfind('@') {
            Some(at) => clean.extend([REDACTED, &part[at..]]),
            None => clean.push_str(part),
        }
    }
    clean
}

#[cfg(test)]
mod tests {
    #[test]
    fn credentials_are_cut_from_urls() {
        let clean = |text: &str| super::without_credentials(text.to_owned());
        assert_eq!(clean("['https://a:b@c@d.test/e@f', 'g@h']"), "['https://[redacted]@d.test/e@f', 'g@h']");
        assert_eq!(clean("http://d.test/e@f"), "http://d.test/e@f");
    }
}
