//! Plans a regular file's content.

use ragent_api::{Change, Result, Stat};
use ragent_base::checksum::Checksum;

use super::Planner;
use crate::content::{Content, checksum_of, diff, has_checksum};
use crate::file::apply::Action;
use crate::file::backup::checksum_in_bucket;
use crate::file::body::Body;
use crate::source::lookup;

impl Planner<'_> {
    /// `change` is that of `ensure`.
    pub(super) fn first_write(&mut self, mut change: Change) -> Result<Action> {
        let Some(content) = self.content()? else {
            self.changes.push(change);
            return Ok(Action::Write(None));
        };
        change.sensitive |= self.inherit_secret(&content);
        let content = content.loaded_if_small(self.spec.options.algorithm(self.host), self.host)?;
        let wanted = self.wanted_checksum(&content)?;
        if !self.is_pinned_source() {
            change = change.message(format!("defined content as '{wanted}'"));
        }
        self.changes.push(change);
        Ok(Action::Write(Some((wanted, content))))
    }

    pub(super) fn rewrite(&mut self, stat: &Stat) -> Result<Action> {
        let host = self.host;
        let options = &self.spec.options;
        let Some((wanted, mut content)) = self.differing_content(stat)? else { return Ok(Action::Keep) };
        let current = checksum_of(&self.observed, stat, wanted.algorithm, host)?;
        let mut change = if self.is_pinned_source() {
            Change::new("checksum_value", current.value, wanted.value.clone())
        } else {
            Change::new("content", current.to_string(), wanted.to_string())
        };
        // Another resource may have put a secret there, or this one did in an earlier run.
        change.sensitive =
            self.inherit_secret(&content) || options.is_secret || host.holds_secret(self.observed.path());
        if host.settings().show_diff && options.show_diff {
            change.diff = if change.sensitive {
                Some(String::new())
            } else {
                // A source that can't be read now fails the change itself, with a better message.
                diff(&self.observed, stat, &mut content, &wanted, host).ok()
            };
        }
        self.changes.push(change);
        Ok(Action::Write(Some((wanted, content))))
    }

    /// The content that the file should have, unless it has that already.
    fn differing_content(&self, stat: &Stat) -> Result<Option<(Checksum, Content)>> {
        let host = self.host;
        let algorithm = self.spec.options.algorithm(host);
        let stated = self.stated_checksum()?;
        if let Some(stated) = &stated
            && has_checksum(&self.observed, stat, stated, host)?
        {
            return Ok(None);
        }
        let Some(content) = self.content()? else { return Ok(None) };
        let is_equal =
            if stated.is_some() { Some(false) } else { content.equals_file(&self.observed, stat, algorithm, host)? };
        if is_equal == Some(true) {
            if let (Content::Bytes(bytes), Body::Assembled(_)) = (&content, &self.spec.body) {
                self.spec.planned_checksum.get_or_init(|| Box::new(algorithm.of(bytes)));
            }
            return Ok(None);
        }
        let wanted = self.wanted_checksum(&content)?;
        if is_equal.is_none() && has_checksum(&self.observed, stat, &wanted, host)? {
            return Ok(None);
        }
        Ok(Some((wanted, content)))
    }

    fn content(&self) -> Result<Option<Content>> {
        let Self { spec, host, .. } = *self;
        if let Some(source) = &self.source {
            return Ok(Some(Content::From(source.origin.clone())));
        }
        let content = match &spec.body {
            Body::Content(bytes) => Content::Bytes(bytes.clone()),
            Body::Sources(title, sources) => {
                Content::From(lookup::find(title, sources, &spec.options.query(host), host)?.origin)
            }
            Body::Checksum(text) => match checksum_in_bucket(text, host)? {
                Some(checksum) => Content::From(spec.options.backup.locate(&checksum, host)?),
                None => Content::Bytes(text.as_bytes().into()),
            },
            Body::Assembled(assembly) => assembly.build(&self.observed, host)?,
            _ => return Ok(None),
        };
        Ok(Some(content))
    }

    fn is_pinned_source(&self) -> bool {
        matches!(self.spec.body, Body::Sources(..)) && self.source.is_none()
    }

    /// A copy of a file that holds a secret holds one too. Returns whether this is one.
    fn inherit_secret(&self, content: &Content) -> bool {
        let is_secret = matches!(content, Content::From(origin) if origin.holds_secret(self.host));
        if is_secret {
            self.host.mark_secret(self.observed.path());
        }
        is_secret
    }

    /// The checksum that the manifest itself gives.
    fn stated_checksum(&self) -> Result<Option<Checksum>> {
        match &self.spec.body {
            Body::Checksum(text) => checksum_in_bucket(text, self.host),
            Body::Content(_) | Body::Sources(..) => self.spec.options.pinned_checksum(self.host),
            _ => Ok(None),
        }
    }

    fn wanted_checksum(&self, content: &Content) -> Result<Checksum> {
        let checksum = match self.stated_checksum()? {
            Some(stated) => stated,
            None => content.checksum(self.spec.options.algorithm(self.host), self.host)?,
        };
        if !matches!(self.spec.body, Body::Content(_)) {
            self.spec.planned_checksum.get_or_init(|| Box::new(checksum.clone()));
        }
        Ok(checksum)
    }
}
