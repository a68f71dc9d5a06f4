//! What facts are read from, and what comes over the network.

use std::fs::{self, Permissions};
use std::hint::black_box;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use ragent_api::remote::Metadata;
use ragent_facts::{Format, parsers, render};

use crate::{Input, write};

/// Files and programs, by the resolver that reads them.
const SOURCES: [(&str, &str); 29] = [
    ("os", "etc/os-release"),
    ("os", "etc/redhat-release"),
    ("os", "etc/debian_version"),
    ("os", "etc/lsb-release"),
    ("os", "etc/system-release"),
    ("os", "bin/lsb_release"),
    ("memory", "proc/meminfo"),
    ("processors", "proc/cpuinfo"),
    ("processors", "sys/devices/system/cpu/online"),
    ("processors", "bin/uname"),
    ("mountpoints", "proc/self/mounts"),
    ("filesystems", "proc/filesystems"),
    ("load_averages", "proc/loadavg"),
    ("system_uptime", "proc/uptime"),
    ("networking.fqdn", "etc/resolv.conf"),
    ("ssh", "etc/ssh/ssh_host_rsa_key.pub"),
    ("virtual", "proc/1/cgroup"),
    ("virtual", "bin/vmware"),
    ("dmi", "sys/class/dmi/id/chassis_type"),
    ("disks", "sys/block/sda/size"),
    ("partitions", "sys/block/sda/sda1/size"),
    ("partitions", "run/udev/data/b8:1"),
    ("partitions", "bin/blkid"),
    ("zfs_version", "bin/zfs"),
    ("zpool_version", "bin/zpool"),
    ("augeas", "usr/lib/libaugeas.so.0"),
    ("dhcp", "var/lib/dhcp/dhclient.eth0.leases"),
    ("dhcp", "run/systemd/netif/leases/2"),
    ("dhcp", "var/lib/dhcpcd/eth0.lease"),
];

pub fn core(input: &Input) {
    let Some((fact, source)) = SOURCES.into_iter().find(|(_, source)| *source == input.label) else { return };
    if matches!(fact, "disks" | "partitions") {
        for (path, content) in [("device/model", "disk"), ("sda1/dev", "8:1"), ("sda1/partition", "1")] {
            write(input.scratch.join("sys/block/sda").join(path), content.as_bytes());
        }
    }
    let path = input.saved_as(source);
    fs::set_permissions(&path, Permissions::from_mode(0o700)).unwrap();
    assert!(parsers::core_fact(input.scratch, fact));
    fs::remove_file(path).unwrap();
}

pub fn files(input: &Input) {
    if matches!(input.label, "a.txt" | "a.json" | "facter.conf") {
        parsers::fact_file(&input.saved_as(input.label));
    }
}

/// What is printed as YAML reads back as the same.
pub fn yaml(input: &Input) {
    let Some(value) = parsers::read_yaml(&input.text()).filter(serde_json::Value::is_object) else { return };
    let printed = render(&value, Format::Yaml);
    assert_eq!(parsers::read_yaml(&printed), Some(value), "{printed}");
}

pub fn replies(input: &Input) {
    match input.label {
        "metadata" => parsers::metadata_reply(input.body),
        "netlink" => parsers::netlink_packet(input.body),
        "dns" => ragent_net::parsers::dns_reply(input.body),
        "listing" => {
            for entry in serde_json::from_slice::<Vec<Metadata>>(input.body).unwrap_or_default() {
                let path = Path::new(&entry.relative_path);
                assert!(path.is_relative() && path.iter().all(|name| name != ".."));
            }
        }
        label => {
            let failure = label.strip_prefix("503 ").map(|wait| ragent_net::parsers::error_reply(wait, input.body));
            black_box(failure.map(|failure| failure.to_string()));
        }
    }
}
