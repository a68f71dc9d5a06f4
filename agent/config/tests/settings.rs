//! Settings as a user gives them: in puppet.conf and as flags.

use std::path::Path;
use std::time::Duration;

use anyhow::Result;
use ragent_config::{Config, Limit, Origin, Overrides, Section, known};

/// Takes only the form `--name value`.
fn parse(flags: &str) -> Overrides {
    let mut overrides = Overrides::default();
    for flag in flags.split("--").skip(1) {
        let (name, value) = flag.trim().split_once(' ').unwrap();
        overrides.add_flag(known::find(name).unwrap().name, value);
    }
    overrides
}

fn load(file: impl AsRef<[u8]>, flags: &str) -> Result<Config> {
    let directory = tempfile::tempdir()?;
    std::fs::write(directory.path().join("puppet.conf"), file)?;
    let mut line = parse(flags);
    line.set_default("confdir", directory.path().to_str().unwrap());
    Config::load(&line, Section::Agent, || "node.test".to_owned())
}

fn error(file: &str, flags: &str) -> String {
    format!("{:#}", load(file, flags).err().expect("it should be refused"))
}

#[test]
fn flags_beat_the_section_which_beats_main() {
    let file = "server = first\nnoop = TRUE\n[agent]\nenvironment = a\nenvironment = b\n\
                [main]\nserver = second\nenvironment = c\nruninterval = 1h\n[server]\nsplay = true\n";
    let config = load(file, "--runinterval 5m").unwrap();
    assert_eq!((&*config.server, &*config.environment, config.noop, config.splay), ("first", "a", true, false));
    assert_eq!(config.splaylimit, Duration::from_secs(300));
    assert!(matches!(config.origin("environment"), Origin::File { line: 4, .. }));
    assert_eq!((config.origin("runinterval"), config.origin("splay")), (Origin::CommandLine, Origin::Default));
}

#[test]
fn references_quotes_and_attributes() {
    let file = "vardir = \"/v/\"\nlastrunfile = $vardir/$certname.yaml { mode = 0644, owner = root }\n\
                prerun_command = echo 'a # b'\nmasterport = 1\nmaxwaitforlock = unlimited\n";
    let config = load(file, "--ssldir ${vardir}/keys").unwrap();
    assert_eq!(config.lastrunfile.path, Path::new("/v/node.test.yaml"));
    assert_eq!((config.lastrunfile.mode, config.lastrunfile.owner.as_deref()), (Some(0o644), Some("root")));
    assert_eq!(config.hostprivkey.path, Path::new("/v/keys/private_keys/node.test.pem"));
    assert_eq!((config.hostprivkey.mode, config.ssldir.mode), (Some(0o640), Some(0o771)));
    assert_eq!(config.prerun_command.as_deref(), Some("echo 'a # b'"));
    assert_eq!((config.serverport, config.ca_port, config.maxwaitforlock), (1, 1, Limit(None)));
    assert_eq!(load("serverport = 1", "--masterport 2").unwrap().serverport, 2);
}

#[test]
fn files_as_editors_save_them() {
    let utf16: Vec<u8> = "\u{feff}[agent]\r\nserver = s\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect();
    let files: [&[u8]; 4] = [
        b"\xef\xbb\xbf[agent]\r\nserver = s\r\n",
        b"# caf\xe9\n\t[agent] \n\tserver\t=\ts",
        b"[agent]\rserver=s\r",
        &utf16,
    ];
    for file in files {
        assert_eq!(load(file, "").unwrap().server, "s", "{file:?}");
    }
}

#[test]
fn what_cannot_be_understood_names_its_line() {
    for (text, cause) in [
        ("; note", "must start with '#'"),
        ("[production]", "no section [production]"),
        ("[agent] # ours", "must stand alone"),
        ("server puppet", "expected 'name = value'"),
        ("ssldir = ${vardir}/ssl", "write ${name} as $name"),
        ("runinterval = 1h30m", "not a duration"),
        ("noop = yes", "neither true nor false"),
        ("server = a # b", "a comment needs a line of its own"),
        ("vardir = $nowhere", "$nowhere, which is not a setting"),
        ("vardir = $statedir", "vardir"),
        ("server_list = a:http", "not a port"),
        ("facts_terminus = yaml", "cannot honour facts_terminus"),
    ] {
        let message = error(&format!("[main]\n{text}\n"), "");
        assert!(message.contains(cause), "{message}");
        assert!(message.contains("puppet.conf, line 2") || message.contains("refers to itself"), "{message}");
    }
}

#[test]
fn errors_keep_passwords_to_themselves() {
    for text in ["http_proxy_password = a$hunter2", "http_proxy_password = {hunter2}", "http_proxy_password hunter2"] {
        assert!(!error(text, "").contains("hunter2"));
    }
}

#[test]
fn a_server_s_settings_and_unknown_names_are_accepted() {
    let config =
        load("storeconfigs = true\nsever = x\n[server]\nfacts_terminus = puppetdb", "--reports none --trace true")
            .unwrap();
    assert_eq!(config.unknown_settings().into_iter().map(|(name, _)| name).collect::<Vec<_>>(), ["sever"]);
    assert_eq!(config.show("reports").unwrap(), "none");
}

#[test]
fn bad_values_are_refused() {
    assert!(error("", "--certname Node").contains("lower case"));
    assert!(error("", "--environment ../x").contains("only letters"));
    assert!(error("", "--config /nonexistent/puppet.conf").contains("does not exist"));
}

#[test]
fn every_default_is_valid_and_every_name_unique() {
    let config = load("", "").unwrap();
    let names = known::names();
    assert!(names.windows(2).all(|pair| pair[0] != pair[1]));
    for name in names {
        config.show(name).unwrap();
    }
}

#[test]
fn the_reference_page_is_current() {
    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/settings.md")).unwrap();
    assert!(page == ragent_config::reference(), "run: cargo run -q -- config reference > docs/settings.md");
}
