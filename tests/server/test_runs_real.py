"""Prefetching, custom facts and corrective changes, against the real server."""

import re
import subprocess

from support.agent import Host, Oracle
from support.plugins import TRIAL, TrialHost

COUNT = 40


def requests(output, endpoint):
    return len(re.findall(rf"HTTP GET \S+/{endpoint}/modules/", output))


def test_a_directory_of_sources_costs_two_listings_on_the_real_server(tmp_path, puppet_server):
    host = Host(tmp_path, certname="ahead.test")
    contents = {f"n {number}": f"{number}\n".encode() for number in range(COUNT)} | {"big": bytes(300_000)}
    files = {f"modules/m/files/d/{name}": data for name, data in contents.items()}
    files |= {"modules/m/files/d/unused": "", "modules/m/files/d/sub/a": "", "modules/m/files/alone": "alone"}
    sources = {name: f"d/{name}" for name in [*contents, "missing"]} | {"alone": "alone"}
    manifest = "".join(
        f"file {{ '{host.files}/{a}': source => 'puppet:///modules/m/{b}' }}\n" for a, b in sources.items()
    )
    directory = puppet_server.environment("ahead", manifest, files=files)
    flags = ("--test", "--debug", "--environment=ahead", *puppet_server.flags)

    output = host.run(*flags).expect(6).output
    assert {path.name: path.read_bytes() for path in host.files.iterdir()} == contents | {"alone": b"alone"}
    assert "Could not retrieve information from environment ahead source(s) puppet:///modules/m/d/missing" in output
    assert requests(output, "file_metadatas") == 2 and requests(output, "file_metadata") <= 6

    (directory / "modules/m/files/d/missing").write_text("found")
    (directory / "modules/m/files/d/n 7").write_text("new")
    output = host.run(*flags).expect(2).output
    assert (host.files / "n 7").read_text() == "new" and requests(output, "file_content") == 2


def test_custom_facts_are_those_that_puppet_sends(tmp_path, puppet_server):
    files = {f"modules/trial/{path.relative_to(TRIAL)}": path.read_bytes() for path in TRIAL.rglob("facter/*.rb")}
    files["modules/trial/facts.d/given.txt"] = "trial_outweighed=external\n"
    manifest = "notify { 'deferred': message => Deferred('shell_escape', [$facts['trial_family']]) }"
    puppet_server.environment("custom_facts", manifest, files=files, modules=["stdlib"])
    ours = TrialHost(tmp_path, certname="custom-facts.test").use(tmp_path / "files")
    flags, sent = ("agent", "--test", *puppet_server.flags, "--environment=custom_facts"), []
    for program in ("puppet", ours.program):
        ours.program = program
        output = ours.run(*flags).expect(2).output
        assert "no luck" in output and "Notice: Debian\\ " in output
        sent.append(puppet_server.facts(ours.certname))
    theirs, ours = sent
    # Facter leaves these out on a machine where it can't read about process 1 or the disks.
    optional = ("virtual", "is_virtual", "system_uptime", "uptime", "partitions")
    assert [name for name in theirs if name not in ours] == []
    assert [name for name in ours if name not in theirs and not name.startswith(optional)] == []
    custom = [name for name in theirs if name.startswith(("trial_", "puppet_", "root_")) or name.endswith("_provider")]
    assert len(custom) > 8 and {n: ours[n] for n in custom} == {n: theirs[n] for n in custom}
    assert (
        (ours["kernel"], ours["timezone"])
        == (theirs["kernel"], theirs["timezone"])
        == ("Linux", "wins over the core fact")
    )


MANIFEST = """
file {{ '{files}/content': content => 'same' }}
file {{ '{files}/mode': ensure => file, mode => '0640' }}
file {{ '{files}/gone': ensure => directory }}
file {{ '{files}/link': ensure => link, target => 'same' }}
file {{ '{files}/new content': content => '{round}' }}
file {{ '{files}/new mode': ensure => file, mode => '060{round}' }}
"""


def test_corrective_changes_are_told_from_intended_ones_across_a_swap(puppet_server, tmp_path):
    ragent, puppet = Host(tmp_path, certname="corrective.test"), Oracle(tmp_path, certname="corrective.test")
    files = ragent.files
    for number, agent in enumerate([ragent, puppet, ragent, ragent]):
        puppet_server.environment("corrective", MANIFEST.format(files=files, round=number))
        agent.run("agent", "--test", "--environment=corrective", *puppet_server.flags).expect(2)
        corrective = {ref for ref, events in agent.events().items() if events[0]["corrective_change"]}
        strayed = ["content", "mode", "gone", "link"] if number else []
        assert (len(agent.events()), corrective) == (6, {f"File[{files}/{name}]" for name in strayed}), number
        subprocess.run("echo >>content; chmod 666 mode; rmdir gone; ln -sf x link", shell=True, cwd=files, check=True)
