//! Puts back the versions of all packages that one install or removal changed, its dependencies among them.

use std::collections::{BTreeMap, BTreeSet};

use ragent_api::{
    Attribute, Change, Command, Context, Params, Phase, Plan, Provider, Reader, Resource, Result, Schema, Value,
    Writer, ensure,
};

use super::front_end::FrontEnd;
use super::installed::Installed;
use super::lock::LockWait;
use super::spec::{self, Manager};
use super::step::{Action, Step, mark_name};
use super::version::{Scheme, without_epoch};
use super::{apt, yum};
use crate::tools::tool;

static SCHEMA: Schema = Schema {
    kind: "Package_versions",
    attributes: &[
        Attribute::namevar("name", "The package that was asked for."),
        Attribute::parameter("manager", "As the `provider` of `package`."),
        Attribute::property("earlier", "By name, the versions to go back to."),
        Attribute::parameter("later", "By name, the versions that the run left. Unknown if it was killed."),
    ],
    ..Schema::DEFAULT
};

/// By name. Only rpms can have several, and a package that is not installed has none.
type Versions = BTreeMap<String, Vec<String>>;

/// Runs `apply` between two looks at the package database.
pub fn recording(steps: &[&Step], host: &mut Writer, apply: impl FnOnce(&mut Writer) -> Result<()>) -> Result<()> {
    let Step { spec, manager, found, action } = steps[0];
    if !host.keeps_journal() || *action == Action::Reinstall {
        return apply(host);
    }
    if found.is_installed() && (found.held || spec.hold == Some(true)) && manager.scheme() == Scheme::Debian {
        let params = Params::default().with("provider", manager.name()).with("mark", mark_name(found.held));
        host.take_back_by(&Resource::new(spec::SCHEMA.kind, &found.name, params), Phase::InReverse)?;
    }
    if matches!(action, Action::Hold(_)) {
        return apply(host);
    }
    let finished = steps.iter().map(|step| &step.found).filter(|found| found.unfinished.is_none());
    let named = finished.map(|found| (found.name.clone(), found.versions.clone())).collect();
    host.take_back_by(&inverse(steps[0], &named, None), Phase::InReverse)?;
    host.cannot_take_back("what the packages' scripts did, and their configuration files, stay as they are");

    let before = Installed::read(manager.scheme(), host)?;
    let applied = apply(host);
    let noted = note_differences(steps[0], &before, host);
    applied.and(noted)
}

fn note_differences(step: &Step, before: &Installed, host: &mut Writer) -> Result<()> {
    let after = Installed::read(step.manager.scheme(), host)?;
    let mut old = Versions::new();
    let mut new = Versions::new();
    for name in before.names().into_iter().chain(after.names()).collect::<BTreeSet<_>>() {
        let was = before.find(&name, false, host)?;
        let is = after.find(&name, false, host)?;
        // Nobody wants a half-installed package back.
        if was.unfinished.is_none() && (was.versions != is.versions || is.unfinished.is_some()) {
            old.insert(name.clone(), was.versions);
            new.insert(name, is.versions);
        }
    }
    host.take_back_instead_by(&inverse(step, &old, Some(&new)), Phase::InReverse)
}

fn inverse(step: &Step, before: &Versions, after: Option<&Versions>) -> Resource {
    let value = |versions: &Versions| {
        Value::Map(versions.iter().map(|(name, versions)| (name.into(), versions.clone().into())).collect())
    };
    let params = Params::default().with("manager", step.manager.name()).with("earlier", value(before));
    Resource::new(SCHEMA.kind, &step.found.name, params.with("later", after.map(value).unwrap_or_default()))
}

fn versions_in(params: &Params, name: &str) -> Versions {
    let Some(Value::Map(pairs)) = params.get(name) else { return Versions::new() };
    let versions = |list: &Value| list.items().into_iter().filter_map(Value::to_text).collect();
    pairs.iter().filter_map(|(name, list)| Some((name.to_text()?, versions(list)))).collect()
}

#[derive(Default)]
pub struct PackageVersions {
    lock_wait: LockWait,
}

pub struct Spec {
    manager: Manager,
    before: Versions,
    after: Versions,
}

/// One package that is to go back.
struct Reversal<'a> {
    name: &'a str,
    now: Vec<String>,
    wanted: &'a [String],
}

impl Reversal<'_> {
    fn missing(&self) -> impl Iterator<Item = &String> {
        self.wanted.iter().filter(|version| !self.now.contains(version))
    }

    fn change(&self) -> Change {
        let Self { name, now, wanted } = self;
        let message = if wanted.is_empty() {
            format!("remove {name} {}", now.join(", "))
        } else {
            format!("put back {name} {}", wanted.join(", "))
        };
        Change::new("earlier", now.clone(), wanted.to_vec()).message(message)
    }
}

impl Provider for PackageVersions {
    type Spec = Spec;
    type State = Installed;
    type Step = (Scheme, Vec<Command>);

    fn schema(&self) -> &'static Schema {
        &SCHEMA
    }

    fn parse(&self, Resource { params, .. }: &Resource) -> Result<Spec> {
        Ok(Spec {
            manager: params.choice("manager", &Manager::NAMED)?.context("It names no package manager")?,
            before: versions_in(params, "earlier"),
            after: versions_in(params, "later"),
        })
    }

    fn prefetch(&self, specs: &[&Spec], host: &Reader) -> Result<Installed> {
        Installed::read(specs[0].manager.scheme(), host)
    }

    fn plan(&self, spec: &Spec, installed: &Installed, host: &Reader) -> Result<Plan<Self::Step>> {
        let mut changes = Vec::new();
        let mut reversals = Vec::new();
        for (name, wanted) in &spec.before {
            let found = installed.find(name, false, host)?;
            if found.versions == *wanted && found.unfinished.is_none() {
                continue;
            }
            let reversal = Reversal { name, now: found.versions, wanted };
            if spec.after.get(name).is_some_and(|after| *after != reversal.now) {
                changes.push(Change::left(format!("{name} has changed since")));
            } else if let Some(version) = reversal.missing().find(|it| !is_on_offer(name, it, spec.manager, host)) {
                changes.push(Change::left(format!("{name} {version} is no longer on offer")));
            } else {
                reversals.push(reversal);
            }
        }
        let scheme = spec.manager.scheme();
        let mut commands = Vec::new();
        if !reversals.is_empty() {
            let planned = match scheme {
                Scheme::Debian => apt_commands(&reversals, host),
                Scheme::Rpm => rpm_commands(&reversals, spec.manager, host),
            };
            match planned {
                Ok(planned) => {
                    commands = planned;
                    changes.extend(reversals.iter().map(Reversal::change));
                }
                Err(error) => changes.push(Change::left(format!("{error:#}"))),
            }
        }
        Ok(Plan::of(changes, (scheme, commands)))
    }

    fn apply(&self, (scheme, commands): &Self::Step, host: &mut Writer) -> Result<()> {
        for command in commands {
            self.lock_wait.wait(*scheme, host)?;
            host.run(command)?.checked()?;
        }
        Ok(())
    }
}

fn is_on_offer(name: &str, version: &str, manager: Manager, host: &Reader) -> bool {
    if manager.scheme() == Scheme::Debian {
        return apt::apt_cache(host, "madison", &[name]).is_ok_and(|table| apt::versions_in(&table).contains(&version));
    }
    let list = |dnf: FrontEnd| host.query(&dnf.command().args(["-q", "list", "--showduplicates", name]));
    let table = FrontEnd::find(manager.name(), host).and_then(list).map(|output| output.text()).unwrap_or_default();
    yum::rows(&table).iter().any(|row| Scheme::Rpm.compare_wanted(version, row.version).is_eq())
}

/// A package is removed and never purged, since a purge can delete its data.
fn apt_commands(reversals: &[Reversal], host: &Reader) -> Result<Vec<Command>> {
    let operand = |reversal: &Reversal| match reversal.wanted.first() {
        Some(version) => format!("{}={version}", reversal.name),
        None => format!("{}-", reversal.name),
    };
    let command = apt::apt_get(host)?
        .args(["--allow-downgrades", "--allow-change-held-packages", "--no-install-recommends"])
        .args(["-o", "DPkg::Options::=--force-confold", "-o", "APT::Get::AutomaticRemove=false", "install"])
        .args(reversals.iter().map(operand));
    let simulation = host.query(&command.clone().arg("--simulate"))?.checked()?.text();
    let removed = simulation.lines().filter_map(|line| line.strip_prefix("Remv ")?.split(' ').next());
    let others: Vec<_> = removed.filter(|name| reversals.iter().all(|reversal| reversal.name != *name)).collect();
    ensure!(others.is_empty(), "to put the packages back would remove {} too", others.join(", "));
    Ok(vec![command])
}

/// rpm itself removes, since it refuses where dnf would take along what needs the package.
fn rpm_commands(reversals: &[Reversal], manager: Manager, host: &Reader) -> Result<Vec<Command>> {
    let mut by_subcommand: BTreeMap<&str, Vec<String>> = BTreeMap::new();
    let mut removals = Vec::new();
    for reversal in reversals {
        let label = |version: &String| format!("{}-{}", reversal.name, without_epoch(version));
        let surplus = reversal.now.iter().filter(|version| !reversal.wanted.contains(version));
        match (&reversal.now[..], reversal.wanted) {
            ([now], [wanted]) => {
                let subcommand = if Scheme::Rpm.compare_wanted(wanted, now).is_lt() { "downgrade" } else { "upgrade" };
                by_subcommand.entry(subcommand).or_default().push(label(wanted));
            }
            _ => {
                removals.extend(surplus.map(label));
                for version in reversal.missing() {
                    by_subcommand.entry("install").or_default().push(label(version));
                }
            }
        }
    }
    let mut commands = Vec::new();
    for (subcommand, operands) in by_subcommand {
        let dnf = FrontEnd::find(manager.name(), host)?;
        commands.push(dnf.command().args(["-q", subcommand]).args(operands).combined());
    }
    if !removals.is_empty() {
        let remove = tool(host, "rpm")?.args(["-e", "--allmatches"]).args(removals).combined();
        // After other changes, what needs them may be gone.
        if commands.is_empty() {
            host.query(&remove.clone().arg("--test"))?.checked().context("another package needs them")?;
        }
        commands.push(remove);
    }
    Ok(commands)
}
