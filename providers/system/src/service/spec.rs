//! What a service resource asks for.

use ragent_api::{Attribute, Command, Params, Reader, Resource, Result, Role, Schema, bail, ensure};

use crate::tools::{check_operand, is_debian, is_red_hat, require_tools, with_system_path};

const NOT_ON_LINUX: &str = "No effect on Linux, as in Puppet.";

pub static SCHEMA: Schema = Schema {
    kind: "Service",
    doc: "A service. A notification restarts it if it runs.",
    providers: &["systemd", "debian", "init", "base"],
    refreshes: true,
    attributes: &[
        Attribute::namevar("name", "The unit or init script."),
        Attribute::property("ensure", "`running` or `true`, `stopped` or `false`."),
        Attribute::property("enable", "`true`, `false` or systemd's `mask`. Static and indirect units count as both."),
        Attribute::parameter("start", "A command to start it."),
        Attribute::parameter("stop", "A command to stop it."),
        Attribute::parameter("restart", "A command to restart it."),
        Attribute::parameter("status", "A command that exits with 0 if it runs. It runs under noop too."),
        Attribute::parameter("hasstatus", "`false` uses `pattern` in place of the script's `status`."),
        Attribute::parameter("hasrestart", "Use the script's `restart`. By default it stops and starts."),
        Attribute::parameter("binary", "What `base` runs to start it."),
        Attribute::parameter("pattern", "A regex for its line in `ps -ef`; by default `binary` or the name."),
        Attribute::parameter("path", "Where init scripts are; /etc/init.d by default."),
        Attribute::parameter("control", NOT_ON_LINUX),
        Attribute::parameter("manifest", NOT_ON_LINUX),
        Attribute::parameter("timeout", NOT_ON_LINUX),
    ],
    // Its `path` is where to search.
    affected_paths: |_| Vec::new(),
    has_side_effects: true,
    ..Schema::DEFAULT
};

/// The `provider` parameter.
#[derive(Clone, Copy, PartialEq)]
pub enum Manager {
    Systemd,
    Debian,
    Init,
    Base,
}

impl Manager {
    const NAMED: [(&str, Self); 4] =
        [("systemd", Self::Systemd), ("debian", Self::Debian), ("init", Self::Init), ("base", Self::Base)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn native(host: &Reader) -> Result<Self> {
        let manager = if systemd_is_running(host) {
            Self::Systemd
        } else if is_debian() {
            Self::Debian
        } else if is_red_hat() || host.exists("/sbin/openrc-run") {
            bail!("Could not find a suitable provider for service: systemd is not running; choose init or base")
        } else if host.exists("/etc/init.d") {
            Self::Init
        } else {
            Self::Base
        };
        Ok(manager)
    }

    pub fn check_working(self, host: &Reader) -> Result<()> {
        match self {
            Self::Systemd => {
                let running = systemd_is_running(host);
                ensure!(running, "Provider systemd is not functional on this host: systemd is not running");
                require_tools(host, "systemd", &["systemctl"])
            }
            Self::Debian => require_tools(host, "debian", &["update-rc.d", "invoke-rc.d", "service"]),
            Self::Init | Self::Base => Ok(()),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Enable {
    True,
    False,
    Mask,
}

impl Enable {
    const NAMED: [(&str, Self); 3] = [("true", Self::True), ("false", Self::False), ("mask", Self::Mask)];

    pub fn name(self) -> &'static str {
        Self::NAMED[self as usize].0
    }

    pub fn named(name: &str) -> Option<Self> {
        Self::NAMED.iter().find(|(known, _)| *known == name).map(|(_, enable)| *enable)
    }

    pub fn of(enabled: bool) -> Self {
        if enabled { Self::True } else { Self::False }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Verb {
    Start,
    Stop,
    Restart,
    Status,
}

impl Verb {
    pub fn name(self) -> &'static str {
        ["start", "stop", "restart", "status"][self as usize]
    }
}

pub struct Spec {
    pub name: String,
    /// `Service[title]`
    pub reference: String,
    provider: Option<Manager>,
    pub running: Option<bool>,
    pub enable: Option<Enable>,
    /// The operator's own commands, by [`Verb`].
    commands: [Option<Command>; 4],
    pub binary: Option<Command>,
    pub has_status: bool,
    pub has_restart: bool,
    pub pattern: String,
    pub directories: Vec<String>,
    /// Those that say how to control it, and not what it should be.
    pub parameters: Params,
}

impl Spec {
    pub fn parse(resource: &Resource) -> Result<Self> {
        let params = &resource.params;
        let name = resource.name("name");
        let own = |verb: Verb| command(params, verb.name());
        let path = params.texts("path")?.unwrap_or_else(|| vec!["/etc/init.d".into()]);
        let states = [("running", true), ("stopped", false), ("true", true), ("false", false)];
        let mut parameters = params.clone();
        parameters.retain(&SCHEMA.named(Role::Parameter).chain(["provider"]).collect::<Vec<_>>());
        Ok(Self {
            parameters,
            reference: resource.to_string(),
            provider: params.choice("provider", &Manager::NAMED)?,
            running: params.choice("ensure", &states)?,
            enable: params.choice("enable", &Enable::NAMED)?,
            commands: [own(Verb::Start)?, own(Verb::Stop)?, own(Verb::Restart)?, own(Verb::Status)?],
            binary: command(params, "binary")?,
            has_status: params.flag("hasstatus")?.unwrap_or(true),
            has_restart: params.flag("hasrestart")?.unwrap_or(false),
            pattern: params.text("pattern")?.or(params.text("binary")?).unwrap_or_else(|| name.clone()),
            directories: path.iter().flat_map(|list| list.split(':')).map(str::to_owned).collect(),
            name,
        })
    }

    pub fn manager(&self, host: &Reader) -> Result<Manager> {
        self.provider.map_or_else(|| Manager::native(host), Ok)
    }

    pub fn own_command(&self, verb: Verb) -> Option<&Command> {
        self.commands[verb as usize].as_ref()
    }

    /// The checks that depend on which manager the host has.
    pub fn check_for(&self, manager: Manager) -> Result<()> {
        ensure!(
            self.enable != Some(Enable::Mask) || manager == Manager::Systemd,
            "Provider {} must have features 'maskable' to set 'enable' to 'mask'",
            manager.name()
        );
        match manager {
            // systemctl expands wildcards. The root mount is `-.mount`, and names always follow a `--`.
            Manager::Systemd => check_operand("service name", self.name.trim_start_matches('-'), "*?["),
            Manager::Debian | Manager::Init => check_operand("service name", &self.name, "/"),
            Manager::Base => Ok(()),
        }
    }
}

fn command(params: &Params, name: &str) -> Result<Option<Command>> {
    let build = |line: String| Command::line(&line).keep_locale().combined().sensitive(params.is_sensitive(name));
    Ok(params.text(name)?.map(build).map(with_system_path))
}

pub fn systemd_is_running(host: &Reader) -> bool {
    matches!(host.read("/proc/1/comm"), Ok(Some(name)) if name.starts_with(b"systemd"))
}
