//! Checksums in Puppet's notation: `{sha256}73cb...`.

use std::fmt::{self, Display, Formatter};
use std::io::{self, Read, Write};

use sha2::digest::DynDigest;

use crate::sink::Sink;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Algorithm {
    Md5,
    Md5Lite,
    Sha1,
    Sha1Lite,
    Sha224,
    #[default]
    Sha256,
    Sha256Lite,
    Sha384,
    Sha512,
    Mtime,
    Ctime,
    None,
    /// Whichever digest a web server's ETag is. For any other content it is MD5.
    Etag,
}

/// How much of a file the `lite` algorithms read.
const LITE_BYTES: u64 = 512;

impl Algorithm {
    pub const NAMED: [(&'static str, Algorithm); 13] = [
        ("md5", Self::Md5),
        ("md5lite", Self::Md5Lite),
        ("sha1", Self::Sha1),
        ("sha1lite", Self::Sha1Lite),
        ("sha224", Self::Sha224),
        ("sha256", Self::Sha256),
        ("sha256lite", Self::Sha256Lite),
        ("sha384", Self::Sha384),
        ("sha512", Self::Sha512),
        ("mtime", Self::Mtime),
        ("ctime", Self::Ctime),
        ("none", Self::None),
        ("etag", Self::Etag),
    ];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn from_name(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, algorithm)| *algorithm)
    }

    /// Whether the checksum comes from content, as against a time or nothing.
    pub fn is_digest(self) -> bool {
        !matches!(self, Self::Mtime | Self::Ctime | Self::None)
    }

    /// The algorithm for content that has no ETag.
    pub fn without_etag(self) -> Self {
        if self == Self::Etag { Self::Md5 } else { self }
    }

    /// The digest that an ETag is, going by its form.
    pub fn of_etag(value: &str) -> Option<Self> {
        let by_length = [(32, Self::Md5), (40, Self::Sha1), (64, Self::Sha256)];
        let (_, algorithm) = by_length.into_iter().find(|(length, _)| *length == value.len())?;
        value.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(algorithm)
    }

    /// For an algorithm that is no digest, the hasher's value is empty.
    pub fn hasher(self) -> Hasher {
        let digest: Option<Box<dyn DynDigest>> = match self {
            Self::Md5 | Self::Md5Lite | Self::Etag => Some(Box::new(md5::Md5::default())),
            Self::Sha1 | Self::Sha1Lite => Some(Box::new(sha1::Sha1::default())),
            Self::Sha224 => Some(Box::new(sha2::Sha224::default())),
            Self::Sha256 | Self::Sha256Lite => Some(Box::new(sha2::Sha256::default())),
            Self::Sha384 => Some(Box::new(sha2::Sha384::default())),
            Self::Sha512 => Some(Box::new(sha2::Sha512::default())),
            Self::Mtime | Self::Ctime | Self::None => None,
        };
        let lite = matches!(self, Self::Md5Lite | Self::Sha1Lite | Self::Sha256Lite);
        Hasher { algorithm: self, digest, remaining: if lite { LITE_BYTES } else { u64::MAX } }
    }

    pub fn of(self, content: &[u8]) -> Checksum {
        let mut hasher = self.hasher();
        hasher.update(content);
        hasher.finish()
    }

    pub fn of_stream(self, content: impl Read) -> io::Result<Checksum> {
        let mut hasher = self.hasher();
        io::copy(&mut content.take(hasher.remaining), &mut hasher)?;
        Ok(hasher.finish())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Checksum {
    pub algorithm: Algorithm,
    /// Lower-case hex, or a time as `2020-01-01 00:00:00 +0000`.
    pub value: String,
}

impl Checksum {
    pub fn parse(text: &str) -> Option<Self> {
        let (name, value) = text.strip_prefix('{')?.split_once('}')?;
        Some(Self { algorithm: Algorithm::from_name(name)?, value: value.to_owned() })
    }
}

impl Display for Checksum {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{{{}}}{}", self.algorithm.name(), self.value)
    }
}

pub struct Hasher {
    algorithm: Algorithm,
    digest: Option<Box<dyn DynDigest>>,
    remaining: u64,
}

impl Hasher {
    pub fn update(&mut self, bytes: &[u8]) {
        let count = self.remaining.min(bytes.len() as u64);
        self.remaining -= count;
        if let Some(digest) = &mut self.digest {
            digest.update(&bytes[..count as usize]);
        }
    }

    /// The checksum of what it has been given so far.
    pub fn so_far(&self) -> Checksum {
        Hasher { digest: self.digest.as_ref().map(|digest| digest.box_clone()), ..*self }.finish()
    }

    pub fn finish(self) -> Checksum {
        let value = self.digest.map(|digest| hex::encode(digest.finalize())).unwrap_or_default();
        Checksum { algorithm: self.algorithm, value }
    }
}

impl Write for Hasher {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.update(bytes);
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Passes content on to a sink, and knows whether it has the checksum that is expected of it.
pub struct Verifying<'a> {
    expected: &'a Checksum,
    hasher: Hasher,
    inner: &'a mut dyn Sink,
}

impl<'a> Verifying<'a> {
    /// A checksum that is no digest is met by any content.
    pub fn new(expected: &'a Checksum, inner: &'a mut dyn Sink) -> Self {
        Verifying { expected, hasher: expected.algorithm.hasher(), inner }
    }
}

impl Write for Verifying<'_> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.inner.write_all(bytes)?;
        self.hasher.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.inner.flush()
    }
}

impl Sink for Verifying<'_> {
    fn start_over(&mut self) -> io::Result<()> {
        self.hasher.start_over()?;
        self.inner.start_over()
    }

    fn check(&self) -> anyhow::Result<()> {
        // The checksums stay out of the message, since the content may be a secret.
        anyhow::ensure!(
            !self.expected.algorithm.is_digest() || self.hasher.so_far() == *self.expected,
            "File written to disk did not match desired checksum; discarding changes"
        );
        Ok(())
    }
}

impl Sink for Hasher {
    fn start_over(&mut self) -> io::Result<()> {
        *self = self.algorithm.hasher();
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn prints_and_parses_puppets_notation() {
        let checksum = Algorithm::Md5.of(b"");
        assert_eq!(checksum.to_string(), "{md5}d41d8cd98f00b204e9800998ecf8427e");
        assert_eq!(Checksum::parse(&checksum.to_string()), Some(checksum));
    }

    #[test]
    fn lite_algorithms_stop_after_the_first_block() {
        assert_eq!(Algorithm::Sha256Lite.of(&[7; 600]).value, Algorithm::Sha256.of(&[7; 512]).value);
    }
}
