//! The `notify` type: a message in the log.

use ragent_api::{Attribute, Change, Plan, Provider, Reader, Resource, Result, Schema, Value, Writer};
use ragent_base::log::{self, Kind};

static SCHEMA: Schema = Schema {
    kind: "Notify",
    doc: "Logs a message, as a change in every run.",
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("message", "Default: the name."),
        Attribute::parameter("withpath", "Log the resource's path too. Default false."),
    ],
    ignores_files: true,
    is_never_in_sync: true,
    affected_paths: |_| Vec::new(),
    ..Schema::DEFAULT
};

#[derive(Clone)]
pub struct Notice {
    message: Value,
    is_secret: bool,
    with_path: bool,
}

pub struct Notifies;

impl Provider for Notifies {
    type Spec = Notice;
    type State = ();
    type Step = Notice;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Notice> {
        let params = &resource.params;
        let message = match params.get("message") {
            // As in Puppet, only the first of a list counts.
            Some(Value::List(items)) => items.first().cloned().unwrap_or_default(),
            Some(message) => message.clone(),
            None => resource.name("name").into(),
        };
        let with_path = params.flag("withpath")?.unwrap_or(false);
        Ok(Notice { message, is_secret: params.is_sensitive("message"), with_path })
    }

    /// A message has no state on the host.
    fn prefetch(&self, _: &[&Notice], _: &Reader) -> Result<()> {
        Ok(())
    }

    fn plan(&self, notice: &Notice, _: &(), _: &Reader) -> Result<Plan<Notice>> {
        let change = Change::new("message", "absent", notice.message.clone());
        Ok(Plan::Change(vec![change], notice.clone()))
    }

    fn apply(&self, notice: &Notice, host: &mut Writer) -> Result<()> {
        let text = if notice.is_secret {
            "Sensitive [value redacted]".to_owned()
        } else {
            notice.message.to_text().unwrap_or_else(|| notice.message.to_string())
        };
        let level = host.subject().change_level();
        if notice.with_path {
            host.subject().log(level, Some("message"), &text);
        } else {
            log::event(level, Kind::Detail, None, &text);
        }
        Ok(())
    }
}
