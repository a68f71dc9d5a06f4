//! Lets edits to shared files wait in memory, so that one write serves all the resources of a file.
//!
//! They are saved before the turn of any resource that could tell the difference, or that depends on one of them.
//! Only an edit to the same file may build on an unsaved one, since the two are saved together or not at all.
//! A resource is reported once its file is saved. If that fails, each resource of the file has its turn again, alone.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Instant;

use petgraph::Direction::Incoming;
use petgraph::graph::NodeIndex;
use ragent_api::log::{self, Entry, Level};
use ragent_api::{Change, Plan, Sharing};

use super::converge::Task;
use super::record::Outcome;
use super::{Record, Walk};
use crate::guard::guarded;
use crate::model::Body;

#[derive(Default)]
pub struct Edits<'run> {
    /// The nodes that the walk has passed and that wait for a save, in their order.
    turns: Vec<(NodeIndex, Option<Edited<'run>>)>,
    needs: HashMap<NodeIndex, Need>,
    /// By path, the file's number and how it is accessed.
    files: HashMap<PathBuf, (usize, String)>,
}

/// The unsaved files that a node depends on.
#[derive(Clone, Copy, PartialEq)]
enum Need {
    One(usize),
    Several,
}

struct Edited<'run> {
    file: usize,
    task: Task<'run>,
    record: Record,
    changes: Vec<Change>,
    messages: Vec<Entry>,
}

impl<'run> Edits<'run> {
    pub fn holds(&self, node: NodeIndex) -> bool {
        self.needs.contains_key(&node)
    }

    fn hold(&mut self, node: NodeIndex, need: Need, edited: Option<Edited<'run>>) {
        self.needs.insert(node, need);
        self.turns.push((node, edited));
    }
}

impl<'run> Walk<'run> {
    /// Returns true if the node now waits for a save. If unsaved edits are in its way, they are saved.
    pub(super) fn try_to_hold(&mut self, node: NodeIndex) -> bool {
        let need = self.need_of(node);
        if self.is_marker(node) {
            let Some(need) = need else { return false };
            self.flush_batch();
            self.inherit_failures(node);
            self.edits.hold(node, need, None);
            return true;
        }
        let mut sharing = self.sharing(node.index());
        if matches!(sharing, Sharing::Edits { .. }) && self.flush_batch() {
            // The batch may have made a user or a link, and so have moved the file.
            sharing = self.sharing(node.index());
        }
        match sharing {
            Sharing::Apart if need.is_none() && self.inbox[node.index()].is_empty() => return false,
            Sharing::Edits { path, access } => {
                let fits = match self.edits.files.get(&path) {
                    Some((file, own)) => *own == access && need.is_none_or(|need| need == Need::One(*file)),
                    None => need.is_none(),
                };
                if !fits {
                    self.save_edits();
                }
                let count = self.edits.files.len();
                let file = self.edits.files.entry(path).or_insert((count, access)).0;
                if self.edit_in_memory(node, file) {
                    return true;
                }
            }
            _ => {}
        }
        self.save_edits();
        false
    }

    fn need_of(&self, node: NodeIndex) -> Option<Need> {
        if self.edits.turns.is_empty() {
            return None;
        }
        let needs = self.graph.dag.neighbors_directed(node, Incoming).filter_map(|it| self.edits.needs.get(&it));
        needs.copied().reduce(|one, other| if one == other { one } else { Need::Several })
    }

    fn sharing(&self, position: usize) -> Sharing {
        let member = &self.model.members[position];
        let is_watched = self.options.evaltrace || self.model.index[position].params.has("audit");
        match &member.body {
            _ if !self.options.batch_changes || self.options.noop || is_watched => Sharing::Unknown,
            _ if self.excluded_by_tags(position).is_some() => Sharing::Apart,
            _ if self.model.is_late(position) => Sharing::Unknown,
            Body::Managed(provider, spec) => {
                guarded(|| Ok(provider.sharing(spec, self.host.reader()))).unwrap_or(Sharing::Unknown)
            }
            Body::Broken(_) | Body::Container => Sharing::Apart,
        }
    }

    /// Returns false, with nothing done, if the resource needs a turn of the usual kind.
    fn edit_in_memory(&mut self, node: NodeIndex, file: usize) -> bool {
        let model = self.model;
        let position = node.index();
        let Body::Managed(provider, spec) = &model.members[position].body else { return false };
        let task = Task { position, provider, spec, reads_alone: false };
        let mut record = Record::new(model, position, None);
        self.host.attend_to(Rc::clone(&record.subject));
        self.inherit_failures(node);
        if self.failures[position].is_some() {
            self.edits.hold(node, Need::One(file), None);
            return true;
        } else if self.reason_to_skip(position, &record) != Ok(None) {
            return false;
        }
        let Ok(name) = guarded(|| provider.usable(spec, self.host.reader())) else { return false };
        record.status.provider_used = name;
        let started = Instant::now();
        let (plan, messages) = log::holding_back(|| self.states.plan(task, model, self.host.reader()));
        let changes = match plan {
            Ok(Plan::InSync) => Vec::new(),
            Ok(Plan::Change(changes, step)) if !self.is_noop(position) => {
                if guarded(|| provider.apply(&step, &mut self.host.deferring_writer())).is_err() {
                    return false;
                }
                changes
            }
            _ => return false,
        };
        record.spend(started.elapsed());
        let edited = Edited { file, task, record, changes, messages };
        if edited.changes.is_empty() && self.edits.turns.is_empty() {
            self.edits.files.clear();
            self.report_edit(edited);
        } else {
            self.edits.hold(node, Need::One(file), Some(edited));
        }
        true
    }

    pub(super) fn save_edits(&mut self) {
        let Edits { turns, files, .. } = std::mem::take(&mut self.edits);
        if turns.is_empty() {
            return;
        }
        self.flush_batch();
        let edited = || turns.iter().filter_map(|(_, edited)| edited.as_ref()).filter(|it| !it.changes.is_empty());
        self.foresee_debts_of_all(edited().map(|it| (it.task.position, &it.changes[..])));
        let last_editors = HashMap::<_, _>::from_iter(edited().map(|it| (it.file, &it.record.subject)));
        let mut unsaved = HashSet::new();
        for file in self.host.take_unsaved() {
            let number = files.get(file.path()).map(|(number, _)| *number);
            self.host.attend_to(number.and_then(|it| last_editors.get(&it).copied().cloned()).unwrap_or_default());
            if guarded(|| file.save(&mut self.host.writer())).is_err() {
                self.host.reader().log(Level::Debug, "Its file could not be saved; trying each edit alone");
                // A link that was swapped meanwhile may have led an edit to another file than was announced.
                match number {
                    Some(number) => _ = unsaved.insert(number),
                    None => unsaved.extend(0..files.len()),
                }
            }
        }
        for (node, edited) in turns {
            match edited.filter(|edited| !unsaved.contains(&edited.file)) {
                Some(edited) => self.report_edit(edited),
                None => _ = self.visit(node, false),
            }
        }
    }

    fn report_edit(&mut self, Edited { task, mut record, changes, messages, .. }: Edited) {
        messages.into_iter().for_each(log::emit);
        self.note_all(task, &mut record, changes, &Outcome::Made);
        self.conclude(task, record);
    }
}
