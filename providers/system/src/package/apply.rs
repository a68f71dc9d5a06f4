//! Hands steps to the package manager, and checks what came of them.

use ragent_api::{Reader, Result, Writer, bail};

use super::installed::Installed;
use super::spec::Ensure;
use super::step::{Action, Step, mark_name};
use super::version::Scheme;
use super::{apt, yum};

/// Only installs with apt can be several.
pub fn apply(steps: &[&Step], host: &mut Writer) -> Result<()> {
    let first = steps[0];
    match (first.action, first.manager.scheme()) {
        (Action::Hold(hold), _) => apt::mark(first, hold, host)?,
        (Action::Remove, Scheme::Debian) => apt::remove(first, host)?,
        (Action::Remove, Scheme::Rpm) => yum::remove(first, host)?,
        (Action::Install | Action::Reinstall, Scheme::Debian) => apt::install(steps, host)?,
        (Action::Install | Action::Reinstall, Scheme::Rpm) => yum::install(first, host)?,
    }
    verify(steps, host)
}

/// A package manager can succeed without doing what was meant, so its database has the last word.
fn verify(steps: &[&Step], host: &Reader) -> Result<()> {
    let installed = Installed::read(steps[0].manager.scheme(), host)?;
    for Step { spec, manager, found: before, action } in steps {
        let now = installed.find(&before.name, *action == Action::Install, host)?;
        let name = &spec.name;
        let wanted = spec.wanted();
        let state = now.state(*manager);
        let is_not_updated = *wanted == Ensure::Latest && now.versions == before.versions;
        match action {
            Action::Hold(hold) if now.held != *hold => bail!("The mark of {name} is still {}", mark_name(now.held)),
            Action::Remove if !now.satisfies(wanted, spec, *manager) => bail!("Package {name} is still on the host"),
            Action::Install if !now.is_installed() => {
                bail!("Could not find package {name} after {} reported success", manager.name())
            }
            Action::Install if is_not_updated || !now.satisfies(wanted, spec, *manager) => {
                bail!("Failed to update to version {}, got version {state} instead", wanted.text())
            }
            _ => {}
        }
    }
    Ok(())
}
