//! Puts back a user's whole crontab, unless it has been edited since.

use std::sync::Arc;

use anyhow::{Context, Result};
use ragent_api::{Attribute, Change, Plan, Provider, Reader, Resource, Schema, Value, Writer};
use ragent_base::checksum::Algorithm;

use super::spool;

static SCHEMA: Schema = Schema {
    kind: spool::INVERSE_KIND,
    attributes: &[
        Attribute::namevar("name", "The user."),
        Attribute::property("earlier", "The content to go back to. Without it, there was no crontab."),
        Attribute::parameter("later", "The SHA-256 of what the run left."),
    ],
    ..Schema::DEFAULT
};

fn digest(content: &[u8]) -> String {
    Algorithm::Sha256.of(content).value
}

pub struct EarlierCrontab;

#[derive(Clone)]
pub struct Spec {
    user: String,
    before: Option<Arc<[u8]>>,
    after: String,
}

impl Provider for EarlierCrontab {
    type Spec = Spec;
    type State = Option<Vec<u8>>;
    type Step = Option<Spec>;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, resource: &Resource) -> Result<Spec> {
        let before = match resource.params.get("earlier") {
            Some(Value::Bytes(bytes)) => Some(Arc::clone(bytes)),
            _ => None,
        };
        let after = resource.params.text("later")?.context("It does not say what the run left")?;
        Ok(Spec { user: resource.title.clone(), before, after })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Option<Vec<u8>>> {
        spool::read(&specs[0].user, host)
    }

    fn plan(&self, spec: &Spec, current: &Option<Vec<u8>>, _: &Reader) -> Result<Plan<Option<Spec>>> {
        let user = &spec.user;
        if current.as_deref() == spec.before.as_deref() {
            return Ok(Plan::InSync);
        }
        if current.as_deref().map(digest).as_ref() != Some(&spec.after) {
            return Ok(Plan::Change(vec![Change::left(format!("the crontab of {user} was edited since"))], None));
        }
        let action = if spec.before.is_some() { "restore" } else { "remove" };
        let change =
            Change::new("earlier", Value::Undef, Value::Undef).message(format!("{action} the crontab of {user}"));
        Ok(Plan::Change(vec![change], Some(spec.clone())))
    }

    fn apply(&self, step: &Option<Spec>, host: &mut Writer) -> Result<()> {
        step.as_ref().map_or(Ok(()), |spec| spool::replace(&spec.user, spec.before.as_deref(), host))
    }
}
