//! Applies a batch in the parts that its provider can show to end as manifest order would.

use ragent_api::log::{self, Level};
use ragent_api::{Plan, stop};

use super::Walk;
use super::batch::Member;
use crate::guard::guarded;

impl<'run> Walk<'run> {
    /// The steps of `members` must have been planned since the last change.
    pub(super) fn apply_in_parts(&mut self, members: Vec<Member<'run>>) {
        let sizes = self.sizes_of_parts(&members);
        let mut members = members.into_iter();
        self.apply_members(members.by_ref().take(sizes[0]).collect());
        for size in &sizes[1..] {
            let mut part: Vec<_> = members.by_ref().take(*size).collect();
            if part.len() > 1 && !stop::requested() && part.iter_mut().all(|member| self.plan_again(member)) {
                self.apply_in_parts(part);
            } else {
                part.into_iter().for_each(|member| self.apply_afresh(member));
            }
        }
    }

    fn sizes_of_parts(&self, members: &[Member]) -> Vec<usize> {
        let alone = vec![1; members.len()];
        if members.len() == 1 {
            return alone;
        }
        self.attend_to_all(members);
        let steps = Vec::from_iter(members.iter().map(|member| &member.step));
        match guarded(|| members[0].task.provider.divide_batch(&steps, &mut self.host.writer())) {
            Ok(sizes) if sizes.iter().sum::<usize>() == members.len() && !sizes.contains(&0) => sizes,
            Ok(_) => alone,
            Err(error) => {
                self.host.reader().log(Level::Debug, format_args!("Making each change alone: {error:#}"));
                alone
            }
        }
    }

    /// Whether the member still has a step of the same kind.
    fn plan_again(&mut self, member: &mut Member) -> bool {
        let (plan, _) = log::holding_back(|| self.states.plan(member.task, self.model, self.host.reader()));
        match plan {
            Ok(Plan::Change(changes, step)) if member.goes_with(member.task, &step) => {
                member.changes = changes;
                member.step = step;
                true
            }
            _ => false,
        }
    }

    /// An earlier part may have done its work, and then it reports nothing.
    fn apply_afresh(&mut self, Member { task, mut record, .. }: Member<'run>) {
        if stop::requested() {
            record.status.skipped = true;
        } else {
            let plan = self.plan(task, &mut record);
            self.carry_out(task, &mut record, plan);
        }
        self.conclude(task, record);
    }
}
