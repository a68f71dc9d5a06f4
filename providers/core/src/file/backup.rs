//! Keeps what is about to be replaced or removed: beside it, or in a bucket.

use std::io;
use std::path::Path;

use ragent_api::{Attributes, Context, FileKind, Params, Reader, Result, SafePath, Writer, bail, ensure};
use ragent_base::bucket;
use ragent_base::checksum::Checksum;
use ragent_base::log::Level;
use ragent_base::remote::Download;

use super::content::checksum_of;
use super::source::Origin;
use super::tree::Found;
use crate::filebucket::Bucket;

#[derive(Clone, PartialEq)]
pub enum Backup {
    None,
    Suffix(Box<str>),
    /// The bucket's name, and what the catalog says of it.
    Bucket(Box<(String, Bucket)>),
}

impl Backup {
    pub fn parse(params: &Params) -> Result<Self> {
        Ok(match params.texts("backup")?.unwrap_or_default().first().map(String::as_str) {
            None | Some("false") => Self::None,
            Some("true") => Self::Suffix(".puppet-bak".into()),
            Some(suffix) if suffix.starts_with('.') => {
                ensure!(!suffix.contains('/'), params.invalid("backup", "a suffix without a slash"));
                Self::Suffix(suffix.into())
            }
            Some(name) => Self::Bucket(Box::new((name.into(), Bucket::Local(None)))),
        })
    }

    /// `contents` is one file, or a directory followed by all that it holds.
    pub fn keep(&self, contents: &[Found], is_secret: bool, host: &mut Writer) -> Result<()> {
        let kept = match self {
            Self::None => Ok(()),
            Self::Suffix(suffix) => copy_beside(contents, suffix, host),
            Self::Bucket(named) => {
                let mut files = contents.iter().filter(|found| found.stat.kind == FileKind::File);
                files.try_for_each(|file| store(file, &named.0, &named.1, is_secret, host))
            }
        };
        kept.context("Could not back up; will not remove")
    }

    /// Where the file's bucket has the content with this checksum.
    pub fn locate(&self, checksum: &Checksum, host: &Reader) -> Result<Origin> {
        let Self::Bucket(named) = self else {
            bail!("Could not retrieve content for {checksum}: the file has no filebucket")
        };
        match &named.1 {
            Bucket::Remote(server) => {
                Ok(Origin::Remote(Download::Bucket(server.clone(), checksum.clone()), checksum.clone()))
            }
            Bucket::Local(directory) => {
                let place = SafePath::new(bucket::contents_path(
                    directory.as_ref().unwrap_or(&host.settings().bucket_directory),
                    checksum,
                )?);
                let stat = host.lstat(&place)?.with_context(|| {
                    format!("Could not retrieve content for {checksum} from filebucket {}", named.0)
                })?;
                Ok(Origin::Local(place, stat))
            }
        }
    }
}

fn store(
    Found { place, stat, .. }: &Found,
    name: &str,
    bucket: &Bucket,
    is_secret: bool,
    host: &mut Writer,
) -> Result<()> {
    let checksum = checksum_of(place, stat, host.settings().digest, host)?;
    let mut file = host.open(place)?;
    match bucket {
        Bucket::Remote(server) => host.remote()?.back_up(server, &checksum, &place.to_string(), file)?,
        Bucket::Local(directory) => {
            let directory = directory.as_ref().unwrap_or(&host.settings().bucket_directory).clone();
            host.back_up_to(&directory, &checksum, place.path(), &mut file)?;
        }
    }
    let sum = if is_secret || host.holds_secret(place.path()) { "[redacted]" } else { &checksum.value };
    host.log(Level::Info, format_args!("Filebucketed {place} to {name} with sum {sum}"));
    Ok(())
}

fn copy_beside(contents: &[Found], suffix: &str, host: &mut Writer) -> Result<()> {
    let Some(root) = contents.first() else { return Ok(()) };
    let mut path = root.place.path().as_os_str().to_owned();
    path.push(suffix);
    let copy = SafePath::from_parts(path.into(), root.place.trusted_length());
    match host.lstat(&copy)?.map(|old| old.kind) {
        Some(FileKind::Directory) => bail!("Will not remove directory backup {copy}; use a filebucket"),
        Some(_) if root.stat.kind == FileKind::Directory => host.remove_file(&copy)?,
        _ => {}
    }
    for found in contents {
        let below = found.below(root.place.path());
        let place = if below == Path::new("") { copy.clone() } else { copy.join(below) };
        let owners = host.is_root().then_some((found.stat.uid, found.stat.gid)).unzip();
        let attributes = Attributes { mode: Some(found.stat.mode), owner: owners.0, group: owners.1, label: None };
        match found.stat.kind {
            FileKind::Directory => host.create_directory(&place, &attributes)?,
            FileKind::Link => {
                let target = host.read_link(&found.place)?;
                host.link(&place, &target, &Attributes::default())?;
            }
            FileKind::File => {
                let mut staged = host.stage(&place)?;
                io::copy(&mut host.open(&found.place)?, &mut staged)?;
                host.commit(staged, &attributes)?;
            }
            other => host.log(Level::Warning, format_args!("Could not back up file of type {}", other.name())),
        }
    }
    Ok(())
}
