"""Types, providers, facts and functions written in Ruby."""

import json
import os
import re
import shutil
from pathlib import Path

import pytest

from support.agent import DEBIAN_MODULES, res, snapshot
from support.mock_server import ONCE, eventually, running
from support.plugins import TRIAL, TrialHost, TrialOracle, deferred, sensitive, synced
from support.puppet_server import write_files

SECRET = "quince-8812-hazel"
CHOOSING_PROVIDERS = {
    "type/limit.rb": "Puppet::Type.newtype(:limit) { ensurable; newparam(:name); newproperty(:value) }",
    "provider/limit/plain.rb": """
        require 'puppet/provider/parsedfile'
        options = { parent: Puppet::Provider::ParsedFile, default_target: 'DIRECTORY/default.conf', filetype: :flat }
        Puppet::Type.type(:limit).provide(:plain, options) { record_line :plain, fields: %w[name value] }
    """,
    "type/choice.rb": "Puppet::Type.newtype(:choice) { newparam(:name); newparam(:log) }",
    "provider/choice/ini.rb": """
        Puppet::Type.type(:choice).provide(:ini) { def self.file_path() 'DIRECTORY/chosen.ini' end }
    """,
}


@pytest.fixture
def host(tmp_path):
    return TrialHost(tmp_path / "ragent").use(tmp_path / "ragent/files")


def record(name, **parameters):
    return res("Trial_record", name, **{"ensure": "present", "value": "v"} | parameters)


def every_kind(d):
    """Prepares the directory, and gives a resource for each kind of plugin."""
    shutil.rmtree(d, ignore_errors=True)
    d.mkdir()
    for name in ("stale", "stray"):
        (d / f"{name}.record").write_text('{"value": "old", "colour": "red"}')
    for name in ("stale", "doomed", "stray"):
        (d / f"{name}.note").write_text("old")
    (d / "app.ini").write_text("; kept\n[main]\nlevel = 1\n")
    (d / "shell.conf").write_text("# kept\nA=1\n")
    return [
        res("Package", "tool", provider="shelf", ensure="1.2"),
        record("new", companion="twin", extra_records=["chick"], announce="told"),
        record("stale", value="new", colour="BLUE", subscribe=f"File[{d}/plain]"),
        res("Resources", "trial_record", purge=True),
        res("Trial_note", "new", text="hello"),
        res("Trial_note", "stale", text="hello"),
        res("Trial_note", "doomed", ensure="absent"),
        res("Resources", "trial_note", purge=True),
        res("Trial_config", "main/level", ensure="present", value=2),
        res("Trial_config", "extra/size", ensure="present", value="9"),
        res("Augeas", "shell", incl=d / "shell.conf", lens="Shellvars.lns", changes=["set A 2", "set B 3"]),
        res("Exec", "told", command=f"/bin/sh -c 'echo x >>{d}/told'", refreshonly=True),
        res("File", d, ensure="directory", mode="0750"),
        res("File", d / "plain", content="x"),
        res("File", d / "shelve", content=f'#!/bin/sh\necho "$2" >{d}/$1.package\n', mode="0755"),
    ]


def test_every_kind_of_plugin_does_what_it_does_under_puppet(tmp_path):
    d, seen = tmp_path / "files", []
    for agent in (TrialOracle(tmp_path / "puppet").use(d), TrialHost(tmp_path / "ragent").use(d)):
        resources, phases = every_kind(d), []
        for flags in (["--noop"], []):
            run = agent.apply(*resources, flags=flags)
            events = {reference: listed for reference, listed in agent.events().items() if reference != "Package[tool]"}
            phases.append({"tree": snapshot(d), "events": events, "output": run.output})
        run.expect(2)
        seen.append((phases, agent.trace.read_text()))
    (expected, their_trace), (actual, our_trace) = seen
    for theirs, ours in zip(expected, actual, strict=True):
        assert ours["tree"] == theirs["tree"], ours["output"]
        assert ours["events"] == theirs["events"], ours["output"]
    assert our_trace == their_trace
    assert (d / "tool.package").read_text() == "1.2\n" and (d / "shell.conf").read_text() == "# kept\nA=2\nB=3\n"
    assert agent.report()["resource_statuses"]["Package[tool]"]["provider_used"] == "shelf"


def test_a_plugin_that_misbehaves_fails_its_own_resources(host):
    d, ways = host.files, ["print", "raise", "exit", "vanish", "flush", "hang"]
    resources = [record("invalid", value="invalid"), record("unknown", flavour="sour"), res("No_such_type", "x")]
    for way in ways:
        resources += [record(way, misbehave=way), res("File", d / way, content="", require=f"Trial_record[{way}]")]
        resources += [res("Trial_note", f"after {way}", text="fine")]
    output = host.apply(*resources, flags=["--plugin_timeout=8"]).expect(6).output

    causes = {"raise": "not today", "exit": "exit with status 3", "vanish": "exit status: 4", "flush": "on fire"}
    causes |= {"hang": "plugin_timeout", "invalid": "no such value", "unknown": "flavour"}
    failures = host.failures()
    assert "no_such_type" in failures.pop("No_such_type[x]")
    assert failures.keys() == {f"Trial_record[{name}]" for name in causes}, output
    assert [name for name, cause in causes.items() if cause not in failures[f"Trial_record[{name}]"]] == []
    assert host.skipped() == {f"File[{d / way}]" for way in ways[1:]}
    assert {path.name for path in d.iterdir()} == {"print", "print.record", *(f"after {way}.note" for way in ways)}
    assert not Path("/proc", (d.parent / "pid").read_text().strip(), "cwd").exists()


def test_a_property_that_fails_does_not_hold_up_the_next(tmp_path):
    d, seen = tmp_path / "files", []
    d.mkdir()
    for agent in (TrialOracle(tmp_path / "puppet").use(d), TrialHost(tmp_path / "ragent").use(d)):
        (d / "a.record").write_text('{"value": "old", "colour": "red"}')
        agent.apply(record("a", value="refused", colour="blue")).expect(6)
        seen.append((agent.events(), json.loads((d / "a.record").read_text())))
    assert seen[1] == seen[0] and seen[1][1] == {"value": "old", "colour": "blue"}


def test_a_purge_spares_what_an_invalid_resource_may_stand_for(host):
    (host.files / "precious.record").write_text('{"value": "old"}')
    invalid = res("Trial_record", "another title", name="precious", value="invalid")
    host.apply(res("Resources", "trial_record", purge=True), invalid).expect(4)
    assert "Trial_record[another title] is invalid" in host.failures()["Resources[trial_record]"]
    assert (host.files / "precious.record").exists()


def test_a_plugin_can_set_a_parameter_of_a_built_in_resource(host):
    path = host.files / "target"
    resources = record("a", misbehave="meddle"), res("File", "target", path=path, content="", require="Trial_record[a]")
    host.apply(*resources).expect(2)
    assert path.read_text() == "collected"


def test_an_edit_that_comes_too_late_fails_the_plugins_resource(host):
    resources = record("a", misbehave="reorder"), res("File", "target", path=host.files / "target", content="")
    host.apply(*resources).expect(6)
    assert "sets 'noop' of File[target]" in host.failures()["Trial_record[a]"]


@pytest.mark.parametrize("remover", ["purge", "tidy"])
def test_the_files_that_ruby_providers_choose_are_spared(host, remover):
    d = host.files / "conf.d"
    d.mkdir()
    kept = {"default.conf": "nofile 4096\n", "chosen.ini": "a = 1\n", "named": "", "edited": "A=1\n"}
    for name, content in (kept | {"stray": ""}).items():
        (d / name).write_text(content)
    for path, code in CHOOSING_PROVIDERS.items():
        write_files(host.modules / "choosing/lib/puppet", {path: code.replace("DIRECTORY", str(d))})
    removers = {
        "purge": res("File", d, ensure="directory", recurse=True, purge=True),
        "tidy": res("Tidy", d, recurse=True),
    }
    host.apply(
        removers[remover],
        res("Limit", "nofile", ensure="present", value="4096"),
        res("Choice", "a", log=d / "named"),
        res("Augeas", "a", incl=d / "edited", lens="Shellvars.lns", changes="set A 1"),
    ).expect(2)
    assert {path.name: path.read_text() for path in d.iterdir()} == kept


def test_a_parameter_that_the_provider_cannot_honour_is_named(host):
    (host.files / "shelve").write_text(f'#!/bin/sh\necho "$2" >{host.files}/$1.package\n')
    (host.files / "shelve").chmod(0o755)
    unfit = {"flavor": "sour", "install_options": ["-q"], "allow_virtual": False, "uninstall_options": []}
    run = host.apply(res("Package", "tool", provider="shelf", ensure="1.2", **unfit)).expect(2)
    assert [line.partition("Package[tool]: ")[2] for line in run.output.splitlines() if "Warning" in line] == [
        "Provider shelf lacks the feature supports_flavors; flavor is not managed",
        "Provider shelf lacks the feature install_options; install_options is not managed",
    ]
    assert (host.files / "tool.package").read_text() == "1.2\n"


def test_a_failing_provider_gives_the_same_result_on_every_daemon_run(host, mock_server):
    mock_server.files["production"] = synced(TRIAL / "lib")
    after = res("File", host.files / "after", content="", require="Trial_record[broken]")
    mock_server.serve(record("broken", misbehave="flush"), after)
    with running(host, "--no-daemonize", "--runinterval=1", env=host.environment):
        eventually(lambda: len(mock_server.reports()) >= 5)
    for report in mock_server.reports()[:5]:
        broken, dependent = (
            report["resource_statuses"][ref] for ref in ("Trial_record[broken]", f"File[{after['title']}]")
        )
        assert (report["status"], broken["failed"], dependent["skipped"]) == ("failed", True, True)
        assert [e["message"] for e in broken["events"]] == [
            "change from 'absent' to 'present' failed: the disk is on fire"
        ]
    assert list(host.files.iterdir()) == []


def test_noop_overrules_a_resource_and_secrets_stay_out_of_sight(host):
    secret = {"value": SECRET, "sensitive": ["value"]}
    (host.files / "held.record").write_text('{"value": "old"}')
    resources = record("held", noop=False, **secret), record("loud", misbehave="tattle", **secret)
    outputs = [host.apply(*resources, flags=["--noop", "--debug"]).expect(4).output]
    assert SECRET not in (host.files / "held.record").read_text()
    outputs.append(host.apply(*resources, flags=["--debug"]).expect(6).output)
    assert SECRET in (host.files / "held.record").read_text()
    assert "I know [redacted]" in outputs[1]
    assert SECRET not in "".join(outputs) + json.dumps(host.report(), default=str)


@pytest.mark.parametrize("early", [True, False], ids=["before the run", "lazily"])
def test_deferred_functions(host, mock_server, early):
    d = host.files
    (d / "vault").write_text(SECRET)
    template = "<%= $facts['trial_command'] %> <%= $key.unwrap %>"
    mock_server.files["production"] = synced(TRIAL / "lib")
    mock_server.serve(
        res("File", d / "first", content="made in this run"),
        res("File", d / "copy", content=deferred("trial::read", str(d / "first")), require=f"File[{d}/first]"),
        res("File", d / "after", content="", require=f"File[{d}/copy]"),
        res(
            "File",
            d / "page",
            content=deferred("inline_epp", template, {"key": deferred("trial::read", sensitive(str(d / "vault")))}),
        ),
        res("File", d / "secret", content=deferred("trial::read", str(d / "vault"))),
        res("File", "titled", path=deferred("join", [str(d), "named"], "/"), content=deferred("$facts", "kernel")),
        res("Exec", "run", command=["/bin/touch", deferred("sprintf", "%s/%03d", str(d), 7)]),
        record("ruby", value=deferred("upcase", "late"), companion="twin"),
    )
    run = host.run(*ONCE, "--debug", f"--{'' if early else 'no-'}preprocess_deferred").expect(6 if early else 2)
    made = {path.name: path.read_text() for path in d.iterdir()}
    expected = {"page": f"printed {SECRET}", "secret": SECRET, "named": "Linux", "007": ""}
    expected |= {} if early else {"copy": "made in this run", "after": ""}
    assert made.keys() == {*expected, "vault", "first", "ruby.record", "twin.record"}, run.output
    assert {name: made[name] for name in expected} == expected and "LATE" in made["ruby.record"]
    if early:
        assert "trial::read" in host.failures()[f"File[{d}/copy]"] and host.skipped() == {f"File[{d}/after]"}
    assert run.output.count("Starting Ruby") == 1 and SECRET not in run.output
    kept = [Path(top, name) for top, _, names in os.walk(host.state) for name in names]
    assert [path for path in kept if SECRET.encode() in path.read_bytes()] == []


def test_a_fact_that_hangs_or_ends_ruby_is_named_and_no_facts_are_sent(host, mock_server):
    for code in ("sleep", "exit!"):
        mock_server.files["production"] = {
            "plugins/facter/a.rb": f"Facter.add(:moody) {{ setcode {{ {code} }} }}".encode()
        }
        assert "the fact moody" in host.run(*ONCE, "--plugin_timeout=6").expect(1).output
        assert not mock_server.asked("catalog") and mock_server.reports()[-1]["status"] == "failed"


def test_ruby_starts_only_when_needed_and_says_why(host, mock_server):
    d, stdlib = host.files, DEBIAN_MODULES / "puppetlabs-stdlib/lib"
    (d / "lines").touch()
    plugins = {path: code for path, code in synced(stdlib).items() if "file_line" in path}
    mock_server.files["production"] = plugins
    mock_server.serve(res("File_line", "a", path=d / "lines", line="a"))
    assert "Starting Ruby" not in host.run(*ONCE, "--debug").expect(2).output
    assert (
        "Starting Ruby. Type file_line is listed in ruby_types"
        in host.run(*ONCE, "--debug", "--ruby_types=file_line").expect(0).output
    )

    provider = "plugins/puppet/provider/file_line/ruby.rb"
    plugins[provider] += (
        b"Puppet::Type.type(:file_line).provider(:ruby).define_method(:exists?) { raise 'the new version' }\n"
    )
    output = host.run(*ONCE, "--debug").expect(4).output
    assert "is not that of stdlib" in output and "the new version" in output
    host.run(*ONCE, "--native_types=file_line", "--ruby=none").expect(0)


def test_built_in_types_forced_to_ruby_give_the_same_files(host):
    d = host.files
    (d / "from/sub").mkdir(parents=True)
    (d / "from/sub/a").write_text("a")
    resources = [
        res("Concat_file", d / "joined", notify="Exec[told]"),
        *(res("Concat_fragment", name, target=d / "joined", content=name) for name in "ba"),
        res("File", d / "tree", source=d / "from", recurse=True, notify="Exec[told]"),
        res("Exec", "told", command=f"/bin/sh -c 'echo x >>{d}/told'", refreshonly=True),
    ]
    host.apply(*resources, flags=["--ruby_types=concat_file,file,exec"]).expect(2)
    assert [(d / name).read_text() for name in ("joined", "tree/sub/a", "told")] == ["ab", "a", "x\n"]
    assert f"File[{d}/tree/sub/a]" in host.events()
    host.apply(*resources, flags=["--ruby=none"]).expect(0)


@pytest.mark.parametrize("ruby", ["none", "/nowhere/ruby", "without puppet"])
def test_without_the_library_ragent_names_what_it_cannot_run(host, ruby):
    if ruby == "without puppet":
        ruby = host.state / "ruby"
        ruby.write_text('#!/bin/sh\nexec ruby --disable-gems -e \'$:.reject! { |it| it.include?("vendor") }\' "$@"\n')
        ruby.chmod(0o755)
    d = host.files
    resources = [record("a"), res("Package", "b", provider="shelf"), res("File", d / "c", content="", flavour="sour")]
    resources += [res("File", d / "d", content=deferred("upcase", "d")), res("File", d / "fine", content="")]
    host.apply(
        *resources, res("File", d / "after", content="", require="Trial_record[a]"), flags=[f"--ruby={ruby}"]
    ).expect(6)
    cause = {"none": "ruby = none", "/nowhere/ruby": "/nowhere/ruby"}.get(ruby, "no Puppet or OpenVox library")
    for message, name in zip(host.failures().values(), ["trial_record", "shelf", "flavour", "upcase"], strict=True):
        assert name in message and cause in message
    assert [path.name for path in d.iterdir()] == ["fine"]


def test_resource_lists_and_sets_a_ruby_type(host):
    host.run("resource", "trial_note", "a", "text=hello").expect(0)
    assert "text     => 'hello'" in host.run("resource", "trial_note").expect(0).output.replace(
        "text   =>", "text     =>"
    )


def test_waiting_for_a_resource_does_not_make_its_neighbours_in_ruby(host):
    probe = host.modules / "probe/lib/puppet/type/probe.rb"
    probe.parent.mkdir(parents=True)
    probe.write_text("""Puppet::Type.newtype(:probe) do
      newparam(:name)
      autorequire(:package) { %w[bash absent] }
      define_method(:refresh) { notice("types loaded: #{$LOADED_FEATURES.grep(%r{type/(package|file).rb}).size}") }
    end""")
    run = host.apply(
        res("Package", "bash", ensure="present", noop=True),
        res("File", host.files / "a", content="a", require="Package[bash]"),
        res("Probe", "p", subscribe=f"File[{host.files}/a]"),
    )
    assert "types loaded: 0" in run.expect(2).output


def test_automatic_relationships_find_what_puppets_do(tmp_path):
    code = """Puppet::Type.newtype(:probe) do
      newparam(:name)
      newparam(:wanted)
      newproperty(:state) do
        def retrieve = 'before'
        def sync = nil
      end
      autorequire(:file) { self[:wanted] }
    end"""
    d = tmp_path / "files"
    wanted = {"title": f"{d}/a/x", "path": f"{d}/b/x", "slash": f"{d}/c/x/", "alias": "other", "none": f"{d}/nowhere"}
    resources = [res("Probe", tmp_path / name, state="after", wanted=path) for name, path in wanted.items()]
    # Each fails, since its directory is missing.
    resources += [
        res("File", d / "a/x", content=""),
        res("File", "by path", path=d / "b/x", content=""),
        res("File", d / "c/x", content=""),
        res("File", d / "d/x", content="", alias="other"),
    ]
    for agent in (TrialOracle(tmp_path / "puppet").use(d), TrialHost(tmp_path / "ragent").use(d)):
        write_files(agent.modules, {"probe/lib/puppet/type/probe.rb": code})
        agent.apply(*resources).expect(6)
        assert agent.skipped() == {f"Probe[{tmp_path / name}]" for name in wanted if name != "none"}


def test_the_summary_names_the_plugin_that_loads_puppet_even_on_a_thread_of_facts(host, mock_server):
    mock_server.files["production"] = {path: code for path, code in synced(TRIAL / "lib").items() if "note" in path} | {
        "plugins/facter/plain.rb": b"Facter.add(:plain) { setcode { ENV.keys.grep(/RUBY_GC/).size } }",
        "plugins/facter/shell.rb": b"require 'puppet'; Facter.add(:shell) { setcode { Puppet::Util.which('sh') } }",
    }
    mock_server.serve(res("Trial_note", "a", text="hello"))
    output = host.run(*ONCE, "--summarize", "--fact_concurrency=2").expect(2).output
    costs = re.findall(r"^ +[\d.]+ s  \S+/vardir/lib/(.*)", output.partition("What Ruby cost")[2], re.MULTILINE)
    assert sorted(costs) == ["facter/plain.rb", "facter/shell.rb (loads Puppet's core)", "puppet/type/trial_note.rb"]
    assert mock_server.facts()["plain"] == 0


def test_damaged_or_foreign_bytecode_is_never_run(host, mock_server):
    def fact(value):
        mock_server.files["production"] = {"plugins/facter/a.rb": b"Facter.add(:a) { setcode { %d } }" % value}
        host.run(*ONCE).expect(0)
        return mock_server.facts()["a"]

    assert fact(1) == 1
    index = host.state / "vardir/state/ragent/ruby/library"
    bytecode = index.with_name("bytecode")
    assert index.stat().st_mode & 0o777 == bytecode.stat().st_mode & 0o777 == 0o600
    # The second half holds code, and not the table of contents.
    whole = bytecode.read_bytes()
    damaged = whole[: len(whole) // 2].ljust(len(whole), b"\0")
    bytecode.write_bytes(damaged)
    os.chown(index, 1, 1)
    assert fact(2) == 2
    assert bytecode.read_bytes() != damaged and index.stat().st_uid == 0
