//! The parameters of `yumrepo`.

use anyhow::Result;
use ragent_api::{Attribute, Params, Schema, Value};

use crate::property::{Property, is_number};

/// The values that an option takes, beside `absent`.
#[derive(Clone, Copy)]
enum Kind {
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
        const OPTIONS: &[(&str, Kind)] = { use Kind::*; &[$((stringify!($name), $kind)),*] };

        pub const SCHEMA: Schema = Schema {
            kind: "Yumrepo",
            doc: "A repository of yum or dnf. Any option can be `absent`, which removes it from the file.",
            providers: &["inifile"],
            attributes: &[
                Attribute::namevar("name", "The repository's id, which heads its section."),
                Attribute::property("ensure", "`present` or `absent`."),
                Attribute::parameter("target", "The file, as a full path or a name in `reposdir`; NAME.repo if new."),
                $(Attribute::property(stringify!($name), $doc)),*
            ],
is_read_early: |_, name| name == "target",
..Schema::DEFAULT
};
    };
}

options! {
    descr: Text, "The description, which the file calls `name`.";
    mirrorlist: Urls, "The URL of a list of mirrors.";
    baseurl: Urls, "The repository's URLs, on one line or several.";
    enabled: Flag, "Whether the repository is used.";
    gpgcheck: Flag, "Whether packages must be signed.";
    payload_gpgcheck: Flag, "Whether the payload of packages must be signed.";
    repo_gpgcheck: Flag, "Whether the metadata must be signed.";
    gpgkey: Urls, "The URLs of the signing keys.";
    mirrorlist_expire: Number, "Seconds for which the list of mirrors is cached.";
    include: Urls, "The URL of more settings.";
    exclude: Text, "Globs of packages to leave out.";
    gpgcakey: Urls, "The URL of the key that signs the signing keys.";
    includepkgs: Text, "Globs of the only packages to use.";
    enablegroups: Flag, "Whether package groups are used.";
    module_hotfixes: Flag, "Whether its packages may override those of modules.";
    failovermethod: Word(&["roundrobin", "priority"]), "`roundrobin` or `priority`.";
    keepalive: Flag, "Whether HTTP connections are kept open.";
    retries: Number, "How often a download is tried; 0 is for ever.";
    http_caching: Word(&["packages", "all", "none"]), "What proxies may cache: `packages`, `all` or `none`.";
    timeout: Number, "Seconds to wait for a connection.";
    metadata_expire: Amount("dhm", &["never"]), "How long metadata is cached: seconds, `6h`, `2d`, `90m` or `never`.";
    protect: Flag, "Whether the protectbase plugin shields its packages.";
    priority: Integer, "Its rank among repositories; lower wins.";
    minrate: Number, "Bytes a second below which a download is given up.";
    throttle: Amount("kMG%", &[]), "The highest rate: bytes a second with k, M or G, or a percentage of `bandwidth`.";
    bandwidth: Amount("kMG", &[]), "The network's capacity in bytes a second, with k, M or G.";
    cost: Number, "Its cost beside repositories of the same priority.";
    proxy: Proxy, "The URL of a proxy; `_none_` or empty for none.";
    proxy_username: Text, "The user name for the proxy.";
    proxy_password: Text, "The password for the proxy. It is always redacted.";
    s3_enabled: Flag, "Whether it is reached through S3.";
    sslcacert: Text, "The path of the certificate authorities to trust.";
    sslverify: Flag, "Whether the server's certificate is checked.";
    sslclientcert: Text, "The path of the client's certificate.";
    sslclientkey: Text, "The path of the client's key.";
    metalink: Urls, "The URL of a metalink.";
    skip_if_unavailable: Flag, "Whether to go on when it can't be reached.";
    assumeyes: Flag, "Whether to answer yes to its prompts.";
    deltarpm_percentage: Number, "The largest share of a package for which a delta is used.";
    deltarpm_metadata_percentage: Number, "The largest share of the packages for which delta metadata is fetched.";
    username: Text, "The user name for basic authentication.";
    password: Text, "The password for basic authentication. It is always redacted.";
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
    let given = OPTIONS.iter().filter(|(name, _)| params.has(name));
    let parsed = given.map(|(name, kind)| {
        Property::converted(&params, name, &format!("{} or absent", kind.expected()), |text, value| match kind {
            _ if value.is_absent() => Some(Value::absent()),
            _ if !kind.accepts(text) || !can_be_continued(text) => None,
            Kind::Flag => Some(format!("{}{}", text[..1].to_uppercase(), text[1..].to_lowercase()).into()),
            _ => Some(value.clone()),
        })
    });
    parsed.filter_map(Result::transpose).collect()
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

impl Kind {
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
                [&[&*format!("a number with an optional suffix from '{suffixes}'")], words].concat().join(", ")
            }
            Self::Word(words) => words.join(", "),
        }
    }
}
