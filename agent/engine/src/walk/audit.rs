//! The `audit` metaparameter: reports properties that have changed since the last run, managed or not.

use ragent_api::{Role, Value};
use ragent_base::log::Level;

use super::Task;
use super::{Recorder, Walk};

impl Walk<'_> {
    pub(super) fn audit(&mut self, task: Task, recorder: &mut Recorder) {
        // The next full run is to report the change to the server.
        if self.selection.is_some() {
            return;
        }
        let resource = self.model.resource(task.position);
        let Some(wanted) = resource.params.texts("audit").unwrap_or_default() else { return };
        let properties = || task.provider.schema().named(Role::Property);
        if let Some(unknown) = wanted.iter().find(|name| *name != "all" && !properties().any(|known| known == *name)) {
            recorder.log(Level::Warning, &format!("Cannot audit {unknown}: it is not a property of this type"));
        }
        let current = match self.ask(recorder, |host| task.provider.inventory()?.inspect(resource, host)) {
            Ok(current) => current,
            Err(error) => return recorder.log(Level::Warning, &format!("Could not audit: {error:#}")),
        };
        let is_secret = |name: &str| {
            resource.params.is_sensitive(name)
                || current.is_sensitive(name)
                || self.persisted.secrets.may_be_secret(&recorder.subject.reference, name)
        };
        let is_wanted = |name: &&str| !is_secret(name) && wanted.iter().any(|word| word == "all" || word == name);
        let audited: Vec<_> = properties().filter(is_wanted).collect();
        for property in audited {
            let now = current.get(property).cloned().unwrap_or_else(Value::absent);
            let text = now.to_text().unwrap_or_else(|| now.to_string());
            match self.persisted.state.swap_audited(&recorder.subject.reference, property, text.clone()) {
                None => recorder.subject.log(
                    Level::Notice,
                    Some(property),
                    &format!("audit change: newly-recorded value {text}"),
                ),
                Some(before) if before != text => recorder.note_audit(property, before.into(), now),
                Some(_) => {}
            }
        }
    }
}
