//! Keeps what is about to be replaced or removed: beside it, or in a bucket.

use std::io;
use std::path::Path;

use ragent_api::{Attributes, Context, FileKind, Params, Reader, Result, SafePath, Writer, bail, ensure};
use ragent_base::bucket::contents_path;
use ragent_base::checksum::Checksum;
use ragent_base::log::Level;
use ragent_base::remote::Download;

use crate::content::{checksum_of, is_valid_digest};
use crate::filebucket::Bucket;
use crate::source::Origin;
use crate::tree::Entry;

#[derive(Clone, PartialEq)]
pub enum Backup {
    None,
    Suffix(Box<str>),
    Bucket { name: Box<str>, bucket: Box<Bucket> },
}

impl Backup {
    /// A bucket is the default one until it has been looked up in the catalog.
    pub fn parse(params: &Params) -> Result<Self> {
        match params.texts("backup")?.unwrap_or_default().first().map(String::as_str) {
            None | Some("false") => Ok(Self::None),
            Some("true") => Ok(Self::Suffix(".puppet-bak".into())),
            Some(suffix) if suffix.starts_with('.') => {
                ensure!(!suffix.contains('/'), params.invalid("backup", "a suffix without a slash"));
                Ok(Self::Suffix(suffix.into()))
            }
            Some(name) => Ok(Self::Bucket { name: name.into(), bucket: Box::new(Bucket::Local(None)) }),
        }
    }

    /// `entries` is one file, or a directory followed by all that it holds.
    pub fn keep(&self, entries: &[Entry], is_secret: bool, host: &mut Writer) -> Result<()> {
        let kept = match self {
            Self::None => Ok(()),
            Self::Suffix(suffix) => copy_beside(entries, suffix, host),
            Self::Bucket { name, bucket } => store(entries, name, bucket, is_secret, host),
        };
        kept.context("Could not back up; will not remove")
    }

    /// Where the file's bucket has the content with this checksum.
    pub fn locate(&self, checksum: &Checksum, host: &Reader) -> Result<Origin> {
        let Self::Bucket { name, bucket } = self else {
            bail!("Could not retrieve content for {checksum}: the file has no filebucket")
        };
        match &**bucket {
            Bucket::Remote(server) => {
                Ok(Origin::Remote(Download::Bucket(server.clone(), checksum.clone()), checksum.clone()))
            }
            Bucket::Local(directory) => {
                let directory = directory.as_ref().unwrap_or(&host.settings().bucket_directory);
                let path = SafePath::new(contents_path(directory, checksum)?);
                let stat = host.lstat(&path)?;
                let stat =
                    stat.with_context(|| format!("Could not retrieve content for {checksum} from filebucket {name}"))?;
                Ok(Origin::Local(path, stat))
            }
        }
    }
}

/// What a `content` that looks like a checksum names in the bucket, or `None` if it is the content itself.
pub fn checksum_in_bucket(content: &str, host: &Reader) -> Result<Option<Checksum>> {
    if host.settings().takes_content_literally {
        return Ok(None);
    }
    let checksum = Checksum::parse(content).filter(is_valid_digest).context(
        "Parameter content looks like the checksum of a file in a filebucket, but is no valid one. \
         If it is the content itself, give it as Binary",
    )?;
    Ok(Some(Checksum { value: checksum.value.to_lowercase(), ..checksum }))
}

fn store(entries: &[Entry], name: &str, bucket: &Bucket, is_secret: bool, host: &mut Writer) -> Result<()> {
    for Entry { path, stat, .. } in entries.iter().filter(|entry| entry.stat.kind == FileKind::File) {
        let checksum = checksum_of(path, stat, host.settings().digest, host)?;
        let mut file = host.open(path)?;
        match bucket {
            Bucket::Remote(server) => host.remote()?.back_up(server, &checksum, &path.to_string(), file)?,
            Bucket::Local(directory) => {
                let directory = directory.as_ref().unwrap_or(&host.settings().bucket_directory).clone();
                host.back_up_to(&directory, &checksum, path.path(), &mut file)?;
            }
        }
        let sum = if is_secret || host.holds_secret(path.path()) { "[redacted]" } else { &checksum.value };
        host.log(Level::Info, format_args!("Filebucketed {path} to {name} with sum {sum}"));
    }
    Ok(())
}

fn copy_beside(entries: &[Entry], suffix: &str, host: &mut Writer) -> Result<()> {
    let Some(root) = entries.first() else { return Ok(()) };
    let mut with_suffix = root.path.path().as_os_str().to_owned();
    with_suffix.push(suffix);
    let backup = SafePath::from_parts(with_suffix.into(), root.path.trusted_length());
    match host.lstat(&backup)?.map(|old| old.kind) {
        Some(FileKind::Directory) => bail!("Will not remove directory backup {backup}; use a filebucket"),
        Some(_) if root.stat.kind == FileKind::Directory => host.remove_file(&backup)?,
        _ => {}
    }
    for entry in entries {
        let below = entry.below(root.path.path());
        let copy = if below == Path::new("") { backup.clone() } else { backup.join(below) };
        let mut attributes = Attributes { mode: Some(entry.stat.mode), ..Attributes::default() };
        if host.is_root() {
            attributes.owner = Some(entry.stat.uid);
            attributes.group = Some(entry.stat.gid);
        }
        match entry.stat.kind {
            FileKind::Directory => host.create_directory(&copy, &attributes)?,
            FileKind::Link => {
                let target = host.read_link(&entry.path)?;
                host.link(&copy, &target, &Attributes::default())?;
            }
            FileKind::File => {
                let mut staged = host.stage(&copy)?;
                io::copy(&mut host.open(&entry.path)?, &mut staged)?;
                host.commit(staged, &attributes)?;
            }
            other => host.log(Level::Warning, format_args!("Could not back up file of type {}", other.name())),
        }
    }
    Ok(())
}
