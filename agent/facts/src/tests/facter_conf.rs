use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::time::{Duration, SystemTime};

use serde_json::json;

use super::{Machine, assert_warns};

const CONF: &str = "/etc/facter/facter.conf";
const HOUR: Duration = Duration::from_secs(3600);

fn date_cache(machine: &Machine, time: SystemTime) {
    for entry in fs::read_dir(machine.path("/cache")).unwrap() {
        File::open(entry.unwrap().path()).unwrap().set_modified(time).unwrap();
    }
}

#[test]
fn a_blocked_fact_takes_its_legacy_names_with_it() {
    let mut machine = Machine::from_fixture("releases/rocky-9");
    machine.file(CONF, "\u{feff}facts : {\r\n\tblocklist : [ \"os.release\", \"kernel\" ], // why\r\n}");
    let queries = "os.release operatingsystemrelease kernelversion osfamily";
    assert_eq!(machine.ask(queries), json!(["", "", "", "RedHat"]));
    machine.options.use_blocklist = false;
    assert_eq!(machine.ask("operatingsystemrelease"), "9.4");
}

#[test]
fn legacy_facts_can_be_blocked_or_hidden() {
    let mut machine = Machine::from_fixture("releases/rocky-9");
    assert_eq!(machine.file(CONF, "facts.blocklist = [legacy]").ask("osfamily os.family"), json!(["", "RedHat"]));
    assert!(!machine.file(CONF, "global.show-legacy = false").gather("").values.contains_key("osfamily"));
    machine.options.force_legacy = true;
    assert!(machine.gather("").values.contains_key("osfamily"));
}

#[test]
fn cached_facts_last_for_their_time_to_live() {
    let machine = Machine::new();
    machine.file(CONF, "facts.ttls = [{ mine : 2 hours }]\nfact-groups.mine = [dmi]").dmi(&[("sys_vendor", "old")]);
    assert_eq!(machine.ask("manufacturer"), "old");
    assert_eq!(fs::metadata(machine.path("/cache/dmi.json")).unwrap().permissions().mode() & 0o777, 0o600);
    machine.dmi(&[("sys_vendor", "new")]);
    date_cache(&machine, SystemTime::now() - HOUR);
    assert_eq!(machine.ask("manufacturer dmi.manufacturer"), json!(["old", "old"]));
    assert!(machine.gather("dmi").timings[0].cached);
    date_cache(&machine, SystemTime::now() - 3 * HOUR);
    assert_eq!(machine.ask("manufacturer"), "new");

    date_cache(&machine, SystemTime::now() + HOUR);
    assert_eq!(machine.dmi(&[("sys_vendor", "after a clock change")]).ask("manufacturer"), "after a clock change");
    for unusable in ["{", r#"{"version": 2, "facts": {"structured": {}, "legacy": {}}}"#] {
        assert_eq!(machine.file("/cache/dmi.json", unusable).ask("manufacturer"), "after a clock change");
    }
}

#[test]
fn part_of_a_fact_can_be_cached() {
    let machine = Machine::new();
    machine.file(CONF, r#"facts.ttls = [{ "dmi.bios" : "1d" }]"#);
    for value in ["old", "new"] {
        machine.dmi(&[("sys_vendor", value), ("bios_vendor", value)]);
        assert_eq!(machine.ask("dmi.bios.vendor dmi.manufacturer"), json!(["old", value]));
    }
}

#[test]
fn an_executable_is_cached_only_when_it_succeeds() {
    let machine = Machine::new();
    machine.file(CONF, r#"facts.ttls = [{ "slow.sh" : 30 days }]"#);
    assert_eq!(machine.program("/etc/facter/facts.d/slow.sh", "echo n=1; exit 1").gather("n").values["n"], "1");
    assert_eq!(machine.program("/etc/facter/facts.d/slow.sh", "echo n=2").ask("n"), "2");
    assert_eq!(machine.program("/etc/facter/facts.d/slow.sh", "echo n=3").ask("n"), "2");
}

#[test]
fn a_cache_that_cannot_be_written_costs_no_fact() {
    let machine = Machine::new();
    let facts = machine.file("/cache", "").file(CONF, "facts.ttls = [{ kernel : 1 day }]").gather("kernel");
    assert_warns(&facts, "kernel: cannot cache in");
    assert_eq!(facts.values["kernel"], "Linux");
}

#[test]
fn external_directories_can_be_replaced_but_not_turned_off() {
    let mut machine = Machine::new();
    machine.options.external_dirs.push(machine.path("/synced"));
    machine.file("/etc/facter/facts.d/a.txt", "a=1").file("/other/b.txt", "b.c=1").file("/synced/d.txt", "d=1");
    let other = machine.path("/other");
    machine.file(CONF, format!("global {{ external-dir = [{other:?}], force-dot-resolution = true }}"));
    assert_eq!(machine.ask("a b d"), json!(["", {"c": "1"}, "1"]));
    machine.file(CONF, "global.no-external-facts = true");
    assert_eq!(machine.ask("a d"), json!(["1", "1"]));
}

#[test]
fn mistakes_are_named_and_spare_the_other_settings() {
    let mut machine = Machine::new();
    machine.file(CONF, "facts { blocklist = [kernel, 7], ttls = [{ os : 3 weeks }, os] }\nglobal.show-legacy = 3");
    let facts = machine.gather("kernel");
    assert_warns(&facts, "facter.conf: facts.blocklist: expected a string, found 7");
    assert_warns(&facts, "'os' is not cached: 'weeks' is not a unit of time");
    assert_warns(&facts, "facts.ttls: expected an entry like");
    assert_warns(&facts, "global.show-legacy: expected true or false");
    assert!(facts.values.is_empty());

    let broken = machine.file(CONF, "facts {\n  blocklist = [kernel]\n  ttls = ]\n}\n\n\n").gather("kernel");
    assert_warns(&broken, "facter.conf: at or just before line 4: expected value");
    assert_eq!(broken.values["kernel"], "Linux");
    machine.options.config_file = Some(machine.path("/missing.conf"));
    assert_warns(&machine.gather("kernel"), "missing.conf: No such file");
}

#[test]
fn includes_and_the_file_of_puppets_own_package() {
    let machine = Machine::new();
    machine.file(CONF, "").file("/etc/puppetlabs/facter/facter.conf", "include \"more.conf\"");
    machine.file("/etc/puppetlabs/facter/more.conf", "facts.blocklist = [kernel]");
    assert_eq!(machine.ask("kernel"), "Linux");
    assert_eq!(machine.file("/opt/puppetlabs/puppet/VERSION", "8.10.0").ask("kernel"), "");
}
