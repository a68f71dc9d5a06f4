//! What facts are read from. A program on the fake host is a file that holds its output.

use std::hint::black_box;

use ragent_facts::{Format, parsers, render};

use crate::{Input, write};

/// Resolvers, and the files and programs that they read.
struct Readers {
    resolvers: &'static str,
    sources: &'static str,
}

const OS: Readers = Readers {
    resolvers: "os",
    sources: "etc/os-release etc/redhat-release etc/debian_version etc/lsb-release etc/system-release \
        etc/oracle-release etc/linuxmint/info etc/alpine-release etc/selinux/config proc/self/mounts bin/lsb_release",
};

const HOST: Readers = Readers {
    resolvers: "memory processors mountpoints filesystems load_averages system_uptime networking.fqdn ssh virtual \
        hypervisors dmi disks partitions",
    sources: "proc/meminfo proc/cpuinfo proc/self/mounts proc/cmdline proc/filesystems proc/loadavg proc/uptime \
        proc/1/cgroup proc/1/environ proc/1/stat etc/resolv.conf etc/ssh/ssh_host_rsa_key.pub \
        sys/devices/system/cpu/online sys/class/dmi/id/chassis_type sys/class/dmi/id/product_name \
        sys/firmware/dmi/tables/DMI sys/block/sda/size sys/block/sda/device/model sys/block/sda/sda1/size \
        sys/block/sda/sda2/size run/udev/data/b8:2 bin/uname bin/vmware bin/blkid",
};

const VERSIONS: Readers = Readers {
    resolvers: "zfs_version zpool_version augeas aio_agent_version ruby",
    sources: "sbin/zfs sbin/zpool sbin/augparse sbin/httpd sbin/iptables sbin/haproxy sbin/mysql sbin/redis-server \
        sbin/sshd sbin/systemctl sbin/dpkg-query sbin/apt-config usr/lib/libaugeas.so.0 usr/bin/ruby \
        usr/lib/ruby/rbconfig.rb opt/puppetlabs/puppet/VERSION",
};

impl Readers {
    /// Returns the resolvers that found something.
    fn read(&self, input: &Input) -> Vec<&'static str> {
        let sources: Vec<_> = self.sources.split_whitespace().collect();
        input.saved_as_each(&sources);
        let finds = |name: &&str| !parsers::core_facts(input.directory(), name).unwrap().is_empty();
        self.resolvers.split_whitespace().filter(finds).collect()
    }
}

pub fn os_release(input: &Input) {
    OS.read(input);
}

pub fn host_files(input: &Input) {
    // udev knows the second partition, and blkid is asked about the first.
    write(input.directory().join("sys/block/sda/sda2/dev"), b"8:2");
    HOST.read(input);
}

pub fn banners(input: &Input) {
    VERSIONS.read(input);
    black_box(parsers::custom_facts(input.directory(), input.text().trim()));
}

pub fn dhcp_leases(input: &Input) {
    input.saved_as_each(&["var/lib/dhcp/dhclient.leases", "var/lib/dhcpcd/eth1.lease", "run/systemd/netif/leases/2"]);
    black_box(parsers::dhcp_servers(input.directory()));
}

pub fn external(input: &Input) {
    parsers::external_facts(&input.saved_as("facts"), &input.text());
}

pub fn facter_conf(input: &Input) {
    parsers::facter_conf(&input.saved_as("facter.conf"));
}

/// What is printed as YAML reads back as the same.
pub fn yaml(input: &Input) {
    let Some(value) = parsers::read_yaml(&input.text()).filter(serde_json::Value::is_object) else { return };
    let printed = render(&value, Format::Yaml);
    assert_eq!(parsers::read_yaml(&printed), Some(value), "{printed}");
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Scratch, seeds};

    fn from_seeds<T>(target: &str, find: impl Fn(&Input) -> Vec<T>) -> Vec<T> {
        let directory = tempfile::tempdir_in("/dev/shm").unwrap();
        let scratch = &Scratch::new(directory.path());
        seeds(target).iter().flat_map(|body| find(&Input { body, scratch })).collect()
    }

    #[test]
    fn each_resolver_finds_something_in_the_seeds() {
        for (target, readers) in [("os_release", OS), ("host_files", HOST), ("banners", VERSIONS)] {
            let found = from_seeds(target, |input| readers.read(input));
            assert_eq!(readers.resolvers.split_whitespace().find(|name| !found.contains(name)), None);
        }
    }

    #[test]
    fn the_banners_and_leases_among_the_seeds_are_read() {
        let names = from_seeds("banners", |input| {
            banners(input);
            parsers::custom_facts(input.directory(), input.text().trim()).into_iter().map(|(name, _)| name).collect()
        });
        let expected = "apache_version haproxy_version redis_server_version ssh_server_version_major systemd_version \
            iptables_persistent_version mysql_server_id pe_major_version";
        assert_eq!(expected.split(' ').find(|name| !names.iter().any(|found| found == name)), None);

        let servers = from_seeds("dhcp_leases", |input| {
            dhcp_leases(input);
            parsers::dhcp_servers(input.directory()).into_iter().flatten().collect()
        });
        assert_eq!(servers, ["192.0.2.1"; 3]);
    }
}
