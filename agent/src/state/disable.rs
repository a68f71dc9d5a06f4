//! `agent_disabled.lock`: while it exists, neither ragent nor Puppet runs.

use std::time::Duration;

use anyhow::Result;
use nix::unistd::{Uid, User};
use ragent_base::log;
use ragent_base::text::decode_lines;
use ragent_config::ManagedPath;
use ragent_store::FileStore;
use serde::Serialize;
use serde_json::{Value, json};

use crate::clock::now;
use crate::display::date;

/// Of the fields beside Puppet's `disabled_message`.
const FORMAT: u32 = 1;

#[derive(Serialize)]
pub struct Disabled {
    pub message: String,
    pub by: Option<String>,
    pub since: Option<i64>,
    pub until: Option<i64>,
}

impl Disabled {
    fn has_expired(&self) -> bool {
        self.until.is_some_and(|until| until <= now())
    }

    fn until_text(&self) -> String {
        self.until.map(|until| format!(" until {}", date(until))).unwrap_or_default()
    }
}

pub struct DisableLock {
    pub(super) store: FileStore,
    pub(super) file: ManagedPath,
    /// They must have their own modes before the file is put in them.
    pub(super) directories: [ManagedPath; 2],
}

impl DisableLock {
    /// `None` too once its time is up.
    pub fn find(&self) -> Option<Disabled> {
        self.read().filter(|disabled| !disabled.has_expired())
    }

    /// A file that can't be read or understood disables all the same, and for good.
    fn read(&self) -> Option<Disabled> {
        let text = match ragent_store::read(&self.file) {
            Ok(bytes) => decode_lines(&bytes?),
            Err(error) => format!("{error:#}"),
        };
        let fields: Value = serde_json::from_str(&text).unwrap_or_default();
        let own = if fields["format"] == FORMAT { &fields } else { &Value::Null };
        if fields["format"].is_number() && own.is_null() {
            log::warning!("Only the message of {} counts: its format is {}", self.file.display(), fields["format"]);
        }
        Some(Disabled {
            message: fields["disabled_message"].as_str().unwrap_or(text.trim()).to_owned(),
            by: own["by"].as_str().map(str::to_owned),
            since: own["since"].as_i64().or_else(|| self.modified()),
            until: own["until"].as_i64(),
        })
    }

    fn modified(&self) -> Option<i64> {
        let time = self.file.metadata().ok()?.modified().ok()?;
        Some(jiff::Timestamp::try_from(time).ok()?.as_second())
    }

    /// As in Puppet, an agent that is already disabled keeps its first message. It keeps its time too.
    pub fn disable(&self, message: &str, duration: Option<Duration>) -> Result<()> {
        if let Some(earlier) = self.find() {
            log::notice!("Puppet is already disabled{} (Reason: '{}')", earlier.until_text(), earlier.message);
            if duration.is_some() || earlier.until.is_some() {
                log::warning!("That stays as it is. To change how long it lasts, use --enable first");
            }
            return Ok(());
        }
        log::notice!("Disabling Puppet.");
        for directory in &self.directories {
            self.store.directory(directory)?;
        }
        let until = duration.map(|duration| now().saturating_add_unsigned(duration.as_secs()));
        let fields = json!({ "disabled_message": message, "format": FORMAT, "by": login_name(), "since": now(), "until": until });
        self.store.write(&self.file, fields.to_string().as_bytes())?;
        if let Some(until) = until {
            log::notice!("Runs resume after {}", date(until));
        }
        Ok(())
    }

    pub fn enable(&self) -> Result<()> {
        log::notice!("Enabling Puppet.");
        ragent_store::remove(&self.file).map(drop)
    }

    /// Says so if it does, and removes a lock whose time is up.
    pub fn forbids_run(&self) -> bool {
        let Some(disabled) = self.read() else { return false };
        let until = disabled.until_text();
        let reason = &disabled.message;
        if disabled.has_expired() {
            log::notice!("Enabling Puppet, which was disabled{until} (Reason: '{reason}')");
            if let Err(error) = ragent_store::remove(&self.file) {
                log::warning!("{error:#}");
            }
            return false;
        }
        let or_wait = if until.is_empty() { String::new() } else { format!(", or wait{until}") };
        log::notice!(
            "Skipping run of Puppet configuration client; administratively disabled (Reason: '{reason}');\n\
             Use 'ragent --enable' to re-enable{or_wait}."
        );
        true
    }
}

/// Who is behind sudo or su, if that can be told.
fn login_name() -> String {
    if let Ok(name) = std::env::var("SUDO_USER") {
        return name;
    }
    let uid = login_uid().unwrap_or_else(Uid::current);
    match User::from_uid(uid) {
        Ok(Some(user)) => user.name,
        _ => format!("uid {uid}"),
    }
}

fn login_uid() -> Option<Uid> {
    const UNSET: u32 = u32::MAX;
    let uid = std::fs::read_to_string("/proc/self/loginuid").ok()?.trim().parse().ok()?;
    (uid != UNSET).then_some(Uid::from_raw(uid))
}
