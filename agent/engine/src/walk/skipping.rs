//! The reasons for which a resource is left out of a run: a stop, tags, and its schedule.

use jiff::Zoned;
use ragent_base::stop;

use super::Walk;
use super::recorder::Recorder;
use crate::options::Options;

impl Walk<'_> {
    /// An error is a reason to fail instead.
    pub(super) fn reason_to_skip(&self, position: usize, recorder: &Recorder) -> Result<Option<String>, String> {
        if stop::requested() {
            return Ok(Some("Transaction canceled, skipping".into()));
        }
        if let Some(reason) = self.excluded_by_tags(position) {
            return Ok(Some(reason));
        }
        if let Some(problem) = &self.model.members[position].missing_dependency {
            return Err(problem.clone());
        }
        match self.model.index[position].params.text("schedule").unwrap_or_default() {
            Some(name) if !self.options.ignore_schedules && !self.is_due(&name, &recorder.subject.reference)? => {
                Ok(Some("Not scheduled".into()))
            }
            _ => Ok(None),
        }
    }

    fn is_due(&self, schedule: &str, reference: &str) -> Result<bool, String> {
        let not_found = || format!("Could not find schedule {schedule}");
        let position = self.model.schedule(schedule).ok_or_else(not_found)?;
        let (provider, spec) =
            self.model.spec_now(position).map_err(|_| format!("Its schedule {schedule} is not valid"))?;
        let timetable = provider.timetable.as_ref().ok_or_else(not_found)?;
        Ok(timetable.is_due(spec, self.persisted.state.last_checked(reference), &Zoned::now()))
    }

    pub(super) fn excluded_by_tags(&self, position: usize) -> Option<String> {
        let Options { tags, skip_tags, .. } = self.options;
        let own = &self.model.index[position].tags;
        let has_any = |wanted: &[String]| wanted.iter().any(|tag| own.contains(&tag.to_lowercase().as_str()));
        if self.was_excluded(position) {
            return Some("The tags of the last full run left it out".into());
        }
        if has_any(skip_tags) {
            return Some(format!("Skipping with skip tags {}", skip_tags.join(", ")));
        }
        (!tags.is_empty() && !has_any(tags)).then(|| format!("Not tagged with {}", tags.join(", ")))
    }
}
