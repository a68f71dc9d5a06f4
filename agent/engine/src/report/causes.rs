//! What failed, and how much each failure held back.

use std::collections::HashMap;
use std::rc::Rc;

/// Some failed resources.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct FailureSet(usize);

/// A set names the sets that it is made of, so that thousands of them can share thousands of failures.
#[derive(Default)]
pub struct FailureSets {
    /// Each comes after its parts.
    sets: Vec<Members>,
    /// By set: whether [`FailureSets::take_new`] has been through it.
    is_taken: Vec<bool>,
}

enum Members {
    One(Rc<str>),
    Union(Box<[FailureSet]>),
}

impl FailureSets {
    fn add(&mut self, members: Members) -> FailureSet {
        self.sets.push(members);
        self.is_taken.push(false);
        FailureSet(self.sets.len() - 1)
    }

    pub(crate) fn one(&mut self, reference: &Rc<str>) -> FailureSet {
        self.add(Members::One(Rc::clone(reference)))
    }

    pub(crate) fn union(&mut self, mut parts: Vec<FailureSet>) -> Option<FailureSet> {
        parts.sort_unstable();
        parts.dedup();
        if parts.len() > 1 { Some(self.add(Members::Union(parts.into()))) } else { parts.pop() }
    }

    /// The sorted members that no earlier call has returned.
    pub(crate) fn take_new(&mut self, set: FailureSet) -> Vec<Rc<str>> {
        let mut pending = vec![set];
        let mut new = Vec::new();
        while let Some(FailureSet(at)) = pending.pop() {
            if self.is_taken[at] {
                continue;
            }
            match &self.sets[at] {
                Members::One(reference) => new.push(Rc::clone(reference)),
                Members::Union(parts) => pending.extend(parts),
            }
            self.is_taken[at] = true;
        }
        new.sort_unstable();
        new
    }

    /// By failure, how many of `listed` hold it. Each pass hands one bit for each of 128 sets down to its members.
    pub(super) fn count(&self, listed: &[FailureSet]) -> HashMap<&str, usize> {
        let mut counts = vec![0; self.sets.len()];
        let mut holders = vec![0_u128; self.sets.len()];
        for some in listed.chunks(u128::BITS as usize) {
            for (bit, FailureSet(at)) in some.iter().enumerate() {
                holders[*at] |= 1 << bit;
            }
            for at in (0..self.sets.len()).rev() {
                let bits = std::mem::take(&mut holders[at]);
                if bits == 0 {
                    continue;
                }
                match &self.sets[at] {
                    Members::One(_) => counts[at] += bits.count_ones() as usize,
                    Members::Union(parts) => {
                        for FailureSet(part) in parts {
                            holders[*part] |= bits;
                        }
                    }
                }
            }
        }
        let named = self.sets.iter().zip(counts).filter_map(|(members, count)| match members {
            Members::One(reference) => Some((&**reference, count)),
            Members::Union(_) => None,
        });
        named.collect()
    }
}
