//! Tells the daemon whether units are in the state that their resources ask for.

use std::time::Duration;

use ragent_api::{Reader, Result, WatchedUnit, ensure};

use super::spec::{Enable, systemd_is_running};
use super::systemd::{Enablement, blocks_in, in_full, is_active, property, systemctl};

/// The daemon has its own work to get back to.
const TIMEOUT: Duration = Duration::from_secs(30);

pub struct UnitState {
    /// The unit's own name, where the resource may use an alias.
    pub id: String,
    /// `None` while systemd is starting, stopping or restarting it, which is not to be disturbed.
    pub drift: Option<UnitDrift>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct UnitDrift {
    pub of_running: bool,
    pub of_enable: bool,
}

/// In the order of `units`, with one command for all.
pub fn unit_states(units: &[&WatchedUnit]) -> Result<Vec<UnitState>> {
    let host = Reader::default();
    let properties = "--property=Id,ActiveState,UnitFileState,Job,Type,RemainAfterExit";
    let command = systemctl(&host, &["show", properties, "--"])?.args(units.iter().map(|unit| in_full(&unit.name)));
    let answer = host.query(&command.timeout(TIMEOUT))?.checked()?.text();
    let blocks: Vec<_> = blocks_in(&answer).collect();
    ensure!(blocks.len() == units.len(), "systemctl show gave {} states for {} units", blocks.len(), units.len());
    let state = |(block, unit): (&str, &&WatchedUnit)| UnitState {
        id: property(block, "Id=").to_owned(),
        drift: drift(block, unit),
    };
    Ok(blocks.into_iter().zip(units).map(state).collect())
}

fn drift(block: &str, wanted: &WatchedUnit) -> Option<UnitDrift> {
    let has_job = !matches!(property(block, "Job="), "" | "0");
    if has_job || matches!(property(block, "ActiveState="), "activating" | "deactivating") {
        return None;
    }
    // Every run starts such a unit, and it never counts as running.
    let never_stays = property(block, "Type=") == "oneshot" && property(block, "RemainAfterExit=") == "no";
    let enablement = Enablement(property(block, "UnitFileState=").to_owned());
    let enable = wanted.enable.as_deref().and_then(Enable::named);
    Some(UnitDrift {
        of_running: !never_stays && wanted.running.is_some_and(|running| running != is_active(block)),
        of_enable: enable.is_some_and(|enable| !enablement.satisfies(enable)),
    })
}

/// systemd stops services and unmounts file systems then, and none of that is drift.
pub fn is_shutting_down() -> bool {
    let host = Reader::default();
    let ask = || host.query(&systemctl(&host, &["is-system-running"])?.timeout(TIMEOUT));
    systemd_is_running(&host) && ask().is_ok_and(|answer| answer.text().trim() == "stopping")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_settled_unit_can_have_drifted() {
        let wanted = WatchedUnit { name: "a".into(), running: Some(true), enable: Some("true".into()) };
        let found = |block| drift(block, &wanted).map(|drift| (drift.of_running, drift.of_enable));
        assert_eq!(found("ActiveState=active\nUnitFileState=enabled\nJob="), Some((false, false)));
        assert_eq!(found("ActiveState=failed\nUnitFileState=disabled\nJob="), Some((true, true)));
        assert_eq!(found("ActiveState=inactive\nUnitFileState=static\nJob=71"), None);
        assert_eq!(found("ActiveState=activating\nUnitFileState=enabled\nJob="), None);
        let oneshot = "Type=oneshot\nRemainAfterExit=no\nActiveState=inactive\nUnitFileState=static";
        assert_eq!(found(oneshot), Some((false, false)));
    }
}
