//! Puts back files, links and directories that are still as the run left them.

use std::collections::HashMap;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ragent_api::{Attributes, FileKind, Host, HostSettings, SafePath};
use ragent_base::log::REDACTED;
use ragent_undo::{AttributeChange, Entry, Kept, KeptFile, Loss, PathChange, Record, Snapshot, StoredPath};

use super::UndoOptions;
use super::item::{Finding, Verdict};
use super::keys::{LARGEST_KEY_FILE, has_certificate, public_keys_in};

const SET_ID_BITS: u32 = 0o6000;
const WRITABLE_BY_OTHERS: u32 = 0o022;

pub(super) struct Paths<'a> {
    record: &'a Record,
    options: UndoOptions,
    /// The run replaced a private key, and the old one was not kept.
    has_lost_key: bool,
    host: Host,
    /// In a preview: what would be at each path by now.
    simulated: HashMap<PathBuf, Option<Snapshot>>,
}

fn are_alike(one: &Option<Snapshot>, other: &Option<Snapshot>) -> bool {
    match (one, other) {
        (Some(one), Some(other)) => one.is_like(other),
        _ => one.is_none() && other.is_none(),
    }
}

fn spared(reason: impl Into<String>) -> Vec<Finding> {
    vec![Finding::new(Verdict::Spared, reason)]
}

impl<'a> Paths<'a> {
    pub fn new(record: &'a Record, options: UndoOptions) -> Self {
        let has_lost_key = record.entries().any(|entry| match entry {
            Entry::Path(change) if change.is_private_key && change.after.is_some() => {
                !matches!(change.kept, Some(Kept::File(file)) if record.kept_path(file).exists())
            }
            _ => false,
        });
        Self {
            record,
            options,
            has_lost_key,
            host: Host::new(HostSettings::default(), None),
            simulated: HashMap::new(),
        }
    }

    /// The run may have taken the mark off a file whose secret it replaced.
    pub fn remember_secrets(&self, secret_places: PathBuf) -> Result<()> {
        for entry in self.record.entries() {
            if let Entry::Path(change) = entry
                && matches!(change.kept, Some(Kept::File(file)) if file.is_secret && self.record.kept_path(file).exists())
            {
                self.host.reader().mark_secret(&change.path.path());
            }
        }
        ragent_engine::remember_secret_files(secret_places, &self.host)
    }

    pub fn sync(&self) -> Result<()> {
        self.host.sync()
    }

    /// An open directory would keep its file system from being unmounted.
    pub fn yield_to_others(&self) {
        self.host.reader().yield_to_others();
    }

    pub fn reverse(&mut self, change: &PathChange) -> Vec<Finding> {
        self.at(&change.path, |paths, place| paths.try_to_reverse(change, place))
    }

    pub fn reverse_attributes(&mut self, change: &AttributeChange) -> Vec<Finding> {
        self.at(&change.path, |paths, place| paths.try_to_reverse_attributes(change, place))
    }

    fn at(
        &mut self,
        path: &StoredPath,
        work: impl FnOnce(&mut Self, &SafePath) -> Result<Vec<Finding>>,
    ) -> Vec<Finding> {
        let place = SafePath::from_parts(path.path(), path.trusted);
        let mut findings = work(self, &place).unwrap_or_else(|error| {
            let message = if path.is_secret {
                "its path is a secret, and so is the cause".to_owned()
            } else {
                format!("{error:#}")
            };
            vec![Finding::new(Verdict::Failed, message)]
        });
        for finding in &mut findings {
            finding.path = Some(if path.is_secret { REDACTED.to_owned() } else { place.to_string() });
        }
        findings
    }

    /// What is at the place. The content is only read if it could be that of `expected`.
    fn look(&self, place: &SafePath, expected: Option<&Snapshot>) -> Result<Option<Snapshot>> {
        if let Some(simulated) = self.simulated.get(place.path()) {
            return Ok(simulated.clone());
        }
        let reader = self.host.reader();
        let Some(stat) = reader.lstat(place)? else { return Ok(None) };
        let found = Snapshot::from(stat);
        let needs_crc = expected.is_some_and(|expected| expected.crc.is_some() && expected.size == stat.size);
        Ok(Some(match stat.kind {
            FileKind::Link => found.with_target(&reader.read_link(place)?),
            FileKind::File if needs_crc => found.with_crc_of(reader.open(place)?)?,
            _ => found,
        }))
    }

    fn try_to_reverse(&mut self, change: &PathChange, place: &SafePath) -> Result<Vec<Finding>> {
        let now = self.look(place, change.after.as_ref())?;
        let is_as_left = are_alike(&now, &change.after);
        // Two directories are always alike, and mkdir replaces nothing.
        let is_a_directory =
            |snapshot: &Option<Snapshot>| snapshot.as_ref().is_some_and(|it| it.kind == FileKind::Directory);
        if are_alike(&now, &change.before) && (!is_as_left || is_a_directory(&now)) {
            return Ok(Vec::new());
        }
        if !is_as_left {
            return Ok(spared(self.describe_edit(change, now.is_some())));
        }
        let findings = match (&change.before, change.kept) {
            (None, _) => self.remove(place, is_a_directory(&now))?,
            (Some(_), Some(Kept::Lost(loss))) => vec![Finding::new(Verdict::Irreversible, loss.reason())],
            (Some(old), Some(Kept::File(file))) => self.restore_file(place, old, file)?,
            (Some(old), None) => self.restore_without_content(place, old)?,
        };
        if self.options.is_preview && findings.iter().all(|finding| finding.verdict == Verdict::Undone) {
            self.simulated.insert(place.path().to_owned(), change.before.clone());
        }
        Ok(findings)
    }

    fn describe_edit(&self, change: &PathChange, exists: bool) -> String {
        let what = match (&change.after, exists) {
            (None, _) => "something new is there",
            (Some(_), false) => "it was removed since",
            (Some(_), true) => "it was edited since",
        };
        match change.kept {
            Some(Kept::File(file)) if !file.is_secret => {
                format!("{what}; the old content is in {}", self.record.shown_path(file).display())
            }
            _ => what.to_owned(),
        }
    }

    fn remove(&mut self, place: &SafePath, is_directory: bool) -> Result<Vec<Finding>> {
        if is_directory {
            let would_be_gone = |name: &_| matches!(self.simulated.get(&place.path().join(name)), Some(None));
            if !self.host.reader().entries(place)?.unwrap_or_default().iter().all(would_be_gone) {
                return Ok(spared("the directory holds something that the run did not put there"));
            }
        }
        if !self.options.is_preview {
            let mut writer = self.host.writer();
            if is_directory { writer.remove_empty_directory(place) } else { writer.remove_file(place) }?;
        }
        Ok(vec![Finding::new(Verdict::Undone, "remove")])
    }

    fn restore_file(&mut self, place: &SafePath, old: &Snapshot, file: KeptFile) -> Result<Vec<Finding>> {
        let path = self.record.kept_path(file);
        let shown = self.record.shown_path(file);
        let kept = self.host.reader().lstat(&SafePath::new(&path))?;
        if kept.is_none() && file.is_secret {
            return Ok(vec![Finding::new(Verdict::Irreversible, Loss::Secret.reason())]);
        }
        let kept = kept.with_context(|| format!("Its old content, {}, is gone", shown.display()))?;
        ensure!(!file.is_copy || kept.size == old.size, "Its old content, {}, is not whole", shown.display());
        // The run never came to replace it.
        let is_same_inode = |now: ragent_api::Stat| now.device == kept.device && now.inode == kept.inode;
        if self.host.reader().lstat(place)?.is_some_and(is_same_inode) {
            return Ok(Vec::new());
        }
        if old.kind == FileKind::File && kept.size <= LARGEST_KEY_FILE {
            let content = self.host.reader().read(&path)?.unwrap_or_default();
            if !self.options.restores_keys && self.would_restore_key(place, &content)? {
                return Ok(spared("the run removed an SSH key from it, which may be revoked; see --restore-keys"));
            }
            if self.has_lost_key && has_certificate(&content) {
                return Ok(spared("it holds a certificate, and the run replaced a private key that was not kept"));
            }
        }
        if !self.options.is_preview {
            self.host.writer().restore_file(place, old, &path, file.is_copy)?;
        }
        Ok(vec![Finding::new(Verdict::Undone, format!("restore the {}", old.kind.name()))])
    }

    fn would_restore_key(&self, place: &SafePath, old_content: &[u8]) -> Result<bool> {
        let reader = self.host.reader();
        let old = public_keys_in(old_content);
        if old.is_empty() {
            return Ok(false);
        }
        let is_file = reader.lstat(place)?.is_some_and(|stat| stat.kind == FileKind::File);
        let content = if is_file { reader.read_at(place)? } else { None };
        Ok(!old.is_subset(&public_keys_in(&content.unwrap_or_default())))
    }

    fn restore_without_content(&mut self, place: &SafePath, old: &Snapshot) -> Result<Vec<Finding>> {
        if !self.options.is_preview {
            let mut writer = self.host.writer();
            if old.kind == FileKind::Link {
                writer.restore_link(place, old)
            } else {
                writer.restore_directory(place, old)
            }?;
        }
        Ok(vec![Finding::new(Verdict::Undone, format!("restore the {}", old.kind.name()))])
    }

    fn try_to_reverse_attributes(&mut self, change: &AttributeChange, place: &SafePath) -> Result<Vec<Finding>> {
        let AttributeChange { before, after, label, .. } = change;
        let Some(now) = self.look(place, None)? else { return Ok(spared("it was removed since")) };
        if now.has_attributes_of(before) && (label.is_none() || self.host.reader().label(place)? == *label) {
            return Ok(Vec::new());
        }
        if !is_between(&now, before, after) {
            return Ok(spared("it was edited since"));
        }
        let mut findings = vec![Finding::new(Verdict::Undone, describe_attributes(before, &now))];
        let mut mode = before.mode;
        let was_open_to_others = ![0, before.owner].contains(&after.owner) || after.mode & WRITABLE_BY_OTHERS != 0;
        if before.kind == FileKind::File && mode & SET_ID_BITS != 0 && was_open_to_others {
            mode &= !SET_ID_BITS;
            let reason = "it is not made set-ID again, since another user could have written to it";
            findings.push(Finding::new(Verdict::Irreversible, reason));
        }
        if self.options.is_preview {
            self.simulated.insert(place.path().to_owned(), Some(now.with_attributes_of(before)));
        } else {
            let old = Attributes {
                mode: Some(mode),
                owner: Some(before.owner),
                group: Some(before.group),
                label: label.clone(),
            };
            self.host.writer().set_attributes(place, &old)?;
        }
        Ok(findings)
    }
}

/// Whether `now` is as the change left it, or as it may be when that, or its undo, was cut off half-way.
fn is_between(now: &Snapshot, before: &Snapshot, after: &Snapshot) -> bool {
    let modes = [before.mode, after.mode, before.mode & after.mode].map(|mode| mode & !SET_ID_BITS);
    now.kind == before.kind
        && (now.kind != FileKind::File || now.has_content_of(before))
        && [before.owner, after.owner].contains(&now.owner)
        && [before.group, after.group].contains(&now.group)
        && modes.contains(&(now.mode & !SET_ID_BITS))
}

fn describe_attributes(old: &Snapshot, now: &Snapshot) -> String {
    let mut parts = Vec::new();
    if old.mode != now.mode {
        parts.push(format!("mode {:04o}", old.mode));
    }
    if old.owner != now.owner {
        parts.push(format!("owner {}", old.owner));
    }
    if old.group != now.group {
        parts.push(format!("group {}", old.group));
    }
    if parts.is_empty() {
        parts.push("the SELinux context".to_owned());
    }
    format!("restore {}", parts.join(", "))
}
