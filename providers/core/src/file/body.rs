//! What a path is to be, and what it is to hold.

use std::path::PathBuf;
use std::sync::Arc;

use ragent_api::{Resource, Result, Value, bail, ensure};
use ragent_base::checksum::Algorithm;

use super::tidied::Tidied;
use crate::concat::Assembly;
use crate::source::{Source, SourceFile};

#[derive(Clone, Copy, PartialEq)]
pub enum Ensure {
    Absent,
    Present,
    File,
    Directory,
    Link,
}

impl Ensure {
    pub fn name(self) -> &'static str {
        ["absent", "present", "file", "directory", "link"][self as usize]
    }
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
    Tidied(Tidied),
}

pub fn parse(resource: &Resource) -> Result<(Option<Ensure>, Body)> {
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
    match (params.get("content"), params.texts("source")?, target) {
        (None, None, None) => Ok((ensure, Body::Unmanaged)),
        (Some(content), None, None) => {
            let body = content_body(content).ok_or_else(|| params.invalid("content", "a string or Binary"))?;
            Ok((ensure.or(Some(Ensure::File)), body))
        }
        (None, Some(sources), None) => {
            let sources = sources.iter().map(|source| Source::parse(source)).collect::<Result<_>>()?;
            Ok((ensure, Body::Sources(resource.title.as_str().into(), sources)))
        }
        (None, None, Some(target)) => {
            ensure!(!target.is_empty(), params.invalid("target", "a path"));
            Ok((ensure.or(Some(Ensure::Link)), Body::Link(target.into())))
        }
        _ => bail!("You cannot specify more than one of content, source, target"),
    }
}

/// Where the link that a File resource makes is to point.
pub fn link_target(file: &Resource) -> Option<PathBuf> {
    match parse(file).ok()? {
        (ensure, Body::Link(target)) if ensure != Some(Ensure::Absent) => Some(target),
        _ => None,
    }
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
    if let Some(algorithm) = Algorithm::from_name(name) {
        return if value.is_empty() { algorithm.is_digest() } else { !value.contains(char::is_whitespace) };
    }
    let is_name = (3..=10).contains(&name.len()) && name.bytes().all(|byte| byte.is_ascii_alphanumeric());
    let is_digest = value.len() >= SHORTEST_DIGEST && value.bytes().all(|byte| byte.is_ascii_hexdigit());
    is_name && is_digest
}
