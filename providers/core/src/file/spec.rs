//! A file resource's validated parameters.

use std::cell::OnceCell;
use std::rc::Rc;

use ragent_api::{CatalogIndex, Context, Params, Resource, Result, SafePath, Value, bail, ensure};
use ragent_base::checksum::{Algorithm, Checksum};

use super::backup::Backup;
use super::body::{self, Body, Ensure};
use super::options::Options;
use super::tidied::Tidied;
use crate::concat::Assembly;
use crate::filebucket::Bucket;
use crate::paths::absolute;
use crate::tree::WalkOptions;

pub struct FileSpec {
    pub path: SafePath,
    pub ensure: Option<Ensure>,
    pub body: Body,
    pub options: Rc<Options>,
    pub recursion: Option<Box<Recursion>>,
    /// The checksum of content that is only known once it has been planned, for the transaction store.
    pub planned_checksum: OnceCell<Box<Checksum>>,
}

pub struct Recursion {
    pub walk: WalkOptions,
    pub remote_only: bool,
    pub purges: bool,
    pub merges_sources: bool,
}

impl FileSpec {
    pub fn new(path: SafePath, ensure: Option<Ensure>, body: Body, options: Rc<Options>) -> Self {
        Self { path, ensure, body, options, recursion: None, planned_checksum: OnceCell::new() }
    }

    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        if let Some((path, tidied)) = Tidied::from_resource(resource) {
            return Ok(Self::new(path, Some(Ensure::Absent), Body::Tidied(tidied), Rc::new(Options::parse(params)?)));
        }
        let path = SafePath::new(absolute(&resource.name("path"))?);
        for name in ["type", "ctime", "mtime"] {
            ensure!(!params.has(name), "Parameter {name} is read-only");
        }
        let (ensure, body) = body::parse(resource)?;
        let mut spec = Self::new(path, ensure, body, Rc::new(Options::parse(params)?));
        spec.recursion = Recursion::parse(params, spec.options.follows_links)?.map(Box::new);
        spec.check_combination()?;
        Ok(spec)
    }

    fn check_combination(&self) -> Result<()> {
        let remote_only = self.recursion.as_ref().is_some_and(|recursion| recursion.remote_only);
        if remote_only && !matches!(self.body, Body::Sources(..)) {
            bail!("You cannot specify a remote recursion without a source");
        }
        match (&self.body, self.options.checksum, self.ensure) {
            (Body::Sources(..), Some(Algorithm::None), _) => {
                bail!("You cannot specify source when using checksum 'none'")
            }
            (Body::Content(_), Some(checksum), _) if !checksum.is_digest() => {
                bail!("You cannot specify content when using checksum '{}'", checksum.name())
            }
            // Puppet would write the content into every file of the tree.
            (Body::Content(_), _, Some(Ensure::Directory)) if self.recursion.is_some() => {
                bail!("You cannot specify content for a directory with recurse")
            }
            // Puppet would replace one with the other on every run.
            (Body::Link(_), _, Some(ensure @ (Ensure::File | Ensure::Directory))) if self.recursion.is_none() => {
                bail!("You cannot specify target with ensure => {}", ensure.name())
            }
            _ => Ok(()),
        }
    }

    pub fn is_absent(&self) -> bool {
        self.ensure == Some(Ensure::Absent)
    }

    /// Whether a source says what the path is to be.
    pub fn is_copy(&self) -> bool {
        matches!(self.body, Body::Sources(..) | Body::Copy(_))
    }

    /// Takes the content from a concat_file of the same path.
    pub fn assemble_from(&mut self, assembly: Assembly) -> Result<()> {
        ensure!(
            matches!(self.body, Body::Unmanaged | Body::Content(_) | Body::Checksum(_)),
            "You cannot specify source or target for a file that concat builds"
        );
        Rc::make_mut(&mut self.options).is_secret |= assembly.is_secret;
        self.ensure.get_or_insert(Ensure::File);
        self.body = Body::Assembled(Box::new(assembly));
        Ok(())
    }

    pub fn find_bucket(&mut self, catalog: &CatalogIndex) -> Result<()> {
        let Backup::Bucket { name, .. } = &self.options.backup else { return Ok(()) };
        let name = name.clone();
        let declared = catalog.find("Filebucket", &name);
        let declared = declared.with_context(|| format!("Could not find filebucket {name} specified in backup"))?;
        let bucket =
            Bucket::parse(&catalog[declared].params).with_context(|| format!("Filebucket {name} is not valid"))?;
        Rc::make_mut(&mut self.options).backup = Backup::Bucket { name, bucket: Box::new(bucket) };
        Ok(())
    }
}

impl Recursion {
    fn parse(params: &Params, follows_links: bool) -> Result<Option<Self>> {
        let purges = params.flag("purge")?.unwrap_or(false);
        let limit = params.integer("recurselimit")?.map(u32::try_from).transpose();
        let choices = [("true", Some(false)), ("remote", Some(true)), ("false", None)];
        let Some(remote_only) = params.choice("recurse", &choices)?.flatten() else { return Ok(None) };
        let ignore = match params.get("ignore") {
            Some(Value::Bool(false)) => Vec::new(),
            _ => params.texts("ignore")?.unwrap_or_default(),
        };
        let walk = WalkOptions {
            limit: limit.map_err(|_| params.invalid("recurselimit", "a number of levels"))?,
            ignore,
            max_files: params.integer("max_files")?.unwrap_or(0),
            follows_links,
        };
        let merges_sources = params.choice("sourceselect", &[("first", false), ("all", true)])?.unwrap_or(false);
        Ok(Some(Self { walk, remote_only, purges: purges && !remote_only, merges_sources }))
    }
}
