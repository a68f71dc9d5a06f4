//! File systems that are mounted inside a tree. Nobody who removes or purges the tree means to empty those.

use std::collections::HashMap;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use ragent_api::{Reader, Result};

const MOUNTINFO: &str = "/proc/self/mountinfo";

/// The mount points at and below `directory`, spelled as paths through it.
pub fn within(directory: &Path, host: &Reader) -> Result<Vec<PathBuf>> {
    let Some(real) = host.canonical(directory)? else { return Ok(Vec::new()) };
    let table = host.read(MOUNTINFO)?.unwrap_or_default();
    let respelled = |point: PathBuf| Some(directory.iter().chain(point.strip_prefix(&real).ok()?).collect());
    Ok(points_in(&table).filter_map(respelled).collect())
}

/// Tells when two paths are one file because of a bind mount.
#[derive(Default)]
pub struct Mounts {
    /// By mount point, the location of what is mounted there.
    locations: HashMap<PathBuf, PathBuf>,
    longest_point: usize,
}

impl Mounts {
    /// Without /proc, each path is its own location.
    pub fn read(host: &Reader) -> Self {
        let table = host.read(MOUNTINFO).ok().flatten().unwrap_or_default();
        let mut mounts = Self::default();
        for line in table.split(|byte| *byte == b'\n') {
            let fields: Vec<_> = line.split(|byte| *byte == b' ').collect();
            let [_, _, device, root, point, ..] = fields[..] else { continue };
            mounts.longest_point = mounts.longest_point.max(point.len());
            mounts.locations.insert(unescaped(point), unescaped(&[device, root].concat()));
        }
        mounts
    }

    /// The file system and the path within it, for a path without symlinks above its last name.
    pub fn locate(&self, real: &Path) -> PathBuf {
        for point in real.ancestors().filter(|point| point.as_os_str().len() <= self.longest_point) {
            if let Some(location) = self.locations.get(point) {
                return location.join(real.strip_prefix(point).unwrap_or(real));
            }
        }
        real.to_owned()
    }
}

pub fn points_in(table: &[u8]) -> impl Iterator<Item = PathBuf> {
    table.split(|byte| *byte == b'\n').filter_map(|line| line.split(|byte| *byte == b' ').nth(4)).map(unescaped)
}

/// The kernel writes whitespace and backslashes as `\040` and the like.
fn unescaped(field: &[u8]) -> PathBuf {
    let mut pieces = field.split(|byte| *byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for (digits, rest) in pieces.filter_map(|piece| piece.split_at_checked(3)) {
        bytes.push(digits.iter().fold(0, |byte, digit| byte << 3 | digit & 7));
        bytes.extend(rest);
    }
    std::ffi::OsString::from_vec(bytes).into()
}
