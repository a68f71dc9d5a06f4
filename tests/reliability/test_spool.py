"""Reports wait for a server that is away."""

import json

import pytest

from support.agent import res
from support.mock_server import ONCE, Answer, failure


class Server:
    """Runs are told apart by their catalogs' versions. `fault` gives the answer to a version, if not the right one."""

    def __init__(self, host, mock_server):
        self.host, self.mock_server, self.taken, self.fault = host, mock_server, [], lambda _: None
        self.spool = host.state / "vardir/ragent/reports"
        mock_server.persistent["report"] = self.answer

    def answer(self, right):
        version = json.loads(self.mock_server.log[-1].body)["configuration_version"]
        return self.fault(version) or self.taken.append(version) or right

    def run(self, *versions, flags=()):
        for version in versions:
            self.mock_server.serve(res("Notify", "a"), version=version)
            output = self.host.run(*ONCE, *flags).expect(2).output
        return output

    def waiting(self):
        return sorted(self.spool.glob("*"))


@pytest.fixture
def server(host, mock_server):
    return Server(host, mock_server)


def test_reports_arrive_in_order_and_at_most_ten_a_run(server):
    server.fault = lambda _: failure(503)
    assert "kept for a later run" in server.run(*range(12))
    assert {path.stat().st_mode & 0o777 for path in server.waiting()} == {0o600}
    server.fault = lambda _: None
    server.run(12)
    assert server.taken == list(range(9))
    server.run(13)
    assert (server.taken, server.waiting()) == (list(range(14)), [])


def test_the_oldest_give_way_at_the_bound(server):
    server.fault = lambda _: failure(503)
    server.run(0)
    room = [f"--report_spool_size={server.waiting()[0].stat().st_size * 5 // 2}"]
    assert "Dropping the unsent report" in server.run(1, 2, 3, flags=room)
    server.fault = lambda _: None
    server.run(4)
    assert server.taken == [2, 3, 4]


def test_without_a_spool_nothing_is_kept(server):
    server.fault = lambda _: failure(503)
    assert "not kept for a later run" in server.run(0, flags=["--report_spool_size=0"])
    assert not server.waiting()


@pytest.mark.parametrize("refusal", [failure(413), failure(502), Answer(status=0)], ids=["413", "502", "garbled"])
def test_a_report_that_is_always_refused_blocks_no_newer_one_and_is_given_up(server, refusal):
    server.fault = lambda version: refusal if version == 0 else None
    server.run(0)
    for version in range(1, 6):
        server.run(version)
        assert server.taken[-1] == version
    assert (server.taken, server.waiting()) == ([1, 2, 3, 4, 5], [])
