use serde_json::json;

use super::Machine;

fn rbconfig(version: &str, sitedir: &str) -> String {
    format!(
        "  CONFIG[\"DESTDIR\"] = DESTDIR\n  CONFIG[\"prefix\"] = (TOPDIR || DESTDIR + \"/opt/puppetlabs/puppet\")\n  \
         CONFIG[\"RUBY_INSTALL_NAME\"] = \"ruby\"\n  CONFIG[\"arch\"] = \"x86_64-linux\"\n  \
         CONFIG[\"sitelibdir\"] = \"{sitedir}\"\n  CONFIG[\"RUBY_PROGRAM_VERSION\"] = \"{version}\"\n"
    )
}

#[test]
fn puppets_own_ruby_is_preferred_to_the_systems() {
    let machine = Machine::new();
    assert_eq!(machine.ask("ruby augeas aio_agent_version"), json!(["", "", ""]));
    machine
        .file("/usr/bin/ruby", "")
        .file("/usr/lib64/ruby/rbconfig.rb", rbconfig("3.0.7", "$(DESTDIR)/usr/local/site"));
    assert_eq!(
        machine.ask("ruby"),
        json!({"platform": "x86_64-linux", "sitedir": "/usr/local/site", "version": "3.0.7"})
    );
    machine
        .file("/opt/puppetlabs/puppet/bin/ruby", "")
        .file("/opt/puppetlabs/puppet/lib/ruby/3.2.0/x86_64-linux/rbconfig.rb", rbconfig("3.2.5", "$(prefix)/site"))
        .file("/opt/puppetlabs/puppet/VERSION", "8.10.0\n");
    let answers = machine.ask("rubyversion rubysitedir aio_agent_version");
    assert_eq!(answers, json!(["3.2.5", "/opt/puppetlabs/puppet/site", "8.10.0"]));
}

#[test]
fn augparse_is_asked_when_the_library_is_ambiguous() {
    let machine = Machine::new();
    machine.program("/usr/bin/augparse", "echo 'augparse 1.13.0 <http://augeas.net/>' >&2");
    machine.file("/usr/lib64/libaugeas.so.0", "\0AUGEAS_0.25.0\x001.14.1\0");
    assert_eq!(machine.ask("augeasversion"), "1.14.1");
    machine.file("/usr/lib64/libaugeas.so.0", "\x002.9.14\x001.14.1\0");
    assert_eq!(machine.ask("augeasversion"), "1.13.0");
}

#[test]
fn zfs_versions() {
    let mut machine = Machine::new();
    let versions = "VER  DESCRIPTION\n---  -----\n 1   Initial version\n 2   Ditto blocks\n";
    let flags =
        "FEAT DESCRIPTION\n----\nasync_destroy      (read-only compatible)\n     Destroy later.\nlz4_compress   \n";
    machine
        .program("/sbin/zfs", &format!("echo '{versions}'"))
        .program("/sbin/zpool", &format!("echo '{flags}{versions}'"));
    assert_eq!(machine.ask("zfs_version zpool_version"), json!(["", ""]));
    machine.options.facter = ragent_release::Version(5, 0, 0);
    let answers = machine.ask("zfs_version zfs_featurenumbers zpool_version zpool_featureflags");
    assert_eq!(answers, json!(["2", "1,2", "5000", "async_destroy,lz4_compress"]));
}
