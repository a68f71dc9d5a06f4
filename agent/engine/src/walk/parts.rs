//! Applies a batch in the parts that its provider can show to end as manifest order would.

use ragent_api::Plan;
use ragent_base::{log, stop};

use super::Walk;
use super::batch::Queued;
use super::gate::Purpose;

impl<'run> Walk<'run> {
    /// The steps in `queue` must have been planned since the last change.
    pub(super) fn apply_in_parts(&mut self, queue: Vec<Queued<'run>>) {
        let sizes = self.sizes_of_parts(&queue).unwrap_or_else(|| vec![1; queue.len()]);
        let mut queue = queue.into_iter();
        self.apply_queue(queue.by_ref().take(sizes[0]).collect());
        for size in &sizes[1..] {
            let mut part: Vec<_> = queue.by_ref().take(*size).collect();
            if part.len() > 1 && !stop::requested() && part.iter_mut().all(|queued| self.plan_again(queued)) {
                self.apply_in_parts(part);
            } else {
                for queued in part {
                    self.apply_afresh(queued);
                }
            }
        }
    }

    /// `None` if each step must go alone.
    fn sizes_of_parts(&mut self, queue: &[Queued]) -> Option<Vec<usize>> {
        if queue.len() == 1 {
            return None;
        }
        let mut sizes = Vec::new();
        let attempt = self.pass_gate_together(Purpose::Preparation, queue, |batching, steps, host| {
            sizes = batching.divide_batch(steps, host)?;
            Ok(())
        });
        if let Err(error) = attempt.result {
            log::debug!("Making each change alone: {error:#}");
        }
        (sizes.iter().sum::<usize>() == queue.len() && !sizes.contains(&0)).then_some(sizes)
    }

    /// Whether it still has a step of the same kind.
    fn plan_again(&mut self, queued: &mut Queued) -> bool {
        let (plan, _) = log::buffered(|| self.try_to_plan(queued.task, &queued.recorder));
        match plan {
            Ok(Plan::Change(changes, step)) if queued.goes_with(queued.task, &step) => {
                queued.changes = changes;
                queued.step = step;
                true
            }
            _ => false,
        }
    }

    /// An earlier part may have done its work, and then it reports nothing.
    fn apply_afresh(&mut self, Queued { task, mut recorder, .. }: Queued<'run>) {
        if stop::requested() {
            recorder.status.skipped = true;
        } else {
            let plan = self.plan(task, &mut recorder);
            self.carry_out(task, &mut recorder, plan);
        }
        self.conclude(task, recorder);
    }
}
