//! What was at a path at one moment: enough to know it again, and to make it anew but for a file's content.

use std::ffi::OsStr;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use ragent_base::stat::{FileKind, Stat};
use ragent_base::text::{decode_lossless, encode_lossless};
use serde::{Deserialize, Serialize};
use xattr::FileExt;

/// Something new gets these from its directory, though the old one may have had none.
const INHERITED: [&str; 2] = ["system.posix_acl_access", "system.posix_acl_default"];

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Snapshot {
    pub kind: FileKind,
    pub mode: u32,
    pub owner: u32,
    pub group: u32,
    pub size: u64,
    pub modified: (i64, i64),
    /// Of the content that a run wrote, unless that is a secret.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub crc: Option<u32>,
    /// Of a symlink, as lossless text.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    target: Option<String>,
    /// Names and values, as lossless text. An inode that is kept has its own.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    extended_attributes: Vec<(String, String)>,
}

impl From<Stat> for Snapshot {
    fn from(stat: Stat) -> Self {
        Self {
            mode: stat.mode,
            owner: stat.uid,
            group: stat.gid,
            size: stat.size,
            modified: stat.mtime,
            ..Self::of_kind(stat.kind)
        }
    }
}

impl Snapshot {
    pub fn of_kind(kind: FileKind) -> Self {
        Self {
            kind,
            mode: 0,
            owner: 0,
            group: 0,
            size: 0,
            modified: (0, 0),
            crc: None,
            target: None,
            extended_attributes: Vec::new(),
        }
    }

    pub fn with_target(self, target: &Path) -> Self {
        Self { target: Some(decode_lossless(target.as_os_str().as_bytes())), ..self }
    }

    pub fn with_attributes_of(self, other: &Self) -> Self {
        Self { mode: other.mode, owner: other.owner, group: other.group, ..self }
    }

    pub fn with_crc_of(self, mut content: impl Read) -> io::Result<Self> {
        let mut hasher = crc32fast::Hasher::new();
        let mut buffer = vec![0; 64 << 10];
        loop {
            match content.read(&mut buffer)? {
                0 => return Ok(Self { crc: Some(hasher.finalize()), ..self }),
                count => hasher.update(&buffer[..count]),
            }
        }
    }

    pub fn target(&self) -> Option<PathBuf> {
        Some(OsStr::from_bytes(&encode_lossless(self.target.as_ref()?)).into())
    }

    /// Whether nobody has changed the one into the other. A directory is judged by what it holds, elsewhere.
    pub fn is_like(&self, other: &Self) -> bool {
        match self.kind {
            _ if self.kind != other.kind => false,
            FileKind::Link => self.target == other.target,
            FileKind::File => self.has_content_of(other) && self.has_attributes_of(other),
            _ => true,
        }
    }

    pub fn has_attributes_of(&self, other: &Self) -> bool {
        self.mode == other.mode && self.owner == other.owner && self.group == other.group
    }

    pub fn has_content_of(&self, other: &Self) -> bool {
        match (self.crc, other.crc) {
            (Some(own), Some(others)) => self.size == other.size && own == others,
            _ => self.size == other.size && self.modified == other.modified,
        }
    }

    /// The SELinux context.
    pub fn label(&self) -> Option<String> {
        let (_, label) = self.extended_attributes.iter().find(|(name, _)| name == "security.selinux")?;
        Some(label.trim_end_matches('\0').to_owned())
    }

    /// A file system without them has none to keep.
    pub(crate) fn read_extended_attributes(&mut self, path: &Path) {
        for name in xattr::list(path).into_iter().flatten() {
            if let Ok(Some(value)) = xattr::get(path, &name) {
                self.extended_attributes.push((decode_lossless(name.as_bytes()), decode_lossless(&value)));
            }
        }
    }

    /// Call this after chown, which drops a file's capabilities.
    pub fn write_extended_attributes(&self, file: &File) -> io::Result<()> {
        for name in INHERITED {
            let _ = file.remove_xattr(name);
        }
        for (name, value) in &self.extended_attributes {
            match file.set_xattr(OsStr::from_bytes(&encode_lossless(name)), &encode_lossless(value)) {
                Err(error) if !matches!(error.kind(), io::ErrorKind::Unsupported | io::ErrorKind::PermissionDenied) => {
                    return Err(error);
                }
                _ => {}
            }
        }
        Ok(())
    }
}
