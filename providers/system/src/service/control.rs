//! Starting, stopping and checking one service, whichever manager it has.

use ragent_api::{Command, Context, Reader, Result, Writer, ensure};
use ragent_base::log::Level;

use super::spec::{Enable, Manager, Spec, Verb};
use super::systemd::{self, Units};
use super::{processes, scripts};
use crate::tools::tool;

#[derive(Clone, Copy)]
pub struct Service<'a> {
    pub spec: &'a Spec,
    pub manager: Manager,
}

impl Service<'_> {
    /// The operator's command for `verb`, or else the manager's, if it has one.
    fn command(self, verb: Verb, host: &Reader) -> Result<Option<Command>> {
        let Self { spec, manager } = self;
        if let Some(own) = spec.own_command(verb) {
            return Ok(Some(own.clone()));
        }
        let command = match (manager, verb) {
            (Manager::Systemd, _) => systemd::systemctl(host, &[verb.name(), "--", &spec.name])?.combined(),
            (Manager::Base, Verb::Start) => {
                spec.binary.clone().context("Services must specify a start command or a binary")?
            }
            (Manager::Base, _) => return Ok(None),
            (_, Verb::Status) if !spec.has_status => return Ok(None),
            (_, Verb::Restart) if !spec.has_restart => return Ok(None),
            (Manager::Debian, Verb::Status) if scripts::exists(&spec.name, host) => {
                tool(host, "service")?.args([&spec.name, "status"])
            }
            _ => scripts::command(spec, verb, host)?,
        };
        Ok(Some(command))
    }

    pub fn is_running(self, units: &Units, host: &Reader) -> Result<bool> {
        if self.manager == Manager::Systemd && self.spec.own_command(Verb::Status).is_none() {
            return Ok(units.unit(&self.spec.name, host)?.active);
        }
        // A script or status command that isn't installed yet, as under noop, means that nothing runs.
        let status = match self.command(Verb::Status, host) {
            Ok(None) => return Ok(processes::find(&self.spec.pattern, host)?.is_some()),
            Ok(Some(command)) => host.probe(&command),
            Err(error) if self.manager == Manager::Init => return Err(error),
            Err(error) => Err(error),
        };
        let status = status.inspect_err(|error| host.log(Level::Info, format_args!("Taken for stopped: {error:#}")));
        Ok(status.is_ok_and(|output| output.succeeded()))
    }

    /// The value of `enable`, and whether it will do. `None` if the manager has no such thing.
    pub fn enabled(self, units: &Units, host: &Reader) -> Result<Option<(Enable, bool)>> {
        let Spec { name, enable: wanted, .. } = self.spec;
        match self.manager {
            Manager::Systemd => {
                let current = units.enablement(name, host)?;
                Ok(Some((current.value(*wanted), wanted.is_none_or(|wanted| current.satisfies(wanted)))))
            }
            Manager::Debian => {
                let current = Enable::of(scripts::is_enabled(name, host)?);
                Ok(Some((current, wanted.is_none_or(|wanted| wanted == current))))
            }
            Manager::Init | Manager::Base => Ok(None),
        }
    }

    /// Brings `enable` about, unless it holds already.
    pub fn sync_enable(self, host: &mut Writer) -> Result<()> {
        let Some(wanted) = self.spec.enable else { return Ok(()) };
        let name = &self.spec.name;
        let enabled = wanted == Enable::True;
        match self.manager {
            Manager::Systemd => systemd::set_enabled(name, wanted, host)?,
            Manager::Debian if scripts::is_enabled(name, host)? != enabled => {
                scripts::set_enabled(name, enabled, host)?;
                let changed = scripts::is_enabled(name, host)? == enabled;
                ensure!(changed, "update-rc.d succeeded, but changed nothing; see Default-Start in /etc/init.d/{name}");
            }
            _ => {}
        }
        Ok(())
    }

    pub fn control(self, verb: Verb, host: &mut Writer) -> Result<()> {
        let Self { spec, manager } = self;
        if manager != Manager::Systemd {
            return self.run(verb, host);
        }
        if verb != Verb::Stop {
            let unmask = verb == Verb::Start && spec.own_command(verb).is_none();
            systemd::prepare_to_start(&spec.name, unmask, host)?;
        }
        self.run(verb, host).map_err(|error| systemd::with_journal(&error, verb, &spec.name, host))
    }

    fn run(self, verb: Verb, host: &mut Writer) -> Result<()> {
        let Spec { name, reference, pattern, .. } = self.spec;
        match self.command(verb, host)? {
            Some(command) => {
                let done = host.run(&command).and_then(|output| output.checked());
                done.map(drop).with_context(|| format!("Could not {} {reference}", verb.name()))
            }
            None if verb == Verb::Restart => {
                self.run(Verb::Stop, host)?;
                self.run(Verb::Start, host)
            }
            None => {
                let pid = processes::find(pattern, host)?;
                let pid = pid.with_context(|| format!("Could not stop {reference}: no process matches /{pattern}/"))?;
                ensure!(pid != 1, "Could not stop {reference}: /{pattern}/ matches process 1");
                processes::terminate(pid, host).with_context(|| format!("Could not kill {name}, PID {pid}"))
            }
        }
    }
}
