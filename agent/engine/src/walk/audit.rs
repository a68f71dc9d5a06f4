//! The `audit` metaparameter: reports properties that have changed since the last run, managed or not.

use ragent_api::log::Level;
use ragent_api::{Role, Value};

use super::converge::Task;
use super::{Record, Walk};
use crate::guard::guarded;

impl Walk<'_> {
    pub(super) fn audit(&mut self, task: Task, record: &mut Record) {
        let resource = self.model.resource(task.position);
        let Some(wanted) = resource.params.texts("audit").unwrap_or_default() else { return };
        let properties = || task.provider.schema().named(Role::Property);
        if let Some(unknown) = wanted.iter().find(|name| *name != "all" && !properties().any(|known| known == *name)) {
            record.log(Level::Warning, &format!("Cannot audit {unknown}: it is not a property of this type"));
        }
        let current = match guarded(|| task.provider.inspect(resource, self.host.reader())) {
            Ok(current) => current,
            Err(error) => return record.log(Level::Warning, &format!("Could not audit: {error:#}")),
        };
        let is_secret = |name: &str| {
            resource.params.is_sensitive(name)
                || current.is_sensitive(name)
                || self.memory.secrets.may_be_secret(&record.subject.reference, name)
        };
        let is_wanted = |name: &&str| !is_secret(name) && wanted.iter().any(|word| word == "all" || word == name);
        for property in Vec::from_iter(properties().filter(is_wanted)) {
            let now = current.get(property).cloned().unwrap_or_else(Value::absent);
            let text = now.to_text().unwrap_or_else(|| now.to_string());
            match self.memory.state.swap_audited(&record.subject.reference, property, text.clone()) {
                None => record.subject.log(
                    Level::Notice,
                    Some(property),
                    &format!("audit change: newly-recorded value {text}"),
                ),
                Some(before) if before != text => record.note_audit(property, before.into(), now),
                Some(_) => {}
            }
        }
    }
}
