//! Decides which changes are redacted, beside those that their provider marks.

use aho_corasick::AhoCorasick;
use ragent_api::{Change, Value};

use super::Walk;
use crate::model::Model;

/// Shorter texts turn up by chance in the values of other resources.
const SHORTEST_SHARED_SECRET: usize = 8;

/// Finds the catalog's sensitive values, whichever resource has them.
pub fn finder(model: &Model) -> Option<AhoCorasick> {
    let all = model.index.resources().iter().map(|resource| &resource.params);
    let values = all.flat_map(|params| params.sensitive_names().iter().filter_map(|name| params.get(name)));
    let texts = values.flat_map(Value::items).filter_map(Value::as_str).map(str::trim);
    // The longer ones are files, which are marked as a whole.
    let secrets: Vec<_> = texts.filter(|text| text.len() >= SHORTEST_SHARED_SECRET && !text.contains('\n')).collect();
    if secrets.is_empty() { None } else { AhoCorasick::new(secrets).ok() }
}

impl Walk<'_> {
    /// They are on disk before the first is written, in case the run is cut off.
    pub(super) fn note_secrets(&mut self) {
        for (position, resource) in self.model.index.resources().iter().enumerate() {
            if !resource.params.sensitive_names().is_empty() && !self.model.is_container(position) {
                self.persisted.secrets.add(&resource.to_string(), resource.params.sensitive_names());
            }
        }
        // An error is met again, and logged, at the end of the run.
        let _ = self.persisted.secrets.save(self.host);
    }

    /// What the host had may be a secret of an earlier run, or of another resource.
    pub(super) fn mark_sensitive(&self, position: usize, reference: &str, changes: &mut [Change]) {
        let has_secret = |text: &str| self.secret_finder.as_ref().is_some_and(|finder| finder.is_match(text));
        let holds_secret = |value: &Value| value.items().into_iter().filter_map(Value::as_str).any(has_secret);
        for change in changes {
            change.sensitive |= self.model.resource(position).params.is_sensitive(change.property)
                || self.persisted.secrets.may_be_secret(reference, change.property)
                || change.diff.as_deref().is_some_and(has_secret)
                || holds_secret(&change.previous) && !holds_secret(&change.desired);
        }
    }
}
