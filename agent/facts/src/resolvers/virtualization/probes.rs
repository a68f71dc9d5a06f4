//! What virt-what, lspci and dmidecode would tell Facter, read without them.

use super::container;
use crate::host::Host;
use crate::resolvers::dmi;

/// virt-what's verdict in Facter's words, if it is installed. The first test that holds wins.
pub(super) fn virt_what(host: &Host) -> Option<&'static str> {
    host.which("virt-what")?;
    let signature = host.hypervisor_signature.as_deref().unwrap_or_default();
    let maker = dmi::field(host, "sys_vendor");
    let product = dmi::field(host, "product_name");
    let bios = dmi::field(host, "bios_vendor");
    let manager = container::manager(host).unwrap_or_default();
    let file_has = |path: &str, text: &str| host.read(path).is_some_and(|content| content.contains(text));
    let device_tree = host.read("/proc/device-tree/hypervisor/compatible").unwrap_or_default();
    let cgroups = host.read("/proc/self/cgroup").unwrap_or_default();
    let machine = host.kernel.machine.as_str();
    let is_power_guest = machine.starts_with("ppc64") && file_has("/proc/cpuinfo", "pSeries");
    let tests = [
        ("xenhvm", signature == "XenVMMXenVMM" && !bios.is_empty()),
        ("xen0", file_has("/proc/xen/capabilities", "control_d")),
        ("alibaba_cloud", maker.starts_with("Alibaba")),
        ("vmware", signature == "VMwareVMware" || maker.starts_with("VMware") || device_tree.contains("vmware")),
        ("hyperv", signature == "Microsoft Hv"),
        ("virtualpc", maker == "Microsoft Corporation" && product == "Virtual Machine"),
        ("virtualbox", maker == "innotek GmbH"),
        ("bhyve", signature == "bhyve bhyve " || bios.starts_with("BHYVE")),
        ("openvz", host.exists("/proc/vz") && !host.exists("/proc/bc")),
        ("lxc", manager.starts_with("lxc")),
        ("zlinux", machine.starts_with("s390")),
        ("parallels", bios.starts_with("Parallels")),
        ("nutanix_ahv", maker.starts_with("Nutanix")),
        ("ovirt", maker.starts_with("oVirt")),
        ("rhev", product.starts_with("RHEV Hypervisor")),
        ("xen", host.exists("/proc/xen") || file_has("/sys/hypervisor/type", "xen") || device_tree.contains("xen")),
        ("kvm", signature == "KVMKVMKVM"),
        ("qemu", signature == "TCGTCGTCGTCG"),
        ("kvm", product.starts_with("KVM") || maker.starts_with("KVM") || device_tree.contains("linux,kvm")),
        ("kvm", maker == "Amazon EC2" && !product.contains(".metal")),
        ("qemu", maker.starts_with("QEMU")),
        ("qemu", host.list("/proc/device-tree").iter().any(|node| node.contains("fw-cfg"))),
        ("lkvm", signature == "LKVMLKVMLKVM"),
        ("docker", host.exists("/.dockerenv") || cgroups.contains("/docker/")),
        ("podman", manager == "podman" || cgroups.contains("/libpod-")),
        ("ibm_power-kvm", is_power_guest && file_has("/proc/cpuinfo", "emulated by qemu")),
        ("ibm_power-lpar_shared", is_power_guest && file_has("/proc/ppc64/lparcfg", "shared_processor_mode=1")),
        ("ibm_power-lpar_dedicated", is_power_guest),
        ("vmm", signature == "OpenBSDVMM58"),
        ("aws", maker == "Amazon EC2"),
    ];
    tests.into_iter().find(|(_, holds)| *holds).map(|(platform, _)| platform)
}

/// The hypervisor that the first emulated PCI device gives away, if lspci is installed.
pub(super) fn lspci(host: &Host) -> Option<&'static str> {
    host.which("lspci")?;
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
    // The first structure is of type 0, the BIOS, and has its address segment at offset 6.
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
