//! The states that providers have read in this run, and when each has to be read again.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use ragent_api::{AnyState, AnyStep, Disturbance, Epoch, Plan, Reader};

use super::converge::Task;
use crate::guard::guarded;
use crate::model::{Body, Model};

pub struct States {
    /// By type, then by scope.
    scopes: HashMap<&'static str, HashMap<String, Scope>>,
    /// By position: whether the resource has had its turn.
    retired: Vec<bool>,
}

#[derive(Default)]
struct Scope {
    members: BTreeSet<usize>,
    read: Option<Reading>,
    /// How often the latest reading has served. `None` before the first.
    uses: Option<usize>,
}

/// After the first reading, a state is read for twice as many resources as the last one served, and at least these.
/// Reading for all that remain would be quadratic where a write follows each of them.
const FEWEST_READ_AHEAD: usize = 64;

impl Scope {
    /// The resources to read for, beside the one at `position`.
    fn coming(&mut self, position: usize, retired: &[bool]) -> BTreeSet<usize> {
        let most = self.uses.map_or(usize::MAX, |uses| FEWEST_READ_AHEAD.max(2 * uses));
        let mut coming = BTreeSet::new();
        while coming.len() < most
            && let Some(member) = self.members.pop_first()
        {
            coming.extend((!retired[member] && member != position).then_some(member));
        }
        self.members.extend(&coming);
        self.members.insert(position);
        coming
    }
}

struct Reading {
    /// An error fails every resource that meets it.
    state: Result<Rc<AnyState>, String>,
    /// The positions that it was read for.
    covers: BTreeSet<usize>,
    checked: Epoch,
    /// A probe has run since, and the provider bet that it changed nothing.
    on_trust: bool,
}

impl States {
    pub fn new(resources: usize) -> Self {
        Self { scopes: HashMap::new(), retired: vec![false; resources] }
    }

    pub fn retire(&mut self, position: usize) {
        self.retired[position] = true;
    }

    pub fn plan(&mut self, task: Task, model: &Model, host: &Reader) -> Result<Plan<AnyStep>> {
        let (state, on_trust) = self.get(task, model, host, true)?;
        match guarded(|| task.provider.plan(task.spec, &state, host))? {
            Plan::Change(..) if on_trust => {
                let state = self.certain(task, model, host)?;
                guarded(|| task.provider.plan(task.spec, &state, host))
            }
            plan => Ok(plan),
        }
    }

    /// A state that is good enough to act on.
    pub fn certain(&mut self, task: Task, model: &Model, host: &Reader) -> Result<Rc<AnyState>> {
        Ok(self.get(task, model, host, false)?.0)
    }

    fn get(&mut self, task: Task, model: &Model, host: &Reader, trusting: bool) -> Result<(Rc<AnyState>, bool)> {
        let Task { position, provider, spec, reads_alone } = task;
        let name = if reads_alone { None } else { guarded(|| Ok(provider.scope(spec, host)))? };
        let Some(name) = name else {
            return Ok((Rc::new(guarded(|| provider.prefetch(&[spec], host))?), false));
        };
        let kind = provider.schema().kind;
        let scope =
            self.scopes.entry(kind).or_insert_with(|| group_by_scope(kind, model, host)).entry(name).or_default();
        // A scope can depend on the host, as a file in the home of a user who has only just been made.
        scope.read.take_if(|reading| !reading.covers.contains(&position));

        let still_good = scope.read.take().and_then(|mut reading| {
            if let Some(since) = host.epoch().since(reading.checked) {
                let state = reading.state.as_ref().ok()?;
                let is_current = |since| guarded(|| Ok(provider.is_current(state, since, host))).unwrap_or(false);
                // What is known to hold after any write needs no trust.
                reading.on_trust = !is_current(Disturbance::Write);
                if reading.on_trust && (since == Disturbance::Write || !is_current(since)) {
                    return None;
                }
            }
            (trusting || !reading.on_trust).then(|| Reading { checked: host.epoch(), ..reading })
        });
        let reading = still_good.unwrap_or_else(|| {
            let mut covers = scope.coming(position, &self.retired);
            scope.uses = Some(0);
            let others = covers.iter().filter_map(|member| match &model.members[*member].body {
                Body::Managed(_, spec) => Some(spec),
                _ => None,
            });
            let specs: Vec<_> = [spec].into_iter().chain(others).collect();
            let state = guarded(|| provider.prefetch(&specs, host)).map(Rc::new).map_err(|error| format!("{error:#}"));
            covers.insert(position);
            Reading { state, covers, checked: host.epoch(), on_trust: false }
        });
        scope.uses = scope.uses.map(|uses| uses + 1);
        let reading = scope.read.insert(reading);
        Ok((reading.state.clone().map_err(|message| anyhow!(message))?, reading.on_trust))
    }
}

fn group_by_scope(kind: &str, model: &Model, host: &Reader) -> HashMap<String, Scope> {
    let mut scopes: HashMap<String, Scope> = HashMap::new();
    for (position, _) in model.index.of_kind(kind) {
        if let Body::Managed(provider, spec) = &model.members[position].body
            && let Ok(Some(name)) = guarded(|| Ok(provider.scope(spec, host)))
        {
            scopes.entry(name).or_default().members.insert(position);
        }
    }
    scopes
}
