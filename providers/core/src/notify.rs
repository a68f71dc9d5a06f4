//! The `notify` type: a message in the log.

use ragent_api::{Attribute, Change, Plan, Provider, Reader, Resource, Result, Schema, Value, Writer};
use ragent_base::log::{self, Kind};

pub struct Notifies;

static SCHEMA: Schema = Schema {
    kind: "Notify",
    doc: "Logs a message. It counts as a change on every run.",
    attributes: &[
        Attribute::namevar("name", "Any name."),
        Attribute::property("message", "The text. Default: the name."),
        Attribute::parameter("withpath", "Whether the log line starts with the resource's path. Default false."),
    ],
    ignores_files: true,
    is_never_in_sync: true,
    affected_paths: |_| Vec::new(),
    ..Schema::DEFAULT
};

#[derive(Clone)]
pub struct Notice {
    message: Value,
    sensitive: bool,
    with_path: bool,
}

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
            Some(Value::List(items)) => items.first().cloned().unwrap_or_default(),
            Some(message) => message.clone(),
            None => resource.name("name").into(),
        };
        Ok(Notice {
            message,
            sensitive: params.is_sensitive("message"),
            with_path: params.flag("withpath")?.unwrap_or(false),
        })
    }

    fn prefetch(&self, _: &[&Notice], _: &Reader) -> Result<()> {
        Ok(())
    }

    fn plan(&self, notice: &Notice, _: &(), _: &Reader) -> Result<Plan<Notice>> {
        Ok(Plan::Change(vec![Change::new("message", "absent", notice.message.clone())], notice.clone()))
    }

    fn apply(&self, notice: &Notice, host: &mut Writer) -> Result<()> {
        let text = match notice.sensitive {
            true => "Sensitive [value redacted]".into(),
            false => notice.message.to_text().unwrap_or_else(|| notice.message.to_string()),
        };
        let level = host.subject().change_level();
        if notice.with_path {
            host.subject().log(level, Some("message"), &text)
        } else {
            log::event(level, Kind::Detail, None, &text)
        }
        Ok(())
    }
}
