//! One user's jobs: which of them a resource stands for, and the edits that bring them in sync.

use std::rc::Rc;

use anyhow::{Result, ensure};
use ragent_api::{Change, Params, Plan, Reader, Value};

use super::jobs::{self, Job, Jobs, TIME_FIELDS, job_line, name_line};
use super::spec::Spec;
use super::spool;
use crate::lines::Edit;
use crate::property::{Ensure, Property, text_of, texts_of};
use crate::record_index::RecordIndex;
use crate::shared::{Patch, SharedFile};
use crate::text::readable;

pub struct Crontab {
    file: SharedFile,
    jobs: Rc<RecordIndex<Jobs>>,
}

impl Crontab {
    pub fn read(user: &str, host: &Reader) -> Result<Self> {
        let file = spool::open(user, host)?;
        Ok(Self { jobs: RecordIndex::of(&file), file })
    }

    pub fn all(&self) -> Vec<&Job> {
        self.jobs.all(&self.file.document())
    }

    pub fn unnamed_with_command(&self, command: &str) -> Vec<&Job> {
        self.jobs.named(&jobs::key_of_unnamed(command)).collect()
    }

    /// The jobs that a resource stands for. It manages the last.
    pub fn matching(&self, spec: &Spec) -> Vec<&Job> {
        if let Some(line) = &spec.purged_job {
            // Only one, since another resource may have adopted its twin.
            return self.last_unnamed_with_line(line).into_iter().collect();
        }
        let mut found: Vec<_> = self.jobs.named(&spec.name).collect();
        if found.is_empty()
            && let Some(command) = spec.command()
        {
            found.extend(self.jobs.named(&jobs::key_of_unnamed(&command)).find(|job| spec.adopts(job)));
        }
        found
    }

    fn last_unnamed_with_line(&self, line: &str) -> Option<&Job> {
        let command = text_of(&jobs::parse_job(line)?, "command");
        self.jobs.named(&jobs::key_of_unnamed(&command)).rfind(|job| readable(&job_line(&job.values)) == line)
    }

    pub fn plan(&self, spec: &Spec) -> Plan<Result<Patch>> {
        let jobs = self.matching(spec);
        match (spec.ensure, jobs.last()) {
            (None | Some(Ensure::Absent), None) => Plan::InSync,
            (Some(Ensure::Present), None) => Plan::Change(vec![Change::created()], self.creation(spec)),
            (Some(Ensure::Absent), Some(_)) => {
                let edits = jobs.iter().flat_map(|job| job.lines()).map(Edit::Remove).collect();
                Plan::Change(vec![Change::removed()], Ok(self.file.patch(edits)))
            }
            (_, Some(job)) => self.update(spec, job),
        }
    }

    fn creation(&self, spec: &Spec) -> Result<Patch> {
        let mut lines = vec![name_line(&spec.name)];
        lines.extend(spec.environment.clone().unwrap_or_default());
        lines.push(updated_line(Params::default(), &spec.properties)?);
        Ok(self.file.patch(lines.into_iter().map(Edit::append).collect()))
    }

    fn update(&self, spec: &Spec, job: &Job) -> Plan<Result<Patch>> {
        let differing: Vec<_> = spec.properties.iter().filter(|property| !property.holds(&job.values)).collect();
        let mut changes: Vec<_> = differing.iter().map(|property| property.change(&job.values)).collect();
        let mut edits = Vec::new();
        if let Some(wanted) = &spec.environment
            && sorted(wanted) != sorted(&texts_of(&job.values, "environment"))
        {
            let change = Property::new("environment", wanted.clone()).change(&job.values);
            let previous = change.previous.to_string();
            changes.push(change.shown(previous, wanted.join(",")));
            // Settings are only known to be a job's own below its name.
            if job.name.is_none() {
                edits.push(Edit::Insert(job.line, name_line(&spec.name)));
            }
            edits.extend(wanted.iter().map(|setting| Edit::Insert(job.line, setting.clone())));
            edits.extend(job.environment_lines.iter().copied().map(Edit::Remove));
        }
        if !differing.is_empty() {
            match updated_line(job.values.clone(), differing) {
                Ok(line) => edits.push(Edit::Replace(job.line, line)),
                Err(error) => return Plan::Change(changes, Err(error)),
            }
        }
        Plan::of(changes, Ok(self.file.patch(edits)))
    }
}

/// cron ignores the whitespace around a setting.
fn sorted(settings: &[String]) -> Vec<&str> {
    let mut settings: Vec<_> = settings.iter().map(|setting| setting.trim_ascii()).collect();
    settings.sort_unstable();
    settings
}

fn updated_line<'a>(mut values: Params, changed: impl IntoIterator<Item = &'a Property>) -> Result<String> {
    for property in changed {
        values.set(property.name, property.value().clone());
        if TIME_FIELDS.contains(&property.name) && !property.value().is_absent() {
            values.set("special", Value::Undef);
        }
    }
    ensure!(!text_of(&values, "command").is_empty(), "no command specified, cannot create");
    Ok(job_line(&values))
}
