//! Finds resources in an outline, and the ways between them.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use super::{Item, Link, Outline};
use crate::catalog::split_reference;
use crate::graph::Node;

/// One step from a resource towards what it waits for.
pub enum Step<'a> {
    WaitsFor(usize, &'a Link),
    /// The first is in the second, and so can't start before it.
    LiesIn(usize, usize),
    /// The first holds the second, and so can't end before it.
    Holds(usize, usize),
}

impl Outline {
    /// The resource that a reference names by its title, namevar or an alias. Its type may be in any case.
    pub fn find(&self, reference: &str) -> Option<usize> {
        let (kind, title) = split_reference(reference)?;
        let kind = kind.trim_start_matches("::");
        let title = unquoted(title);
        let own_title = |item: &'_ Item| {
            let own = split_reference(&item.reference).filter(|(own, _)| own.eq_ignore_ascii_case(kind));
            own.map(|(kind, own)| own == title || kind == "Class" && own.eq_ignore_ascii_case(title))
        };
        let by_name = |item: &Item| own_title(item).is_some() && item.names.iter().any(|name| name == title);
        let by_title = self.items.iter().position(|item| own_title(item) == Some(true));
        by_title.or_else(|| self.items.iter().position(by_name))
    }

    /// The resources that manage this very path, wholly or in part.
    pub fn managing(&self, path: &Path) -> Vec<usize> {
        (0..self.items.len()).filter(|&at| self[at].paths.iter().any(|own| Path::new(own) == path)).collect()
    }

    /// The resources that recurse into the nearest directory above `path` that has any. A plugin may always do so.
    pub fn reaching(&self, path: &Path) -> Vec<usize> {
        let recurses = |at: &usize| {
            self[*at].is_plugins
                || self[*at].parameters.get("recurse").is_some_and(|value| !matches!(unquoted(value), "false" | "0"))
        };
        for directory in path.ancestors().skip(1) {
            let found: Vec<_> = self.managing(directory).into_iter().filter(recurses).collect();
            if !found.is_empty() {
                return found;
            }
        }
        Vec::new()
    }

    /// Like [`Outline::find`], but a file within a recursive directory stands for the directory's resource.
    pub fn responsible_for(&self, reference: &str) -> Option<usize> {
        self.find(reference).or_else(|| self.reaching(Path::new(split_reference(reference)?.1)).first().copied())
    }

    /// The resource and then all that it lies in, nearest first.
    pub fn outward(&self, position: usize) -> Vec<usize> {
        let mut found = vec![position];
        let mut next = 0;
        while let Some(&inner) = found.get(next) {
            for holder in self[inner].holders() {
                if !found.contains(&holder) {
                    found.push(holder);
                }
            }
            next += 1;
        }
        found
    }

    /// For each of the `failed` that the resource waits for, the shortest way there. The nearest comes first.
    pub fn ways_to(&self, position: usize, failed: &[usize]) -> Vec<(usize, Vec<Step<'_>>)> {
        let mut members: HashMap<usize, Vec<usize>> = HashMap::new();
        for (member, item) in self.items.iter().enumerate() {
            for holder in item.holders() {
                members.entry(holder).or_default().push(member);
            }
        }
        let origin = Node { position, is_end: false };
        let mut reached_from = HashMap::new();
        let mut queue = VecDeque::from([origin]);
        let mut found = Vec::new();
        while let Some(node) = queue.pop_front() {
            if node != origin && !node.is_end && failed.contains(&node.position) {
                found.push((node.position, steps_to(node, &reached_from)));
            }
            for (earlier, link) in self.predecessors(node, &members) {
                if earlier != origin && !reached_from.contains_key(&earlier) {
                    reached_from.insert(earlier, (node, link));
                    queue.push_back(earlier);
                }
            }
        }
        found
    }

    fn predecessors(&self, node: Node, members: &HashMap<usize, Vec<usize>>) -> Vec<Hop<'_>> {
        let start = |position| Node { position, is_end: false };
        let end = |position| Node { position, is_end: true };
        let item = &self[node.position];
        if node.is_end {
            let inside = members.get(&node.position).into_iter().flatten().map(|&member| (end(member), None));
            return [(start(node.position), None)].into_iter().chain(inside).collect();
        }
        let awaited = item.after.iter().filter(|link| !link.is_dropped).map(|link| (end(link.other), Some(link)));
        awaited.chain(item.holders().map(|holder| (start(holder), None))).collect()
    }
}

/// A neighbouring node, and the relationship that leads there if it is not containment.
type Hop<'a> = (Node, Option<&'a Link>);

fn steps_to<'a>(mut node: Node, reached_from: &HashMap<Node, Hop<'a>>) -> Vec<Step<'a>> {
    let mut steps = Vec::new();
    while let Some(&(later, link)) = reached_from.get(&node) {
        match link {
            Some(link) => steps.push(Step::WaitsFor(later.position, link)),
            None if later.position == node.position => {}
            None if later.is_end => steps.push(Step::Holds(later.position, node.position)),
            None => steps.push(Step::LiesIn(later.position, node.position)),
        }
        node = later;
    }
    steps.reverse();
    steps
}

/// Manifests quote titles, and so do the people who ask.
fn unquoted(text: &str) -> &str {
    ['\'', '"'].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}
