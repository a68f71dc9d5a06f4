//! Containers, by the marks that they leave on process 1.

use ragent_release::FactChange;
use serde_json::{Value, json};

use crate::host::Host;
use crate::tree;

/// The value of `container` in the environment of process 1, which only root may read.
pub(super) fn manager(host: &Host) -> Option<String> {
    host.read("/proc/1/environ")?.split('\0').find_map(|entry| entry.strip_prefix("container=")).map(String::from)
}

/// A container's kind, and its entry in `hypervisors`.
type Container = (&'static str, Value);

pub(super) fn detect(host: &Host) -> Option<Container> {
    let manager = manager(host).filter(|name| !name.is_empty());
    let by_manager = manager.and_then(|name| by_manager(host, &name));
    let is_lxc = matches!(by_manager, Some(("lxc", _)));
    let is_docker_first = host.has(FactChange::DockerMark) || (!host.has(FactChange::ContainerManagers) && !is_lxc);
    if is_docker_first { docker(host).or(by_manager) } else { by_manager.or_else(|| docker(host)) }
}

fn docker(host: &Host) -> Option<Container> {
    let cgroups = host.read("/proc/1/cgroup").unwrap_or_default();
    let id = cgroups.lines().find_map(|line| line.split_once("docker/")).map(|(_, id)| id);
    let is_marked = host.has(FactChange::DockerMark) && host.exists("/.dockerenv");
    (id.is_some() || is_marked).then(|| ("docker", tree::compact([("id", id.into())]).into()))
}

fn by_manager(host: &Host, name: &str) -> Option<Container> {
    if name == "systemd-nspawn" {
        return Some(("systemd_nspawn", tree::compact([("id", host.value("/etc/machine-id").into())]).into()));
    }
    if !host.has(FactChange::ContainerManagers) {
        return name.starts_with("lxc").then(|| ("lxc", json!({})));
    }
    let kind = match name {
        "lxc" if !host.has(FactChange::LxcUnrecognised) => "lxc",
        "podman" => "podman",
        "crio" => "crio",
        "oci" if host.has(FactChange::OciContainer) => "oci",
        "lxc-virtwhat" if host.has(FactChange::LaterContainerManagers) => "lxc-virtwhat",
        "zone" if host.has(FactChange::LaterContainerManagers) => return None,
        _ if host.has(FactChange::DockerMark) => return None,
        _ => "container_other",
    };
    Some((kind, json!({})))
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
