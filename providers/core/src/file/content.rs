//! The content that a file should have: comparing it with what is there, and producing it.

use std::fs::File;
use std::io::{self, Read};
use std::sync::Arc;

use jiff::Timestamp;
use ragent_api::{Context, Reader, Result, SafePath, Stat};
use ragent_base::checksum::{Algorithm, Checksum, Verifying};
use ragent_base::remote::{Download, Sink};

use super::source::{Origin, with_caveat};
use crate::concat::Joined;

pub enum Content {
    Bytes(Arc<[u8]>),
    From(Origin),
    /// Fragments that are too large to keep in memory.
    Joined(Box<Joined>),
}

/// `2020-01-02 03:04:05 +0000`
pub fn time_text(seconds: i64) -> String {
    let time = Timestamp::from_second(seconds).unwrap_or_default();
    time.to_zoned(jiff::tz::TimeZone::system()).strftime("%Y-%m-%d %H:%M:%S %z").to_string()
}

pub fn parse_time(text: &str) -> Result<i64> {
    let time = jiff::fmt::strtime::parse("%Y-%m-%d %H:%M:%S %z", text.replace("UTC", "+0000"))
        .and_then(|time| time.to_timestamp());
    Ok(time.or_else(|_| text.parse::<Timestamp>()).ok().with_context(|| format!("'{text}' is not a time"))?.as_second())
}

fn time_of(stat: &Stat, algorithm: Algorithm) -> i64 {
    if algorithm == Algorithm::Ctime { stat.ctime.0 } else { stat.mtime.0 }
}

pub fn checksum_of(place: &SafePath, stat: &Stat, algorithm: Algorithm, host: &Reader) -> Result<Checksum> {
    match algorithm {
        Algorithm::Mtime | Algorithm::Ctime => Ok(Checksum { algorithm, value: time_text(time_of(stat, algorithm)) }),
        Algorithm::None => Ok(algorithm.of(b"")),
        _ => algorithm.of_stream(host.open(place)?).with_context(|| format!("Could not read {place}")),
    }
}

/// A file is in sync with a time if it is no older.
pub fn has_checksum(place: &SafePath, stat: &Stat, wanted: &Checksum, host: &Reader) -> Result<bool> {
    Ok(match wanted.algorithm {
        Algorithm::Mtime | Algorithm::Ctime => time_of(stat, wanted.algorithm) >= parse_time(&wanted.value)?,
        algorithm => checksum_of(place, stat, algorithm, host)? == *wanted,
    })
}

/// Whether two streams agree on their first `length` bytes.
fn same_bytes(mut one: impl Read, mut other: impl Read, length: u64) -> io::Result<bool> {
    let size = length.min(64 << 10) as usize;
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
            Self::Joined(joined) => {
                let mut hasher = algorithm.hasher();
                joined.write_to(&mut hasher, host)?;
                Ok(hasher.finish())
            }
            Self::From(Origin::Local(place, stat)) => checksum_of(place, stat, algorithm, host),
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
        let Self::From(Origin::Local(place, stat)) = &self else { return Ok(self) };
        if stat.size >= SMALL || !algorithm.is_digest() {
            return Ok(self);
        }
        let mut bytes = Vec::with_capacity(stat.size as usize + 1);
        host.open(place)?.take(SMALL).read_to_end(&mut bytes).with_context(|| format!("Could not read {place}"))?;
        Ok(if (bytes.len() as u64) < SMALL { Self::Bytes(bytes.into()) } else { self })
    }

    /// Compares the bytes themselves where both sides are at hand, which is quicker than two checksums.
    /// `None` means that checksums must decide.
    pub fn equals_file(
        &self,
        place: &SafePath,
        stat: &Stat,
        algorithm: Algorithm,
        host: &Reader,
    ) -> Result<Option<bool>> {
        if !algorithm.is_digest() || algorithm.name().ends_with("lite") || stat.size == 0 {
            return Ok(None);
        }
        let compare = |other: &mut dyn Read, file: File| {
            same_bytes(file, other, stat.size).with_context(|| format!("Could not read {place}"))
        };
        Ok(match self {
            Self::Bytes(bytes) => Some(stat.size == bytes.len() as u64 && compare(&mut &bytes[..], host.open(place)?)?),
            // Files in /proc and /sys have sizes that mean nothing.
            Self::From(Origin::Local(source, own)) if own.size == stat.size => {
                Some(compare(&mut host.open(source)?, host.open(place)?)?)
            }
            Self::From(_) | Self::Joined(_) => None,
        })
    }

    /// Writes the content, and fails unless it has the checksum that was `expected` of it.
    pub fn write_to(&self, out: &mut dyn Sink, expected: &Checksum, host: &Reader) -> Result<()> {
        match self {
            Self::From(Origin::Remote(what, _)) => download(what, expected, out, host),
            Self::Joined(joined) => verified(expected, out, |out| joined.write_to(out, host)),
            Self::Bytes(bytes) => verified(expected, out, |out| Ok(out.write_all(bytes)?)),
            Self::From(Origin::Local(place, _)) => verified(expected, out, |out| {
                io::copy(&mut host.open(place)?, out).map(drop).with_context(|| format!("Could not copy {place}"))
            }),
        }
    }
}

pub fn download(what: &Download, expected: &Checksum, out: &mut dyn Sink, host: &Reader) -> Result<()> {
    let is_served = matches!(what, Download::Source(_) | Download::Static(_));
    let result = verified(expected, out, |out| host.remote()?.download(what, out));
    result.map_err(|error| if is_served { with_caveat(error, host) } else { error })
}

fn verified(expected: &Checksum, out: &mut dyn Sink, produce: impl FnOnce(&mut dyn Sink) -> Result<()>) -> Result<()> {
    let mut verifying = Verifying::new(expected, out);
    produce(&mut verifying)?;
    verifying.check()
}
