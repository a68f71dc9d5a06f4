//! A file resource's validated parameters.

use std::cell::OnceCell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;

use ragent_api::{CatalogIndex, Context, Params, Provider, Reader, Resource, Result, SafePath, Value, bail, ensure};
use ragent_base::checksum::{Algorithm, Checksum};

use super::backup::Backup;
use super::mode::Mode;
use super::source::{Source, SourceFile};
use super::sweep::Sweep;
use super::tree::Descent;
use crate::concat::Assembly;
use crate::filebucket::Filebuckets;
use crate::paths::absolute;

pub struct FileSpec {
    pub place: SafePath,
    pub ensure: Option<Ensure>,
    pub body: Body,
    /// Shared with the files of a tree.
    pub options: Rc<Options>,
    pub recursion: Option<Box<Recursion>>,
    /// The checksum of content that was only known once it had been looked at, for the transaction store.
    pub seen: OnceCell<Box<Checksum>>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Ensure {
    Absent,
    Present,
    File,
    Directory,
    Link,
}

pub enum Body {
    Unmanaged,
    Content(Arc<[u8]>),
    /// Text that looks like a checksum. Before OpenVox 9 it stands for what the file's bucket has under it.
    Checksum(Arc<str>),
    /// The resource's title, by which a static catalog describes them, and the sources to try.
    Sources(Box<str>, Vec<Source>),
    /// One file of a tree that is being copied.
    Copy(Box<SourceFile>),
    Assembled(Box<Assembly>),
    Link(PathBuf),
    /// Something that a tidy has chosen.
    Swept(Sweep),
}

pub struct Recursion {
    pub descent: Descent,
    pub remote_only: bool,
    pub purges: bool,
    pub all_sources: bool,
}

#[derive(Clone, Copy, PartialEq)]
pub enum SourcePermissions {
    Ignore,
    Use,
    UseWhenCreating,
}

#[derive(Clone, PartialEq)]
pub struct Options {
    /// For each of these, any value in the list is in sync, and the first is what is set.
    pub owner: Vec<String>,
    pub group: Vec<String>,
    pub mode: Vec<Mode>,
    pub backup: Backup,
    pub checksum: Option<Algorithm>,
    pub source_permissions: SourcePermissions,
    pub follows_links: bool,
    pub force: bool,
    pub replace: bool,
    pub show_diff: bool,
    pub is_secret: bool,
    pub uses_default_context: bool,
    pub rare: Option<Box<Rare>>,
}

/// Kept apart so that the many files without them stay small.
#[derive(Clone, Default, PartialEq)]
pub struct Rare {
    pub checksum_value: Option<String>,
    pub staging_location: Option<PathBuf>,
    /// The command, and the text in it that stands for the path.
    pub validation: Option<(String, String)>,
    pub has_secret_validation: bool,
    /// User, role, type and range.
    pub context: [Option<String>; 4],
}

impl Ensure {
    pub fn name(self) -> &'static str {
        ["absent", "present", "file", "directory", "link"][self as usize]
    }
}

impl SourcePermissions {
    const NAMED: [(&'static str, Self); 3] =
        [("ignore", Self::Ignore), ("use", Self::Use), ("use_when_creating", Self::UseWhenCreating)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }
}

impl FileSpec {
    pub fn new(place: SafePath, ensure: Option<Ensure>, body: Body, options: Rc<Options>) -> Self {
        Self { place, ensure, body, options, recursion: None, seen: OnceCell::new() }
    }

    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        if let Some((place, sweep)) = Sweep::from_resource(resource) {
            return Ok(Self::new(place, Some(Ensure::Absent), Body::Swept(sweep), Rc::new(Options::parse(params)?)));
        }
        let place = SafePath::new(absolute(&resource.name("path"))?);
        if let Some(name) = ["type", "ctime", "mtime"].into_iter().find(|name| params.has(name)) {
            bail!("Parameter {name} is read-only");
        }
        let (ensure, body) = kind_and_body(resource)?;
        let spec = Self {
            recursion: Recursion::parse(params)?.map(Box::new),
            ..Self::new(place, ensure, body, Rc::new(Options::parse(params)?))
        };
        spec.check_combination()?;
        Ok(spec)
    }

    fn check_combination(&self) -> Result<()> {
        let remote_only = self.recursion.as_ref().is_some_and(|recursion| recursion.remote_only);
        ensure!(
            !remote_only || matches!(self.body, Body::Sources(..)),
            "You cannot specify a remote recursion without a source"
        );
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

    /// Takes the content from a concat_file of the same path.
    pub fn assemble_from(&mut self, assembly: Assembly) -> Result<()> {
        ensure!(
            matches!(self.body, Body::Unmanaged | Body::Content(_) | Body::Checksum(_)),
            "You cannot specify source or target for a file that concat builds"
        );
        Rc::make_mut(&mut self.options).is_secret |= assembly.is_secret;
        self.ensure = self.ensure.or(Some(Ensure::File));
        self.body = Body::Assembled(Box::new(assembly));
        Ok(())
    }

    pub fn find_bucket(&mut self, catalog: &CatalogIndex) -> Result<()> {
        let Backup::Bucket(named) = &self.options.backup else { return Ok(()) };
        let name = named.0.clone();
        let declared = catalog
            .find("Filebucket", &name)
            .with_context(|| format!("Could not find filebucket {name} specified in backup"))?;
        let bucket =
            Filebuckets.parse(&catalog[declared]).with_context(|| format!("Filebucket {name} is not valid"))?;
        Rc::make_mut(&mut self.options).backup = Backup::Bucket(Box::new((name, bucket)));
        Ok(())
    }
}

/// Where the link that a File resource makes is to point.
pub fn link_target(file: &Resource) -> Option<PathBuf> {
    match kind_and_body(file).ok()? {
        (ensure, Body::Link(target)) if ensure != Some(Ensure::Absent) => Some(target),
        _ => None,
    }
}

fn kind_and_body(resource: &Resource) -> Result<(Option<Ensure>, Body)> {
    let params = &resource.params;
    let mut target = params.text("target")?.filter(|target| target != "notlink");
    let ensure = match params.texts("ensure")?.unwrap_or_default().first().map(String::as_str) {
        None => None,
        Some("absent" | "false") => Some(Ensure::Absent),
        Some("present") => Some(Ensure::Present),
        Some("file") => Some(Ensure::File),
        Some("directory") => Some(Ensure::Directory),
        Some("link") => Some(Ensure::Link),
        Some("") => bail!(params.invalid("ensure", "a kind of file or the target of a link")),
        Some(path) => {
            target = Some(path.to_owned());
            Some(Ensure::Link)
        }
    };
    let content = params.get("content");
    let sources = params.texts("source")?;
    let given = usize::from(content.is_some()) + usize::from(sources.is_some()) + usize::from(target.is_some());
    ensure!(given <= 1, "You cannot specify more than one of content, source, target");
    Ok(if let Some(target) = target {
        ensure!(!target.is_empty(), params.invalid("target", "a path"));
        (ensure.or(Some(Ensure::Link)), Body::Link(target.into()))
    } else if let Some(sources) = sources {
        let sources = sources.iter().map(|source| Source::parse(source)).collect::<Result<_>>()?;
        (ensure, Body::Sources(resource.title.as_str().into(), sources))
    } else if let Some(content) = content {
        let body = content_body(content).ok_or_else(|| params.invalid("content", "a string or Binary"))?;
        (ensure.or(Some(Ensure::File)), body)
    } else {
        (ensure, Body::Unmanaged)
    })
}

fn content_body(content: &Value) -> Option<Body> {
    match content {
        Value::Bytes(bytes) => Some(Body::Content(Arc::clone(bytes))),
        Value::Text(text) if looks_like_checksum(text) => Some(Body::Checksum(Arc::clone(text))),
        Value::Text(text) => Some(Body::Content(Arc::clone(text).into())),
        Value::List(items) if items.len() == 1 => content_body(&items[0]),
        _ => None,
    }
}

/// One word that starts with an algorithm in braces, or that has a digest after a name in braces.
fn looks_like_checksum(text: &str) -> bool {
    const SHORTEST_DIGEST: usize = 32;
    let Some((name, value)) = text.strip_prefix('{').and_then(|rest| rest.split_once('}')) else { return false };
    let value = value.trim_ascii();
    let is_name = (3..=10).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_digest = value.len() >= SHORTEST_DIGEST && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    let is_word = !value.is_empty() && !value.contains(char::is_whitespace);
    match Algorithm::from_name(name) {
        Some(algorithm) => is_word || value.is_empty() && algorithm.is_digest(),
        None => is_name && is_digest,
    }
}

/// What a [`Body::Checksum`] names in the bucket, or `None` if it is the content itself.
pub fn bucketed(text: &str, host: &Reader) -> Result<Option<Checksum>> {
    if host.settings().takes_content_literally {
        return Ok(None);
    }
    let checksum = Checksum::parse(text).filter(is_digest_value).context(
        "Parameter content looks like the checksum of a file in a filebucket, but is no valid one. \
         If it is the content itself, give it as Binary",
    )?;
    Ok(Some(Checksum { value: checksum.value.to_lowercase(), ..checksum }))
}

fn is_digest_value(Checksum { algorithm, value }: &Checksum) -> bool {
    algorithm.is_digest()
        && value.len() == algorithm.of(b"").value.len()
        && value.bytes().all(|byte| byte.is_ascii_hexdigit())
}

impl Recursion {
    fn parse(params: &Params) -> Result<Option<Self>> {
        let purges = params.flag("purge")?.unwrap_or(false);
        let limit = params.integer("recurselimit")?;
        let choices = [("true", Some(false)), ("remote", Some(true)), ("false", None)];
        let Some(remote_only) = params.choice("recurse", &choices)?.flatten() else { return Ok(None) };
        let descent = Descent {
            matches: None,
            limit: limit
                .map(|limit| u32::try_from(limit).map_err(|_| params.invalid("recurselimit", "a number of levels")))
                .transpose()?,
            ignore: params
                .texts("ignore")?
                .filter(|_| params.get("ignore") != Some(&Value::Bool(false)))
                .unwrap_or_default(),
            max_files: params.integer("max_files")?.unwrap_or(0),
            follows_links: follows_links(params)?,
        };
        let all_sources = params.choice("sourceselect", &[("first", false), ("all", true)])?.unwrap_or(false);
        Ok(Some(Self { descent, remote_only, purges, all_sources }))
    }
}

fn follows_links(params: &Params) -> Result<bool> {
    Ok(params.choice("links", &[("manage", false), ("follow", true)])?.unwrap_or(false))
}

impl Options {
    fn parse(params: &Params) -> Result<Self> {
        let modes = params.get("mode").map(Value::items).unwrap_or_default().into_iter();
        let modes = modes.map(|mode| Mode::parse(mode.as_str()?)).collect::<Option<_>>();
        let validation =
            params.text("validate_cmd")?.zip(params.text("validate_replacement")?.or_else(|| Some("%".into())));
        ensure!(
            validation.as_ref().is_none_or(|(_, token)| !token.is_empty()),
            params.invalid("validate_replacement", "some text")
        );
        let rare = Rare {
            checksum_value: params.text("checksum_value")?,
            staging_location: params
                .text("staging_location")?
                .map(|path| absolute(&path))
                .transpose()?
                .map(PathBuf::from),
            validation,
            has_secret_validation: params.is_sensitive("validate_cmd"),
            context: [
                params.text("seluser")?,
                params.text("selrole")?,
                params.text("seltype")?,
                params.text("selrange")?,
            ],
        };
        Ok(Self {
            owner: params.texts("owner")?.unwrap_or_default(),
            group: params.texts("group")?.unwrap_or_default(),
            mode: modes.ok_or_else(|| params.invalid("mode", "a string with an octal or symbolic mode"))?,
            backup: Backup::parse(params)?,
            checksum: params.choice("checksum", &Algorithm::NAMED)?,
            source_permissions: params
                .choice("source_permissions", &SourcePermissions::NAMED)?
                .unwrap_or(SourcePermissions::Ignore),
            follows_links: follows_links(params)?,
            force: params.flag("force")?.unwrap_or(false),
            replace: params.flag("replace")?.unwrap_or(true),
            show_diff: params.flag("show_diff")?.unwrap_or(true),
            is_secret: params.is_sensitive("content") || params.is_sensitive("source"),
            uses_default_context: !params.flag("selinux_ignore_defaults")?.unwrap_or(false),
            rare: (rare != Rare::default()).then(|| Box::new(rare)),
        })
    }

    pub fn algorithm(&self, host: &Reader) -> Algorithm {
        self.checksum.unwrap_or(host.settings().digest).without_etag()
    }

    /// `checksum_value`, with its algorithm.
    pub fn pinned_checksum(&self, host: &Reader) -> Result<Option<Checksum>> {
        let Some(value) = self.rare.as_ref().and_then(|rare| rare.checksum_value.as_ref()) else { return Ok(None) };
        let by_etag = Algorithm::of_etag(value).filter(|_| self.checksum == Some(Algorithm::Etag));
        let algorithm = by_etag.unwrap_or(self.algorithm(host));
        let checksum =
            Checksum { algorithm, value: if algorithm.is_digest() { value.to_lowercase() } else { value.clone() } };
        ensure!(
            !algorithm.is_digest() || is_digest_value(&checksum),
            "Checksum value '{value}' is not a valid checksum type {}",
            algorithm.name()
        );
        Ok(Some(checksum))
    }
}
