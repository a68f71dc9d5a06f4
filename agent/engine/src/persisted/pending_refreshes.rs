//! The refreshes that are pending, kept on disk from before the change that calls for one until it has been made.
//!
//! The file is a journal of JSON lines, so that an entry costs one append. A run that ends with none removes it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ragent_base::{atomic, log};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
/// A refresh may itself end the run, as a reboot does, and must not then be made for ever.
const MOST_STARTS: u32 = 2;

/// The last line about a resource counts.
#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    resource: String,
    /// `None` once it is made.
    owed: Option<Pending>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Pending {
    /// Seconds since the epoch.
    since: i64,
    /// How often the refresh was started without coming to an end.
    starts: u32,
    #[serde(skip)]
    stage: Stage,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Stage {
    /// The change is about to be tried.
    Expected,
    Confirmed,
    #[default]
    Inherited,
}

#[derive(Default)]
pub struct PendingRefreshes {
    path: Option<PathBuf>,
    pending: BTreeMap<String, Pending>,
    journal: Option<File>,
    /// Whether the file needs rewriting or removing at the end.
    is_touched: bool,
    has_complained: bool,
}

impl PendingRefreshes {
    pub fn load(path: Option<PathBuf>, time_to_live: Option<Duration>) -> Self {
        let mut is_touched = false;
        let parse = |text: &str| {
            is_touched = true;
            parse(text)
        };
        let mut pending = path.as_deref().map(|path| super::read_with(path, parse)).unwrap_or_default();
        let oldest = time_to_live.and_then(|ttl| Timestamp::now().checked_sub(ttl).ok()).map(Timestamp::as_second);
        pending.retain(|resource, refresh| {
            let reason = if refresh.starts >= MOST_STARTS {
                format!("{MOST_STARTS} runs ended while it was being made")
            } else if Some(refresh.since) < oldest {
                "it has been owed for longer than statettl".to_owned()
            } else {
                return true;
            };
            log::warning!("Giving up the refresh that {resource} is owed: {reason}");
            false
        });
        Self { path, pending, is_touched, ..Self::default() }
    }

    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    /// When an earlier run left it pending, if one did.
    pub fn inherited_since(&self, resource: &str) -> Option<i64> {
        self.pending.get(resource).filter(|refresh| refresh.stage == Stage::Inherited).map(|refresh| refresh.since)
    }

    pub fn resources(&self) -> Vec<String> {
        self.pending.keys().cloned().collect()
    }

    /// Returns once they are durable. Unless they are confirmed, they lapse at the end of the run.
    pub fn expect(&mut self, mut resources: Vec<String>) {
        resources.retain(|resource| !self.pending.contains_key(resource));
        let refresh = Pending { since: Timestamp::now().as_second(), starts: 0, stage: Stage::Expected };
        self.pending.extend(resources.iter().map(|resource| (resource.clone(), refresh)));
        self.append(&resources, true);
    }

    pub fn confirm(&mut self, resource: &str) {
        let since = Timestamp::now().as_second();
        let refresh =
            self.pending.entry(resource.to_owned()).or_insert(Pending { since, starts: 0, stage: Stage::Expected });
        if refresh.stage == Stage::Expected {
            refresh.stage = Stage::Confirmed;
            self.is_touched = true;
        }
    }

    pub fn start(&mut self, resource: &str) {
        if let Some(refresh) = self.pending.get_mut(resource) {
            refresh.starts += 1;
            self.append(&[resource.to_owned()], true);
        }
    }

    /// The refresh came to an end but failed, so it stays pending. That start is not held against it.
    pub fn fail(&mut self, resource: &str) {
        self.confirm(resource);
        if let Some(refresh) = self.pending.get_mut(resource) {
            refresh.starts = 0;
            self.append(&[resource.to_owned()], false);
        }
    }

    /// If this line is lost with the power, the refresh is made once more, which is the lesser harm.
    pub fn complete(&mut self, resource: &str) {
        if self.pending.remove(resource).is_some() {
            self.append(&[resource.to_owned()], false);
        }
    }

    /// For a resource that the operator leaves out of this run. What earlier runs left for it stands.
    pub fn waive(&mut self, resource: &str) {
        if self.pending.get(resource).is_some_and(|refresh| refresh.stage != Stage::Inherited) {
            self.complete(resource);
        }
    }

    fn lines<'a>(&self, resources: impl IntoIterator<Item = &'a String>) -> Vec<u8> {
        let mut text = Vec::new();
        for resource in resources {
            let line = Line { format: FORMAT, resource: resource.clone(), owed: self.pending.get(resource).copied() };
            text.extend(serde_json::to_vec(&line).unwrap_or_default());
            text.push(b'\n');
        }
        text
    }

    /// A full disk must not hold up the changes, one of which may be its cure.
    fn append(&mut self, resources: &[String], durably: bool) {
        let Some(path) = self.path.clone() else { return };
        if !resources.is_empty()
            && let Err(error) = self.try_append(&path, resources, durably)
            && !self.has_complained
        {
            self.has_complained = true;
            log::warning!("If this run is cut off, a refresh may be lost: {error:#}");
        }
    }

    fn try_append(&mut self, path: &Path, resources: &[String], durably: bool) -> Result<()> {
        self.is_touched = true;
        let Some(mut journal) = self.journal.take() else {
            // Starting afresh drops a line that a crash or a failed write has left unfinished.
            self.rewrite(path, resources)?;
            self.journal = File::options().append(true).custom_flags(libc::O_NOFOLLOW).open(path).ok();
            return Ok(());
        };
        let written = journal.write_all(&self.lines(resources));
        let written = written.and_then(|()| if durably { journal.sync_data() } else { Ok(()) });
        written.with_context(|| format!("Could not write {}", path.display()))?;
        self.journal = Some(journal);
        Ok(())
    }

    fn rewrite(&self, path: &Path, latest: &[String]) -> Result<()> {
        super::create_parent(path)?;
        atomic::write(path, &self.lines(self.pending.keys().chain(latest)), 0o640)
    }

    /// A run that `was_stopped` may have cut a change off half-way, so what it expected stays pending.
    pub fn save(mut self, was_stopped: bool) -> Result<()> {
        let Some(path) = self.path.clone() else { return Ok(()) };
        if !self.is_touched {
            return Ok(());
        }
        self.pending.retain(|_, refresh| was_stopped || refresh.stage != Stage::Expected);
        if !self.pending.is_empty() {
            return self.rewrite(&path, &[]);
        }
        match std::fs::remove_file(&path) {
            Err(error) if path.exists() => Err(error).with_context(|| format!("Could not remove {}", path.display())),
            _ => Ok(()),
        }
    }
}

/// A last line without its end was never durable, so the change that it expected was not begun.
fn parse(text: &str) -> Result<BTreeMap<String, Pending>> {
    let mut pending = BTreeMap::new();
    ensure!(text.contains('\n'), "it holds no whole line");
    for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let Line { format, resource, owed } = serde_json::from_str(line)?;
        ensure!(format == FORMAT, "its format is {format}, and only {FORMAT} is known");
        match owed {
            Some(refresh) => pending.insert(resource, refresh),
            None => pending.remove(&resource),
        };
    }
    Ok(pending)
}
