//! The native equivalents of fact files.

use std::path::Path;

use anyhow::Result;
use ragent_base::plugins::recognise;

use super::context::Context;
use super::{apt, stdlib, versions};

pub(super) struct KnownFile {
    /// As `agent/base/src/plugins/known.txt` names it.
    pub behaviour: &'static str,
    pub provides: &'static [&'static str],
    pub reads: &'static [&'static str],
    pub resolve: fn(&mut Context) -> Result<()>,
}

impl KnownFile {
    pub fn recognise(file: &Path, source: &[u8]) -> Option<&'static Self> {
        let behaviour = recognise(source)?.behaviour;
        if behaviour == "puppet_settings" {
            let helper = std::fs::read(file.with_file_name("util/puppet_settings.rb")).ok()?;
            recognise(&helper).filter(|helper| helper.behaviour == SETTINGS_HELPER)?;
        }
        KNOWN_FILES.iter().find(|known| known.behaviour == behaviour)
    }

    pub fn reads_from(&self, other: &KnownFile) -> bool {
        self.reads.iter().any(|name| other.provides.contains(name))
    }
}

const SETTINGS_HELPER: &str = "puppet_settings::helper";
const APT_UPDATES: &[&str] = &[
    "apt_has_updates",
    "apt_updates",
    "apt_security_updates",
    "apt_package_updates",
    "apt_package_security_updates",
    "apt_has_dist_updates",
    "apt_dist_updates",
    "apt_security_dist_updates",
    "apt_package_dist_updates",
    "apt_package_security_dist_updates",
];
const OS_FAMILY: &[&str] = &["os", "os.family"];

pub(super) static KNOWN_FILES: &[KnownFile] = &[
    KnownFile {
        behaviour: "package_provider",
        provides: &["package_provider"],
        reads: &["osfamily", "operatingsystem", "operatingsystemmajrelease"],
        resolve: stdlib::package_provider,
    },
    KnownFile {
        behaviour: "service_provider",
        provides: &["service_provider"],
        reads: &["osfamily", "operatingsystem", "operatingsystemmajrelease"],
        resolve: stdlib::service_provider,
    },
    KnownFile {
        behaviour: "pe_version",
        provides: &["pe_version", "is_pe", "pe_major_version", "pe_minor_version", "pe_patch_version"],
        reads: &["pe_build", "puppetversion"],
        resolve: stdlib::pe_version,
    },
    KnownFile {
        behaviour: "puppet_settings",
        provides: &["puppet_vardir", "puppet_environmentpath", "puppet_server"],
        reads: &[],
        resolve: stdlib::puppet_settings,
    },
    KnownFile { behaviour: "root_home", provides: &["root_home"], reads: &[], resolve: stdlib::root_home },
    KnownFile {
        behaviour: "systemd",
        provides: &["systemd", "systemd_version", "systemd_internal_services"],
        reads: &["kernel", "service_provider"],
        resolve: stdlib::systemd,
    },
    KnownFile {
        behaviour: "apt_reboot_required",
        provides: &["apt_reboot_required"],
        reads: &["osfamily"],
        resolve: apt::reboot_required,
    },
    KnownFile { behaviour: "apt_sources", provides: &["apt_sources"], reads: &["osfamily"], resolve: apt::sources },
    KnownFile {
        behaviour: "apt_update_last_success",
        provides: &["apt_update_last_success"],
        reads: &["osfamily"],
        resolve: apt::update_last_success,
    },
    KnownFile { behaviour: "apt_updates", provides: APT_UPDATES, reads: &["osfamily"], resolve: apt::updates },
    KnownFile {
        behaviour: "apt_sources::both_formats",
        provides: &["apt_sources"],
        reads: &["osfamily"],
        resolve: apt::sources_of_both_formats,
    },
    KnownFile {
        behaviour: "apt_reboot_required::structured",
        provides: &["apt_reboot_required"],
        reads: OS_FAMILY,
        resolve: apt::reboot_required,
    },
    KnownFile {
        behaviour: "apt_sources::both_formats::structured",
        provides: &["apt_sources"],
        reads: OS_FAMILY,
        resolve: apt::sources_of_both_formats,
    },
    KnownFile {
        behaviour: "apt_update_last_success::structured",
        provides: &["apt_update_last_success"],
        reads: OS_FAMILY,
        resolve: apt::update_last_success,
    },
    KnownFile { behaviour: "apt_updates::structured", provides: APT_UPDATES, reads: OS_FAMILY, resolve: apt::updates },
    KnownFile {
        behaviour: "apache_version",
        provides: &["apache_version"],
        reads: &["kernel"],
        resolve: versions::apache,
    },
    KnownFile {
        behaviour: "archive_windir",
        provides: &["archive_windir"],
        reads: &["osfamily"],
        resolve: versions::nothing,
    },
    KnownFile {
        behaviour: "iptables_version",
        provides: &["iptables_version"],
        reads: &["kernel"],
        resolve: versions::iptables,
    },
    KnownFile {
        behaviour: "ip6tables_version",
        provides: &["ip6tables_version"],
        reads: &["kernel"],
        resolve: versions::ip6tables,
    },
    KnownFile {
        behaviour: "iptables_persistent_version",
        provides: &["iptables_persistent_version"],
        reads: &["operatingsystem", "operatingsystemrelease"],
        resolve: versions::iptables_persistent,
    },
    KnownFile { behaviour: "haproxy_version", provides: &["haproxy_version"], reads: &[], resolve: versions::haproxy },
    KnownFile {
        behaviour: "mysql_server_id",
        provides: &["mysql_server_id"],
        reads: &["macaddress"],
        resolve: versions::mysql_server_id,
    },
    KnownFile { behaviour: "mysql_version", provides: &["mysql_version"], reads: &[], resolve: versions::mysql },
    KnownFile { behaviour: "mysqld_version", provides: &["mysqld_version"], reads: &[], resolve: versions::mysqld },
    KnownFile {
        behaviour: "nginx_version",
        provides: &["nginx_version"],
        reads: &["kernel", "os", "operatingsystem"],
        resolve: versions::nginx,
    },
    KnownFile {
        behaviour: "redis_server_version",
        provides: &["redis_server_version"],
        reads: &[],
        resolve: versions::redis,
    },
    KnownFile {
        behaviour: "ssh_client_version",
        provides: &["ssh_client_version_full", "ssh_client_version_major", "ssh_client_version_release"],
        reads: &[],
        resolve: versions::ssh_client,
    },
    KnownFile {
        behaviour: "ssh_server_version",
        provides: &["ssh_server_version_full", "ssh_server_version_major", "ssh_server_version_release"],
        reads: &[],
        resolve: versions::ssh_server,
    },
    KnownFile {
        behaviour: "ssh_client_version::own_program",
        provides: &["ssh_client_version_full", "ssh_client_version_major", "ssh_client_version_release"],
        reads: &["kernel"],
        resolve: versions::ssh_client_from_own_program,
    },
    KnownFile {
        behaviour: "ssh_server_version::short_major",
        provides: &["ssh_server_version_full", "ssh_server_version_major", "ssh_server_version_release"],
        reads: &["kernel"],
        resolve: versions::ssh_server_with_short_major,
    },
    KnownFile {
        behaviour: "staging_http_get",
        provides: &["staging_http_get"],
        reads: &[],
        resolve: versions::staging,
    },
    KnownFile {
        behaviour: "staging_windir",
        provides: &["staging_windir"],
        reads: &["osfamily"],
        resolve: versions::nothing,
    },
    KnownFile { behaviour: "sudoversion", provides: &["sudoversion"], reads: &["os"], resolve: versions::sudo },
    KnownFile {
        behaviour: "vcsrepo_svn_ver",
        provides: &["vcsrepo_svn_ver"],
        reads: &["os", "operatingsystem"],
        resolve: versions::subversion,
    },
];

#[cfg(test)]
mod tests {
    use std::collections::BTreeSet;

    use ragent_base::plugins::all_known;

    use super::*;

    #[test]
    fn the_known_fact_files_and_the_equivalents_name_the_same_behaviours() {
        let listed = all_known().filter(|known| known.path.starts_with("facter/")).map(|known| known.behaviour);
        let built_in = KNOWN_FILES.iter().map(|known| known.behaviour).chain([SETTINGS_HELPER]);
        assert_eq!(listed.collect::<BTreeSet<_>>(), built_in.collect());
    }
}
