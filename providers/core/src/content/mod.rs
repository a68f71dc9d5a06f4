//! The content that a file should have: comparing it with what is there, and producing it.

mod concatenation;
mod diff;

use std::io::{self, Read};
use std::sync::Arc;

use jiff::Timestamp;
use ragent_api::{Context, Reader, Result, SafePath, Stat};
use ragent_base::checksum::{Algorithm, Checksum, Verifying};
use ragent_base::remote::{Download, Sink};

pub use self::concatenation::Concatenation;
pub use self::diff::diff;
use crate::source::Origin;
use crate::source::lookup::with_caveat;

pub enum Content {
    Bytes(Arc<[u8]>),
    From(Origin),
    /// Fragments that are too large to keep in memory.
    Concatenation(Box<Concatenation>),
}

const TIME_FORMAT: &str = "%Y-%m-%d %H:%M:%S %z";

pub fn time_text(seconds: i64) -> String {
    let time = Timestamp::from_second(seconds).unwrap_or_default();
    time.to_zoned(jiff::tz::TimeZone::system()).strftime(TIME_FORMAT).to_string()
}

pub fn parse_time(text: &str) -> Result<i64> {
    let as_puppet_writes = jiff::fmt::strtime::parse(TIME_FORMAT, text.replace("UTC", "+0000"));
    let time = as_puppet_writes.and_then(|time| time.to_timestamp()).or_else(|_| text.parse());
    time.ok().map(Timestamp::as_second).with_context(|| format!("'{text}' is not a time"))
}

fn time_of(stat: &Stat, algorithm: Algorithm) -> i64 {
    if algorithm == Algorithm::Ctime { stat.ctime.0 } else { stat.mtime.0 }
}

pub fn is_valid_digest(Checksum { algorithm, value }: &Checksum) -> bool {
    algorithm.is_digest()
        && value.len() == algorithm.of(b"").value.len()
        && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

pub fn checksum_of(path: &SafePath, stat: &Stat, algorithm: Algorithm, host: &Reader) -> Result<Checksum> {
    match algorithm {
        Algorithm::Mtime | Algorithm::Ctime => Ok(Checksum { algorithm, value: time_text(time_of(stat, algorithm)) }),
        Algorithm::None => Ok(algorithm.of(b"")),
        _ => algorithm.of_stream(host.open(path)?).with_context(|| format!("Could not read {path}")),
    }
}

/// A file is in sync with a time if it is no older.
pub fn has_checksum(path: &SafePath, stat: &Stat, wanted: &Checksum, host: &Reader) -> Result<bool> {
    match wanted.algorithm {
        Algorithm::Mtime | Algorithm::Ctime => Ok(time_of(stat, wanted.algorithm) >= parse_time(&wanted.value)?),
        algorithm => Ok(checksum_of(path, stat, algorithm, host)? == *wanted),
    }
}

/// Whether two streams agree on their first `length` bytes.
fn same_bytes(mut one: impl Read, mut other: impl Read, length: u64) -> io::Result<bool> {
    const CHUNK: u64 = 64 << 10;
    let size = length.min(CHUNK) as usize;
    let mut buffer = vec![0; 2 * size];
    let mut left = length;
    while left > 0 {
        let count = left.min(size as u64) as usize;
        let (ours, theirs) = buffer[..2 * count].split_at_mut(count);
        match one.read_exact(ours).and_then(|()| other.read_exact(theirs)) {
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(false),
            read => read?,
        }
        if ours != theirs {
            return Ok(false);
        }
        left -= count as u64;
    }
    Ok(true)
}

impl Content {
    /// `algorithm` is the resource's own. A server's checksum is used as it comes.
    pub fn checksum(&self, algorithm: Algorithm, host: &Reader) -> Result<Checksum> {
        match self {
            Self::Bytes(bytes) => Ok(algorithm.of(bytes)),
            Self::Concatenation(pieces) => {
                let mut hasher = algorithm.hasher();
                pieces.write_to(&mut hasher, host)?;
                Ok(hasher.finish())
            }
            Self::From(Origin::Local(path, stat)) => checksum_of(path, stat, algorithm, host),
            // A web server that says nothing about a file leaves only the file itself to go by.
            Self::From(Origin::Remote(what, Checksum { algorithm: Algorithm::None, .. })) => {
                let algorithm = if algorithm.is_digest() { algorithm } else { Algorithm::Sha256 };
                let mut hasher = algorithm.hasher();
                host.remote()?.download(what, &mut hasher)?;
                Ok(hasher.finish())
            }
            Self::From(Origin::Remote(_, checksum)) => Ok(checksum.clone()),
        }
    }

    /// Spares a small local source being read once for its checksum and again for the copy.
    pub fn loaded_if_small(self, algorithm: Algorithm, host: &Reader) -> Result<Self> {
        const SMALL: u64 = 16 << 10;
        let Self::From(Origin::Local(path, stat)) = &self else { return Ok(self) };
        if stat.size >= SMALL || !algorithm.is_digest() {
            return Ok(self);
        }
        let mut bytes = Vec::with_capacity(stat.size as usize + 1);
        host.open(path)?.take(SMALL).read_to_end(&mut bytes).with_context(|| format!("Could not read {path}"))?;
        let has_grown = bytes.len() as u64 == SMALL;
        if has_grown { Ok(self) } else { Ok(Self::Bytes(bytes.into())) }
    }

    /// Compares the bytes themselves where both sides are at hand, which is quicker than two checksums.
    /// `None` means that checksums must decide.
    pub fn equals_file(
        &self,
        path: &SafePath,
        stat: &Stat,
        algorithm: Algorithm,
        host: &Reader,
    ) -> Result<Option<bool>> {
        if !algorithm.is_digest() || algorithm.name().ends_with("lite") || stat.size == 0 {
            return Ok(None);
        }
        let is_equal = match self {
            Self::Bytes(bytes) if bytes.len() as u64 != stat.size => return Ok(Some(false)),
            Self::Bytes(bytes) => same_bytes(host.open(path)?, &bytes[..], stat.size),
            // Files in /proc and /sys have sizes that mean nothing.
            Self::From(Origin::Local(source, own)) if own.size == stat.size => {
                same_bytes(host.open(source)?, host.open(path)?, stat.size)
            }
            Self::From(_) | Self::Concatenation(_) => return Ok(None),
        };
        is_equal.map(Some).with_context(|| format!("Could not read {path}"))
    }

    /// Writes the content, and fails unless it has the checksum that was `expected` of it.
    pub fn write_to(&self, out: &mut dyn Sink, expected: &Checksum, host: &Reader) -> Result<()> {
        match self {
            Self::From(Origin::Remote(what, _)) => download(what, expected, out, host),
            Self::Concatenation(pieces) => verified(expected, out, |out| pieces.write_to(out, host)),
            Self::Bytes(bytes) => verified(expected, out, |out| Ok(out.write_all(bytes)?)),
            Self::From(Origin::Local(path, _)) => verified(expected, out, |out| {
                io::copy(&mut host.open(path)?, out).map(drop).with_context(|| format!("Could not copy {path}"))
            }),
        }
    }
}

fn download(what: &Download, expected: &Checksum, out: &mut dyn Sink, host: &Reader) -> Result<()> {
    let is_served = matches!(what, Download::Source(_) | Download::Static(_));
    let result = verified(expected, out, |out| host.remote()?.download(what, out));
    result.map_err(|error| if is_served { with_caveat(error, host) } else { error })
}

fn verified(expected: &Checksum, out: &mut dyn Sink, produce: impl FnOnce(&mut dyn Sink) -> Result<()>) -> Result<()> {
    let mut verifying = Verifying::new(expected, out);
    produce(&mut verifying)?;
    verifying.check()
}
