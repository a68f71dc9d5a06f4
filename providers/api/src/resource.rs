//! One entry of a catalog.

use std::cell::RefCell;
use std::collections::HashSet;
use std::fmt::{self, Display, Formatter};

use crate::Params;

#[derive(Clone, Debug, Default)]
pub struct Resource {
    /// The type as references spell it: `File`, `Apache::Vhost`.
    pub kind: &'static str,
    pub title: String,
    pub tags: Vec<&'static str>,
    pub file: Option<&'static str>,
    pub line: Option<u32>,
    pub params: Params,
}

impl Resource {
    pub fn new(kind: &'static str, title: impl Into<String>, params: Params) -> Self {
        Self { kind, title: title.into(), params, ..Self::default() }
    }

    /// The value of the parameter `namevar`, which defaults to the title.
    pub fn name(&self, namevar: &str) -> String {
        let given = self.params.get(namevar).or_else(|| self.params.get("name"));
        given.and_then(|value| value.to_text()).unwrap_or_else(|| self.title.clone())
    }
}

/// The reference: `File[/etc/motd]`.
impl Display for Resource {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        write!(out, "{}[{}]", self.kind, self.title)
    }
}

/// One shared copy of a word that a catalog repeats: a type, tag, parameter name or manifest.
/// It is never freed, which costs nothing because a run is a process.
pub fn intern(word: &str) -> &'static str {
    thread_local!(static WORDS: RefCell<HashSet<&'static str>> = RefCell::default());
    WORDS.with_borrow_mut(|words| {
        words.get(word).copied().unwrap_or_else(|| {
            let kept: &'static str = Box::leak(word.into());
            words.insert(kept);
            kept
        })
    })
}

/// `apache::vhost` becomes `Apache::Vhost`.
pub fn capitalize(name: &str) -> String {
    let mut capitalized = String::with_capacity(name.len());
    for c in name.trim_start_matches("::").chars() {
        let starts_segment = capitalized.is_empty() || capitalized.ends_with("::");
        capitalized.push(if starts_segment { c.to_ascii_uppercase() } else { c.to_ascii_lowercase() });
    }
    capitalized
}
