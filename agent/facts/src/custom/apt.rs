//! The facts of the apt module. Its simulated upgrades take seconds, so their result is cached until an input changes.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context as _, Result};
use ragent_base::process::{self, Command};
use ragent_base::text::decode;
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::context::Context;
use crate::COMMAND_TIMEOUT;
use crate::cache::{read_stored, write_or_log};
use crate::host::is_executable;

const APT_GET: &str = "/usr/bin/apt-get";
const CACHE_FILE: &str = "apt-upgrades.json";
/// The settings that name what a simulation reads, with `d` for a directory and `f` for a file.
const INPUT_SETTINGS: [&str; 11] = [
    "Dir::Etc/d",
    "Dir::Etc::main/f",
    "Dir::Etc::parts/d",
    "Dir::Etc::sourcelist/f",
    "Dir::Etc::sourceparts/d",
    "Dir::Etc::preferences/f",
    "Dir::Etc::preferencesparts/d",
    "Dir::Etc::machine-id/f",
    "Dir::State::lists/d",
    "Dir::State::extended_states/f",
    "Dir::State::status/f",
];
const USUAL_CONFIGURATION: [&str; 2] = ["/etc/apt/apt.conf", "/etc/apt/apt.conf.d"];
const FIXED_INPUTS: [&str; 4] = [APT_GET, "/etc/apt", "/etc/machine-id", "/var/lib/dpkg/arch"];
/// With one of these, the result depends on programs or files that can't be known.
const OPEN_ENDED_SETTINGS: [&str; 3] = ["apt::solver \"", "apt::planner \"", "apt::sources::with"];
/// A file that is written twice within one step of its file system's clock keeps its ctime.
const FINE_CLOCK_STEP: Duration = Duration::from_millis(10);
const COARSE_CLOCK_STEP: Duration = Duration::from_secs(2);

/// By whichever of these facts the file's version reads.
fn is_debian(context: &Context) -> bool {
    let family = context.text("osfamily").or(context.text("os.family"));
    family.or_else(|| context.fact("os")?["family"].as_str()).is_some_and(|name| name.eq_ignore_ascii_case("Debian"))
}

pub(super) fn reboot_required(context: &mut Context) -> Result<()> {
    if is_debian(context) {
        context.set("apt_reboot_required", context.host.path("/var/run/reboot-required").is_file());
    }
    Ok(())
}

pub(super) fn sources(context: &mut Context) -> Result<()> {
    sources_ending_in(&[".list"], context)
}

pub(super) fn sources_of_both_formats(context: &mut Context) -> Result<()> {
    sources_ending_in(&[".list", ".sources"], context)
}

fn sources_ending_in(endings: &[&str], context: &mut Context) -> Result<()> {
    if is_debian(context) {
        let names = context.host.list("/etc/apt/sources.list.d");
        let mut sources = vec!["sources.list".to_owned()];
        for ending in endings {
            sources.extend(names.iter().filter(|name| name.ends_with(ending) && !name.starts_with('.')).cloned());
        }
        context.set("apt_sources", sources);
    }
    Ok(())
}

pub(super) fn update_last_success(context: &mut Context) -> Result<()> {
    if is_debian(context) {
        let stamp = fs::metadata(context.host.path("/var/lib/apt/periodic/update-success-stamp"));
        context.set("apt_update_last_success", stamp.map_or(-1, |stamp| stamp.mtime()));
    }
    Ok(())
}

#[derive(Default, Deserialize, Serialize)]
pub(crate) struct Upgrades {
    all: Vec<String>,
    security: Vec<String>,
}

#[derive(Deserialize, Serialize)]
struct Simulated {
    inputs: Vec<PathBuf>,
    /// Of the inputs, as they were before the simulations began.
    fingerprint: String,
    /// `upgrade`, then `dist-upgrade`.
    upgrades: [Upgrades; 2],
}

pub(super) fn updates(context: &mut Context) -> Result<()> {
    let is_wanted = context.wants("apt_has_updates") || context.wants("apt_has_dist_updates");
    if !is_wanted || !is_debian(context) || !is_executable(&context.host.path(APT_GET)) {
        return Ok(());
    }
    for (kind, Upgrades { all, security }) in ["updates", "dist_updates"].into_iter().zip(upgrades(context)?) {
        context.set(&format!("apt_has_{kind}"), !all.is_empty());
        if context.is_true(&format!("apt_has_{kind}")) {
            context.set(&format!("apt_{kind}"), all.len());
            context.set(&format!("apt_security_{kind}"), security.len());
            context.set(&format!("apt_package_{kind}"), all);
            context.set(&format!("apt_package_security_{kind}"), security);
        }
    }
    Ok(())
}

fn upgrades(context: &Context) -> Result<[Upgrades; 2]> {
    let Some(cache_dir) = &context.cache_dir else { return Ok(simulate_both(context)?.0) };
    let file = cache_dir.join(CACHE_FILE);
    if let Some(cached) = read_stored::<Simulated>(&file)
        && present_fingerprint(context, &cached.inputs).is_some_and(|present| present == cached.fingerprint)
    {
        return Ok(cached.upgrades);
    }
    let inputs = inputs(context);
    let fingerprint = inputs.as_ref().and_then(|inputs| present_fingerprint(context, inputs));
    let is_cacheable = settings(context).is_some();
    let (upgrades, succeeded) = simulate_both(context)?;
    if succeeded
        && is_cacheable
        && let Some(inputs) = inputs
        && let Some(fingerprint) = fingerprint
    {
        let simulated = Simulated { inputs, fingerprint, upgrades };
        write_or_log(&file, &simulated);
        return Ok(simulated.upgrades);
    }
    Ok(upgrades)
}

/// Runs `upgrade` and `dist-upgrade` at once. Also says whether both succeeded.
fn simulate_both(context: &Context) -> Result<([Upgrades; 2], bool)> {
    std::thread::scope(|threads| {
        let dist_upgrade = threads.spawn(|| simulate(context, "dist-upgrade"));
        let plain = simulate(context, "upgrade");
        let dist = dist_upgrade.join().ok().context("the simulation failed")?;
        let (plain, plain_succeeded) = plain?;
        let (dist, dist_succeeded) = dist?;
        Ok(([plain, dist], plain_succeeded && dist_succeeded))
    })
}

/// What apt would install, and whether it had no trouble saying so.
fn simulate(context: &Context, action: &str) -> Result<(Upgrades, bool)> {
    let command = Command::new(context.host.path(APT_GET)).args(["-s", "-o", "Debug::NoLocking=true", action]);
    let output = process::run(&command.env("LC_ALL", "C").env("LANG", "C").timeout(COMMAND_TIMEOUT))?;
    let has_worked = output.succeeded() && !output.truncated;
    Ok((read_simulation(&decode(&output.stdout)), has_worked))
}

pub(crate) fn read_simulation(output: &str) -> Upgrades {
    let mut upgrades = Upgrades::default();
    for (package, rest) in output.lines().filter_map(|line| line.strip_prefix("Inst ")?.split_once(' ')) {
        upgrades.all.push(package.to_owned());
        if rest.split(' ').any(is_security_origin) {
            upgrades.security.push(package.to_owned());
        }
    }
    upgrades
}

fn is_security_origin(word: &str) -> bool {
    let after_derivative = word.strip_prefix("Ubuntu").or(word.strip_prefix("gNewSense"));
    match after_derivative.and_then(|rest| rest.get(1..)) {
        Some(suite) => suite.ends_with("-security") || suite.contains("-security,"),
        None => word.starts_with("Debian-Security:"),
    }
}

/// The running kernel counts, because apt protects it.
fn present_fingerprint(context: &Context, inputs: &[PathBuf]) -> Option<String> {
    let settings = if holds_all_settings(context, inputs) { String::new() } else { settings(context)? };
    fingerprint(&(settings + &context.host.kernel.release), inputs)
}

/// Whether apt reads its configuration only from its usual files, so that it need not be asked for it.
fn holds_all_settings(context: &Context, inputs: &[PathBuf]) -> bool {
    let usual = USUAL_CONFIGURATION.map(|path| context.host.path(path));
    let includes_another = |file: PathBuf| fs::read(file).is_ok_and(|text| decode(&text).contains("#include"));
    context.host.env("APT_CONFIG").is_none()
        && usual.iter().all(|path| inputs.contains(path))
        && !usual.iter().flat_map(|path| files_at(path)).filter(|file| file.is_file()).any(includes_another)
}

/// All of apt's configuration, wherever it comes from. `None` if the result can't be cached.
fn settings(context: &Context) -> Option<String> {
    let dump = context.output("apt-config", &["dump"]).ok()??;
    if dump.is_empty() || dump.lines().any(is_open_ended) {
        return None;
    }
    Some(dump)
}

fn is_open_ended(setting: &str) -> bool {
    let setting = setting.to_lowercase();
    let is_built_in = ["\"\";", "\"internal\";", "\"3.0\";"].iter().any(|value| setting.ends_with(value));
    !is_built_in && OPEN_ENDED_SETTINGS.iter().any(|name| setting.starts_with(name))
}

/// `None` if they can't all be known.
pub(super) fn inputs(context: &Context) -> Option<Vec<PathBuf>> {
    let mut arguments = vec!["shell"];
    arguments.extend(INPUT_SETTINGS.iter().flat_map(|setting| ["X", setting]));
    let mut inputs = Vec::new();
    for line in context.output("apt-config", &arguments).ok()??.lines() {
        let path = line.strip_prefix("X='")?.strip_suffix('\'').filter(|path| !path.contains('\''))?;
        inputs.push(PathBuf::from(path));
    }
    let dpkg_journal = inputs.last()?.with_file_name("updates");
    inputs.extend(FIXED_INPUTS.map(|path| context.host.path(path)));
    inputs.push(dpkg_journal);
    Some(inputs)
}

/// Changes whenever the settings do, or one of the files, or one in the directories.
/// `None` if a file could still change without a trace.
fn fingerprint(settings: &str, inputs: &[PathBuf]) -> Option<String> {
    let mut hasher = Sha256::new_with_prefix(settings);
    for path in inputs.iter().flat_map(|input| files_at(input)) {
        let Some(file) = fs::metadata(&path).ok().filter(fs::Metadata::is_file) else { continue };
        let changed = Duration::new(file.ctime().try_into().ok()?, file.ctime_nsec().try_into().ok()?);
        let step = if changed.subsec_nanos() == 0 { COARSE_CLOCK_STEP } else { FINE_CLOCK_STEP };
        let age = (SystemTime::UNIX_EPOCH + changed).elapsed().ok()?;
        std::thread::sleep(step.saturating_sub(age));
        hasher.update(format!("{path:?} {} {} {} {changed:?}\n", file.dev(), file.ino(), file.size()));
    }
    Some(hex::encode(hasher.finalize()))
}

/// The path itself, or what the directory holds.
fn files_at(input: &Path) -> Vec<PathBuf> {
    let Ok(listing) = fs::read_dir(input) else { return vec![input.to_owned()] };
    let mut paths: Vec<_> = listing.flatten().map(|entry| entry.path()).filter(|it| !it.ends_with("lock")).collect();
    paths.sort();
    paths
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn security_updates_are_told_by_their_origin() {
        let upgrades = read_simulation(
            "Inst a [1] (2 Debian:12.5/stable [all])\n\
             Inst b:i386 [1] (2 Debian:12.5/stable, Debian-Security:12/stable-security [i386])\n\
             Inst c [1] (2 Ubuntu:22.04/jammy-security, Ubuntu:22.04/jammy-updates [all])\n\
             Inst d [1] (2 Ubuntu:22.04/jammy-security [all])\n\
             Inst e [1] (2 Site:1/own-security [all])\n\
             Conf f (2 Debian-Security:12/stable-security [all])\n",
        );
        assert_eq!(upgrades.all, ["a", "b:i386", "c", "d", "e"]);
        assert_eq!(upgrades.security, ["b:i386", "c", "d"]);
    }
}
