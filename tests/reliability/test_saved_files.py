"""Files as people save them give the clean file's result, or a message that names the cause."""

import json
import random
import re
import subprocess
from pathlib import Path

import pytest
import yaml

from support.agent import catalog, res
from support.mock_server import ONCE
from support.scale import scaled

SAVED = {
    "crlf": lambda text: text.replace("\n", "\r\n").encode(),
    "bom": lambda text: text.encode("utf-8-sig"),
    "tabs": lambda text: text.replace("~", "\t").encode(),
    "no final newline": lambda text: text.rstrip("\n").encode(),
    "latin-1 comments": lambda text: text.encode().replace("Größe".encode(), "Größe".encode("latin-1")),
}


@pytest.fixture(params=SAVED)
def save(request):
    """In a text, `~` stands for a blank that may be a tab."""

    def write(path, text):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(SAVED[request.param](text).replace(b"~", b" "))
        return path

    return write


def test_settings_and_facts(host, mock_server, save, mount):
    settings = f"[agent]\n~server~=~localhost\n# Größe\npostrun_command = /bin/touch {host.files}/café\n"
    save(host.state / "confdir/puppet.conf", f"{settings}serverport = {mock_server.server_port}\n")
    blocked = 'facts~:~{\n# Größe\n~blocklist : ["EC2", "az_metadata", "gce", "cloud", "kernelversion"]\n}\n'
    for directory in map(Path, ["/etc/facter", "/etc/puppetlabs/facter"]):
        mount("-t", "tmpfs", "facter", directory)
        save(directory / "facter.conf", blocked)
    save(Path("/etc/facter/facts.d/a.txt"), "a=Köln\n")
    save(Path("/etc/facter/facts.d/b.yaml"), "b:~Köln\n")
    save(Path("/etc/facter/facts.d/c.json"), '{\n~"c":~"Köln"\n}\n')
    assert "Warning" not in host.run(*ONCE).expect(0).output
    facts = mock_server.facts()
    assert [facts.get(name) for name in ("a", "b", "c", "kernelversion")] == ["Köln"] * 3 + [None]
    assert (host.files / "café").exists()


def request_certificate(host, mock_server):
    (host.state / "ssldir/certs/node.test.pem").unlink()
    return host.run("ssl", "bootstrap", "--waitforcert=0").output


def test_csr_attributes(host, mock_server, save):
    save(host.state / "confdir/csr_attributes.yaml", "extension_requests:\n  pp_role:~café\n")
    request_certificate(host, mock_server)
    pem = mock_server.asked("certificate_request")[0].body
    assert b"\x0c\x05caf\xc3\xa9" in subprocess.check_output(["openssl", "req", "-outform", "der"], input=pem)


def test_catalog_fstab_hosts_and_repo(host, save):
    files = {
        "fstab": "/dev/a~/mnt/a~ext4~ro~0~2\n# Größe\n/dev/b /mnt/b xfs ro 0 1\n",
        "hosts": "192.0.2.1~a\n# Größe\n192.0.2.2 b~c\n",
        "a.repo": "[a]\n# Größe\nenabled~=~1\n",
    }
    fstab, hosts, repo = (save(host.files / name, text) for name, text in files.items())
    wanted = catalog(
        res("Mount", "/mnt/a", ensure="defined", device="/dev/a", options="ro", pass_=2, target=fstab),
        res("Mount", "/mnt/b", ensure="defined", pass_=1, target=fstab),
        res("Host", "a", ip="192.0.2.1", target=hosts),
        res("Host", "b", host_aliases="c", target=hosts),
        res("Yumrepo", "a", enabled=1, target=repo),
        res("Class", "Unused", note="Größe"),
    )
    path = save(host.files / "catalog", json.dumps(wanted, indent="~", ensure_ascii=False) + "\n")
    host.run("apply", "--catalog", path, "--detailed-exitcodes").expect(0)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"[agent\nserver = a", "line 1: a section header must stand alone"),
        (b"[Agent]\nserver = a", "line 1: there is no section [Agent]"),
        (b"[agent]\nserver: a", "line 2: expected 'name = value'"),
        (b"server = a # b", "line 1): 'a # b' is not a host name"),
        (b"runinterval = 60 # b", "a comment must be on a line of its own"),
        (b"\0" * 50, "line 1: it is not valid UTF-8"),
        (b"[agent]\npostrun_command = /bin/touch caf\xe9", "line 2: it is not valid UTF-8"),
        (None, "Could not read"),
    ],
)
def test_a_puppet_conf_that_is_not_understood_stops_the_run(host, content, cause):
    path = host.state / "confdir/puppet.conf"
    path.parent.mkdir()
    path.symlink_to("missing") if content is None else path.write_bytes(content)
    output = host.run("--test").expect(1).output
    assert cause in output and str(path) in output
    assert not (host.state / "ssldir").exists()


def test_what_is_ambiguous_is_named(host, mock_server):
    (host.state / "confdir/csr_attributes.yaml").write_text("extension_requests:\n\tpp_role: web\n")
    assert re.search(r"csr_attributes.yaml: .*tab.*line 2", request_certificate(host, mock_server))
    (host.state / "confdir/csr_attributes.yaml").write_bytes(b"extension_requests:\n  pp_role: caf\xe9\n")
    assert "line 2: it is not valid UTF-8" in host.run("ssl", "bootstrap", "--waitforcert=0").output
    assert not mock_server.asked("certificate_request")
    (host.state / "vardir/facts.d").mkdir(parents=True)
    (host.state / "vardir/facts.d/a.txt").write_text("role=web \n")
    output = host.run("facts", "show", "role").output
    assert '"role": "web "' in output and "a.txt: the blanks around the name or value of 'role'" in output


def drawn_fstab(chance):
    def word():
        return "".join(chance.choices(["a", "B", "é", "\\040", "\\011", "\\134", "\\x", "#", "=", "."], k=3)) + "z"

    def line(number):
        fields = [f"/dev/{word()}", f"/mnt/{number}{word()}", chance.choice(["xfs", "fuse.a"]), f"ro,x-{word()}"]
        fields = [*fields, *chance.choices("012", k=2), "# note"][: chance.choice([3, 4, 5, 6, 6, 7])]
        text = "".join(chance.choice([" ", "\t", " \t "]) + field for field in fields)
        text = chance.choice([text, text.lstrip(), text.lstrip(), f"{text} ", f" #{text}", ""])
        return text + chance.choice(["\n", "\n", "\r\n"])

    return "".join(map(line, range(200))).removesuffix(chance.choice(["\n", ""])).encode()


@pytest.mark.parametrize("seed", range(scaled(2, 50)))
def test_fstab_is_read_as_findmnt_reads_it(host, mount, seed):
    path = host.files / "fstab"
    path.write_bytes(drawn_fstab(random.Random(seed)))
    columns = "TARGET,SOURCE,FSTYPE,OPTIONS,FREQ,PASSNO"
    command = ["findmnt", "--fstab", "--tab-file", path, "--json", "--output", columns]
    listed = json.loads(subprocess.check_output(command, env={"LC_ALL": "C.UTF-8", "PATH": "/usr/bin"}))
    theirs = {it["target"]: [str(value or "0") for value in it.values()][1:] for it in listed["filesystems"]}
    Path("/etc/fstab").touch()
    mount("--bind", path, "/etc/fstab")
    found = yaml.safe_load(host.run("resource", "mount", "--to_yaml").expect(0).output)["mount"]
    fields = ("device", "fstype", "options", "dump", "pass")
    ours = {point: [str(it.get(name, "0")) for name in fields] for point, it in found.items() if "device" in it}
    assert len(theirs) > 100 and ours == theirs
