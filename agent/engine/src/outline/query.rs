//! Finds resources in an outline, and the ways between them.

use std::collections::{HashMap, VecDeque};
use std::path::Path;

use super::{Item, Link, Outline};
use crate::catalog::split_reference;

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
        let by_directory =
            path.ancestors().skip(1).map(|directory| self.managing(directory).into_iter().filter(recurses));
        by_directory.map(Vec::from_iter).find(|found| !found.is_empty()).unwrap_or_default()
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
        // As in the graph, a node is the start or the end of a resource.
        let origin = (position, false);
        let mut reached_from = HashMap::new();
        let mut queue = VecDeque::from([origin]);
        let mut found = Vec::new();
        while let Some(node @ (at, is_end)) = queue.pop_front() {
            let mut before = Vec::new();
            if is_end {
                before.push(((at, false), None));
                before.extend(members.get(&at).into_iter().flatten().map(|&member| ((member, true), None)));
            } else {
                found.extend((node != origin && failed.contains(&at)).then_some(at));
                let links = self[at].after.iter().filter(|link| !link.is_dropped);
                before.extend(links.map(|link| ((link.other, true), Some(link))));
                before.extend(self[at].holders().map(|holder| ((holder, false), None)));
            }
            for (earlier, link) in before.into_iter().filter(|(earlier, _)| *earlier != origin) {
                reached_from.entry(earlier).or_insert_with(|| {
                    queue.push_back(earlier);
                    (node, link)
                });
            }
        }
        let way_to = |failure| {
            let mut steps = Vec::new();
            let mut node = (failure, false);
            while let Some(&((later, is_end), link)) = reached_from.get(&node) {
                steps.extend(match link {
                    Some(link) => Some(Step::WaitsFor(later, link)),
                    None if later == node.0 => None,
                    None if is_end => Some(Step::Holds(later, node.0)),
                    None => Some(Step::LiesIn(later, node.0)),
                });
                node = (later, is_end);
            }
            steps.reverse();
            (failure, steps)
        };
        found.into_iter().map(way_to).collect()
    }
}

/// Manifests quote titles, and so do the people who ask.
fn unquoted(text: &str) -> &str {
    ['\'', '"'].iter().find_map(|&quote| text.strip_prefix(quote)?.strip_suffix(quote)).unwrap_or(text)
}
