//! Gathers, sorts and joins the fragments of one file.

use std::cmp::Ordering;
use std::io::Read;
use std::sync::Arc;

use ragent_api::{CatalogIndex, Context, Reader, Resource, Result, SafePath, Value, bail, ensure};
use ragent_base::plugins::InstalledModules;

use super::membership::fragments_of;
use super::structured::Format;
use crate::content::{Concatenation, Content};
use crate::source::lookup::first_file;

pub struct Assembly {
    fragments: Vec<Fragment>,
    ends_lines: bool,
    /// `None` joins the fragments as they are.
    format: Option<Format>,
    first_value_wins: bool,
    may_be_empty: bool,
    /// One secret fragment makes the whole file a secret.
    pub is_secret: bool,
}

pub struct Fragment {
    name: String,
    order: String,
    text: Text,
}

enum Text {
    Given(Arc<[u8]>),
    From(Vec<String>),
}

impl Fragment {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let order = params.text("order")?.unwrap_or_else(|| "10".into());
        ensure!(!order.contains([':', '\n', '/']), params.invalid("order", "free of '/', ':' and newlines"));
        let text = match (params.get("content"), params.texts("source")?) {
            (Some(Value::Text(text)), None) => Text::Given(Arc::clone(text).into()),
            (Some(Value::Bytes(bytes)), None) => Text::Given(Arc::clone(bytes)),
            (Some(Value::Deferred(call)), None) => {
                bail!("Parameter content calls the Deferred function '{}', which ragent cannot run", call.0)
            }
            (Some(_), None) => bail!(params.invalid("content", "a string")),
            (None, Some(sources)) => Text::From(sources),
            (None, None) => bail!("Set either 'source' or 'content'"),
            (Some(_), Some(_)) => bail!("Can't use 'source' and 'content' at the same time"),
        };
        Ok(Self { name: resource.name("name"), order, text })
    }
}

fn sort_numerically(fragments: &mut [Fragment], is_secret: bool) -> Result<()> {
    if let Some(word) = fragments.iter().find(|fragment| !is_number(&fragment.order))
        && let Some(number) = fragments.iter().find(|fragment| is_number(&fragment.order))
    {
        ensure!(!is_secret, "The orders cannot be sorted as numbers; use order => alpha");
        bail!("The orders '{}' and '{}' cannot be sorted as numbers; use order => alpha", number.order, word.order);
    }
    fragments.sort_by(|a, b| compare_numbers(&a.order, &b.order).then_with(|| compare_numbers(&a.name, &b.name)));
    Ok(())
}

/// Numbers of any length sort by value, and before any text.
fn compare_numbers(a: &str, b: &str) -> Ordering {
    fn key(text: &str) -> (bool, usize, &str) {
        let digits = text.trim_start_matches('0');
        if is_number(text) { (false, digits.len(), digits) } else { (true, 0, text) }
    }
    key(a).cmp(&key(b))
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Assembly {
    /// One bad fragment is an error: the file must never be written without it.
    pub fn gather(file: &Resource, catalog: &CatalogIndex, modules: &InstalledModules) -> Result<Self> {
        let mut fragments = Vec::new();
        let mut is_secret = false;
        for position in fragments_of(file, catalog, modules) {
            let resource = catalog.evaluated(position);
            fragments.push(Fragment::parse(resource).with_context(|| resource.to_string())?);
            is_secret |= !resource.params.sensitive_names().is_empty();
        }
        let params = &file.params;
        if params.choice("order", &[("numeric", true), ("alpha", false)])?.unwrap_or(true) {
            sort_numerically(&mut fragments, is_secret)?;
        } else {
            fragments.sort_by(|a, b| (&a.order, &a.name).cmp(&(&b.order, &b.name)));
        }
        Ok(Self {
            fragments,
            ends_lines: params.flag("ensure_newline")?.unwrap_or(false),
            format: params.choice("format", &Format::NAMED)?.flatten(),
            first_value_wins: params.flag("force")?.unwrap_or(false),
            may_be_empty: params.flag("create_empty_file")?.unwrap_or(true),
            is_secret,
        })
    }

    pub fn has_sources(&self) -> bool {
        self.fragments.iter().any(|fragment| matches!(fragment.text, Text::From(_)))
    }

    /// Whether the file would be empty, and is then to be absent. A merged document is never empty.
    pub fn is_unwanted(&self, path: &SafePath, host: &Reader) -> Result<bool> {
        let has_text = |fragment: &Fragment| matches!(&fragment.text, Text::Given(bytes) if !bytes.is_empty());
        if self.may_be_empty || self.format.is_some() || self.fragments.iter().any(has_text) {
            return Ok(false);
        }
        for fragment in &self.fragments {
            let mut part = Concatenation::default();
            self.add(fragment, &mut part, path, host)?;
            if !part.is_empty() {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The content for the file at `path`. Sources are read now, so an earlier resource may have made them.
    pub fn build(&self, path: &SafePath, host: &Reader) -> Result<Content> {
        let Some(format) = self.format else {
            let mut joined = Concatenation::default();
            for fragment in &self.fragments {
                self.add(fragment, &mut joined, path, host)?;
            }
            return joined.into_content(host);
        };
        let mut parts = Vec::with_capacity(self.fragments.len());
        for fragment in &self.fragments {
            let mut part = Concatenation::default();
            self.add(fragment, &mut part, path, host)?;
            parts.push((fragment.name.as_str(), part.into_bytes(host)?));
        }
        let mut existing = Vec::new();
        if let Ok(mut file) = host.open(path) {
            file.read_to_end(&mut existing)?;
        }
        Ok(Content::Bytes(format.merge(&parts, self.first_value_wins, existing)?.into()))
    }

    fn add(&self, fragment: &Fragment, joined: &mut Concatenation, path: &SafePath, host: &Reader) -> Result<()> {
        let name = &fragment.name;
        match &fragment.text {
            Text::Given(bytes) => joined.add_bytes(Arc::clone(bytes)),
            Text::From(sources) => {
                let added = add_source(sources, joined, path, host);
                ensure!(added.is_ok() || !self.is_secret, "Could not read the source of fragment '{name}'");
                added.with_context(|| format!("Fragment '{name}'"))?;
            }
        }
        if self.ends_lines {
            joined.end_line(host)?;
        }
        Ok(())
    }
}

fn add_source(sources: &[String], joined: &mut Concatenation, path: &SafePath, host: &Reader) -> Result<()> {
    let origin = first_file(sources, host)?;
    if origin.holds_secret(host) {
        host.mark_secret(path.path());
    }
    joined.add_source(origin, host)
}
