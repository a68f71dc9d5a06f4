//! Asking and instructing systemd.

use std::cell::RefCell;
use std::collections::HashMap;
use std::rc::Rc;

use ragent_api::{Command, Context, Error, Reader, Result, Writer, anyhow, ensure};

use super::scripts;
use super::spec::{Enable, Manager, Spec, Verb};
use crate::lookahead::Lookahead;
use crate::tools::{is_debian, tool};

pub fn systemctl(host: &Reader, arguments: &[&str]) -> Result<Command> {
    Ok(tool(host, "systemctl")?.args(arguments))
}

#[derive(Clone, Copy, Default)]
pub struct Unit {
    pub active: bool,
    pub missing: bool,
    /// Its files have changed since systemd read them.
    pub outdated: bool,
    /// It has a unit file of its own, rather than one made from an init script.
    native: bool,
}

/// What `systemctl is-enabled` says.
#[derive(Clone)]
pub struct Enablement(pub String);

impl Enablement {
    pub fn is_masked(&self) -> bool {
        self.0.starts_with("masked")
    }

    /// The value of `enable`. A masked unit only shows as such to a resource that asks for a mask.
    pub fn value(&self, wanted: Option<Enable>) -> Enable {
        match self.0.as_str() {
            "masked" if wanted == Some(Enable::Mask) => Enable::Mask,
            word => Enable::of(matches!(word, "enabled" | "enabled-runtime" | "static" | "alias" | "generated")),
        }
    }

    pub fn satisfies(&self, wanted: Enable) -> bool {
        let unchangeable = self.0 == "indirect" || self.0 == "static";
        (unchangeable && wanted != Enable::Mask) || self.value(Some(wanted)) == wanted
    }
}

/// The first question about one unit is asked for those to come as well.
pub struct Units {
    to_show: Lookahead<Rc<Spec>>,
    /// Those whose `enable` is managed.
    to_check: Lookahead<Rc<Spec>>,
    units: RefCell<HashMap<String, Unit>>,
    enablement: RefCell<HashMap<String, Enablement>>,
}

impl Default for Units {
    fn default() -> Self {
        Self::new(Vec::new(), false)
    }
}

fn names_from<'a>(name: &str, upcoming: &'a Lookahead<Rc<Spec>>) -> Vec<&'a str> {
    let valid = upcoming.next(|spec| spec.name == name).filter(|spec| spec.check_for(Manager::Systemd).is_ok());
    valid.map(|spec| spec.name.as_str()).filter(|name| !is_template(name)).collect()
}

impl Units {
    pub fn new(upcoming: Vec<Rc<Spec>>, is_first: bool) -> Self {
        let enabled = upcoming.iter().filter(|spec| spec.enable.is_some()).cloned().collect();
        Self {
            to_show: Lookahead::new(upcoming, is_first),
            to_check: Lookahead::new(enabled, is_first),
            units: RefCell::default(),
            enablement: RefCell::default(),
        }
    }

    pub fn unit(&self, name: &str, host: &Reader) -> Result<Unit> {
        if is_template(name) {
            return Ok(Unit::default());
        }
        let mut known = self.units.borrow_mut();
        if !known.contains_key(name) {
            let names = names_from(name, &self.to_show);
            match show(&names, host) {
                Ok(units) => known.extend(names.into_iter().map(str::to_owned).zip(units)),
                // One name that systemctl refuses must not cost the others their answer.
                Err(_) => self.to_show.disable(),
            }
        }
        if !known.contains_key(name) {
            known.insert(name.to_owned(), show(&[name], host)?[0]);
        }
        Ok(known[name])
    }

    /// `show` has this too, but from a cache that misses links made or removed since the last reload.
    pub fn enablement(&self, name: &str, host: &Reader) -> Result<Enablement> {
        // systemctl stops at a missing unit, and answers for init scripts out of turn.
        let is_native = |name: &str| self.unit(name, host).is_ok_and(|unit| unit.native);
        let mut known = self.enablement.borrow_mut();
        if !known.contains_key(name) && is_native(name) {
            let mut names = names_from(name, &self.to_check);
            names.retain(|name| is_native(name));
            if !names.is_empty() {
                let answer = host.query(&systemctl(host, &["is-enabled", "--"])?.args(&names))?.text();
                if answer.lines().count() == names.len() {
                    let words = answer.lines().map(|word| Enablement(word.to_owned()));
                    known.extend(names.into_iter().map(str::to_owned).zip(words));
                } else {
                    self.to_check.disable();
                }
            }
        }
        known.get(name).cloned().map_or_else(|| enablement(name, host), Ok)
    }
}

/// A template such as `getty@.service` can be enabled or masked, but only its instances run.
pub fn is_template(name: &str) -> bool {
    name.split_once('@').is_some_and(|(_, rest)| rest.is_empty() || rest.rfind('.') == Some(0))
}

fn show(names: &[&str], host: &Reader) -> Result<Vec<Unit>> {
    if names.is_empty() {
        return Ok(Vec::new());
    }
    let properties = "--property=LoadState,ActiveState,NeedDaemonReload,SourcePath";
    let command = systemctl(host, &["show", properties, "--"])?.args(names.iter().map(|name| in_full(name)));
    let answer = host.query(&command)?.checked()?.text();
    let units = units_in(&answer);
    ensure!(units.len() == names.len(), "systemctl show gave no state for {}", names.join(", "));
    Ok(units)
}

/// To `show` alone, a number means a job.
pub fn in_full(name: &str) -> String {
    let is_like_job = name.starts_with(|c: char| c.is_ascii_digit() || c == '+') && !name.contains('.');
    if is_like_job { format!("{name}.service") } else { name.to_owned() }
}

/// What `show` has said of each unit.
pub fn blocks_in(answer: &str) -> impl Iterator<Item = &str> {
    answer.split("\n\n").filter(|block| block.contains("ActiveState="))
}

/// `name` ends with `=`.
pub fn property<'a>(block: &'a str, name: &str) -> &'a str {
    block.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default()
}

pub fn is_active(block: &str) -> bool {
    matches!(property(block, "ActiveState="), "active" | "reloading" | "refreshing")
}

pub fn units_in(answer: &str) -> Vec<Unit> {
    let parse = |block: &str| {
        let field = |name| property(block, name);
        let missing = field("LoadState=") == "not-found";
        Unit {
            active: is_active(block),
            missing,
            outdated: field("NeedDaemonReload=") == "yes",
            native: !missing && !field("SourcePath=").contains("/init.d/"),
        }
    };
    blocks_in(answer).map(parse).collect()
}

pub fn enablement(name: &str, host: &Reader) -> Result<Enablement> {
    let answer = host.query(&systemctl(host, &["is-enabled", "--", name])?)?.text();
    let word = answer.lines().next_back().unwrap_or_default();
    // Older versions say nothing about an init script.
    if word.is_empty() && is_debian() && scripts::exists(name, host) && scripts::is_enabled(name, host)? {
        return Ok(Enablement("enabled".into()));
    }
    Ok(Enablement(word.to_owned()))
}

pub fn service_names(host: &Reader) -> Result<Vec<String>> {
    let command = systemctl(host, &["list-unit-files", "--type=service", "--full", "--all", "--no-legend"])?;
    Ok(names_in(&host.query(&command)?.checked()?.text()))
}

pub fn names_in(table: &str) -> Vec<String> {
    let listed = |state: &str| matches!(state, "disabled" | "enabled" | "masked" | "indirect" | "bad" | "static");
    let name = |line: &str| {
        let mut words = line.split_whitespace();
        let name = words.next()?;
        listed(words.next()?).then(|| name.to_owned())
    };
    table.lines().filter_map(name).collect()
}

fn change_unit(verb: &[&str], name: &str, host: &mut Writer) -> Result<()> {
    let command = systemctl(host, verb)?.args(["--", name]).combined();
    host.run(&command)?.checked().map(drop).with_context(|| format!("Could not {} {name}", verb[0]))
}

fn unmask(name: &str, host: &mut Writer) -> Result<()> {
    change_unit(&["unmask"], name, host)?;
    if enablement(name, host)?.0 == "masked-runtime" {
        change_unit(&["unmask", "--runtime"], name, host)?;
    }
    Ok(())
}

/// Makes sure that a unit starts from the files that are on disk now.
pub fn prepare_to_start(name: &str, unmask: bool, host: &mut Writer) -> Result<()> {
    if unmask && enablement(name, host)?.is_masked() {
        self::unmask(name, host)?;
    }
    // A new init script only becomes a unit on a reload.
    let needs_reload = |unit: &Unit| unit.outdated || unit.missing;
    // systemd takes a unit file for changed only if it is newer, and one that an undo has put back is older.
    if host.settings().is_undo || !is_template(name) && show(&[name], host)?.iter().any(needs_reload) {
        host.run(&systemctl(host, &["daemon-reload"])?.combined())?.checked()?;
    }
    // A unit that kept failing on the bad files has used up its starts. One that is not loaded refuses this.
    if host.settings().is_undo {
        host.run(&systemctl(host, &["reset-failed", "--", name])?.combined())?;
    }
    Ok(())
}

pub fn set_enabled(name: &str, wanted: Enable, host: &mut Writer) -> Result<()> {
    let before = enablement(name, host)?;
    if before.satisfies(wanted) {
        return Ok(());
    }
    if wanted == Enable::True {
        if before.is_masked() {
            unmask(name, host)?;
        }
        change_unit(&["enable"], name, host)?;
    } else if before.0 == "enabled-runtime" {
        change_unit(&["disable", "--runtime"], name, host)?;
    } else if !matches!(before.0.as_str(), "" | "not-found" | "disabled" | "static") {
        change_unit(&["disable"], name, host)?;
    }
    if wanted == Enable::Mask {
        change_unit(&["mask"], name, host)?;
    }
    let after = enablement(name, host)?;
    ensure!(after.satisfies(wanted), "systemctl succeeded, but {name} is still {}", after.0);
    Ok(())
}

/// Adds the unit's last lines in the journal to an error.
pub fn with_journal(error: &Error, verb: Verb, name: &str, host: &Reader) -> Error {
    let read_journal = || {
        // The unit's last lines may not have reached the journal yet.
        host.query(&tool(host, "journalctl")?.arg("--sync").timeout(std::time::Duration::from_secs(5))).ok();
        let command = tool(host, "journalctl")?.args(["-n", "50", "--since", "5 minutes ago", "--no-pager"]);
        host.query(&command.arg(format!("--unit={name}")).combined())
    };
    let journal = read_journal().map_or_else(|error| format!("{error:#}"), |output| output.text());
    anyhow!("Systemd {} for {name} failed!\n{error:#}\njournalctl log for {name}:\n{}", verb.name(), journal.trim_end())
}
