//! The fact files that have a native equivalent. Each checksum is of a file that its equivalent has been compared with.

use anyhow::Result;

use super::context::Context;
use super::{apt, stdlib, versions};

pub(super) struct KnownFile {
    /// SHA-256.
    pub digests: &'static [&'static str],
    pub provides: &'static [&'static str],
    pub reads: &'static [&'static str],
    pub resolve: fn(&mut Context) -> Result<()>,
}

impl KnownFile {
    pub fn reads_from(&self, other: &KnownFile) -> bool {
        self.reads.iter().any(|name| other.provides.contains(name))
    }
}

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
    // stdlib 7.0.0 to 9.7.0
    KnownFile {
        digests: &[
            "4bebfa2bfd6b23a680b317b59699b47621e24a8515aff5def45b2133ba4b6b06",
            "b8b79c0e50b4157ce6e139cf6338095ad15d0def3697d97498f6f6b7b1e242ca",
        ],
        provides: &["package_provider"],
        reads: &["osfamily", "operatingsystem", "operatingsystemmajrelease"],
        resolve: stdlib::package_provider,
    },
    KnownFile {
        digests: &["12f477c5d71d2e0b23a813a587c4028a7688813b47390e77b75ddded0ae56555"],
        provides: &["service_provider"],
        reads: &["osfamily", "operatingsystem", "operatingsystemmajrelease"],
        resolve: stdlib::service_provider,
    },
    KnownFile {
        digests: &[
            "d3957f7e68ed02bf0a0d7a9524251cf32200029b6eef9289d7db2a25505d5900",
            "ea15e3b915e7f382e1cb98e1802b0a49f6d75b34d799749f317bab2254966dfd",
        ],
        provides: &["pe_version", "is_pe", "pe_major_version", "pe_minor_version", "pe_patch_version"],
        reads: &["pe_build", "puppetversion"],
        resolve: stdlib::pe_version,
    },
    KnownFile {
        digests: &["a9b6b5816ace9e30669dbfc4a72d74ba716457895b25ac22155e694f1a206263"],
        provides: &["puppet_vardir", "puppet_environmentpath", "puppet_server"],
        reads: &[],
        resolve: stdlib::puppet_settings,
    },
    KnownFile {
        digests: &[
            "a6a8c2cb6c7367372956e08c680c7a4b561ef5eda5f6a70a9f4a1b5a873851ab",
            "f07c76ca898e90bdb32b744c8639eceb96a06b2292c1e08c4827f96af1ca0d79",
        ],
        provides: &["root_home"],
        reads: &[],
        resolve: stdlib::root_home,
    },
    // systemd 2.8.0 to 10.0.0, but for 4.0.0
    KnownFile {
        digests: &[
            "22b1971091271b8798874a6db4288977b32e3130ed9fd0b94e3ce619987e9f1d",
            "44ff1550b84c7c139cb622b65784f63341bdce656ebd006c21dbb1d9dd3704cc",
            "d96ea2304307c354a7465b32fd5354aef4dab01dc4a38201ad17a1549e50b8ce",
            "4c05a0927192bc6253dca60480a50edab924c897f05ccfc9d1e8d8f4c05a0c1f",
        ],
        provides: &["systemd", "systemd_version", "systemd_internal_services"],
        reads: &["kernel", "service_provider"],
        resolve: stdlib::systemd,
    },
    // apt 9.0.1 to 10.0.0
    KnownFile {
        digests: &["f49d37ee9baf1ce42540421079e54acd18f89851c41573756c897a4e6d09aece"],
        provides: &["apt_reboot_required"],
        reads: &["osfamily"],
        resolve: apt::reboot_required,
    },
    KnownFile {
        digests: &["1d7f0e1b6ebc8c026abae5cdcbc89e0bcb3e5e0a6e13b0893d80293e10396179"],
        provides: &["apt_sources"],
        reads: &["osfamily"],
        resolve: apt::sources,
    },
    KnownFile {
        digests: &["d5431f3d8c9575a36ed3ffa88d554bf464e91b45ba2fdbf9c5f6c376567f0340"],
        provides: &["apt_update_last_success"],
        reads: &["osfamily"],
        resolve: apt::update_last_success,
    },
    KnownFile {
        digests: &[
            "2bc2923a88d382f2245a145b1abbd9961a1699116cdb4603fb916f159c835859",
            "ca4d3f23f7116bb31a9d0aa8b07b5e92e5fe7076e7887880d0cacad2e5ebebd4",
        ],
        provides: APT_UPDATES,
        reads: &["osfamily"],
        resolve: apt::updates,
    },
    // apt 10.0.0
    KnownFile {
        digests: &["cd210a641acfe8fdad580aa4c56bd92921cb75168eb32d98abfb1ce195cf6818"],
        provides: &["apt_sources"],
        reads: &["osfamily"],
        resolve: apt::sources_of_both_formats,
    },
    // apt 10.0.1 to 11.3.2
    KnownFile {
        digests: &["5bb611781119dac93b2fcf0855847e9634fa861410f64a3f4aa021e78efcbc69"],
        provides: &["apt_reboot_required"],
        reads: OS_FAMILY,
        resolve: apt::reboot_required,
    },
    KnownFile {
        digests: &["22fd91eb6908fedf5392210ed14dc959e44488fd5f3895b507f471ed5f0e751a"],
        provides: &["apt_sources"],
        reads: OS_FAMILY,
        resolve: apt::sources_of_both_formats,
    },
    KnownFile {
        digests: &["b38cf0a0e9397768338891e6964359ad4f55fb7ff6bdb76e40818b2e6d6b715f"],
        provides: &["apt_update_last_success"],
        reads: OS_FAMILY,
        resolve: apt::update_last_success,
    },
    KnownFile {
        digests: &["f892ca9a462a669ec0940df50976491a410a2950c665a4a7d03b5c506bc0f612"],
        provides: APT_UPDATES,
        reads: OS_FAMILY,
        resolve: apt::updates,
    },
    // apache 5.5.0
    KnownFile {
        digests: &["f2a89933196490669e861453ee4e1954cc828728af1b95962e1de9e8618eb5f6"],
        provides: &["apache_version"],
        reads: &["kernel"],
        resolve: versions::apache,
    },
    // archive 4.1.0 and 8.1.0
    KnownFile {
        digests: &[
            "5ca420f2eb61d4dc027d5db27fd00568f273932e314cb696aff839f19fb07551",
            "80c332a20ca357a9ddb68485994d4bcb78f9e9eae6643a1b6c7e88120e5f7cfb",
        ],
        provides: &["archive_windir"],
        reads: &["osfamily"],
        resolve: versions::nothing,
    },
    // firewall 3.4.0
    KnownFile {
        digests: &["58d4bc9cb7c21d318824c0b9f162ae3b807e6122c2d1e0754307619016bc307d"],
        provides: &["iptables_version"],
        reads: &["kernel"],
        resolve: versions::iptables,
    },
    KnownFile {
        digests: &["5733b5b89974a9aa4c3341c3f67d3c2a5faff5e4c9379c094401dc53012ce2bd"],
        provides: &["ip6tables_version"],
        reads: &["kernel"],
        resolve: versions::ip6tables,
    },
    KnownFile {
        digests: &["6742f64b5d2a61fc1d2bc629b6c38dac61059e51dba9f3e8c7611e4b9b4b1e3f"],
        provides: &["iptables_persistent_version"],
        reads: &["operatingsystem", "operatingsystemrelease"],
        resolve: versions::iptables_persistent,
    },
    // haproxy 2.1.0
    KnownFile {
        digests: &["22b2896015c658381e7534570e2464c3232200b57dfd72338b2d49f9435201e1"],
        provides: &["haproxy_version"],
        reads: &[],
        resolve: versions::haproxy,
    },
    // mysql 8.1.0
    KnownFile {
        digests: &["8f8b24c4e09d100e6e599f588067412a31c8941a9866737e06f74e032512f5e3"],
        provides: &["mysql_server_id"],
        reads: &["macaddress"],
        resolve: versions::mysql_server_id,
    },
    KnownFile {
        digests: &["dbbdcbd11788275c9ff9f0b1bce2e80ecaf6e580c5645be67d3b831bc6636cd4"],
        provides: &["mysql_version"],
        reads: &[],
        resolve: versions::mysql,
    },
    KnownFile {
        digests: &["5b2cebcf10319ce69159ea71c0d6081a75608d1817118564c35f96da653d03ae"],
        provides: &["mysqld_version"],
        reads: &[],
        resolve: versions::mysqld,
    },
    // nginx 6.0.1
    KnownFile {
        digests: &["48613b541ee2e25690f371cf989fc493b84d2861d82af90038cf53eba1d01193"],
        provides: &["nginx_version"],
        reads: &["kernel", "os"],
        resolve: versions::nginx,
    },
    // redis 3.2.0
    KnownFile {
        digests: &["b7eadf355e9fd2b0890c7526333e2d32eb5cd03e409d8666b62dffa09b541ceb"],
        provides: &["redis_server_version"],
        reads: &[],
        resolve: versions::redis,
    },
    // ssh 2.8.1
    KnownFile {
        digests: &["7a3fc7fb7221edd1dd2355838e6748bc7825da5eb196a6288ae3f1d844c2dc0f"],
        provides: &["ssh_client_version_full", "ssh_client_version_major", "ssh_client_version_release"],
        reads: &[],
        resolve: versions::ssh_client,
    },
    KnownFile {
        digests: &["e1a34d99a42564e98bc9b2997fbac00ae9c1f60df43e670cc18474e05eba7970"],
        provides: &["ssh_server_version_full", "ssh_server_version_major", "ssh_server_version_release"],
        reads: &[],
        resolve: versions::ssh_server,
    },
    // ssh 14.1.0
    KnownFile {
        digests: &["2ff01755ef4b213ed4c2a87fb515d5cabea80fbacd4f14d3fe02979e30f16951"],
        provides: &["ssh_client_version_full", "ssh_client_version_major", "ssh_client_version_release"],
        reads: &["kernel"],
        resolve: versions::ssh_client_14,
    },
    KnownFile {
        digests: &["1ff4a0fe52064ab138fa6b5f0d2c0f8bbf1faee977b6b795182713be82755efc"],
        provides: &["ssh_server_version_full", "ssh_server_version_major", "ssh_server_version_release"],
        reads: &["kernel"],
        resolve: versions::ssh_server_14,
    },
    // staging 1.0.4
    KnownFile {
        digests: &["4c66a64591518420db8ee2534d0bb97e2b041b810fd3eb9c64638d850dbd2749"],
        provides: &["staging_http_get"],
        reads: &[],
        resolve: versions::staging,
    },
    KnownFile {
        digests: &["cebe4c35a35b26a82f5bc08513dec7f641adafa71c6be8450110952f1fb1dca2"],
        provides: &["staging_windir"],
        reads: &["osfamily"],
        resolve: versions::nothing,
    },
    // sudo 9.0.2
    KnownFile {
        digests: &["085696be509e30096169b40b53d8868511f95d6f731052f2527d4e13f0e9a930"],
        provides: &["sudoversion"],
        reads: &["os"],
        resolve: versions::sudo,
    },
    // vcsrepo 7.0.0
    KnownFile {
        digests: &["ac2c516bb206ec0d9197c5953ec7ac1ac62856372290a201586c5a449f520699"],
        provides: &["vcsrepo_svn_ver"],
        reads: &["os"],
        resolve: versions::subversion,
    },
];
