//! `virtual`, `is_virtual`, `hypervisors` and `xen`.

mod container;
mod probes;

use anyhow::Result;
use ragent_release::FactChange;
use serde_json::json;

use super::dmi;
use crate::host::Host;
use crate::resolver::Legacy::Tied;
use crate::resolver::{Output, Resolver};
use crate::tree;

pub(super) const VIRTUAL: Resolver =
    Resolver { name: "virtual", provides: &["virtual", "is_virtual"], legacy: &[], resolve: virtual_facts };
pub(super) const HYPERVISORS: Resolver =
    Resolver { name: "hypervisors", provides: &["hypervisors"], legacy: &[], resolve: hypervisors };
pub(super) const XEN: Resolver =
    Resolver { name: "xen", provides: &["xen"], legacy: &[Tied("xendomains", "xen")], resolve: xen };

/// Platforms that host guests without being one.
const PHYSICAL: [&str; 6] = ["physical", "xen0", "vmware_server", "vmware_workstation", "openvzhn", "vserver_host"];

const PRODUCTS: [(&str, &str); 11] = [
    ("VMware", "vmware"),
    ("VirtualBox", "virtualbox"),
    ("Parallels", "parallels"),
    ("KVM", "kvm"),
    ("Virtual Machine", "hyperv"),
    ("RHEV Hypervisor", "rhev"),
    ("oVirt Node", "ovirt"),
    ("HVM domU", "xenhvm"),
    ("Bochs", "bochs"),
    ("OpenBSD", "vmm"),
    ("BHYVE", "bhyve"),
];

pub(super) fn is_docker(host: &Host) -> bool {
    matches!(container::detect(host), Some(("docker", _)))
}

fn virtual_facts(host: &Host, out: &mut Output) -> Result<()> {
    let platform = platform(host)?;
    out.set("is_virtual", !PHYSICAL.contains(&platform.as_str()));
    out.set("virtual", platform);
    Ok(())
}

/// Facter's answer depends on which of virt-what and lspci are installed, and so does this one. A better
/// answer would change the catalog: the ntp module, for one, writes another ntp.conf on a guest.
fn platform(host: &Host) -> Result<String> {
    let bios = dmi::field(host, "bios_vendor");
    let certain = container::detect(host)
        .map(|(kind, _)| kind)
        .or(bios.contains("Google").then_some("gce"))
        .or(is_illumos_zone(host).then_some("illumos-lx"))
        .or_else(|| host.which("virt-what").filter(|_| host.is_root).and_then(|_| probes::virt_what(host)));
    if let Some(platform) = certain {
        return Ok(platform.to_owned());
    }
    if let Some(vmware) = host.which("vmware")
        && let [maker, product] = host.run(&vmware, &["-v"])?.split_whitespace().collect::<Vec<_>>()[..]
    {
        return Ok(format!("{maker}_{product}").to_lowercase());
    }
    let likely = container::openvz_id(host)
        .map(|id| if id == 0 { "openvzhn" } else { "openvzve" })
        .or_else(|| container::vserver(host))
        .or_else(|| xen_role(host))
        .or(bios.contains("Amazon EC2").then_some("kvm"))
        .or_else(|| by_product(host))
        .or_else(|| host.which("lspci").and_then(|_| probes::pci(host)));
    Ok(likely.unwrap_or("physical").to_owned())
}

fn is_illumos_zone(host: &Host) -> bool {
    host.has(FactChange::IllumosZone) && host.kernel.version == "BrandZ virtual linux"
}

fn by_product(host: &Host) -> Option<&'static str> {
    let product = dmi::field(host, "product_name");
    PRODUCTS.iter().find(|(words, _)| product.contains(words)).map(|(_, platform)| *platform)
}

fn xen_role(host: &Host) -> Option<&'static str> {
    if host.exists("/dev/xen/evtchn") {
        Some("xen0")
    } else {
        let is_link = host.has(FactChange::IgnoresXenDiskLink) && host.path("/dev/xvda1").is_symlink();
        (host.exists("/proc/xen") || host.exists("/dev/xvda1") && !is_link).then_some("xenu")
    }
}

fn hypervisors(host: &Host, out: &mut Output) -> Result<()> {
    let [maker, product, bios] = ["sys_vendor", "product_name", "bios_vendor"].map(|name| dmi::field(host, name));
    let named = by_product(host);
    let on_bus = host.which("lspci").and_then(|_| probes::pci(host));
    let probed = [host.which("virt-what").and_then(|_| probes::virt_what(host)), on_bus];
    let shows = |platform| probed.contains(&Some(platform));

    if let Some((kind @ ("docker" | "lxc" | "systemd_nspawn"), details)) = container::detect(host) {
        out.set(&format!("hypervisors.{kind}"), details);
    }
    out.set("hypervisors.openvz", container::openvz_id(host).map(|id| json!({"id": id, "host": id == 0})));
    if maker.contains("Microsoft") || product == "Virtual Machine" {
        out.set("hypervisors.hyperv", json!({}));
    }
    let in_kvm_cloud = bios.contains("Amazon EC2") || bios.contains("Google") || product.contains("OpenStack");
    if (shows("kvm") || in_kvm_cloud) && !matches!(named, Some("virtualbox" | "parallels")) {
        let cloud = ["Google", "OpenStack", "Amazon"].into_iter().find(|name| maker.starts_with(name));
        out.set("hypervisors.kvm", cloud.map_or(json!({}), |name| json!({name.to_lowercase(): true})));
    }
    if shows("virtualbox") || product == "VirtualBox" {
        let detail = |prefix| probes::firmware_string(host, prefix).into();
        out.set(
            "hypervisors.virtualbox",
            tree::compact([("revision", detail("vboxRev_")), ("version", detail("vboxVer_"))]),
        );
    }
    if shows("vmware") || product == "VMware" || maker == "VMware, Inc." {
        out.set("hypervisors.vmware", tree::compact([("version", probes::vmware_release(host).into())]));
    }
    if platform(host)?.starts_with("xen") {
        let context = if [named, on_bus].contains(&Some("xenhvm")) { "hvm" } else { "pv" };
        let is_control = host.value("/proc/xen/capabilities").as_deref() == Some("control_d");
        out.set(
            "hypervisors.xen",
            json!({"context": context, "privileged": is_control || xen_role(host) == Some("xen0")}),
        );
    }
    Ok(())
}

/// The guests of a Xen host.
fn xen(host: &Host, out: &mut Output) -> Result<()> {
    let by_virt_what = || host.which("virt-what").and_then(|_| probes::virt_what(host));
    if xen_role(host).map(|role| by_virt_what().unwrap_or(role)) != Some("xen0") {
        return Ok(());
    }
    let tool = ["/usr/sbin/xl", "/usr/sbin/xm"].into_iter().map(|path| host.path(path)).find(|path| path.exists());
    let table = tool.map(|tool| host.run(&tool, &["list"])).transpose()?.unwrap_or_default();
    let names = table.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    let domains: Vec<_> = names.filter(|name| *name != "Domain-0").collect();
    out.set_legacy("xendomains", domains.join(","));
    out.set("xen.domains", domains);
    Ok(())
}
