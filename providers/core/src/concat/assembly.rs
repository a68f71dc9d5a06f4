//! Gathers, sorts and joins the fragments of one file.

use std::io::Read;
use std::sync::Arc;

use ragent_api::{CatalogIndex, Context, Reader, Resource, Result, SafePath, Value, bail, ensure};

use super::FRAGMENT_SCHEMA;
use super::joined::Joined;
use super::structured::Format;
use crate::file::content::Content;
use crate::file::source::{Origin, first_file};

pub struct Assembly {
    fragments: Vec<Fragment>,
    ends_lines: bool,
    /// `None` joins the fragments as they are.
    format: Option<Format>,
    first_value_wins: bool,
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

/// The positions of a concat_file's fragments.
pub fn fragments_of(file: &Resource, catalog: &CatalogIndex) -> Vec<usize> {
    let kind = FRAGMENT_SCHEMA.kind;
    let by_target = [file.name("path"), file.title.clone()]
        .into_iter()
        .flat_map(|name| catalog.with_parameter(kind, "target", &name));
    // The whole list must be the same: one tag that two files have in common doesn't join them.
    let tags = |resource: &Resource| resource.params.texts("tag").unwrap_or_default().unwrap_or_default();
    let own = tags(file);
    let tagged = own.first().map(|tag| catalog.with_parameter(kind, "tag", tag)).unwrap_or_default();
    let mut all: Vec<_> =
        by_target.chain(tagged.into_iter().filter(|fragment| tags(&catalog[*fragment]) == own)).collect();
    all.sort_unstable();
    all.dedup();
    all
}

/// Numbers sort by value, and before any text.
fn numeric_key(text: &str) -> (bool, usize, &str) {
    let digits = text.trim_start_matches('0');
    if is_number(text) { (false, digits.len(), digits) } else { (true, 0, text) }
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

impl Assembly {
    /// One bad fragment is an error: the file must never be written without it.
    pub fn gather(file: &Resource, catalog: &CatalogIndex) -> Result<Self> {
        let members: Vec<_> =
            fragments_of(file, catalog).into_iter().map(|fragment| catalog.evaluated(fragment)).collect();
        let parsed = members.iter().map(|member| Fragment::parse(member).with_context(|| member.to_string()));
        let is_secret = members.iter().any(|member| !member.params.sensitive_names().is_empty());
        let mut fragments = parsed.collect::<Result<Vec<_>>>()?;
        let params = &file.params;
        if params.choice("order", &[("numeric", true), ("alpha", false)])?.unwrap_or(true) {
            if let Some(word) = fragments.iter().find(|fragment| !is_number(&fragment.order))
                && let Some(number) = fragments.iter().find(|fragment| is_number(&fragment.order))
            {
                ensure!(!is_secret, "The orders cannot be sorted as numbers; use order => alpha");
                bail!(
                    "The orders '{}' and '{}' cannot be sorted as numbers; use order => alpha",
                    number.order,
                    word.order
                );
            }
            fragments.sort_by(|a, b| {
                (numeric_key(&a.order), numeric_key(&a.name)).cmp(&(numeric_key(&b.order), numeric_key(&b.name)))
            });
        } else {
            fragments.sort_by(|a, b| (&a.order, &a.name).cmp(&(&b.order, &b.name)));
        }
        Ok(Self {
            fragments,
            ends_lines: params.flag("ensure_newline")?.unwrap_or(false),
            format: params.choice("format", &Format::NAMED)?.flatten(),
            first_value_wins: params.flag("force")?.unwrap_or(false),
            is_secret,
        })
    }

    pub fn has_sources(&self) -> bool {
        self.fragments.iter().any(|fragment| matches!(fragment.text, Text::From(_)))
    }

    /// The content for the file at `place`. Sources are read now, so an earlier resource may have made them.
    pub fn build(&self, place: &SafePath, host: &Reader) -> Result<Content> {
        let Some(format) = self.format else {
            let mut joined = Joined::default();
            for fragment in &self.fragments {
                self.add(fragment, &mut joined, place, host)?;
            }
            return joined.into_content(host);
        };
        let mut parts = Vec::with_capacity(self.fragments.len());
        for fragment in &self.fragments {
            let mut part = Joined::default();
            self.add(fragment, &mut part, place, host)?;
            parts.push((fragment.name.as_str(), part.into_bytes(host)?));
        }
        let mut existing = Vec::new();
        if let Ok(mut file) = host.open(place) {
            file.read_to_end(&mut existing)?;
        }
        Ok(Content::Bytes(format.merge(&parts, self.first_value_wins, existing)?.into()))
    }

    fn add(
        &self,
        Fragment { name, text, .. }: &Fragment,
        joined: &mut Joined,
        to: &SafePath,
        host: &Reader,
    ) -> Result<()> {
        match text {
            Text::Given(bytes) => joined.add_bytes(Arc::clone(bytes)),
            Text::From(sources) => {
                let added = first_file(sources, host).and_then(|origin| {
                    if matches!(&origin, Origin::Local(source, _) if host.holds_secret(source.path())) {
                        host.mark_secret(to.path());
                    }
                    joined.add_source(origin, host)
                });
                ensure!(added.is_ok() || !self.is_secret, "Could not read the source of fragment '{name}'");
                added.with_context(|| format!("Fragment '{name}'"))?;
            }
        }
        if self.ends_lines { joined.end_line(host) } else { Ok(()) }
    }
}
