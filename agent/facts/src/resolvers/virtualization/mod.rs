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

pub(super) const VIRTUAL: Resolver = Resolver::new(&["virtual", "is_virtual"], virtual_facts);
pub(super) const HYPERVISORS: Resolver = Resolver::new(&["hypervisors"], hypervisors);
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
    if let Some(platform) = certain_platform(host) {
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
        .or_else(|| dmi::field(host, "bios_vendor").contains("Amazon EC2").then_some("kvm"))
        .or_else(|| by_product(host))
        .or_else(|| probes::lspci(host));
    Ok(likely.unwrap_or("physical").to_owned())
}

fn certain_platform(host: &Host) -> Option<&'static str> {
    if let Some((kind, _)) = container::detect(host) {
        Some(kind)
    } else if dmi::field(host, "bios_vendor").contains("Google") {
        Some("gce")
    } else if host.has(FactChange::IllumosZone) && host.kernel.version == "BrandZ virtual linux" {
        Some("illumos-lx")
    } else if host.is_root {
        probes::virt_what(host)
    } else {
        None
    }
}

fn by_product(host: &Host) -> Option<&'static str> {
    let product = dmi::field(host, "product_name");
    PRODUCTS.iter().find(|(words, _)| product.contains(words)).map(|(_, platform)| *platform)
}

fn xen_role(host: &Host) -> Option<&'static str> {
    if host.exists("/dev/xen/evtchn") {
        return Some("xen0");
    }
    let is_ignored_link = host.has(FactChange::IgnoresXenDiskLink) && host.path("/dev/xvda1").is_symlink();
    let has_xen_disk = host.exists("/dev/xvda1") && !is_ignored_link;
    (host.exists("/proc/xen") || has_xen_disk).then_some("xenu")
}

fn hypervisors(host: &Host, out: &mut Output) -> Result<()> {
    let maker = dmi::field(host, "sys_vendor");
    let product = dmi::field(host, "product_name");
    let bios = dmi::field(host, "bios_vendor");
    let named = by_product(host);
    let on_bus = probes::lspci(host);
    let probed = [probes::virt_what(host), on_bus];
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
        let details = tree::compact([("revision", detail("vboxRev_")), ("version", detail("vboxVer_"))]);
        out.set("hypervisors.virtualbox", details);
    }
    if shows("vmware") || product == "VMware" || maker == "VMware, Inc." {
        out.set("hypervisors.vmware", tree::compact([("version", probes::vmware_release(host).into())]));
    }
    if platform(host)?.starts_with("xen") {
        let context = if [named, on_bus].contains(&Some("xenhvm")) { "hvm" } else { "pv" };
        let is_control = host.value("/proc/xen/capabilities").as_deref() == Some("control_d");
        let is_privileged = is_control || xen_role(host) == Some("xen0");
        out.set("hypervisors.xen", json!({"context": context, "privileged": is_privileged}));
    }
    Ok(())
}

/// The guests of a Xen host.
fn xen(host: &Host, out: &mut Output) -> Result<()> {
    let Some(role) = xen_role(host) else { return Ok(()) };
    if probes::virt_what(host).unwrap_or(role) != "xen0" {
        return Ok(());
    }
    let tool = ["/usr/sbin/xl", "/usr/sbin/xm"].into_iter().map(|path| host.path(path)).find(|path| path.exists());
    let table = match tool {
        Some(tool) => host.run(&tool, &["list"])?,
        None => String::new(),
    };
    let names = table.lines().skip(1).filter_map(|line| line.split_whitespace().next());
    let domains: Vec<_> = names.filter(|name| *name != "Domain-0").collect();
    out.set_legacy("xendomains", domains.join(","));
    out.set("xen.domains", domains);
    Ok(())
}
