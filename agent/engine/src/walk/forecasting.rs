//! Notes what each resource of a noop run would do, and whether a real run could come to something else.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use ragent_api::{Change, Route};

use super::{Recorder, Walk};
use crate::forecast::{self, Forecast, ForecastStep};

#[derive(Default)]
pub struct Forecaster {
    pub forecast: Forecast,
    /// The digest and the diffs of the resource at hand.
    changes: Option<(String, Vec<String>)>,
    has_steps: bool,
    /// The first step that runs a program.
    first_side_effect: Option<String>,
    /// What the steps so far would write, and the directories above it.
    written: HashSet<PathBuf>,
    above_written: HashSet<PathBuf>,
}

impl Walk<'_> {
    /// The changes must be marked as sensitive by now.
    pub(super) fn forecast_changes(&mut self, recorder: &Recorder, changes: &[Change]) {
        let Some(forecaster) = &mut self.forecaster else { return };
        let diffs = changes.iter().filter(|change| !change.sensitive).filter_map(|change| change.diff.as_ref());
        let diffs = diffs.map(|diff| recorder.subject.redact(diff)).collect();
        forecaster.changes = Some((forecast::digest_of(changes), diffs));
    }

    /// For a child, `position` is that of its parent.
    pub(super) fn forecast_turn(&mut self, position: usize, recorder: &Recorder) {
        let Some(mut forecaster) = self.forecaster.take() else { return };
        let changes = forecaster.changes.take();
        // The real run would not make its changes either.
        if !self.model.index[position].params.flag("noop").is_ok_and(|noop| noop == Some(true)) {
            self.add_to_forecast(&mut forecaster, position, recorder, changes);
        }
        self.forecaster = Some(forecaster);
    }

    fn add_to_forecast(
        &self,
        forecaster: &mut Forecaster,
        position: usize,
        recorder: &Recorder,
        changes: Option<(String, Vec<String>)>,
    ) {
        let status = &recorder.status;
        let declared = self.model.index[position].to_string();
        let is_child = *status.reference != declared;
        let fails = status.failed() || status.held_back_by.is_some();
        let acts = changes.is_some() || status.would_restart;
        let unforeseeable = if is_child {
            forecaster.forecast.uncertain.contains(&declared).then(|| format!("it is part of {declared}"))
        } else {
            self.doubt(forecaster, position, acts, fails)
        };
        if unforeseeable.is_some() && !is_child {
            forecaster.forecast.uncertain.insert(declared);
            forecaster.forecast.uncertain_count += usize::from(!acts && !fails && !status.skipped);
        }
        if acts {
            self.note_step(forecaster, position, &status.reference);
        }
        if !acts && !fails {
            return;
        }
        let mut messages: Vec<_> = status.events.iter().map(|event| event.describe()).collect();
        if status.would_restart {
            messages.push("would be refreshed".to_owned());
        }
        if status.held_back_by.is_some() {
            messages.push("held back by a failure".to_owned());
        }
        let (digest, diffs) = changes.unzip();
        let step = ForecastStep {
            turn: forecaster.forecast.len(),
            digest,
            refreshes: status.would_restart,
            fails,
            messages,
            diffs: diffs.unwrap_or_default(),
            unforeseeable,
        };
        forecaster.forecast.add(&status.reference, step);
    }

    fn has_side_effects(&self, position: usize) -> bool {
        self.model.members[position].route != Route::Native || self.model.schema(position).has_side_effects
    }

    /// Why noop can't tell what the resource will do.
    fn doubt(&self, forecaster: &Forecaster, position: usize, acts: bool, fails: bool) -> Option<String> {
        let has_side_effects = self.has_side_effects(position);
        if has_side_effects && acts {
            return Some("it runs a program, and noop can't see what that does".to_owned());
        }
        if self.model.schema(position).ignores_files && !fails || !forecaster.has_steps {
            return None;
        }
        if let Some(earlier) = &forecaster.first_side_effect {
            return Some(format!("it comes after {earlier}, which runs a program"));
        }
        (has_side_effects || fails || self.reads_what_is_written(forecaster, position))
            .then(|| "it may see what earlier steps change".to_owned())
    }

    fn reads_what_is_written(&self, forecaster: &Forecaster, position: usize) -> bool {
        let own = self.model.paths_of(position, self.host.reader()).unwrap_or_default();
        let is_written = |source: &String| {
            let path = Path::new(source.trim_start_matches("file://"));
            forecaster.above_written.contains(path) || path.ancestors().any(|path| forecaster.written.contains(path))
        };
        let parts = self.model.members[position].collects.iter().chain([&position]);
        let mut sources = parts.flat_map(|part| self.model.resource(*part).params.texts("source").ok().flatten());
        own.iter().any(|path| forecaster.written.contains(path)) || sources.any(|list| list.iter().any(is_written))
    }

    fn note_step(&self, forecaster: &mut Forecaster, position: usize, reference: &str) {
        if self.has_side_effects(position) {
            forecaster.first_side_effect.get_or_insert_with(|| reference.to_owned());
        } else if self.model.schema(position).ignores_files {
            return;
        }
        forecaster.has_steps = true;
        if forecaster.first_side_effect.is_some() {
            return;
        }
        for path in self.model.paths_of(position, self.host.reader()).unwrap_or_default() {
            forecaster.above_written.extend(path.ancestors().map(Path::to_owned));
            forecaster.written.insert(path);
        }
    }
}
