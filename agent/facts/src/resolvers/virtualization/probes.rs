//! What virt-what, lspci and dmidecode would tell Facter, read without them.

use super::container;
use crate::host::Host;
use crate::resolvers::dmi;

/// virt-what's verdict, in Facter's words. The first test that holds wins.
pub(super) fn virt_what(host: &Host) -> Option<&'static str> {
    let signature = host.hypervisor_signature.as_deref().unwrap_or_default();
    let [maker, product, bios] = ["sys_vendor", "product_name", "bios_vendor"].map(|name| dmi::field(host, name));
    let manager = container::manager(host).unwrap_or_default();
    let file_has = |path: &str, text: &str| host.read(path).is_some_and(|content| content.contains(text));
    let tree_names = |name: &str| file_has("/proc/device-tree/hypervisor/compatible", name);
    let machine = host.kernel.machine.as_str();
    let is_power_guest = machine.starts_with("ppc64") && file_has("/proc/cpuinfo", "pSeries");
    Some(match signature {
        "XenVMMXenVMM" if !bios.is_empty() => "xenhvm",
        _ if file_has("/proc/xen/capabilities", "control_d") => "xen0",
        _ if maker.starts_with("Alibaba") => "alibaba_cloud",
        _ if signature == "VMwareVMware" || maker.starts_with("VMware") || tree_names("vmware") => "vmware",
        "Microsoft Hv" => "hyperv",
        _ if maker == "Microsoft Corporation" && product == "Virtual Machine" => "virtualpc",
        _ if maker == "innotek GmbH" => "virtualbox",
        _ if signature == "bhyve bhyve " || bios.starts_with("BHYVE") => "bhyve",
        _ if host.exists("/proc/vz") && !host.exists("/proc/bc") => "openvz",
        _ if manager.starts_with("lxc") => "lxc",
        _ if machine.starts_with("s390") => "zlinux",
        _ if bios.starts_with("Parallels") => "parallels",
        _ if maker.starts_with("Nutanix") => "nutanix_ahv",
        _ if maker.starts_with("oVirt") => "ovirt",
        _ if product.starts_with("RHEV Hypervisor") => "rhev",
        _ if host.exists("/proc/xen") || file_has("/sys/hypervisor/type", "xen") || tree_names("xen") => "xen",
        "KVMKVMKVM" => "kvm",
        "TCGTCGTCGTCG" => "qemu",
        _ if product.starts_with("KVM") || maker.starts_with("KVM") || tree_names("linux,kvm") => "kvm",
        _ if maker == "Amazon EC2" && !product.contains(".metal") => "kvm",
        _ if maker.starts_with("QEMU") => "qemu",
        _ if host.list("/proc/device-tree").iter().any(|node| node.contains("fw-cfg")) => "qemu",
        "LKVMLKVMLKVM" => "lkvm",
        _ if host.exists("/.dockerenv") || file_has("/proc/self/cgroup", "/docker/") => "docker",
        _ if manager == "podman" || file_has("/proc/self/cgroup", "/libpod-") => "podman",
        _ if is_power_guest && file_has("/proc/cpuinfo", "emulated by qemu") => "ibm_power-kvm",
        _ if is_power_guest && file_has("/proc/ppc64/lparcfg", "shared_processor_mode=1") => "ibm_power-lpar_shared",
        _ if is_power_guest => "ibm_power-lpar_dedicated",
        "OpenBSDVMM58" => "vmm",
        _ if maker == "Amazon EC2" => "aws",
        _ => return None,
    })
}

/// The hypervisor that the first emulated PCI device gives away.
pub(super) fn pci(host: &Host) -> Option<&'static str> {
    host.list("/sys/bus/pci/devices").iter().find_map(|slot| {
        let id = |name: &str| host.value(&format!("/sys/bus/pci/devices/{slot}/{name}"));
        match id("vendor")?.as_str() {
            "0x80ee" => Some("virtualbox"),
            "0x5853" => Some("xenhvm"),
            "0x1414" if id("device")? == "0x5353" => Some("hyperv"),
            "0x1ae0" if id("class")?.starts_with("0x8007") => Some("gce"),
            "0x15ad" => Some("vmware"),
            "0x1ab8" => Some("parallels"),
            "0x1af4" => Some("kvm"),
            _ => None,
        }
    })
}

/// The raw SMBIOS table, which only root may read.
fn smbios(host: &Host) -> Vec<u8> {
    std::fs::read(host.path("/sys/firmware/dmi/tables/DMI")).unwrap_or_default()
}

/// The rest of the SMBIOS string that starts with `prefix`.
pub(super) fn firmware_string(host: &Host, prefix: &str) -> Option<String> {
    let table = smbios(host);
    String::from_utf8_lossy(&table).split_once(prefix)?.1.split(['\0', ' ']).next().map(String::from)
}

/// VMware's releases differ in where their BIOS starts.
pub(super) fn vmware_release(host: &Host) -> Option<&'static str> {
    let [0, _, _, _, _, _, low, high, ..] = smbios(host)[..] else { return None };
    Some(match u16::from_le_bytes([low, high]) {
        0xe848 => "ESXi 2.5",
        0xe7c7 => "ESXi 3.0",
        0xe66c | 0xe791 => "ESXi 3.5",
        0xea55 | 0xea6c => "ESXi 4.0",
        0xea2e => "ESXi 4.1",
        0xe72c => "ESXi 5.0",
        0xea0c => "ESXi 5.1",
        0xea05 => "ESXi 5.5",
        0xe99e | 0xe9a4 => "ESXi 6.0",
        0xea58 => "ESXi 6.5",
        0xea52 | 0xea49 => "ESXi 6.7",
        0xea5e => "Fusion 8.5",
        _ => return None,
    })
}
