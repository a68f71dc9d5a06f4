//! Finds the neighbouring installs for which one apt transaction ends as one each, in manifest order, would.
//!
//! A dry run gives all the packages that would come, and their archives are then read. An install can be joined if
//! nothing that it brings has a maintainer script, leaves the solver a choice, or is asked for later by name.

use std::collections::{HashMap, HashSet};

use ragent_api::{Command, Context, Reader, Result, Writer, ensure};

use super::{Step, apt};
use crate::tools::tool;

/// A package that the transaction would install.
#[derive(Debug, Default)]
pub struct Arrival {
    name: String,
    /// Each dependency or recommendation, with its alternatives.
    wants: Vec<Vec<String>>,
    provides: Vec<String>,
    conflicts: Vec<String>,
    /// Its result can depend on what came before it, as the number of a system account does.
    acts: bool,
}

/// The sizes of the parts into which `steps` are to be divided. It downloads the packages, and installs none.
pub fn divide(steps: &[&Step], host: &mut Writer) -> Result<Vec<usize>> {
    let install = apt::install_command(steps, host)?;
    let coming = simulated(&host.query(&install.clone().arg("--simulate"))?.checked()?.text())?;
    let archives = fetch(&coming, &install, host)?;
    let arrivals = archives.iter().map(|archive| read(archive, host)).collect::<Result<Vec<_>>>()?;
    let named: Vec<_> = steps.iter().map(|step| step.found.plain_name.as_str()).collect();
    let joinable = joinable(&named, &arrivals)?;
    Ok(joinable.chunk_by(|left, right| *left && *right).map(<[_]>::len).collect())
}

/// How the file name of each new package's archive starts.
pub fn simulated(output: &str) -> Result<Vec<String>> {
    let mut coming = Vec::new();
    let mut configured = 0;
    for line in output.lines() {
        match line.split_whitespace().collect::<Vec<_>>()[..] {
            ["Inst", name, version, ..] => {
                ensure!(!name.contains(':'), "{name} is of another architecture");
                let version = version.strip_prefix('(').with_context(|| format!("{name} would be upgraded"))?;
                coming.push(format!("{name}_{}_", version.replace(':', "%3a")));
            }
            ["Conf", ..] => configured += 1,
            ["Remv" | "Purg", name, ..] => ragent_api::bail!("{name} would be removed"),
            _ => {}
        }
    }
    ensure!(configured == coming.len(), "an earlier install would be finished");
    Ok(coming)
}

/// apt reads the archives of a `file:` source where they are, and downloads the others into its cache.
fn fetch(coming: &[String], install: &Command, host: &mut Writer) -> Result<Vec<String>> {
    let addresses = host.query(&install.clone().arg("--print-uris"))?.checked()?.text();
    let mut paths = HashMap::new();
    let mut downloads = false;
    for line in addresses.lines().filter_map(|line| line.strip_prefix('\'')) {
        let (address, rest) = line.split_once("' ").context("apt named no archive")?;
        match address.strip_prefix("file:") {
            Some(path) => {
                let path = percent_encoding::percent_decode_str(path).decode_utf8()?.into_owned();
                paths.insert(start_of(rest).to_owned(), path);
            }
            None => downloads = true,
        }
    }
    if downloads {
        host.run(&install.clone().arg("--download-only"))?.checked()?;
    }
    if paths.len() < coming.len() {
        let setting = host.query(&tool(host, "apt-config")?.args(["shell", "at", "Dir::Cache::archives/d"]))?.text();
        let cache = setting.trim().trim_start_matches("at=").trim_matches('\'');
        for name in host.list(cache)?.unwrap_or_default().iter().filter_map(|name| name.to_str()) {
            paths.entry(start_of(name).to_owned()).or_insert_with(|| format!("{cache}{name}"));
        }
    }
    coming.iter().map(|start| paths.remove(start).with_context(|| format!("there is no archive {start}*"))).collect()
}

/// `name_version_`
fn start_of(file_name: &str) -> &str {
    file_name.match_indices('_').nth(1).map_or(file_name, |(at, _)| &file_name[..=at])
}

fn read(archive: &str, host: &Reader) -> Result<Arrival> {
    let show = |what| {
        Ok::<_, ragent_api::Error>(host.query(&tool(host, "dpkg-deb")?.args([what, archive]))?.checked()?.text())
    };
    let mut arrival = Arrival::parse(&show("--info")?);
    // systemd's trigger makes accounts for a package that has no script.
    arrival.acts = arrival.acts || show("--contents")?.contains("/sysusers.d/");
    Ok(arrival)
}

impl Arrival {
    /// From the output of `dpkg-deb --info`: a list of the control files, then the fields indented by one space.
    pub fn parse(info: &str) -> Self {
        let mut arrival = Self::default();
        let is_script = |word| ["preinst", "postinst", "config"].contains(&word);
        arrival.acts = info.lines().any(|line| line.contains(" bytes, ") && line.split_whitespace().any(is_script));
        let names = |list: &str, separator| -> Vec<String> {
            let items = list.split(separator).filter_map(|item: &str| item.trim().split([' ', '(', ':']).next());
            items.filter(|name| !name.is_empty()).map(str::to_owned).collect()
        };
        for (field, value) in info.replace("\n  ", " ").lines().filter_map(|line| line.split_once(':')) {
            match field.trim().to_lowercase().as_str() {
                "package" => arrival.name = value.trim().to_owned(),
                "depends" | "pre-depends" | "recommends" => {
                    arrival.wants.extend(value.split(',').map(|alternatives| names(alternatives, '|')));
                }
                "provides" => arrival.provides.extend(names(value, ',')),
                "conflicts" | "breaks" | "replaces" => arrival.conflicts.extend(names(value, ',')),
                _ => {}
            }
        }
        arrival
    }
}

/// For each of the `named` packages, whether it can share a transaction with such neighbours.
fn joinable(named: &[&str], arrivals: &[Arrival]) -> Result<Vec<bool>> {
    let mut answering = HashMap::<&str, Vec<usize>>::new();
    for (position, arrival) in arrivals.iter().enumerate() {
        for name in arrival.provides.iter().chain([&arrival.name]) {
            answering.entry(name).or_default().push(position);
        }
    }
    let answers_to = |name: &String| answering.get(name.as_str()).into_iter().flatten().copied();
    let real: HashMap<_, _> = arrivals.iter().enumerate().map(|(at, arrival)| (arrival.name.as_str(), at)).collect();
    let roots = named.iter().map(|name| real.get(name).copied().with_context(|| format!("{name} is a virtual name")));
    let roots = roots.collect::<Result<Vec<_>>>()?;

    // Which install brings each package, if they go one by one.
    let mut bringer = vec![None; arrivals.len()];
    let mut joinable = vec![true; named.len()];
    for (install, root) in roots.iter().enumerate() {
        if let Some(earlier) = bringer[*root] {
            // It would be marked as automatic, and not be reported.
            joinable[earlier] = false;
            joinable[install] = false;
        }
        let mut pending = vec![*root];
        while let Some(position) = pending.pop() {
            if bringer[position].is_some() {
                continue;
            }
            bringer[position] = Some(install);
            joinable[install] &= !arrivals[position].acts;
            for alternatives in &arrivals[position].wants {
                for chosen in alternatives.iter().flat_map(answers_to) {
                    // Alone, the solver might choose otherwise, and bring what the dry run does not show.
                    ensure!(arrivals[chosen].name == alternatives[0], "{} has alternatives", arrivals[position].name);
                    pending.push(chosen);
                }
            }
        }
    }
    let unexplained = bringer.iter().position(Option::is_none);
    unexplained.map_or(Ok(()), |position| Err(ragent_api::anyhow!("nothing asks for {}", arrivals[position].name)))?;

    let mut wanted_by = HashMap::<&String, HashSet<_>>::new();
    for (arrival, install) in arrivals.iter().zip(&bringer) {
        for name in arrival.wants.iter().flatten().chain(&arrival.provides).chain([&arrival.name]) {
            wanted_by.entry(name).or_default().insert(install);
        }
    }
    for (arrival, install) in arrivals.iter().zip(&bringer) {
        let mut affected = arrival.conflicts.iter().filter_map(|name| wanted_by.get(name)).flatten();
        ensure!(affected.all(|other| *other == install), "{} conflicts with what another install wants", arrival.name);
    }
    Ok(joinable)
}
