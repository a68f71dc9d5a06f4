//! Changing packages with dnf, yum and rpm.

use std::cmp::Ordering;
use std::collections::HashMap;

use ragent_api::{Context, Reader, Result, Writer, ensure};
use ragent_base::log::Level;

use super::front_end::FrontEnd;
use super::rpm_database;
use super::spec::{Ensure, Manager, Spec};
use super::step::{Action, Step};
use super::version::{Scheme, without_epoch};
use crate::tools::tool;

/// An exit code of `check-update`.
const UPDATES_AVAILABLE: i32 = 100;

#[derive(Debug, PartialEq)]
pub struct Listed<'a> {
    name: &'a str,
    architecture: &'a str,
    pub version: &'a str,
}

/// The binary packages in the tables that dnf and yum print, whose rows may wrap.
pub fn rows(table: &str) -> Vec<Listed<'_>> {
    let lines = table.lines().take_while(|line| !line.starts_with("Obsoleting ") && !line.starts_with("Security: "));
    let mut rows = Vec::new();
    // Only a row's first word is at the start of a line. Its second is the version.
    let mut label = None;
    for line in lines {
        for (position, word) in line.split_whitespace().enumerate() {
            if position == 0 && !line.starts_with(char::is_whitespace) {
                label = word.rsplit_once('.');
            } else if let Some((name, architecture)) = label.take()
                && !matches!(architecture, "" | "src" | "nosrc")
                && word.contains('-')
            {
                rows.push(Listed { name, architecture, version: word });
            }
        }
    }
    rows
}

/// The newer version of each installed package that has one, by `name` and by `name.arch`.
pub fn updates(dnf: &FrontEnd, spec: &Spec, host: &Reader) -> Result<HashMap<String, String>> {
    // With -q, the last versions of yum 3 print no table.
    let command = dnf.command().args((!dnf.is_yum3()).then_some("-q")).arg("check-update");
    let output = host.query(&command.args(dnf.repository_options(&spec.install_options)).sensitive(spec.sensitive))?;
    let mut found = HashMap::new();
    if output.code != UPDATES_AVAILABLE {
        // As in Puppet, a mirror that is down holds back nothing that depends on an installed package.
        if let Err(error) = output.checked() {
            host.log(Level::Warning, format_args!("Could not check for updates: {error}"));
        }
        return Ok(found);
    }
    for Listed { name, architecture, version } in rows(&output.text()) {
        let version = if version.contains(':') { version.to_owned() } else { format!("0:{version}") };
        for name in [format!("{name}.{architecture}"), name.to_owned()] {
            found.entry(name).or_insert_with(|| version.clone());
        }
    }
    Ok(found)
}

pub fn install(step: &Step, host: &mut Writer) -> Result<()> {
    let Step { spec, manager, found, action } = step;
    let command = if *manager == Manager::Rpm {
        let source = spec.source.as_ref().context("RPMs must specify a package source")?;
        let mode: &[&str] = if *action == Action::Reinstall {
            &["-U", "--replacepkgs"]
        } else if !found.is_installed() {
            &["-i"]
        } else if spec.install_only {
            &["-i", "--oldpackage"]
        } else {
            &["-U", "--oldpackage"]
        };
        tool(host, "rpm")?.args(mode).args(&spec.install_options).arg(source)
    } else {
        let dnf = FrontEnd::find(manager.name(), host)?;
        let (subcommand, operand) = request(&dnf, step, host)?;
        dnf.command().args(["-q", subcommand]).args(dnf.translated(&spec.install_options)).arg(operand)
    };
    host.run(&command.combined().sensitive(spec.sensitive))?.checked().map(drop)
}

/// The table of every version of the package.
fn list(dnf: &FrontEnd, Step { spec, found, .. }: &Step, host: &Reader) -> Result<String> {
    let command =
        dnf.command().args(["-q", "list", "--showduplicates"]).args(dnf.repository_options(&spec.install_options));
    Ok(host.query(&command.arg(&found.name).sensitive(spec.sensitive))?.checked()?.text())
}

/// The subcommand and its operand.
fn request(dnf: &FrontEnd, step: &Step, host: &Reader) -> Result<(&'static str, String)> {
    let Step { spec, manager, found, action } = step;
    if spec.source.is_none() && !spec.allows_virtual(*manager) {
        // `install` would accept a name that is only provided.
        ensure!(!rows(&list(dnf, step, host)?).is_empty(), "Could not find package {}", found.name);
    }
    let upgrade = if dnf.is_yum3() { "update" } else { "upgrade" };
    let name_or_source = || spec.source.as_ref().unwrap_or(&found.name).clone();
    if *action == Action::Reinstall {
        return Ok(("reinstall", name_or_source()));
    }
    let version = match (spec.wanted(), &spec.source) {
        (Ensure::Version(wanted), _) if wanted.is_exact() => wanted.text.clone(),
        (Ensure::Version(_), Some(source)) => rpm_database::version_in(source, spec.sensitive, host)?,
        (Ensure::Version(wanted), None) => {
            let table = list(dnf, step, host)?;
            let offered: Vec<_> = rows(&table).into_iter().map(|row| row.version).collect();
            wanted.best(Scheme::Rpm, &found.name, &offered)?
        }
        _ => {
            return Ok(if found.is_installed() {
                (upgrade, found.name.clone())
            } else {
                ("install", name_or_source())
            });
        }
    };
    let current = if spec.install_only { None } else { found.versions.last() };
    let bare_version = found.without_architecture(&version);
    let subcommand = match current.map(|current| Scheme::Rpm.compare_wanted(bare_version, current)) {
        Some(Ordering::Less) => "downgrade",
        Some(Ordering::Greater) => upgrade,
        _ => "install",
    };
    if let Some(source) = &spec.source {
        return Ok((subcommand, source.clone()));
    }
    let (name, architecture) = split_architecture(dnf, step, host);
    let architecture = if version.ends_with(architecture) || bare_version != version { "" } else { architecture };
    // yum 3 takes an epoch only along with an architecture.
    let version = if dnf.is_yum3() { without_epoch(&version) } else { &version };
    Ok((subcommand, format!("{name}-{version}{architecture}")))
}

/// `glibc` and `.i686`. Only the packages themselves can tell that from a name such as `python3.12`.
fn split_architecture<'a>(dnf: &FrontEnd, step: &'a Step, host: &Reader) -> (&'a str, &'a str) {
    let label = step.found.name.as_str();
    let Some((name, suffix)) = label.rsplit_once('.') else { return (label, "") };
    let is_architecture = if step.found.is_installed() {
        step.found.plain_name == name
    } else {
        // A name that is only provided is in no table.
        let table = list(dnf, step, host).unwrap_or_default();
        rows(&table).iter().any(|row| row.name == name && row.architecture == suffix)
    };
    if is_architecture { label.split_at(name.len()) } else { (label, "") }
}

/// `absent` fails if another package needs this one; `purged` removes that package too.
pub fn remove(Step { spec, manager, found, .. }: &Step, host: &mut Writer) -> Result<()> {
    let command = if *spec.wanted() == Ensure::Purged {
        let dnf = FrontEnd::find(manager.name(), host)?;
        dnf.command().args(["-q", "remove"]).args(dnf.translated(&spec.uninstall_options))
    } else {
        // One version may be there for several architectures.
        let all = spec.install_only || found.versions.len() == 1;
        tool(host, "rpm")?.arg("-e").args(all.then_some("--allmatches")).args(&spec.uninstall_options)
    };
    host.run(&command.arg(&found.name).combined().sensitive(spec.sensitive))?.checked().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_wrapped_rows_of_any_architecture_and_stops_at_obsoletes() {
        let table = "Loaded plugins: a-b\n * base: mirror.test a-b\n\nUpdater.x86_64_v2   2:9.0-1.el9   base\n\
            a-very-long.name.noarch\n     1.2-3   updates\nvim.src  9-1  sources\n\
            Obsoleting Packages\nnew.noarch  1-1  base\n";
        let expected = [
            Listed { name: "Updater", architecture: "x86_64_v2", version: "2:9.0-1.el9" },
            Listed { name: "a-very-long.name", architecture: "noarch", version: "1.2-3" },
        ];
        assert_eq!(rows(table), expected);
    }
}
