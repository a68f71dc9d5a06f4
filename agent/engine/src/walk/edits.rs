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
use ragent_api::{Change, Plan, Sharing};
use ragent_base::log::{self, Entry, Level};

use super::Task;
use super::gate::{Intent, Purpose};
use super::recorder::Outcome;
use super::{Recorder, Walk};
use crate::guard::guarded;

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
    recorder: Recorder,
    changes: Vec<Change>,
    messages: Vec<Entry>,
}

fn intents_of<'a>(editors: &[&'a Edited]) -> Vec<Intent<'a>> {
    editors.iter().map(|edited| Intent::new(edited.task, &edited.recorder, &edited.changes)).collect()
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
        let is_traced = self.options.evaltrace || self.model.index[position].params.has("audit");
        if self.options.never_batch || self.options.mode.is_noop() || is_traced {
            return Sharing::Unknown;
        }
        if self.excluded_by_tags(position).is_some() || self.is_left_out(position) {
            return Sharing::Apart;
        }
        if self.model.is_late(position) {
            return Sharing::Unknown;
        }
        let Some(task) = self.task(position) else { return Sharing::Apart };
        match &task.provider.footprint {
            Some(footprint) => {
                guarded(|| Ok(footprint.sharing(task.spec, self.host.reader()))).unwrap_or(Sharing::Unknown)
            }
            None if task.provider.schema().ignores_files => Sharing::Apart,
            None => Sharing::Unknown,
        }
    }

    /// Returns false, with nothing done, if the resource needs a turn of the usual kind.
    fn edit_in_memory(&mut self, node: NodeIndex, file: usize) -> bool {
        let position = node.index();
        let Some(task) = self.task(position) else { return false };
        let mut recorder = Recorder::new(self.model, position, None);
        self.inherit_failures(node);
        if self.failures[position].is_some() {
            self.edits.hold(node, Need::One(file), None);
            return true;
        }
        if self.reason_to_skip(position, &recorder) != Ok(None) || self.check_suitability(task, &mut recorder).is_err()
        {
            return false;
        }
        let started = Instant::now();
        let (plan, messages) = log::buffered(|| self.try_to_plan(task, &recorder));
        let changes = match plan {
            Ok(Plan::InSync) => Vec::new(),
            Ok(Plan::Change(changes, step)) if !self.is_noop(position) => {
                let intents = [Intent::new(task, &recorder, &changes)];
                let attempt = self.pass_gate(Purpose::UnsavedEdit, &intents, &recorder.subject, |host| {
                    task.provider.apply(&step, host)
                });
                if attempt.result.is_err() {
                    return false;
                }
                changes
            }
            _ => return false,
        };
        recorder.spend(started.elapsed());
        let edited = Edited { file, task, recorder, changes, messages };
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
        let mut editors: HashMap<usize, Vec<&Edited>> = HashMap::new();
        for edited in turns.iter().filter_map(|(_, edited)| edited.as_ref()).filter(|it| !it.changes.is_empty()) {
            editors.entry(edited.file).or_default().push(edited);
        }
        // One wait for the disk serves all files.
        self.expect_refreshes(&intents_of(&editors.values().flatten().copied().collect::<Vec<_>>()));
        let mut unsaved: HashSet<usize> = HashSet::new();
        for file in self.host.take_unsaved() {
            let number = files.get(file.path()).map(|(number, _)| *number);
            // A link that was swapped meanwhile may have led an edit to another file than was announced.
            let numbers = number.map_or(0..files.len(), |number| number..number + 1);
            let own: Vec<_> = numbers.clone().filter_map(|number| editors.get(&number)).flatten().copied().collect();
            let subject = own.last().map(|last| Rc::clone(&last.recorder.subject)).unwrap_or_default();
            if self.pass_gate(Purpose::Change, &intents_of(&own), &subject, |host| file.save(host)).result.is_err() {
                subject.log(Level::Debug, None, "Its file could not be saved; trying each edit alone");
                unsaved.extend(numbers);
            }
        }
        for (node, edited) in turns {
            match edited {
                Some(edited) if !unsaved.contains(&edited.file) => self.report_edit(edited),
                _ => _ = self.visit(node, false),
            }
        }
    }

    fn report_edit(&mut self, Edited { task, mut recorder, changes, messages, .. }: Edited) {
        for message in messages {
            log::deliver(message);
        }
        self.record_changes(task, &mut recorder, changes, &Outcome::Made);
        self.conclude(task, recorder);
    }
}
