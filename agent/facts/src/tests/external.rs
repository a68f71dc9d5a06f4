use std::time::Duration;

use serde_json::json;

use super::{Machine, assert_warns, warnings};

#[test]
fn the_environment_wins_then_facters_directories_then_the_callers() {
    let mut machine = Machine::new();
    machine.env.push(("FACTER_A", "environment"));
    machine.options.external_dirs.push(machine.path("/synced"));
    machine
        .file("/etc/facter/facts.d/1.txt", "a=early\nb=early\nc=early\n")
        .file("/etc/facter/facts.d/2.yaml", "a: late\nb: late\nc: ~\n")
        .file("/synced/9.json", r#"{"c": "synced", "kernel": "synced"}"#);
    assert_eq!(machine.ask("a b c kernel"), json!(["environment", "late", "early", "synced"]));
}

#[test]
fn files_as_people_save_them() {
    let utf16 = |text: &str| format!("\u{feff}{text}").encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>();
    for (name, text) in
        [("a.txt", "x=1\ncity=Köln\n"), ("a.YAML", "x: 1\ncity: Köln\n"), ("a.json", "{\n\t\"city\": \"Köln\"}\n")]
    {
        let latin1: Vec<u8> = text.chars().map(|c| c as u8).collect();
        let facts = Machine::new().file(&format!("/etc/facter/facts.d/{name}"), latin1).gather("city");
        assert_warns(&facts, "'city' is not valid UTF-8");
        assert_eq!(facts.values.get("city"), None);
        let others =
            [text.replace('\n', "\r\n"), format!("\u{feff}{text}"), text.trim_end().into()].map(String::into_bytes);
        for saved in others.into_iter().chain([utf16(text)]) {
            assert_eq!(
                Machine::new().file(&format!("/etc/facter/facts.d/{name}"), &saved).ask("city"),
                "Köln",
                "{saved:?}"
            );
        }
    }
}

#[test]
fn a_bad_file_is_named_without_its_content_and_costs_only_its_own_facts() {
    let machine = Machine::new();
    machine
        .file("/etc/facter/facts.d/good.txt", "good=1")
        .file("/etc/facter/facts.d/empty.yaml", "---\n# nothing\n")
        .file("/etc/facter/facts.d/empty.json", "\n")
        .file("/etc/facter/facts.d/bad.json", "{\n\"key\": hunter2}")
        .file("/etc/facter/facts.d/bad.yaml", "a: 1\nkey: hunter2: x\n")
        .file("/etc/facter/facts.d/list.yaml", "- hunter2")
        .file("/etc/facter/facts.d/directory.txt/x", "")
        .program("/etc/facter/facts.d/chatty", "echo hunter2");
    let facts = machine.gather("good");
    assert_eq!(facts.values["good"], "1");
    assert_warns(&facts, "bad.json: invalid JSON: expected value at line 2");
    assert_warns(&facts, "bad.yaml: invalid YAML: ");
    assert_warns(&facts, "list.yaml: expected a hash");
    assert_warns(&facts, "directory.txt: not a regular file");
    assert_warns(&facts, "chatty: printed no name=value line");
    assert_eq!(facts.problems.len(), 5);
    assert!(!warnings(&facts).contains("hunter2"), "{}", warnings(&facts));
}

#[test]
fn an_executable_that_hangs_is_killed_and_named() {
    let mut machine = Machine::new();
    machine.options.external_timeout = Duration::from_millis(300);
    machine.program("/etc/facter/facts.d/z slow.sh", "echo half=1; sleep 600").file("/etc/facter/facts.d/a.txt", "a=1");
    let facts = machine.gather("a");
    assert_warns(&facts, "z slow.sh: Command exceeded timeout; its facts are missing");
    assert_eq!(facts.select(&[], false), json!({"a": "1"}));
}

#[test]
fn an_executable_that_complains_keeps_its_facts() {
    let machine = Machine::new();
    machine.program("/etc/facter/facts.d/a", "echo a=$RAGENT_INSIDE_FACTS; echo oops >&2; exit 2");
    let facts = machine.gather("a");
    assert_warns(&facts, "a: returned 2: oops");
    assert_eq!(facts.values["a"], "1");
}

#[test]
fn executables_are_not_run_from_inside_one() {
    let mut machine = Machine::new();
    machine.env.push(("RAGENT_INSIDE_FACTS", "1"));
    machine.program("/etc/facter/facts.d/a", "echo a=1").file("/etc/facter/facts.d/b.txt", "b=1");
    assert_eq!(machine.ask("a b"), json!(["", "1"]));
}
