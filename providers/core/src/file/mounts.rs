//! File systems that are mounted inside a tree. Nobody who removes or purges the tree means to empty those.

use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use ragent_api::{Reader, Result};

/// The mount points at and below `folder`, spelled as paths through it.
pub fn within(folder: &Path, host: &Reader) -> Result<Vec<PathBuf>> {
    let Some(real) = host.canonical(folder)? else { return Ok(Vec::new()) };
    let table = host.read("/proc/self/mountinfo")?.unwrap_or_default();
    let respelled = |point: PathBuf| Some(folder.iter().chain(point.strip_prefix(&real).ok()?).collect());
    Ok(points_in(&table).filter_map(respelled).collect())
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
