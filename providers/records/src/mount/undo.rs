//! Mounts or unmounts as it was before a run. fstab goes back like any other file.

use anyhow::Result;
use ragent_api::{Attribute, Change, Plan, Provider, Reader, Resource, Schema, Value, Writer};

use super::spec::{self, Spec};
use super::state::State;
use super::step::{Action, INVERSE_KIND, Step};

static SCHEMA: Schema = Schema {
    kind: INVERSE_KIND,
    attributes: &[
        Attribute::namevar("name", "The mount point."),
        Attribute::property("mounted", "Whether it is to be."),
        Attribute::parameter("target", "The fstab that has its entry."),
        Attribute::parameter("remounts", "If given, it is mounted again with the options of that entry."),
    ],
    ..Schema::DEFAULT
};

pub struct LiveMount;

impl Provider for LiveMount {
    type Spec = (Spec, Action);
    type State = State;
    type Step = Step;

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, Resource { title, params, .. }: &Resource) -> Result<Self::Spec> {
        let target = crate::file::target(params, spec::FSTAB)?;
        let remounts = params.flag("remounts")?;
        let spec = Spec {
            point: title.clone(),
            ensure: None,
            properties: Vec::new(),
            target,
            remounts: remounts == Some(true),
        };
        let action = match params.flag("mounted")? {
            _ if remounts.is_some() => Action::remount_for(&spec),
            Some(true) => Action::Mount,
            _ => Action::Unmount,
        };
        Ok((spec, action))
    }

    fn prefetch(&self, specs: &[&Self::Spec], host: &Reader) -> Result<State> {
        State::read(&specs[0].0.target, host)
    }

    fn plan(&self, (spec, action): &Self::Spec, state: &State, host: &Reader) -> Result<Plan<Step>> {
        let verb = match (action, state.status(spec, host).is_mounted()) {
            (Action::Mount, false) => "mount",
            (Action::Unmount, true) => "unmount",
            (Action::Remount | Action::UnmountAndMount, true) => "remount",
            _ => return Ok(Plan::InSync),
        };
        let change = Change::new("mounted", Value::Undef, Value::Undef).message(format!("{verb} {}", spec.point));
        Ok(Plan::Change(vec![change], Step::new(spec, state, Ok(Vec::new()), *action)))
    }

    fn apply(&self, step: &Step, host: &mut Writer) -> Result<()> {
        step.apply(host)
    }
}
