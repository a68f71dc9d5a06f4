"""Where logs go: the journal, syslog and files."""

import contextlib
import json
import socket
import struct

import pytest

from support.agent import res

QUIETLY = ("--onetime", "--no-daemonize")
SOURCE = "/Stage[main]/Main/Notify[n]/message"


@contextlib.contextmanager
def receiver(path):
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as it:
        it.bind(str(path))
        it.setblocking(False)
        yield it


def received(it):
    datagrams = []
    with contextlib.suppress(BlockingIOError):
        while True:
            datagrams.append(it.recv(65536))
    return [datagram for datagram in datagrams if datagram]


class Journal:
    """The journal's socket has a fixed path, so `prefix` gives the agent a /run of its own that leads here."""

    def __init__(self, it):
        script = "mount -t tmpfs run /run; mkdir -p /run/systemd/journal; ln -s $0 /run/systemd/journal/socket"
        self.prefix = ("unshare", "--mount", "sh", "-ec", f'{script}; exec "$@"', it.getsockname())
        self.receiver = it

    def entries(self):
        return [dict(self.fields(datagram)) for datagram in received(self.receiver)]

    @staticmethod
    def fields(datagram):
        while datagram:
            line, _, datagram = datagram.partition(b"\n")
            name, is_text, value = line.partition(b"=")
            if not is_text:
                end = 8 + struct.unpack("<Q", datagram[:8])[0]
                value, datagram = datagram[8:end], datagram[end + 1 :]
            yield name.decode(), value.decode()


@pytest.fixture
def journal(host):
    with receiver(host.files / "j") as it:
        yield Journal(it)


def test_the_journal_is_the_default_and_gets_fields(host, mock_server, journal):
    mock_server.serve(res("Notify", "n", message="one\nPRIORITY=0", withpath=True))
    run = host.run(*QUIETLY, "--logdest=", "--syslogfacility", "local3", prefix=journal.prefix)
    assert run.expect(0).output == ""
    entry, *_ = journal.entries()
    assert entry["MESSAGE"] == f"({SOURCE}) one\nPRIORITY=0"
    wanted = {
        "PRIORITY": "5",
        "SYSLOG_IDENTIFIER": "puppet-agent",
        "SYSLOG_FACILITY": "19",
        "PUPPET_RUN": mock_server.reports()[0]["transaction_uuid"],
        "PUPPET_RESOURCE": "Notify[n]",
        "PUPPET_SOURCE": SOURCE,
        "PUPPET_MANIFEST": "/code/site.pp",
        "PUPPET_MANIFEST_LINE": "1",
    }
    assert {name: entry[name] for name in wanted} == wanted


@pytest.mark.parametrize(("level", "priority"), [("emerg", "0"), ("crit", "2"), ("err", "3"), ("warning", "4")])
def test_journal_priorities(host, journal, level, priority):
    host.apply(res("Notify", "n", loglevel=level), flags=("--logdest", "journald"), prefix=journal.prefix).expect(2)
    assert {entry["PRIORITY"] for entry in journal.entries() if entry.get("PUPPET_SOURCE") == SOURCE} == {priority}


def test_a_journal_that_stalls_does_not_stall_the_run(host, journal):
    many = [res("Notify", f"n{number}") for number in range(1000)]
    host.apply(*many, flags=("--logdest", "journald"), prefix=journal.prefix).expect(2)
    assert 0 < len(journal.entries()) < len(many)


def test_syslog_and_files(host, mock_server):
    mock_server.serve(res("Notify", "n", message="one\ntwo", withpath=True))
    logs = host.files / "logs"
    files = ",".join(f"{logs}/agent.{ending}" for ending in ("log", "json", "jsonl"))
    with receiver(host.files / "s") as syslog:
        run = host.run(*QUIETLY, "--logdest", f"syslog:{host.files}/s,{files}", "--syslogfacility", "local3")
        lines = [line.decode() for line in received(syslog)]
    assert run.expect(0).output == ""
    assert all(line.startswith("<157>") and " puppet-agent[" in line for line in lines) and lines[0].endswith(") one")

    assert f" {SOURCE} (notice): defined 'message'" in (logs / "agent.log").read_text()
    entries = json.loads((logs / "agent.json").read_text() + "]")
    assert [it["message"] for it in entries] == [json.loads(line)["message"] for line in (logs / "agent.jsonl").open()]
    assert entries[0]["run"] == mock_server.reports()[0]["transaction_uuid"]
