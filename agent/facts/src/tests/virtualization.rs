use serde_json::json;

use super::Machine;

const QUERIES: &str = "virtual is_virtual hypervisors";

#[test]
fn a_server_is_physical() {
    assert_eq!(Machine::from_fixture("machines/server").ask(QUERIES), json!(["physical", false, ""]));
}

#[test]
fn hypervisors_by_signature_and_firmware() {
    let kvm = "KVMKVMKVM";
    for (signature, maker, product, platform, hypervisors) in [
        (kvm, "QEMU", "Standard PC (Q35 + ICH9, 2009)", "kvm", json!({"kvm": {}})),
        (kvm, "Amazon EC2", "m6i.large", "kvm", json!({"kvm": {"amazon": true}})),
        (kvm, "Google", "Google Compute Engine", "gce", json!({"kvm": {"google": true}})),
        (kvm, "OpenStack Foundation", "OpenStack Nova", "kvm", json!({"kvm": {"openstack": true}})),
        (kvm, "innotek GmbH", "VirtualBox", "virtualbox", json!({"virtualbox": {}})),
        ("TCGTCGTCGTCG", "QEMU", "Standard PC", "qemu", json!("")),
        ("VMwareVMware", "VMware, Inc.", "VMware7,1", "vmware", json!({"vmware": {}})),
        ("Microsoft Hv", "Microsoft Corporation", "Virtual Machine", "hyperv", json!({"hyperv": {}})),
        ("XenVMMXenVMM", "Xen", "HVM domU", "xenhvm", json!({"xen": {"context": "hvm", "privileged": false}})),
    ] {
        let mut machine = Machine::new();
        machine.signature = Some(signature);
        machine.dmi(&[("sys_vendor", maker), ("bios_vendor", maker), ("product_name", product)]);
        let expected = json!([platform, true, hypervisors]);
        assert_eq!(
            machine.program("/usr/sbin/virt-what", "exit 1").ask(QUERIES),
            expected,
            "{product}, with virt-what"
        );
    }
}

#[test]
fn the_answer_stays_what_facters_was_with_the_installed_tools() {
    let mut machine = Machine::new();
    machine.signature = Some("TCGTCGTCGTCG");
    machine.file("/sys/bus/pci/devices/0000:00:03.0/vendor", "0x1af4\n");
    assert_eq!(machine.ask(QUERIES), json!(["physical", false, ""]));
    assert_eq!(machine.program("/usr/bin/lspci", "exit 1").ask("virtual"), "kvm");
    assert_eq!(machine.program("/usr/sbin/virt-what", "exit 1").ask("virtual"), "qemu");
}

#[test]
fn versions_from_the_smbios_table() {
    let machine = Machine::new();
    machine.file("/sys/firmware/dmi/tables/DMI", b"\0\x18\0\0\x01\x02\x52\xea\0vboxVer_7.0.18\0vboxRev_162988\0\0");
    machine.dmi(&[("product_name", "VirtualBox")]);
    assert_eq!(machine.ask("hypervisors.virtualbox"), json!({"revision": "162988", "version": "7.0.18"}));
    machine.dmi(&[("sys_vendor", "VMware, Inc.")]);
    assert_eq!(machine.ask("hypervisors.vmware.version"), "ESXi 6.7");
}

#[test]
fn containers() {
    for (path, content, platform, hypervisors) in [
        ("/proc/1/cgroup", "3:cpu:/docker/4f2a\n", "docker", json!({"docker": {"id": "4f2a"}})),
        ("/.dockerenv", "", "docker", json!("")),
        ("/proc/1/environ", "A=b\0container=lxc\0", "lxc", json!({"lxc": {}})),
        ("/proc/1/environ", "container=podman\0", "podman", json!("")),
        ("/proc/1/environ", "container=systemd-nspawn\0", "systemd_nspawn", json!({"systemd_nspawn": {"id": "abc"}})),
        ("/proc/vz/veinfo", "", "openvzve", json!({"openvz": {"host": false, "id": 101}})),
    ] {
        let machine = Machine::new();
        machine.file("/etc/machine-id", "abc\n").file("/proc/self/status", "envID:\t101\n").file(path, content);
        if hypervisors == "" {
            // Only virt-what tells Facter of these.
            machine.program("/usr/sbin/virt-what", "exit 1");
        }
        assert_eq!(machine.ask(QUERIES), json!([platform, true, hypervisors]));
    }
}

#[test]
fn a_xen_host_is_physical_and_lists_its_guests() {
    let machine = Machine::new();
    machine.file("/dev/xen/evtchn", "").file("/proc/xen/capabilities", "control_d\n");
    machine.program("/usr/sbin/xl", r"printf 'Name ID Mem\nDomain-0 0 512\nweb 1 512\ndb 2 512\n'");
    let answers = machine.ask("virtual is_virtual xen.domains xendomains hypervisors.xen.privileged");
    assert_eq!(answers, json!(["xen0", false, ["web", "db"], "web,db", true]));
}
