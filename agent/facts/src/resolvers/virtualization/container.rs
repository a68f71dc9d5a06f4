//! Containers, by the marks that they leave on process 1.

use serde_json::Value;

use crate::host::Host;
use crate::tree;

/// The value of `container` in the environment of process 1, which only root may read.
pub(super) fn manager(host: &Host) -> Option<String> {
    host.read("/proc/1/environ")?.split('\0').find_map(|entry| entry.strip_prefix("container=")).map(String::from)
}

/// The container's kind, and its entry in `hypervisors`.
pub(super) fn detect(host: &Host) -> Option<(&'static str, Value)> {
    let cgroups = host.read("/proc/1/cgroup").unwrap_or_default();
    let docker_id = cgroups.lines().find_map(|line| line.split_once("docker/")).map(|(_, id)| id);
    match manager(host).as_deref() {
        Some(name) if name.starts_with("lxc") => Some(("lxc", tree::compact([]).into())),
        _ if docker_id.is_some() => Some(("docker", tree::compact([("id", docker_id.into())]).into())),
        Some("systemd-nspawn") => {
            Some(("systemd_nspawn", tree::compact([("id", host.value("/etc/machine-id").into())]).into()))
        }
        _ => None,
    }
}

/// The OpenVZ container's number, which is 0 on the host.
pub(super) fn openvz_id(host: &Host) -> Option<u64> {
    if host.list("/proc/vz").is_empty() || host.exists("/proc/lve/list") {
        return None;
    }
    status_number(host, "envID:")
}

pub(super) fn vserver(host: &Host) -> Option<&'static str> {
    let context = status_number(host, "VxID:").or_else(|| status_number(host, "s_context:"))?;
    Some(if context == 0 { "vserver_host" } else { "vserver" })
}

fn status_number(host: &Host, label: &str) -> Option<u64> {
    host.read("/proc/self/status")?.lines().find_map(|line| line.strip_prefix(label)?.trim().parse().ok())
}
