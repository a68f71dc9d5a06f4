//! Changing packages with apt and dpkg.

use std::collections::{BTreeSet, HashMap};

use ragent_api::{Command, Context, Reader, Result, Writer, ensure};
use ragent_base::log::Level;

use super::dpkg_status::{DpkgStatus, HALF_INSTALLED};
use super::spec::{Ensure, Manager, Spec};
use super::step::{Action, Step};
use super::version::Scheme;
use crate::tools::tool;

/// Without this, apt takes an unknown name with a dot or a plus for a regular expression.
const LITERAL_NAMES: [&str; 2] = ["-o", "APT::Cmd::Pattern-Only=true"];

fn unattended(host: &Reader, program: &str) -> Result<Command> {
    let command = tool(host, program)?.env("DEBIAN_FRONTEND", "noninteractive").combined();
    Ok(command.env("APT_LISTBUGS_FRONTEND", "none").env("APT_LISTCHANGES_FRONTEND", "none"))
}

pub fn apt_get(host: &Reader) -> Result<Command> {
    // The timeout covers a program that takes the lock just after we saw it free.
    let command = unattended(host, "apt-get")?.args(["-q", "-y", "-o", "DPkg::Lock::Timeout=60"]);
    Ok(command.args(LITERAL_NAMES))
}

pub fn apt_cache(host: &Reader, query: &str, names: &[&str]) -> Result<String> {
    Ok(host.query(&tool(host, "apt-cache")?.args(LITERAL_NAMES).arg(query).args(names))?.checked()?.text())
}

/// The version that apt would install, for each name that has one.
pub fn candidates(names: &[&str], host: &Reader) -> Result<HashMap<String, String>> {
    Ok(candidates_in(&apt_cache(host, "policy", names)?, names))
}

pub fn candidates_in(policy: &str, names: &[&str]) -> HashMap<String, String> {
    let mut found = HashMap::new();
    let mut package = "";
    for line in policy.lines() {
        if !line.starts_with(' ')
            && let Some(name) = line.strip_suffix(':')
        {
            package = name;
        } else if let Some(version) = line.strip_prefix("  Candidate: ").filter(|version| *version != "(none)") {
            found.insert(package.to_owned(), version.to_owned());
        }
    }
    // apt leaves the host's own architecture out of its headings.
    for name in names {
        if let Some(version) = found.get(*name).or_else(|| found.get(name.split_once(':')?.0)) {
            found.insert((*name).to_owned(), version.clone());
        }
    }
    found
}

pub fn version_in(source: &str, spec: &Spec, host: &Reader) -> Result<String> {
    let shown = host.query(&tool(host, "dpkg-deb")?.args(["--show", source]).sensitive(spec.sensitive))?.checked()?;
    let shown = shown.text();
    let (name, version) = shown.trim().split_once('\t').context("The source holds no package")?;
    if spec.name.split(':').next() != name.split(':').next() {
        host.log(Level::Warning, format_args!("source doesn't contain named package, but {name}"));
    }
    Ok(version.to_owned())
}

/// `steps` have the same manager and options.
pub fn install(steps: &[&Step], host: &mut Writer) -> Result<()> {
    let command = install_command(steps, host)?;
    for step in steps {
        preseed(&step.spec, host)?;
        if step.found.held {
            set_hold(&step.found.name, false, host)?;
        }
    }
    let broken = DpkgStatus::read(host)?.unfinished();
    let mut installed = host.run(&command).and_then(|output| output.checked()).map(drop);
    // apt tries each broken package again with every install, and fails for that.
    if installed.is_err() && !broken.is_empty() && only_others_failed(steps, &broken, host)? {
        let names: Vec<_> = broken.into_iter().collect();
        host.log(Level::Warning, format_args!("apt failed again to configure {}", names.join(", ")));
        installed = Ok(());
    }
    for Step { spec, found, action, .. } in steps {
        let keeps_hold = found.held && (installed.is_err() || *action == Action::Reinstall);
        if keeps_hold || (spec.hold == Some(true) && installed.is_ok()) {
            set_hold(&real_name(&found.name, host)?, true, host)?;
        }
    }
    installed?;
    mark_manual(steps, host)
}

/// For a virtual name, it is only known after the install which package to hold.
fn real_name(name: &str, host: &Reader) -> Result<String> {
    let status = DpkgStatus::read(host)?;
    let package = status.find(name);
    if package.has_remains {
        return Ok(package.name);
    }
    Ok(status.provider_of(name).map_or_else(|| name.to_owned(), |provider| provider.name))
}

fn only_others_failed(steps: &[&Step], broken: &BTreeSet<String>, host: &Reader) -> Result<bool> {
    let status = DpkgStatus::read(host)?;
    let is_installed = |step: &&Step| {
        let now = status.find(&step.found.name);
        now.is_installed() && now.versions != step.found.versions
    };
    Ok(steps.iter().all(is_installed) && status.unfinished() == *broken)
}

pub fn install_command(steps: &[&Step], host: &Reader) -> Result<Command> {
    let Step { spec, manager, found, action } = steps[0];
    let conflicts = if spec.replace_configuration { "--force-confnew" } else { "--force-confold" };
    if *manager == Manager::Dpkg {
        let source = spec.source.as_ref().context("You cannot install dpkg packages without a source")?;
        let dpkg = unattended(host, "dpkg")?.sensitive(spec.sensitive);
        return Ok(dpkg.arg(conflicts).args(&spec.install_options).args(["-i", source]));
    }
    let sources = host.read("/etc/apt/sources.list").ok().flatten().unwrap_or_default();
    let names_cdrom = |line: &str| line.split('#').next().is_some_and(|line| line.contains("cdrom:"));
    ensure!(
        steps.iter().all(|step| step.spec.allow_cdrom) || !String::from_utf8_lossy(&sources).lines().any(names_cdrom),
        "/etc/apt/sources.list contains a cdrom source; not installing.  Use 'allowcdrom' to override this failure."
    );
    let is_pinned = matches!(spec.wanted(), Ensure::Version(_));
    let reinstalls = *action == Action::Reinstall || found.unfinished == Some(HALF_INSTALLED);
    let command = apt_get(host)?.sensitive(spec.sensitive).args(["-o", &format!("DPkg::Options::={conflicts}")]);
    let command = command.args(is_pinned.then_some("--force-yes")).args(reinstalls.then_some("--reinstall"));
    let operands = steps.iter().map(|step| operand(step, host)).collect::<Result<Vec<_>>>()?;
    Ok(command.args(&spec.install_options).arg("install").args(operands))
}

/// From the table that `apt-cache madison` prints.
pub fn versions_in(table: &str) -> Vec<&str> {
    let binaries = table.lines().filter(|line| !line.ends_with("Sources"));
    binaries.filter_map(|line| Some(line.split('|').nth(1)?.trim())).collect()
}

fn operand(Step { spec, found, action, .. }: &Step, host: &Reader) -> Result<String> {
    if let Some(source) = &spec.source {
        return Ok(source.clone());
    }
    if *action == Action::Reinstall {
        return Ok(format!("{}={}", found.name, found.versions.concat()));
    }
    let version = match spec.wanted() {
        Ensure::Version(wanted) if wanted.is_exact() => wanted.text.clone(),
        Ensure::Version(wanted) => {
            let table = apt_cache(host, "madison", &[&found.name])?;
            wanted.best(Scheme::Debian, &found.name, &versions_in(&table))?
        }
        _ => return Ok(found.name.clone()),
    };
    Ok(format!("{}={version}", found.name))
}

/// A package that first came as a dependency must not go with the next autoremove.
fn mark_manual(steps: &[&Step], host: &mut Writer) -> Result<()> {
    let known = steps.iter().filter(|step| step.manager == Manager::Apt && step.found.is_installed());
    let names: Vec<_> = known.map(|step| &step.found.name).collect();
    if !names.is_empty() {
        host.run(&unattended(host, "apt-mark")?.arg("manual").args(names))?.checked()?;
    }
    Ok(())
}

pub fn remove(Step { spec, manager, found, .. }: &Step, host: &mut Writer) -> Result<()> {
    preseed(spec, host)?;
    let purge = *spec.wanted() == Ensure::Purged;
    let dpkg = unattended(host, "dpkg")?.sensitive(spec.sensitive);
    // apt wants to install a half-installed package again first, even if it is no longer on offer.
    let is_damaged = found.unfinished == Some(HALF_INSTALLED);
    if *manager == Manager::Dpkg || is_damaged {
        let options = if *manager == Manager::Dpkg { &spec.uninstall_options[..] } else { &[] };
        let dpkg = dpkg.args(is_damaged.then_some("--force-remove-reinstreq"));
        let dpkg = dpkg.args(options).args([if purge { "--purge" } else { "-r" }, &found.name]);
        return host.run(&dpkg)?.checked().map(drop);
    }
    let command = apt_get(host)?.sensitive(spec.sensitive).args(found.held.then_some("--allow-change-held-packages"));
    let command = command.args(&spec.uninstall_options).arg("remove").args(purge.then_some("--purge"));
    host.run(&command.arg(&found.name))?.checked()?;
    // Older versions of apt leave the configuration files of a package that was removed before.
    if purge && DpkgStatus::read(host)?.find(&found.name).has_remains {
        host.run(&dpkg.args(["--purge", &found.name]))?.checked()?;
    }
    Ok(())
}

pub fn mark(step: &Step, hold: bool, host: &mut Writer) -> Result<()> {
    set_hold(&step.found.name, hold, host)?;
    mark_manual(&[step], host)
}

fn set_hold(name: &str, hold: bool, host: &mut Writer) -> Result<()> {
    let selection = format!("{name} {}\n", if hold { "hold" } else { "install" });
    host.run(&unattended(host, "dpkg")?.arg("--set-selections").input(selection))?.checked().map(drop)
}

fn preseed(spec: &Spec, host: &mut Writer) -> Result<()> {
    let Some(path) = &spec.responsefile else { return Ok(()) };
    let Some(answers) = host.read(path)? else {
        host.log(Level::Warning, format_args!("The responsefile {path} does not exist, so nothing is preseeded"));
        return Ok(());
    };
    host.log(Level::Info, format_args!("Preseeding {path} to debconf-set-selections"));
    let answers = answers.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&answers);
    // Its complaints quote lines, and those often hold passwords.
    let command = unattended(host, "debconf-set-selections")?.input(answers).sensitive(true);
    let loaded = host.run(&command)?.succeeded();
    ensure!(loaded, "Could not preseed; `debconf-set-selections --checkonly {path}` shows why");
    Ok(())
}
