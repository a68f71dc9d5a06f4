//! Finds the neighbouring installs for which one apt transaction ends as one each, in manifest order, would.
//!
//! A dry run gives all the packages that would come, and their archives are then read. An install can be joined if
//! nothing that it brings has a maintainer script, leaves the solver a choice, or is asked for later by name.

use std::collections::{HashMap, HashSet};

use ragent_api::{Command, Context, Reader, Result, Writer, bail, ensure};

use super::apt;
use super::step::Step;
use crate::tools::tool;

/// A package that the transaction would install.
#[derive(Debug, Default)]
pub struct NewPackage {
    name: String,
    /// Each dependency or recommendation, with its alternatives.
    wants: Vec<Vec<String>>,
    provides: Vec<String>,
    conflicts: Vec<String>,
    /// A script's result can depend on what came before it, as the number of a system account does.
    has_scripts: bool,
}

/// The sizes of the parts into which `steps` are to be divided. It downloads the packages, and installs none.
pub fn divide(steps: &[&Step], host: &mut Writer) -> Result<Vec<usize>> {
    let install = apt::install_command(steps, host)?;
    let prefixes = simulated(&host.query(&install.clone().arg("--simulate"))?.checked()?.text())?;
    let archives = fetch(&prefixes, &install, host)?;
    let packages = archives.iter().map(|archive| read(archive, host)).collect::<Result<Vec<_>>>()?;
    let named: Vec<_> = steps.iter().map(|step| step.found.plain_name.as_str()).collect();
    let joinable = joinable(&named, &packages)?;
    Ok(joinable.chunk_by(|left, right| *left && *right).map(<[_]>::len).collect())
}

/// How the file name of each new package's archive starts.
pub fn simulated(output: &str) -> Result<Vec<String>> {
    let mut prefixes = Vec::new();
    let mut configured = 0;
    for line in output.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Inst", name, version, ..] => {
                ensure!(!name.contains(':'), "{name} is of another architecture");
                let version = version.strip_prefix('(').with_context(|| format!("{name} would be upgraded"))?;
                prefixes.push(format!("{name}_{}_", version.replace(':', "%3a")));
            }
            ["Conf", ..] => configured += 1,
            ["Remv" | "Purg", name, ..] => bail!("{name} would be removed"),
            _ => {}
        }
    }
    ensure!(configured == prefixes.len(), "an earlier install would be finished");
    Ok(prefixes)
}

/// apt reads the archives of a `file:` source where they are, and downloads the others into its cache.
fn fetch(prefixes: &[String], install: &Command, host: &mut Writer) -> Result<Vec<String>> {
    let addresses = host.query(&install.clone().arg("--print-uris"))?.checked()?.text();
    let mut paths = HashMap::new();
    let mut downloads = false;
    for line in addresses.lines().filter_map(|line| line.strip_prefix('\'')) {
        let (address, rest) = line.split_once("' ").context("apt named no archive")?;
        match address.strip_prefix("file:") {
            Some(path) => {
                let path = percent_encoding::percent_decode_str(path).decode_utf8()?.into_owned();
                paths.insert(archive_prefix(rest).to_owned(), path);
            }
            None => downloads = true,
        }
    }
    if downloads {
        host.run(&install.clone().arg("--download-only"))?.checked()?;
    }
    if paths.len() < prefixes.len() {
        let setting = host.query(&tool(host, "apt-config")?.args(["shell", "at", "Dir::Cache::archives/d"]))?.text();
        let cache = setting.trim().trim_start_matches("at=").trim_matches('\'');
        for name in host.list(cache)?.unwrap_or_default().iter().filter_map(|name| name.to_str()) {
            paths.entry(archive_prefix(name).to_owned()).or_insert_with(|| format!("{cache}{name}"));
        }
    }
    let archive = |prefix| paths.remove(prefix).with_context(|| format!("there is no archive {prefix}*"));
    prefixes.iter().map(archive).collect()
}

/// `name_version_`
fn archive_prefix(file_name: &str) -> &str {
    file_name.match_indices('_').nth(1).map_or(file_name, |(at, _)| &file_name[..=at])
}

fn read(archive: &str, host: &Reader) -> Result<NewPackage> {
    let show = |what| anyhow::Ok(host.query(&tool(host, "dpkg-deb")?.args([what, archive]))?.checked()?.text());
    let mut package = NewPackage::parse(&show("--info")?);
    // systemd's trigger makes accounts for a package that has no script.
    package.has_scripts = package.has_scripts || show("--contents")?.contains("/sysusers.d/");
    Ok(package)
}

impl NewPackage {
    /// From the output of `dpkg-deb --info`: a list of the control files, then the fields indented by one space.
    pub fn parse(info: &str) -> Self {
        let mut package = Self::default();
        let is_script = |word| ["preinst", "postinst", "config"].contains(&word);
        package.has_scripts =
            info.lines().any(|line| line.contains(" bytes, ") && line.split_whitespace().any(is_script));
        let names = |list: &str, separator| -> Vec<String> {
            let items = list.split(separator).filter_map(|item: &str| item.trim().split([' ', '(', ':']).next());
            items.filter(|name| !name.is_empty()).map(str::to_owned).collect()
        };
        for (field, value) in info.replace("\n  ", " ").lines().filter_map(|line| line.split_once(':')) {
            match field.trim().to_lowercase().as_str() {
                "package" => package.name = value.trim().to_owned(),
                "depends" | "pre-depends" | "recommends" => {
                    package.wants.extend(value.split(',').map(|alternatives| names(alternatives, '|')));
                }
                "provides" => package.provides.extend(names(value, ',')),
                "conflicts" | "breaks" | "replaces" => package.conflicts.extend(names(value, ',')),
                _ => {}
            }
        }
        package
    }
}

/// For each of the `named` packages, whether it can share a transaction with such neighbours.
fn joinable(named: &[&str], packages: &[NewPackage]) -> Result<Vec<bool>> {
    let positions: HashMap<_, _> = packages.iter().enumerate().map(|(at, it)| (it.name.as_str(), at)).collect();
    let providers = providers_by_name(packages);
    // Which install brings each package, if they go one by one.
    let mut brought_by = vec![None; packages.len()];
    let mut joinable = vec![true; named.len()];
    for (install, name) in named.iter().enumerate() {
        let root = *positions.get(name).with_context(|| format!("{name} is a virtual name"))?;
        if let Some(earlier) = brought_by[root] {
            // It would be marked as automatic, and not be reported.
            joinable[earlier] = false;
            joinable[install] = false;
        }
        let mut pending = vec![root];
        while let Some(position) = pending.pop() {
            if brought_by[position].is_some() {
                continue;
            }
            brought_by[position] = Some(install);
            let package = &packages[position];
            joinable[install] &= !package.has_scripts;
            for alternatives in &package.wants {
                for &chosen in alternatives.iter().filter_map(|name| providers.get(name)).flatten() {
                    // Alone, the solver might choose otherwise, and bring what the dry run does not show.
                    ensure!(packages[chosen].name == alternatives[0], "{} has alternatives", package.name);
                    pending.push(chosen);
                }
            }
        }
    }
    if let Some(position) = brought_by.iter().position(Option::is_none) {
        bail!("nothing asks for {}", packages[position].name);
    }
    check_conflicts(packages, &brought_by)?;
    Ok(joinable)
}

/// The positions of the packages that have or provide each name.
fn providers_by_name(packages: &[NewPackage]) -> HashMap<&String, Vec<usize>> {
    let mut providers = HashMap::<_, Vec<_>>::new();
    for (position, package) in packages.iter().enumerate() {
        for name in package.provides.iter().chain([&package.name]) {
            providers.entry(name).or_default().push(position);
        }
    }
    providers
}

fn check_conflicts(packages: &[NewPackage], brought_by: &[Option<usize>]) -> Result<()> {
    let mut wanted_by = HashMap::<&String, HashSet<_>>::new();
    for (package, install) in packages.iter().zip(brought_by) {
        for name in package.wants.iter().flatten().chain(&package.provides).chain([&package.name]) {
            wanted_by.entry(name).or_default().insert(install);
        }
    }
    for (package, install) in packages.iter().zip(brought_by) {
        let mut affected = package.conflicts.iter().filter_map(|name| wanted_by.get(name)).flatten();
        ensure!(affected.all(|other| *other == install), "{} conflicts with what another install wants", package.name);
    }
    Ok(())
}
