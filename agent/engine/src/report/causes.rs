//! What failed, and how much each failure held back.

use std::cmp::Reverse;
use std::collections::HashMap;

use super::{Report, Status};

impl Report {
    /// Each failed resource with the number of resources that it held back, the most first.
    pub fn root_causes(&self) -> Vec<(&Status, usize)> {
        // Neighbours mostly share one list of failures, so each such list is gone through once.
        let lists: Vec<_> = self.statuses.iter().filter_map(|status| status.held_back_by.as_ref()).collect();
        let mut held_back: HashMap<&str, usize> = HashMap::new();
        for alike in lists.chunk_by(|one, next| std::rc::Rc::ptr_eq(one, next)) {
            alike[0].iter().for_each(|failed| *held_back.entry(failed).or_default() += alike.len());
        }
        let failed = self.statuses.iter().filter(|status| status.failed());
        let mut causes: Vec<_> =
            failed.map(|status| (status, held_back.get(&*status.reference).copied().unwrap_or(0))).collect();
        causes.sort_by_key(|(_, count)| Reverse(*count));
        causes
    }
}
