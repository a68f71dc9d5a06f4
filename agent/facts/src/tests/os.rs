use serde_json::json;

use super::{Machine, assert_warns};

#[test]
fn distributions_are_told_from_their_release_files() {
    let queries = "os.name os.family os.release.full os.release.major os.distro.id os.distro.codename architecture";
    for (fixture, expected) in [
        ("rhel-9", ["RedHat", "RedHat", "9.4", "9", "RedHatEnterprise", "Plow", "x86_64"]),
        ("rhel-7", ["RedHat", "RedHat", "7.9", "7", "RedHatEnterpriseServer", "Maipo", "x86_64"]),
        ("rocky-9", ["Rocky", "RedHat", "9.4", "9", "Rocky", "Blue Onyx", "x86_64"]),
        ("alma-8", ["AlmaLinux", "RedHat", "8.10", "8", "AlmaLinux", "Cerulean Leopard", "x86_64"]),
        ("centos-7", ["CentOS", "RedHat", "7.9.2009", "7", "CentOS", "Core", "x86_64"]),
        ("centos-stream-9", ["CentOS", "RedHat", "9", "9", "CentOSStream", "", "x86_64"]),
        ("oracle-8", ["OracleLinux", "RedHat", "8.9", "8", "RedHatEnterprise", "Ootpa", "x86_64"]),
        ("fedora-40", ["Fedora", "RedHat", "40", "40", "Fedora", "Forty", "x86_64"]),
        ("amazon-2", ["Amazon", "RedHat", "2", "2", "Amazon", "Karoo", "x86_64"]),
        ("amazon-2023", ["Amazon", "RedHat", "2023.6.20241010", "2023", "Amazon", "Amazon Linux", "x86_64"]),
        ("ubuntu-24.04", ["Ubuntu", "Debian", "24.04", "24.04", "Ubuntu", "noble", "amd64"]),
        ("mint-21", ["Linuxmint", "Debian", "21", "21", "Linuxmint", "virginia", "amd64"]),
        ("debian-sid", ["Debian", "Debian", "trixie/sid", "trixie/sid", "Debian", "trixie", "amd64"]),
        ("sles-12", ["SLES", "Suse", "12.5", "12", "SUSE LINUX", "n/a", "x86_64"]),
        ("sles-15", ["SLES", "Suse", "15.0", "15", "SUSE", "n/a", "x86_64"]),
        ("opensuse-15", ["openSUSE", "Suse", "15.6", "15", "SUSE", "n/a", "x86_64"]),
        ("alpine-3", ["Alpine", "Alpine", "3.20.3", "3", "", "", "x86_64"]),
        ("arch", ["Archlinux", "Archlinux", "", "", "", "", "x86_64"]),
    ] {
        assert_eq!(Machine::from_fixture(&format!("releases/{fixture}")).ask(queries), json!(expected), "{fixture}");
    }
}

#[test]
fn os_release_is_read_however_it_was_saved() {
    let machine = Machine::new();
    machine
        .file("/usr/lib/os-release", "\u{feff}NAME='Ubuntu'\r\n\r\n# a comment\r\nID=ubuntu\r\nVERSION_ID=\"22.04\"");
    assert_eq!(machine.ask("os.name os.release.major"), json!(["Ubuntu", "22.04"]));
}

#[test]
fn an_unknown_distribution_is_a_warning() {
    let facts = Machine::new().gather("os");
    assert_warns(&facts, "os: /etc/os-release is missing");
    assert_eq!(facts.values["os"]["hardware"], "x86_64");
}

#[test]
fn lsb_facts_need_lsb_release() {
    let machine = Machine::from_fixture("releases/centos-7");
    assert_eq!(machine.ask("lsbdistid lsbmajdistrelease"), json!(["", "7"]));
    machine.program("/usr/bin/lsb_release", r"printf 'LSB Version:\t:core-4.1\nDistributor ID:\tCentOS\n'");
    assert_eq!(
        machine.ask("lsbdistid lsbrelease os.distro.specification"),
        json!(["CentOS", ":core-4.1", ":core-4.1"])
    );
}

#[test]
fn selinux_is_enabled_once_its_file_system_is_mounted() {
    let machine = Machine::from_fixture("releases/rhel-9");
    machine.file("/etc/selinux/config", "# SELINUX=disabled\nSELINUX=permissive\nSELINUXTYPE=targeted \n");
    assert_eq!(machine.ask("os.selinux"), json!({"enabled": false}));
    machine.file("/proc/self/mounts", "selinuxfs /sys/fs/selinux selinuxfs rw 0 0\n");
    machine.file("/sys/fs/selinux/enforce", "1").file("/sys/fs/selinux/policyvers", "33");
    let expected = json!({
        "config_mode": "permissive", "config_policy": "targeted", "current_mode": "enforcing",
        "enabled": true, "enforced": true, "policy_version": "33",
    });
    assert_eq!(machine.ask("os.selinux selinux selinux_policyversion"), json!([expected, true, "33"]));
}
