//! The local file bucket, in Puppet's layout, so that `puppet filebucket` reads it.

use std::fs::{self, DirBuilder};
use std::io::{self, Read};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, ensure};

use crate::checksum::Checksum;
use crate::{atomic, text};

/// Where the bucket at `root` keeps the content with this checksum.
pub fn contents_path(root: &Path, checksum: &Checksum) -> Result<PathBuf> {
    let hex = &checksum.value;
    ensure!(hex.len() >= 8 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()), "{checksum} is not a checksum");
    let mut path = root.to_owned();
    path.extend((0..8).map(|at| &hex[at..=at]));
    Ok(path.join(hex).join("contents"))
}

/// Keeps `content`, which `checksum` describes, and notes that it was at `origin`.
pub fn store(root: &Path, checksum: &Checksum, origin: &Path, content: &mut dyn Read) -> Result<()> {
    let contents = contents_path(root, checksum)?;
    let directory = contents.parent().unwrap_or(root);
    let paths = contents.with_file_name("paths");
    let created = DirBuilder::new().recursive(true).mode(0o750).create(directory);
    created.with_context(|| format!("Could not create {}", directory.display()))?;
    let held = fs::File::open(&contents).and_then(|file| checksum.algorithm.of_stream(file));
    if held.ok().as_ref() != Some(checksum) {
        atomic::write_with(&contents, 0o440, |out| io::copy(content, out).map(drop))?;
    }
    let origin = origin.to_string_lossy();
    let known = text::decode(&fs::read(&paths).unwrap_or_default());
    if !known.lines().any(|line| line == origin) {
        atomic::write(&paths, format!("{known}{origin}\n").as_bytes(), 0o640)?;
    }
    Ok(())
}

pub struct Backup {
    /// Where the file was.
    pub origin: String,
    pub time: SystemTime,
    pub checksum: String,
}

/// Sorted by origin, and then by time. A bucket that was never used is empty.
pub fn list(root: &Path) -> Result<Vec<Backup>> {
    let mut backups = Vec::new();
    if root.exists() {
        list_into(&mut backups, root).with_context(|| format!("Could not read {}", root.display()))?;
    }
    backups.sort_by(|one, other| (&one.origin, one.time).cmp(&(&other.origin, other.time)));
    Ok(backups)
}

fn list_into(backups: &mut Vec<Backup>, directory: &Path) -> io::Result<()> {
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            list_into(backups, &entry.path())?;
        } else if entry.file_name() == "paths" {
            let time = entry.metadata()?.modified()?;
            let checksum = directory.file_name().unwrap_or_default().display().to_string();
            for origin in text::decode(&fs::read(entry.path())?).lines() {
                backups.push(Backup { origin: origin.into(), time, checksum: checksum.clone() });
            }
        }
    }
    Ok(())
}
