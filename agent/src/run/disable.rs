//! `agent_disabled.lock`: while it exists, neither ragent nor Puppet runs.

use std::time::Duration;

use anyhow::Result;
use nix::unistd::{Uid, User};
use ragent_base::log;
use ragent_base::text::decode_lines;
use ragent_config::Settings;
use ragent_store::Store;
use serde::Serialize;
use serde_json::{Value, json};

use crate::history::prometheus;
use crate::wording::{date, now};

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
    /// `None` too once its time is up.
    pub fn find(settings: &Settings) -> Option<Self> {
        Self::read(settings).filter(|disabled| !disabled.has_expired())
    }

    /// A file that can't be read or understood disables all the same, and for good.
    fn read(settings: &Settings) -> Option<Self> {
        let file = &settings.agent_disabled_lockfile;
        let text = match ragent_store::read(file) {
            Ok(bytes) => decode_lines(&bytes?),
            Err(error) => format!("{error:#}"),
        };
        let fields: Value = serde_json::from_str(&text).unwrap_or_default();
        let own = if fields["format"] == FORMAT { &fields } else { &Value::Null };
        if fields["format"].is_number() && own.is_null() {
            let path = settings.agent_disabled_lockfile.display();
            log::warning!("Only the message of {path} counts: its format is {}", fields["format"]);
        }
        let written = || jiff::Timestamp::try_from(file.metadata().ok()?.modified().ok()?).ok();
        Some(Disabled {
            message: fields["disabled_message"].as_str().unwrap_or(text.trim()).to_owned(),
            by: own["by"].as_str().map(str::to_owned),
            since: own["since"].as_i64().or_else(|| Some(written()?.as_second())),
            until: own["until"].as_i64(),
        })
    }

    fn has_expired(&self) -> bool {
        self.until.is_some_and(|until| until <= now())
    }

    fn ending(&self) -> String {
        self.until.map(|until| format!(" until {}", date(until))).unwrap_or_default()
    }
}

/// As in Puppet, an agent that is already disabled keeps its first message. It keeps its time too.
pub fn disable(settings: &Settings, message: &str, time: Option<Duration>) -> Result<()> {
    if let Some(earlier) = Disabled::find(settings) {
        let ending = earlier.ending();
        let reason = earlier.message;
        log::notice!("Puppet is already disabled{ending} (Reason: '{reason}')");
        if time.is_some() || earlier.until.is_some() {
            log::warning!("That stays as it is. To change how long it lasts, use --enable first");
        }
        return Ok(());
    }
    log::notice!("Disabling Puppet.");
    let store = Store(settings);
    store.directory(&settings.vardir)?;
    store.directory(&settings.statedir)?;
    let until = time.map(|time| now().saturating_add_unsigned(time.as_secs()));
    let fields =
        json!({ "disabled_message": message, "format": FORMAT, "by": person(), "since": now(), "until": until });
    store.write(&settings.agent_disabled_lockfile, fields.to_string().as_bytes())?;
    if let Some(until) = until {
        log::notice!("Runs resume after {}", date(until));
    }
    prometheus::refresh(settings);
    Ok(())
}

/// Who is behind sudo or su, if that can be told.
fn person() -> String {
    let logged_in = || {
        let uid = std::fs::read_to_string("/proc/self/loginuid").ok()?.trim().parse().ok();
        uid.filter(|uid| *uid != u32::MAX).map(Uid::from_raw)
    };
    std::env::var("SUDO_USER").unwrap_or_else(|_| {
        let uid = logged_in().unwrap_or_else(Uid::current);
        User::from_uid(uid).ok().flatten().map_or_else(|| format!("uid {uid}"), |user| user.name)
    })
}

pub fn enable(settings: &Settings) -> Result<()> {
    log::notice!("Enabling Puppet.");
    ragent_store::remove(&settings.agent_disabled_lockfile)?;
    prometheus::refresh(settings);
    Ok(())
}

/// Says so if it is, and removes a lock whose time is up.
pub(super) fn is_disabled(settings: &Settings) -> bool {
    let Some(disabled) = Disabled::read(settings) else { return false };
    let ending = disabled.ending();
    let reason = &disabled.message;
    if disabled.has_expired() {
        log::notice!("Enabling Puppet, which was disabled{ending} (Reason: '{reason}')");
        if let Err(error) = ragent_store::remove(&settings.agent_disabled_lockfile) {
            log::warning!("{error:#}");
        }
        return false;
    }
    let or_wait = disabled.until.map(|_| format!(", or wait{ending}")).unwrap_or_default();
    log::notice!(
        "Skipping run of Puppet configuration client; administratively disabled (Reason: '{reason}');\n\
         Use 'ragent --enable' to re-enable{or_wait}."
    );
    true
}
