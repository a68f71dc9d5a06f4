//! The `dnfmodule` provider: streams and profiles of dnf's modules.

use std::rc::Rc;

use ragent_api::{Change, Params, Plan, Reader, Result, Value, Writer, bail, ensure};

use super::front_end::FrontEnd;
use super::spec::{Ensure, Manager, Spec};

const STATES: &str = "/etc/dnf/modules.d";

#[derive(Clone, Debug, PartialEq)]
pub enum Module {
    Unset,
    Disabled,
    Enabled { stream: String, profiles: Vec<String> },
}

pub struct ModuleStep {
    spec: Rc<Spec>,
    before: Module,
}

impl Module {
    pub fn read(name: &str, host: &Reader) -> Result<Self> {
        let dnf = FrontEnd::find("dnf", host)?;
        if dnf.is_dnf5() {
            // It keeps the state in a file of its own, whose format is private.
            let table = host.query(&dnf.command().args(["-q", "module", "list"]))?.checked()?.text();
            return Ok(Self::in_table(name, &table));
        }
        let state = host.read(format!("{STATES}/{name}.module"))?.unwrap_or_default();
        Ok(Self::in_file(&String::from_utf8_lossy(&state)))
    }

    pub fn in_file(text: &str) -> Self {
        let pairs = || text.lines().filter_map(|line| line.split_once('='));
        let value = |name| pairs().rfind(|(key, _)| key.trim() == name).map_or("", |(_, value)| value.trim());
        let profiles = value("profiles").split([',', ' ']).filter(|profile| !profile.is_empty());
        match value("state") {
            "enabled" | "1" | "true" => {
                Self::Enabled { stream: value("stream").to_owned(), profiles: profiles.map(str::to_owned).collect() }
            }
            "disabled" | "0" | "false" => Self::Disabled,
            _ => Self::Unset,
        }
    }

    pub fn in_table(name: &str, table: &str) -> Self {
        let state = |row: &str| match row.split_whitespace().take(3).collect::<Vec<_>>()[..] {
            [first, ..] if first != name => None,
            [_, stream, marks] if marks.ends_with("[e]") => {
                Some(Self::Enabled { stream: stream.to_owned(), profiles: Vec::new() })
            }
            [_, _, marks] if marks.ends_with("[x]") => Some(Self::Disabled),
            _ => None,
        };
        table.lines().find_map(state).unwrap_or(Self::Unset)
    }

    /// The current value of `ensure`.
    fn state(&self) -> &str {
        match self {
            Self::Unset => "purged",
            Self::Disabled => "disabled",
            Self::Enabled { stream, .. } => stream,
        }
    }

    fn profiles(&self) -> &[String] {
        match self {
            Self::Enabled { profiles, .. } => profiles,
            _ => &[],
        }
    }

    fn satisfies(&self, wanted: &Ensure) -> bool {
        match (wanted, self) {
            // Streams have no order, so any is the latest.
            (Ensure::Present | Ensure::Latest, Self::Enabled { .. }) => true,
            (Ensure::Version(wanted), Self::Enabled { stream, .. }) => wanted.text == *stream,
            (Ensure::Absent | Ensure::Purged, Self::Unset) | (Ensure::Disabled, Self::Disabled) => true,
            _ => false,
        }
    }

    pub fn describe(&self) -> Params {
        let params = Params::default().with("ensure", self.state()).with("provider", Manager::DnfModule.name());
        params.with("flavor", self.profiles().first().map(Value::from).unwrap_or_default())
    }

    fn change(&self, spec: &Spec) -> Option<Change> {
        if spec.acceptable.iter().any(|wanted| self.satisfies(wanted)) {
            let is_enabled = matches!(self, Self::Enabled { .. });
            let flavor = spec.flavor.as_ref()?;
            let is_missing = is_enabled && !self.profiles().contains(flavor);
            return is_missing.then(|| Change::new("flavor", self.profiles().first().cloned(), flavor));
        }
        let wanted = spec.wanted();
        let change = Change::new("ensure", self.state(), wanted.text()).event(wanted.event());
        match (wanted, self) {
            (Ensure::Purged, _) => Some(change.message("purged")),
            (Ensure::Absent, _) => Some(change.message("removed")),
            (_, Self::Unset) => Some(change.message("created")),
            _ => Some(change),
        }
    }
}

pub fn plan(spec: &Rc<Spec>, host: &Reader) -> Result<Plan<ModuleStep>> {
    let before = Module::read(&spec.name, host)?;
    let Some(change) = before.change(spec) else { return Ok(Plan::InSync) };
    Ok(Plan::Change(vec![change], ModuleStep { spec: Rc::clone(spec), before }))
}

pub fn apply(step: &ModuleStep, host: &mut Writer) -> Result<()> {
    let ModuleStep { spec, before } = step;
    let dnf = FrontEnd::find("dnf", host)?;
    match spec.wanted() {
        Ensure::Disabled => run_dnf(&dnf, "disable", &spec.name, spec, host)?,
        Ensure::Absent | Ensure::Purged => reset(&dnf, step, host)?,
        _ => install(&dnf, step, host)?,
    }
    let after = Module::read(&spec.name, host)?;
    if let Some(change) = after.change(spec) {
        let state = if after == *before { "still" } else { "now" };
        bail!("dnf succeeded, but the {} of module {} is {state} {}", change.property, spec.name, change.previous);
    }
    Ok(())
}

fn run_dnf(dnf: &FrontEnd, verb: &str, operand: &str, spec: &Spec, host: &mut Writer) -> Result<()> {
    let options = if spec.wanted().removes() { &spec.uninstall_options } else { &spec.install_options };
    let command = dnf.command().args(["module", verb]).args(dnf.translated(options)).arg(operand);
    host.run(&command.combined().sensitive(spec.sensitive))?.checked().map(drop)
}

/// Removes the packages of the installed profiles, and forgets the stream.
fn reset(dnf: &FrontEnd, ModuleStep { spec, before }: &ModuleStep, host: &mut Writer) -> Result<()> {
    if !before.profiles().is_empty() {
        run_dnf(dnf, "remove", &spec.name, spec, host)?;
    }
    if *before != Module::Unset {
        run_dnf(dnf, "reset", &spec.name, spec, host)?;
    }
    Ok(())
}

fn is_offered(dnf: &FrontEnd, module: &str, spec: &Spec, host: &Reader) -> Result<bool> {
    let info = dnf.command().args(["-q", "module", "info"]).args(spec.flavor.as_ref().map(|_| "--profile"));
    let info = host
        .query(&info.args(dnf.repository_options(&spec.install_options)).arg(module).sensitive(spec.sensitive))?
        .text();
    let heading = spec.flavor.as_deref().unwrap_or("Name");
    Ok(info.lines().any(|line| line.split(':').next().is_some_and(|first| first.trim() == heading)))
}

fn install(dnf: &FrontEnd, step: &ModuleStep, host: &mut Writer) -> Result<()> {
    let ModuleStep { spec, before } = step;
    ensure!(spec.enable_only || !dnf.is_dnf5(), "dnf5 can't install a module's profiles; set enable_only => true");
    let stream = match (spec.wanted(), before) {
        // Another profile is no reason to leave the stream.
        (_, Module::Enabled { stream, .. }) if spec.acceptable.iter().any(|wanted| before.satisfies(wanted)) => {
            format!(":{stream}")
        }
        (Ensure::Version(wanted), _) => format!(":{}", wanted.text),
        _ => String::new(),
    };
    let module = format!("{}{stream}", spec.name);
    let operand = spec.flavor.as_ref().map_or_else(|| module.clone(), |flavor| format!("{module}/{flavor}"));
    // Nothing is removed for the sake of a stream or a profile that does not exist.
    ensure!(*before == Module::Unset || is_offered(dnf, &module, spec, host)?, "Could not find module {operand}");
    reset(dnf, step, host)?;
    if spec.enable_only {
        return run_dnf(dnf, "enable", &operand, spec, host);
    }
    let lacks_default_profile = |error: &ragent_api::Error| {
        let message = format!("{error:#}");
        ["missing", "broken"].iter().any(|word| message.contains(&format!("{word} groups or modules: {operand}")))
    };
    match run_dnf(dnf, "install", &operand, spec, host) {
        Err(error) if spec.flavor.is_none() && lacks_default_profile(&error) => {
            run_dnf(dnf, "enable", &operand, spec, host)
        }
        installed => installed,
    }
}
