"""Tidy and purge never remove what a plugin manages, even if the plugin can't say what that is."""

import pytest

from support.agent import res
from support.plugins import TrialHost, deferred
from support.puppet_server import write_files

OUTSIDE_PROVIDER = """#!/bin/sh
while read -r request; do
  case $request in
    *'"op":"hello"'*) echo '{"result": {"protocol": 1}}' ;;
    *'"op":"describe"'*) echo '{"result": {"operations": ["OPERATION"]}}' ;;
    *'"op":"OPERATION"'*) FAULT ;;
    *'"op":"plan"'*) echo '{"result": {"changes": [{"property": "ensure"}]}}' ;;
    *'"op":"apply"'*) touch DIRECTORY/applied; echo '{"result": null}' ;;
    *) echo '{"result": null}' ;;
  esac
done
"""
FAULTS = {
    "exit": "exit 3",
    "hang": "sleep 600",
    "nonsense": """echo '{"result": 7}'""",
    "error": """echo '{"error": "no idea"}'""",
}
# The body of a provider, by the file that it names.
PROVIDERS = {
    "private": "private; def file_path() 'DIRECTORY/private' end",
    "pathname": "def self.file_path() Pathname.new('DIRECTORY/pathname') end",
    "unsuitable": "confine exists: '/nowhere'; def file_path() 'DIRECTORY/' + resource[:name] end",
    "mapped": "def select_file() 'DIRECTORY/mapped' end",
    "lens": "def self.target(resource = nil) resource && 'DIRECTORY/lens' end",
}


@pytest.fixture
def host(tmp_path):
    return TrialHost(tmp_path / "ragent").use(tmp_path / "ragent/files")


def remover(kind, directory):
    if kind == "tidy":
        return res("Tidy", directory, recurse=True)
    return res("File", directory, ensure="directory", recurse=True, purge=True)


def install_outside_provider(host, operation, fault):
    script = OUTSIDE_PROVIDER.replace("OPERATION", operation).replace("FAULT", FAULTS[fault])
    write_files(host.state / "confdir/providers", {"odd": script.replace("DIRECTORY", str(host.files))})


def install_ruby_type(host, name, provider):
    files = {
        f"type/{name}.rb": f"Puppet::Type.newtype(:{name}) {{ newparam(:name); newparam(:log) }}",
        f"provider/{name}/own.rb": f"Puppet::Type.type(:{name}).provide(:own) {{ {provider} }}",
    }
    for path, code in files.items():
        write_files(host.modules / "own/lib/puppet", {path: code.replace("DIRECTORY", str(host.files))})


def names_in(directory):
    return {path.name for path in directory.iterdir()}


@pytest.mark.parametrize("fault", FAULTS)
def test_nothing_is_removed_while_a_plugins_files_are_unknown(host, fault):
    install_outside_provider(host, "claims", fault)
    write_files(host.files, {"tidy/precious": "", "purge/precious": "", "plain/file": ""})
    removers = [remover(kind, host.files / kind) for kind in ("tidy", "purge")]
    plain = res("File", host.files / "plain", ensure="directory", recurse=True)
    host.apply(res("Odd", "x"), *removers, plain, flags=["--ruby=none", "--plugin_timeout=3"]).expect(4)
    assert (host.files / "tidy/precious").exists() and (host.files / "purge/precious").exists()
    failures = host.failures()
    assert "which files it manages" in failures.pop("Odd[x]")
    assert failures.keys() == {f"Tidy[{host.files}/tidy]", f"File[{host.files}/purge]"}
    assert all("what Odd[x] manages" in message for message in failures.values())


def test_nothing_is_removed_if_ruby_ends_while_it_is_asked(host):
    install_ruby_type(host, "fatal", "def self.file_path() exit!(3) end")
    (host.files / "precious").touch()
    host.apply(res("Fatal", "x"), remover("purge", host.files)).expect(4)
    assert names_in(host.files) == {"precious"}


@pytest.mark.parametrize("fault", ["exit", "nonsense", "error"])
def test_a_collector_whose_parts_are_unknown_is_not_applied(host, fault):
    install_outside_provider(host, "collects", fault)
    host.apply(res("Odd", "x"), flags=["--ruby=none"]).expect(4)
    assert names_in(host.files) == set()


@pytest.mark.parametrize("kind", ["tidy", "purge"])
def test_a_file_that_only_a_providers_code_names_is_spared(host, kind):
    for name, provider in PROVIDERS.items():
        install_ruby_type(host, f"own_{name}", provider)
    write_files(host.files, dict.fromkeys([*PROVIDERS, "edited", "stray"], "A=1\n"))
    resources = [res(f"Own_{name}", name) for name in PROVIDERS]
    edit = res("Augeas", "edit", changes=f"rm /files{host.files}/edited/B", noop=True)
    host.apply(remover(kind, host.files), *resources, edit)
    assert names_in(host.files) == {*PROVIDERS, "edited"}


@pytest.mark.parametrize("timing", ["--preprocess_deferred", "--no-preprocess_deferred"])
def test_a_resource_that_ruby_refuses_keeps_its_file_and_stops_no_purge(host, timing):
    install_ruby_type(host, "own", "def file_path() 'DIRECTORY/' + resource[:name] end")
    write_files(host.files, {"precious": "", "stray": ""})
    invalid = res("Own", "precious", log=deferred("upcase", "late"), flavour="sour")
    host.apply(remover("purge", host.files), invalid, flags=[timing]).expect(6)
    assert "flavour" in host.failures()["Own[precious]"]
    assert names_in(host.files) == {"precious"}


def test_nothing_is_purged_while_a_plugin_cannot_be_loaded(host):
    install_ruby_type(host, "own", "Process.kill(:KILL, Process.pid)")
    write_files(host.files, {"precious": ""})
    host.apply(remover("purge", host.files), res("Own", "precious")).expect(4)
    assert names_in(host.files) == {"precious"}


def test_a_type_that_does_not_exist_stops_no_purge(host):
    write_files(host.files, {"stray": ""})
    host.apply(remover("purge", host.files), res("Nonesuch", "a")).expect(6)
    assert names_in(host.files) == set()


def test_nothing_is_purged_while_an_outside_provider_cannot_start(host):
    write_files(host.state / "confdir/providers", {"odd.sh": "#!/bin/sh\nexit 3\n"})
    write_files(host.files, {"precious": ""})
    host.apply(remover("purge", host.files), res("Odd", "precious")).expect(4)
    assert names_in(host.files) == {"precious"}
