"""Many agents and one server."""

import random
import subprocess
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

from support.agent import Host
from support.mock_server import ONCE, failure, running
from support.scale import figure, scaled

INTERVAL, RUNTIMEOUT, REPORTS_PER_RUN = 1800, 3600, 10
NAMES = [f"web{number}.example.test" for number in range(3000)]
OUTAGE = range(2 * INTERVAL, 2 * INTERVAL + 4 * 3600 + 700)


def splay(name):
    mask, value = (1 << 64) - 1, 0xCBF29CE484222325
    for byte in name.encode():
        value = (value ^ byte) * 0x100000001B3 & mask
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & mask
    value = (value ^ value >> 27) * 0x94D049BB133111EB & mask
    return (value ^ value >> 31) * (INTERVAL + 1) >> 64


def requests_by_second(per_run, retry_after):
    """A model of the daemons, all started in one second. Each run puts all its requests into its first second."""
    chance, load = random.Random(1), Counter()
    for name in NAMES:
        slot, unsent = splay(name), 0
        while slot < OUTAGE.stop + 4 * INTERVAL:
            waited, unsent = 0, unsent + 1
            while retry_after and int(slot + waited) in OUTAGE and waited < RUNTIMEOUT:
                waited += min(retry_after + waited * chance.random(), INTERVAL)
            if waited < RUNTIMEOUT and int(slot + waited) not in OUTAGE:
                sent = min(unsent, REPORTS_PER_RUN)
                load[int(slot + waited)] += per_run - 1 + sent
                unsent -= sent
            slot += INTERVAL * (1 + int(min(waited, RUNTIMEOUT)) // INTERVAL)
        assert not unsent
    return load


def peak(load, start):
    """Requests a second, in the busiest ten seconds."""
    return max(sum(load[second + at] for at in range(10)) for second in range(start, start + INTERVAL - 10)) / 10


def test_3000_schedules_across_an_outage(host, mock_server):
    """The model's inputs are taken from, or checked against, the real agent."""
    for name in NAMES[:: scaled(1000, 30)]:
        with running(Host(host.files, certname=name), *ONCE, "--splay", stdout=subprocess.PIPE, text=True) as agent:
            assert f"Sleeping for {splay(name)} seconds" in agent.stdout.readline()

    def requests(*flags):
        mock_server.log.clear()
        host.run(*ONCE, *flags)
        return len(mock_server.log)

    requests()
    per_run = requests()
    mock_server.persistent = dict.fromkeys(["node", "file_metadatas", "catalog", "report"], failure(503))
    assert max(requests(), requests()) <= 2 * per_run
    mock_server.persistent.clear()
    assert requests() == per_run + 2

    for retry_after in (None, 60):
        load = requests_by_second(per_run, retry_after)
        usual, back, later = (peak(load, start) for start in (0, OUTAGE.stop, OUTAGE.stop + 3 * INTERVAL))
        figure(f"Retry-After {retry_after}: {usual} requests a second before, {back} on return, {later} later")
        assert back < 5 * usual and later < 1.1 * usual


def test_real_agents_at_once_against_a_real_server(puppet_server, tmp_path):
    count = scaled(4, 50)
    manifest = f"""file {{ "{tmp_path}/${{trusted['certname']}}/files/a": source => 'puppet:///modules/m/a' }}"""
    puppet_server.environment("crowd", manifest, {"modules/m/files/a": "served"})
    hosts = [Host(tmp_path / name, certname=name) for name in (f"crowd{number}.test" for number in range(count))]
    flags = ["--test", "--environment=crowd", *puppet_server.flags]
    with ThreadPoolExecutor(count) as pool:
        for code in (2, 0):
            runs = [run.expect(code) for run in pool.map(lambda host: host.run(*flags, timeout=900), hosts)]
            figure(f"{count} agents at once, exit code {code}: {sum(r.output.count('Trying') for r in runs)} retries")
    for host in hosts:
        assert (host.files / "a").read_text() == "served"
        assert puppet_server.reports(host.certname)[-1]["status"] == "unchanged"
