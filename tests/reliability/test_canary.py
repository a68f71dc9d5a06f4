"""A planted secret shows in nothing that a served run says, sends or keeps, nor in any command that looks back."""

import contextlib
import socket
import threading

from support.agent import res
from support.canary import CANARY, TALKATIVE, every_type, secret
from support.mock_server import ONCE, MockServer, failure
from support.plugins import TRIAL, deferred, sensitive, synced

# As in Puppet, these hold the catalog, and what shared files held before.
HOLDING_SECRETS = {"client_data", "clientbucket"}
LOOKING_BACK = [
    ["status"],
    ["history"],
    ["history", "show"],
    ["history", "diff"],
    ["why", "File[/srv/content]"],
    ["why", "Exec[fails]", "--noop"],
    ["why", "Trial_record[loud]"],
]


def through_the_bridge(value):
    return [
        secret("Trial_record", "quiet", ensure="present", value=value),
        secret("Trial_record", "loud", ensure="present", value=value, misbehave="tattle"),
        res("File", "/srv/deferred", content=deferred("join", [sensitive(value)])),
        res("Trial_note", "wrapped", text=sensitive(value)),
        res("Class", "Holder", password=sensitive(value)),
    ]


@contextlib.contextmanager
def journal(throwaway):
    entries = []

    def listen():
        while (entry := receiver.recv(1 << 20)) != b"end":
            entries.append(entry)

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as receiver:
        receiver.bind(str(throwaway.ragent.files / "j"))
        throwaway.sh(f"mkdir -p /run/systemd/journal; ln -s {receiver.getsockname()} /run/systemd/journal/socket")
        listener = threading.Thread(target=listen, daemon=True)
        listener.start()
        yield entries
        receiver.sendto(b"end", receiver.getsockname())
        listener.join()


def test_a_canary_in_every_type_and_through_the_bridge(throwaway, tmp_path):
    throwaway.install("cron")
    throwaway.sh("touch /srv/lines")
    agent, said = throwaway.ragent, []
    flags = [*ONCE, *TALKATIVE, "--json", "--logdest=console", "--logdest=journald"]
    flags += [f"--logdest={agent.state}/log.jsonl", f"--prometheus_file={agent.state}/metrics"]
    with MockServer(tmp_path / "mock-server") as server, journal(throwaway) as entries:
        server.admit(agent)
        server.files["production"] = {name: it for name, it in synced(TRIAL / "lib").items() if "/puppet/" in name}
        server.persistent["report"] = failure(503)
        for number, (value, more) in enumerate([(CANARY, []), (CANARY + "b", ["--noop"]), (CANARY + "b", [])]):
            server.serve(*every_type(value), *through_the_bridge(value), version=number)
            said.append(
                agent.run(*flags, *more, prefix=["env", "TRIAL_DIRECTORY=/srv", "TRIAL_TRACE=/srv/trace"]).output
            )
            assert len(agent.events()) >= 28, said[-1]
        looked = [agent.run(*command, *form).output for command in LOOKING_BACK for form in ([], ["--json"])]
    assert CANARY in throwaway.sh("cat /srv/quiet.record") and "I know [redacted]" in said[0]
    assert len(entries) > 100 and all("File[/srv/content]" in text for text in looked[4:6] + looked[8:10])

    own = [path for path in agent.state.rglob("*") if path.is_file()]
    assert sum(path.suffix == ".report" for path in own) == 3
    texts = {str(path): path.read_bytes() for path in own if not HOLDING_SECRETS & set(path.parts)}
    texts |= {"output": "\n".join(said + looked).encode(), "journal": b"\n".join(entries)}
    texts |= {f"request {number}": request.body for number, request in enumerate(server.log)}
    forms = [CANARY.encode(), CANARY[::-1].encode()]
    lines = [(name, line) for name, text in texts.items() for line in text.splitlines()]
    assert not [(name, line[:300]) for name, line in lines if any(form in line for form in forms)]
    assert not [path for path in own if path.stat().st_mode & 0o007 and forms[0] in path.read_bytes()]
