//! The refreshes that are owed, kept on disk from before the change that calls for one until it has been made.
//!
//! The file is a journal of JSON lines, so that an entry costs one append. A run that ends owing nothing removes it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use jiff::Timestamp;
use ragent_api::{atomic, log};
use serde::{Deserialize, Serialize};

const FORMAT: u32 = 1;
/// A refresh may itself end the run, as a reboot does, and must not then be made for ever.
const MOST_STARTS: u32 = 2;

/// The last line about a resource counts.
#[derive(Serialize, Deserialize)]
struct Line {
    format: u32,
    resource: String,
    /// `None` once it is paid.
    owed: Option<Debt>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Debt {
    /// Seconds since the epoch.
    since: i64,
    /// How often the refresh was started without coming to an end.
    starts: u32,
    #[serde(skip)]
    standing: Standing,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum Standing {
    /// The change is about to be tried.
    Foreseen,
    Incurred,
    #[default]
    Inherited,
}

#[derive(Default)]
pub struct Owed {
    path: Option<PathBuf>,
    debts: BTreeMap<String, Debt>,
    journal: Option<File>,
    /// Whether the file needs rewriting or removing at the end.
    is_touched: bool,
    has_complained: bool,
}

impl Owed {
    pub fn load(path: Option<PathBuf>, time_to_live: Option<Duration>) -> Self {
        let mut is_touched = false;
        let parse = |text: &str| {
            is_touched = true;
            parse(text)
        };
        let mut debts = path.as_deref().map(|path| super::read_with(path, parse)).unwrap_or_default();
        let oldest = time_to_live.and_then(|ttl| Timestamp::now().checked_sub(ttl).ok()).map(Timestamp::as_second);
        debts.retain(|resource, debt| {
            let reason = match debt {
                _ if debt.starts >= MOST_STARTS => format!("{MOST_STARTS} runs ended while it was being made"),
                _ if Some(debt.since) < oldest => "it has been owed for longer than statettl".to_owned(),
                _ => return true,
            };
            log::warning(format_args!("Giving up the refresh that {resource} is owed: {reason}"));
            false
        });
        Self { path, debts, is_touched, ..Self::default() }
    }

    pub fn is_kept(&self) -> bool {
        self.path.is_some()
    }

    pub fn resources(&self) -> impl Iterator<Item = &str> {
        self.debts.keys().map(String::as_str)
    }

    /// Returns once the debts are durable. Unless they are incurred, they lapse at the end of the run.
    pub fn foresee(&mut self, mut resources: Vec<String>) {
        resources.retain(|resource| !self.debts.contains_key(resource));
        let debt = Debt { since: Timestamp::now().as_second(), starts: 0, standing: Standing::Foreseen };
        self.debts.extend(resources.iter().map(|resource| (resource.clone(), debt)));
        self.append(&resources, true);
    }

    pub fn incur(&mut self, resource: &str) {
        let since = Timestamp::now().as_second();
        let debt =
            self.debts.entry(resource.to_owned()).or_insert(Debt { since, starts: 0, standing: Standing::Foreseen });
        if debt.standing == Standing::Foreseen {
            (debt.standing, self.is_touched) = (Standing::Incurred, true);
        }
    }

    pub fn start_paying(&mut self, resource: &str) {
        if let Some(debt) = self.debts.get_mut(resource) {
            debt.starts += 1;
            self.append(&[resource.to_owned()], true);
        }
    }

    /// The refresh came to an end but failed, so it stays owed. That start is not held against it.
    pub fn fail_to_pay(&mut self, resource: &str) {
        self.incur(resource);
        if let Some(debt) = self.debts.get_mut(resource) {
            debt.starts = 0;
            self.append(&[resource.to_owned()], false);
        }
    }

    /// If this line is lost with the power, the refresh is made once more, which is the lesser harm.
    pub fn settle(&mut self, resource: &str) {
        if self.debts.remove(resource).is_some() {
            self.append(&[resource.to_owned()], false);
        }
    }

    /// For a resource that the operator leaves out of this run. What earlier runs owe it stands.
    pub fn waive(&mut self, resource: &str) {
        if self.debts.get(resource).is_some_and(|debt| debt.standing != Standing::Inherited) {
            self.settle(resource);
        }
    }

    fn lines<'a>(&self, resources: impl IntoIterator<Item = &'a String>) -> Vec<u8> {
        let mut text = Vec::new();
        for resource in resources {
            let line = Line { format: FORMAT, resource: resource.clone(), owed: self.debts.get(resource).copied() };
            text.extend(serde_json::to_vec(&line).unwrap_or_default());
            text.push(b'\n');
        }
        text
    }

    /// A full disk must not hold up the changes, one of which may be its cure.
    fn append(&mut self, resources: &[String], durably: bool) {
        if let Some(path) = self.path.clone().filter(|_| !resources.is_empty())
            && let Err(error) = self.try_append(&path, resources, durably)
            && !std::mem::replace(&mut self.has_complained, true)
        {
            log::warning(format_args!("If this run is cut off, a refresh may be lost: {error:#}"));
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
        atomic::write(path, &self.lines(self.debts.keys().chain(latest)), 0o640)
    }

    /// A run that `was_stopped` may have cut a change off half-way, so what it foresaw stays owed.
    pub fn save(mut self, was_stopped: bool) -> Result<()> {
        let Some(path) = self.path.clone().filter(|_| self.is_touched) else { return Ok(()) };
        self.debts.retain(|_, debt| was_stopped || debt.standing != Standing::Foreseen);
        if !self.debts.is_empty() {
            return self.rewrite(&path, &[]);
        }
        match std::fs::remove_file(&path) {
            Err(error) if path.exists() => Err(error).with_context(|| format!("Could not remove {}", path.display())),
            _ => Ok(()),
        }
    }
}

/// A last line without its end was never durable, so the change that it foresaw was not begun.
fn parse(text: &str) -> Result<BTreeMap<String, Debt>> {
    let mut debts = BTreeMap::new();
    ensure!(text.contains('\n'), "it holds no whole line");
    for line in text.split_inclusive('\n').filter(|line| line.ends_with('\n')) {
        let Line { format, resource, owed } = serde_json::from_str(line)?;
        ensure!(format == FORMAT, "its format is {format}, and only {FORMAT} is known");
        match owed {
            Some(debt) => debts.insert(resource, debt),
            None => debts.remove(&resource),
        };
    }
    Ok(debts)
}
