//! The states that providers have read in this run, and when each has to be read again.

use std::collections::{BTreeSet, HashMap};
use std::rc::Rc;

use anyhow::{Result, anyhow};
use ragent_api::{AnyProvider, AnySpec, AnyState, AnyStep, Disturbance, Epoch, Plan, Reader};

use super::Task;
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
            if !retired[member] && member != position {
                coming.insert(member);
            }
        }
        self.members.extend(&coming);
        self.members.insert(position);
        coming
    }

    fn prefetch(&mut self, task: Task, model: &Model, host: &Reader, retired: &[bool]) -> Reading {
        let mut covers = self.coming(task.position, retired);
        self.uses = Some(0);
        let mut specs = vec![task.spec];
        for member in &covers {
            if let Body::Managed(_, spec) = &model.members[*member].body {
                specs.push(spec);
            }
        }
        let state = guarded(|| task.provider.prefetch(&specs, host)).map(Rc::new).map_err(|error| format!("{error:#}"));
        covers.insert(task.position);
        Reading { state, covers, checked: host.epoch(), on_trust: false }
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

impl Reading {
    fn if_current(mut self, provider: &AnyProvider, host: &Reader) -> Option<Self> {
        let Some(since) = host.epoch().since(self.checked) else { return Some(self) };
        let state = self.state.as_ref().ok()?;
        let shared = provider.shared_state.as_ref()?;
        let is_current = |since| guarded(|| Ok(shared.is_current(state, since, host))).unwrap_or(false);
        // What is known to hold after any write needs no trust.
        self.on_trust = !is_current(Disturbance::Write);
        if self.on_trust && (since == Disturbance::Write || !is_current(since)) {
            return None;
        }
        self.checked = host.epoch();
        Some(self)
    }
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

    /// The state, and whether it is only trusted to hold.
    fn get(&mut self, task: Task, model: &Model, host: &Reader, may_trust: bool) -> Result<(Rc<AnyState>, bool)> {
        let Task { position, provider, spec, reads_alone } = task;
        let name = if reads_alone { None } else { scope_of(provider, spec, host)? };
        let Some(name) = name else {
            return Ok((Rc::new(guarded(|| provider.prefetch(&[spec], host))?), false));
        };
        let kind = provider.schema().kind;
        let scopes = self.scopes.entry(kind).or_insert_with(|| group_by_scope(kind, model, host));
        let scope = scopes.entry(name).or_default();

        // A scope can depend on the host, as a file in the home of a user who has only just been made.
        let kept = scope.read.take().filter(|reading| reading.covers.contains(&position));
        let kept = kept.and_then(|reading| reading.if_current(provider, host));
        let reading = match kept.filter(|reading| may_trust || !reading.on_trust) {
            Some(reading) => reading,
            None => scope.prefetch(task, model, host, &self.retired),
        };
        scope.uses = scope.uses.map(|uses| uses + 1);
        let reading = scope.read.insert(reading);
        Ok((reading.state.clone().map_err(|message| anyhow!(message))?, reading.on_trust))
    }
}

fn scope_of(provider: &AnyProvider, spec: &AnySpec, host: &Reader) -> Result<Option<String>> {
    let Some(shared) = &provider.shared_state else { return Ok(None) };
    guarded(|| Ok(shared.scope(spec, host)))
}

fn group_by_scope(kind: &str, model: &Model, host: &Reader) -> HashMap<String, Scope> {
    let mut scopes: HashMap<String, Scope> = HashMap::new();
    for (position, _) in model.index.of_kind(kind) {
        if let Body::Managed(provider, spec) = &model.members[position].body
            && let Ok(Some(name)) = scope_of(provider, spec, host)
        {
            scopes.entry(name).or_default().members.insert(position);
        }
    }
    scopes
}
