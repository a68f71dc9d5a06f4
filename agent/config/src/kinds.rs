//! The kinds of value that settings hold.

use std::fmt;
use std::net::IpAddr;
use std::ops::Deref;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};

use crate::file::Attributes;

pub(crate) trait Kind: Sized {
    /// How the reference names this kind.
    const NAME: &'static str;

    fn parse(text: &str) -> Result<Self>;

    /// The value as `config print` shows it, and as `$name` expands to.
    fn show(&self) -> String;

    fn with_attributes(self, _: &Attributes) -> Self {
        self
    }
}

pub(crate) const BOOLEAN: &str = "boolean";
pub(crate) const PATH: &str = "path";
pub(crate) const SECRET: &str = "secret";

impl Kind for bool {
    const NAME: &'static str = BOOLEAN;

    fn parse(text: &str) -> Result<Self> {
        text.to_ascii_lowercase().parse().ok().with_context(|| format!("'{text}' is neither true nor false"))
    }

    fn show(&self) -> String {
        self.to_string()
    }
}

impl Kind for String {
    const NAME: &'static str = "text";

    fn parse(text: &str) -> Result<Self> {
        Ok(text.to_owned())
    }

    fn show(&self) -> String {
        self.clone()
    }
}

macro_rules! parsed_by_std {
    ($($kind:ty, $name:literal, $wanted:literal;)*) => {$(
        impl Kind for $kind {
            const NAME: &'static str = $name;

            fn parse(text: &str) -> Result<Self> {
                text.parse().ok().with_context(|| format!("'{text}' is not {}", $wanted))
            }

            fn show(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

parsed_by_std! {
    u16, "port", "a port from 0 to 65535";
    u32, "number", "a whole number";
    IpAddr, "IP address", "an IP address";
}

impl<T: Kind> Kind for Option<T> {
    const NAME: &'static str = T::NAME;

    fn parse(text: &str) -> Result<Self> {
        if text.is_empty() { Ok(None) } else { T::parse(text).map(Some) }
    }

    fn show(&self) -> String {
        self.as_ref().map(T::show).unwrap_or_default()
    }

    fn with_attributes(self, attributes: &Attributes) -> Self {
        self.map(|value| value.with_attributes(attributes))
    }
}

impl<T: Kind> Kind for Vec<T> {
    const NAME: &'static str = "list";

    fn parse(text: &str) -> Result<Self> {
        text.split(',').map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }

    fn show(&self) -> String {
        self.iter().map(T::show).collect::<Vec<_>>().join(",")
    }
}

/// The number that the text starts with, and its unit.
fn split_number(text: &str) -> (Option<u64>, &str) {
    let end = text.find(|c: char| !c.is_ascii_digit()).unwrap_or(text.len());
    (text[..end].parse().ok(), &text[end..])
}

const YEAR: u64 = 365 * 86_400;

impl Kind for Duration {
    const NAME: &'static str = "duration";

    fn parse(text: &str) -> Result<Self> {
        let (count, unit) = split_number(text);
        let scale = match unit {
            "" | "s" => Some(1),
            "m" => Some(60),
            "h" => Some(3600),
            "d" => Some(86_400),
            "y" => Some(YEAR),
            _ => None,
        };
        let (Some(count), Some(scale)) = (count, scale) else {
            bail!("'{text}' is not a duration: write one whole number with an optional s, m, h, d or y");
        };
        // The cap keeps sums of clock times and durations from overflowing.
        Ok(Duration::from_secs(count.saturating_mul(scale).min(1000 * YEAR)))
    }

    fn show(&self) -> String {
        self.as_secs().to_string()
    }
}

/// A duration as settings spell it.
pub fn parse_duration(text: &str) -> Result<Duration> {
    Duration::parse(text)
}

/// A duration, or `None` for `unlimited`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Limit(pub Option<Duration>);

impl Limit {
    pub fn exceeded_by(self, time: Duration) -> bool {
        self.0.is_some_and(|limit| time >= limit)
    }
}

impl Kind for Limit {
    const NAME: &'static str = "duration or unlimited";

    fn parse(text: &str) -> Result<Self> {
        if text == "unlimited" { Ok(Limit(None)) } else { Ok(Limit(Some(Duration::parse(text)?))) }
    }

    fn show(&self) -> String {
        self.0.map_or_else(|| "unlimited".to_owned(), |limit| limit.show())
    }
}

/// A number of bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Size(pub u64);

impl Kind for Size {
    const NAME: &'static str = "size";

    fn parse(text: &str) -> Result<Self> {
        let (count, unit) = split_number(text);
        let power = ["", "k", "m", "g"].iter().position(|known| unit.eq_ignore_ascii_case(known));
        let (Some(count), Some(power)) = (count, power) else {
            bail!("'{text}' is not a size: write one whole number with an optional k, m or g");
        };
        Ok(Size(count.saturating_mul(1 << (10 * power))))
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

/// An absolute path, with the mode and owners that it is given. The owner `service` means the `user` setting.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ManagedPath {
    pub path: PathBuf,
    pub mode: Option<u32>,
    pub owner: Option<String>,
    pub group: Option<String>,
}

impl ManagedPath {
    /// For a file or directory of ragent's own, which keeps the owner that makes it.
    pub fn with_mode(path: PathBuf, mode: u32) -> Self {
        ManagedPath { path, mode: Some(mode), owner: None, group: None }
    }
}

impl Deref for ManagedPath {
    type Target = Path;

    fn deref(&self) -> &Path {
        &self.path
    }
}

impl AsRef<Path> for ManagedPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}

impl Kind for ManagedPath {
    const NAME: &'static str = PATH;

    fn parse(text: &str) -> Result<Self> {
        ensure!(!text.is_empty(), "the path is empty");
        let path = match Path::new(text).strip_prefix("~") {
            Ok(rest) => crate::layout::home()?.join(rest),
            Err(_) => std::path::absolute(text).with_context(|| format!("could not resolve '{text}'"))?,
        };
        Ok(ManagedPath { path: path.components().collect(), mode: None, owner: None, group: None })
    }

    fn show(&self) -> String {
        self.path.display().to_string()
    }

    fn with_attributes(self, attributes: &Attributes) -> Self {
        ManagedPath {
            path: self.path,
            mode: attributes.mode.or(self.mode),
            owner: attributes.owner.clone().or(self.owner),
            group: attributes.group.clone().or(self.group),
        }
    }
}

/// `host[:port]`, with an IPv6 address in brackets.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Address {
    pub host: String,
    pub port: Option<u16>,
}

impl Kind for Address {
    const NAME: &'static str = "host[:port]";

    fn parse(text: &str) -> Result<Self> {
        let (host, port) = match text.rsplit_once(':') {
            Some((host, port)) if !text.ends_with(']') => (host, Some(u16::parse(port)?)),
            _ => (text, None),
        };
        ensure!(!host.is_empty() && !host.contains(char::is_whitespace), "'{text}' is not host[:port]");
        Ok(Address { host: host.to_owned(), port })
    }

    fn show(&self) -> String {
        self.port.map_or_else(|| self.host.clone(), |port| format!("{}:{port}", self.host))
    }
}

/// Text that stays out of logs and error messages.
#[derive(Clone, PartialEq, Eq)]
pub struct Secret(pub String);

impl fmt::Debug for Secret {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("[redacted]")
    }
}

impl Kind for Secret {
    const NAME: &'static str = SECRET;

    fn parse(text: &str) -> Result<Self> {
        Ok(Secret(text.to_owned()))
    }

    fn show(&self) -> String {
        self.0.clone()
    }
}

/// An HTTP header, written `name:value`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Header {
    pub name: String,
    pub value: Secret,
}

impl Kind for Header {
    const NAME: &'static str = "name:value";

    fn parse(text: &str) -> Result<Self> {
        let (name, value) = text.split_once(':').context("each header must be written name:value")?;
        Ok(Header { name: name.trim().to_owned(), value: Secret(value.trim().to_owned()) })
    }

    fn show(&self) -> String {
        format!("{}:{}", self.name, self.value.0)
    }
}

/// A nice value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Priority(pub i32);

impl Kind for Priority {
    const NAME: &'static str = "high, normal, low, idle or a nice value";

    fn parse(text: &str) -> Result<Self> {
        Ok(Priority(match text {
            "high" => -10,
            "normal" => 0,
            "low" => 10,
            "idle" => 19,
            _ => text.parse().ok().with_context(|| format!("'{text}' is not {}", Self::NAME))?,
        }))
    }

    fn show(&self) -> String {
        self.0.to_string()
    }
}

macro_rules! choices {
    ($($(#[$doc:meta])* $kind:ident { $first:ident = $word:literal $(| $also:literal)*
        $(, $variant:ident = $words:literal $(| $more:literal)*)* })*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $kind { $first, $($variant),* }

        impl $kind {
            pub fn name(self) -> &'static str {
                match self { Self::$first => $word, $(Self::$variant => $words),* }
            }
        }

        impl Kind for $kind {
            const NAME: &'static str = concat!($word $(, ", ", $words)*);

            fn parse(text: &str) -> Result<Self> {
                match text.to_ascii_lowercase().as_str() {
                    $word $(| $also)* => Ok(Self::$first),
                    $($words $(| $more)* => Ok(Self::$variant),)*
                    _ => bail!("'{text}' is not one of {}", Self::NAME),
                }
            }

            fn show(&self) -> String {
                self.name().to_owned()
            }
        }
    )*};
}

choices! {
    /// Whether catalogs are cached at all.
    CatalogCache { Json = "json", Off = "none" | "" }
    Color { Ansi = "ansi" | "true" | "yes", Html = "html", Off = "false" | "no" | "none" | "off" }
    Digest { Sha256 = "sha256", Sha384 = "sha384", Sha512 = "sha512", Sha224 = "sha224", Md5 = "md5" }
    KeyType { Rsa = "rsa", Ec = "ec" }
    LogLevel {
        Debug = "debug", Info = "info", Notice = "notice", Warning = "warning", Err = "err",
        Alert = "alert", Emerg = "emerg", Crit = "crit"
    }
    /// Which certificates of a chain are looked up in the CRLs.
    Revocation { Chain = "chain" | "true", Leaf = "leaf", Off = "false" }
    /// What a run does when modules hold facts that only Ruby can give.
    RubyFacts { Fail = "fail", Warn = "warn" }
    /// What the daemon does about drift between its runs.
    WatchMode { Off = "off", Report = "report", Repair = "repair" }
}

/// Whether a server could have an environment of this name. Such a name is also safe in a path.
pub fn is_environment_name(name: &str) -> bool {
    !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
}
