//! Changing packages with dnf, yum and rpm.

use std::cmp::Ordering;
use std::collections::HashMap;

use ragent_api::log::Level;
use ragent_api::{Command, Context, Reader, Result, Writer};

use super::rpm_database::label;
use super::spec::{Ensure, Manager, Spec};
use super::version::{Scheme, split_architecture};
use super::{Action, Step};
use crate::tools::tool;

fn front_end(manager: Manager, spec: &Spec, host: &Reader) -> Result<Command> {
    Ok(tool(host, manager.name())?.args(["-q", "-y"]).sensitive(spec.sensitive))
}

/// The install options that decide which versions are on offer.
pub fn repository_options(spec: &Spec) -> Vec<String> {
    const NAMES: [&str; 4] = ["--enablerepo", "--disablerepo", "--disableexcludes", "--repo"];
    let (mut kept, mut options) = (Vec::new(), spec.install_options.iter());
    while let Some(option) = options.next() {
        match option.split_once('=') {
            Some((name, _)) if NAMES.contains(&name) => kept.push(option.clone()),
            None if NAMES.contains(&option.as_str()) => {
                kept.extend(options.next().map(|repo| format!("{option}={repo}")))
            }
            _ => {}
        }
    }
    kept
}

/// Each `name.arch` and its version in the tables that dnf and yum print, whose rows may wrap.
pub fn rows(table: &str) -> Vec<(&str, &str)> {
    let ends = |line: &&str| ["Obsoleting", "Security:", "Update"].iter().any(|heading| line.starts_with(heading));
    let words: Vec<_> = table.lines().take_while(|line| !ends(line)).flat_map(str::split_whitespace).collect();
    let is_row = |pair: &&[&str]| !split_architecture(pair[0]).1.is_empty() && pair[1].contains('-');
    words.windows(2).filter(is_row).map(|pair| (pair[0], pair[1])).collect()
}

/// The newer version of each installed package that has one, by `name` and by `name.arch`.
pub fn updates(manager: Manager, spec: &Spec, host: &Reader) -> Result<HashMap<String, String>> {
    let command = front_end(manager, spec, host)?.args(repository_options(spec)).arg("check-update");
    let (output, mut found) = (host.query(&command)?, HashMap::new());
    if output.code != 100 {
        // As in Puppet, a mirror that is down holds back nothing that depends on an installed package.
        if let Err(error) = output.checked() {
            host.log(Level::Warning, format_args!("Could not check for updates: {error}"));
        }
        return Ok(found);
    }
    for (name, version) in rows(&output.text()) {
        let version = if version.contains(':') { version.to_owned() } else { format!("0:{version}") };
        for name in [name, split_architecture(name).0] {
            found.entry(name.to_owned()).or_insert_with(|| version.clone());
        }
    }
    Ok(found)
}

/// `steps` have the same manager and options, and if there are several, none is installed yet.
pub fn install(steps: &[&Step], host: &mut Writer) -> Result<()> {
    let Step { spec, manager, found, action } = steps[0];
    if *manager == Manager::Rpm {
        let source = spec.source.as_ref().context("RPMs must specify a package source")?;
        let mode: &[&str] = match action {
            Action::Reinstall => &["-U", "--replacepkgs"],
            _ if found.is_installed() && !spec.install_only => &["-U", "--oldpackage"],
            _ if found.is_installed() => &["-i", "--oldpackage"],
            _ => &["-i"],
        };
        let rpm = tool(host, "rpm")?.args(mode).args(&spec.install_options).arg(source);
        return host.run(&rpm.combined().sensitive(spec.sensitive))?.checked().map(drop);
    }
    let requests = steps.iter().map(|step| request(step, host)).collect::<Result<Vec<_>>>()?;
    let command = front_end(*manager, spec, host)?.args(&spec.install_options).arg(requests[0].0);
    host.run(&command.args(requests.iter().map(|(_, operand)| operand)).combined())?.checked().map(drop)
}

/// The subcommand and its operand.
fn request(Step { spec, manager, found, action }: &Step, host: &Reader) -> Result<(&'static str, String)> {
    let list = || {
        let command = front_end(*manager, spec, host)?.args(repository_options(spec));
        host.query(&command.args(["list", "--showduplicates", &found.name]))?.checked()
    };
    if spec.source.is_none() && !spec.allows_virtual(*manager) {
        // This fails for a name that is only provided, which `install` would accept.
        list()?;
    }
    let upgrade = if *manager == Manager::Yum { "update" } else { "upgrade" };
    let or_source = |operand: String| spec.source.clone().unwrap_or(operand);
    let version = match spec.wanted() {
        _ if *action == Action::Reinstall => return Ok(("reinstall", or_source(found.name.clone()))),
        Ensure::Version(wanted) if wanted.is_exact() => wanted.text.clone(),
        Ensure::Version(wanted) => match &spec.source {
            Some(source) => super::rpm_database::version_in(source, spec.sensitive, host)?,
            None => {
                let table = list()?.text();
                let offered: Vec<_> = rows(&table).into_iter().map(|(_, version)| version).collect();
                wanted.best(Scheme::Rpm, &found.name, &offered)?
            }
        },
        _ if found.is_installed() => return Ok((upgrade, found.name.clone())),
        _ => return Ok(("install", or_source(found.name.clone()))),
    };
    let current = found.versions.last().filter(|_| !spec.install_only);
    let subcommand = match current.map(|current| Scheme::Rpm.compare_wanted(&version, current)) {
        Some(Ordering::Less) => "downgrade",
        Some(Ordering::Greater) => upgrade,
        _ => "install",
    };
    Ok((subcommand, or_source(label(&found.name, &version))))
}

/// `absent` fails if another package needs this one; `purged` removes that package too.
pub fn remove(Step { spec, manager, found, .. }: &Step, host: &mut Writer) -> Result<()> {
    let command = if *spec.wanted() == Ensure::Purged {
        front_end(*manager, spec, host)?.args(&spec.uninstall_options).arg("remove")
    } else {
        tool(host, "rpm")?.arg("-e").args(spec.install_only.then_some("--allmatches")).args(&spec.uninstall_options)
    };
    host.run(&command.arg(&found.name).combined().sensitive(spec.sensitive))?.checked().map(drop)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_wrapped_rows_and_stops_at_obsoletes() {
        let table = "Loaded plugins: a-b\n\nvim.x86_64   2:9.0-1.el9   base\na-very-long.name.noarch\n     1.2-3   \
            updates\nObsoleting Packages\nnew.noarch  1-1  base\n";
        assert_eq!(rows(table), [("vim.x86_64", "2:9.0-1.el9"), ("a-very-long.name.noarch", "1.2-3")]);
    }
}
