//! The parameters of `yumrepo`.

use anyhow::Result;
use ragent_api::{Attribute, Params, Schema, Value, capitalize};

use crate::file;
use crate::property::Property;
use crate::text::is_number;

/// The values that an option takes, beside `absent`.
#[derive(Clone, Copy)]
enum OptionKind {
    Text,
    Flag,
    Number,
    Integer,
    Urls,
    Proxy,
    /// A number with one of these suffixes, or one of these words.
    Amount(&'static str, &'static [&'static str]),
    Word(&'static [&'static str]),
}

macro_rules! options {
    ($($name:ident: $kind:expr, $doc:literal;)*) => {
        /// In the order in which Puppet writes and reports them.
        const OPTIONS: &[(&str, OptionKind)] = { use OptionKind::*; &[$((stringify!($name), $kind)),*] };

        pub const SCHEMA: Schema = Schema {
            kind: "Yumrepo",
            doc: "A repository of yum or dnf. `absent` removes any option.",
            providers: &["inifile"],
            attributes: &[
                Attribute::namevar("name", "The repository's id."),
                Attribute::property("ensure", "`present` or `absent`."),
                Attribute::parameter("target", "A full path, or a name in `reposdir`; NAME.repo if new."),
                $(Attribute::property(stringify!($name), $doc)),*
            ],
            is_read_early: file::is_target,
            ..Schema::DEFAULT
        };
    };
}

options! {
    descr: Text, "The file's `name`.";
    mirrorlist: Urls, "The URL of a mirror list.";
    baseurl: Urls, "URLs, on one line or several.";
    enabled: Flag, "Whether it is used.";
    gpgcheck: Flag, "Require signed packages.";
    payload_gpgcheck: Flag, "Require signed payloads.";
    repo_gpgcheck: Flag, "Require signed metadata.";
    gpgkey: Urls, "URLs of signing keys.";
    mirrorlist_expire: Number, "Seconds to cache the mirror list.";
    include: Urls, "The URL of more settings.";
    exclude: Text, "Globs of packages to leave out.";
    gpgcakey: Urls, "The URL of the key that signs those.";
    includepkgs: Text, "Globs of the only packages to use.";
    enablegroups: Flag, "Use package groups.";
    module_hotfixes: Flag, "Override modules' packages.";
    failovermethod: Word(&["roundrobin", "priority"]), "`roundrobin` or `priority`.";
    keepalive: Flag, "Keep HTTP connections open.";
    retries: Number, "Tries per download; 0 is for ever.";
    http_caching: Word(&["packages", "all", "none"]), "`packages`, `all` or `none`.";
    timeout: Number, "Seconds to wait for a connection.";
    metadata_expire: Amount("dhm", &["never"]), "Seconds, `6h`, `2d`, `90m` or `never`.";
    protect: Flag, "For the protectbase plugin.";
    priority: Integer, "Lower wins.";
    minrate: Number, "The lowest rate, in bytes a second.";
    throttle: Amount("kMG%", &[]), "Bytes a second with k, M or G, or a percentage of `bandwidth`.";
    bandwidth: Amount("kMG", &[]), "Bytes a second with k, M or G.";
    cost: Number, "Decides among equal priorities.";
    proxy: Proxy, "A URL; `_none_` or empty for none.";
    proxy_username: Text, "For the proxy.";
    proxy_password: Text, "Always redacted.";
    s3_enabled: Flag, "Reach it through S3.";
    sslcacert: Text, "The path of the trusted CAs.";
    sslverify: Flag, "Check the server's certificate.";
    sslclientcert: Text, "The path of the client's certificate.";
    sslclientkey: Text, "The path of the client's key.";
    metalink: Urls, "The URL of a metalink.";
    skip_if_unavailable: Flag, "Go on if it can't be reached.";
    assumeyes: Flag, "Answer yes to prompts.";
    deltarpm_percentage: Number, "The largest delta, as a share of its package.";
    deltarpm_metadata_percentage: Number, "The same for delta metadata.";
    username: Text, "For basic authentication.";
    password: Text, "Always redacted.";
}

pub fn names() -> impl Iterator<Item = &'static str> {
    OPTIONS.iter().map(|(name, _)| *name)
}

pub fn is_secret(name: &str) -> bool {
    name.ends_with("password")
}

/// The option's name in the file.
pub fn key(name: &str) -> &str {
    if name == "descr" { "name" } else { name }
}

pub fn parse(params: &Params) -> Result<Vec<Property>> {
    let mut params = params.clone();
    for name in names().filter(|name| is_secret(name)) {
        params.mark_sensitive(name);
    }
    let mut properties = Vec::new();
    for (name, kind) in OPTIONS.iter().filter(|(name, _)| params.has(name)) {
        let expected = format!("{} or absent", kind.expected());
        properties.extend(Property::converted(&params, name, &expected, |text, value| kind.convert(text, value))?);
    }
    Ok(properties)
}

/// Further lines are indented, which makes them part of the value unless they look like a section to dnf.
fn can_be_continued(text: &str) -> bool {
    !text.contains('\0')
        && text.lines().all(|line| !line.trim_ascii().contains('\r'))
        && !text.lines().skip(1).any(|line| line.trim_ascii().starts_with('['))
}

/// Plugins add schemes of their own, such as `s3` and `gs`. A URL may also start with a variable.
fn is_url(text: &str) -> bool {
    let is_scheme = |scheme: &str| {
        scheme.starts_with(|c: char| c.is_ascii_alphabetic())
            && scheme.chars().all(|c| c.is_ascii_alphanumeric() || "+-.".contains(c))
    };
    text.starts_with('$')
        || text.split_once(":/").is_some_and(|(scheme, _)| is_scheme(scheme))
        || text.starts_with("file:")
}

impl OptionKind {
    /// The value as it is written, unless it is invalid.
    fn convert(self, text: &str, value: &Value) -> Option<Value> {
        if value.is_absent() {
            return Some(Value::absent());
        }
        if !self.accepts(text) || !can_be_continued(text) {
            return None;
        }
        Some(if matches!(self, Self::Flag) { capitalize(text).into() } else { value.clone() })
    }

    fn accepts(self, text: &str) -> bool {
        match self {
            Self::Text => true,
            Self::Flag => ["true", "false", "0", "1", "no", "yes"].iter().any(|word| word.eq_ignore_ascii_case(text)),
            Self::Number => is_number(text),
            Self::Integer => is_number(text.strip_prefix('-').unwrap_or(text)),
            Self::Urls => text.split_ascii_whitespace().filter(|word| *word != ",").all(is_url),
            Self::Proxy => text == "_none_" || Self::Urls.accepts(text),
            Self::Amount(suffixes, words) => {
                words.contains(&text) || is_number(text.strip_suffix(|c| suffixes.contains(c)).unwrap_or(text))
            }
            Self::Word(words) => words.contains(&text),
        }
    }

    fn expected(self) -> String {
        match self {
            Self::Text => "text in which no further line starts with [".into(),
            Self::Flag => "true, false, 1, 0, yes, no".into(),
            Self::Number | Self::Integer => "a whole number".into(),
            Self::Urls => "a valid URL".into(),
            Self::Proxy => "a valid URL, _none_".into(),
            Self::Amount(suffixes, words) => {
                let number = format!("a number with an optional suffix from '{suffixes}'");
                [&[number.as_str()], words].concat().join(", ")
            }
            Self::Word(words) => words.join(", "),
        }
    }
}
