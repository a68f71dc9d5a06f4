"""Watching loses no drift: not to a run, a kill, a reload, a storm or a lack of watches."""

import os
import signal

import pytest

from support.agent import needs, res
from support.history import until_released, verdict
from support.mock_server import eventually
from support.watching import configure, content, count, counter, started, watching


def managed(path, **parameters):
    return res("File", path, content="right", **parameters)


def test_an_edit_during_a_run_is_not_taken_for_the_runs_own(host, mock_server):
    written, removed, hosts = host.files / "written", host.files / "removed", host.files / "hosts"
    removed.write_text("right")
    first, second = (res("Host", name, ip="192.0.2.1", target=hosts) for name in ("first", "second"))
    configure(host, watch="repair")
    mock_server.serve(managed(written), managed(removed), first, res("Exec", until_released(host)), second)
    with started(host):
        eventually((host.files / "held").exists)
        written.write_text("wrong")
        removed.unlink()
        hosts.write_text("")
        (host.files / "go").touch()
        eventually(lambda: content(written) == content(removed) == "right" and "first" in content(hosts))
    assert len(mock_server.asked("catalog")) == 1


def test_an_edit_before_the_watches_are_set_is_found(host, mock_server):
    path = host.files / "a"
    settings = {"postrun_command": f"[ -e {host.files}/once ] || (touch {host.files}/once; echo wrong >{path})"}
    with watching(host, mock_server, managed(path), settings=settings) as daemon:
        eventually(daemon.repairs)
        assert content(path) == "right"


def held_repair(host):
    """A file whose repair stops at an exec, before the second of its two subscribers."""
    (host.files / "go").touch()
    hold = res("Exec", "hold", command=until_released(host), refreshonly=True)
    reloads = counter(host.files / "reloads", refreshonly=True, require="Exec[hold]")
    return managed(host.files / "a", notify=["Exec[hold]", "Exec[reloads]"]), hold, reloads


def start_held_repair(host):
    (host.files / "go").unlink()
    (host.files / "held").unlink()
    (host.files / "a").write_text("wrong")
    eventually((host.files / "held").exists)


def test_a_killed_repair_loses_no_refresh(host, mock_server):
    other = host.files / "other"
    with watching(host, mock_server, *held_repair(host), managed(other)) as daemon:
        watches = daemon.inotify_watches()
        start_held_repair(host)
        other.write_text("wrong")
        os.kill(daemon.children()[0], signal.SIGKILL)
        (host.files / "go").touch()
        eventually(lambda: count(host.files / "reloads") == 2 and content(other) == "right")
        daemon.settle()
        assert "An earlier repair was ended by signal 9" in daemon.repairs()[0]["notes"][0]
        eventually(lambda: daemon.inotify_watches() == watches)
        assert verdict(host, 0).startswith("OK") and len(mock_server.reports()) == 1


def test_a_run_by_hand_waits_for_a_repair(host, mock_server):
    with watching(host, mock_server, *held_repair(host)) as daemon:
        start_held_repair(host)
        with started(host, "--test") as by_hand:
            eventually(lambda: len(list((host.state / "vardir/state").glob("ragent_staging_1.*"))) == 2)
            (host.files / "go").touch()
            assert by_hand.process.wait() == 0
        daemon.wait_for_watches(runs=2)


def test_new_settings_and_a_restart_lose_no_drift_and_leak_no_watch(host, mock_server):
    paths = [host.files / str(number) for number in range(12)]
    with watching(host, mock_server, *map(managed, paths)) as daemon:
        watches = daemon.inotify_watches()
        for number, path in enumerate(paths[:10]):
            path.write_text("wrong")
            configure(host, runinterval=3000 + number)
        eventually(lambda: all(content(path) == "right" for path in paths))
        eventually(lambda: daemon.inotify_watches() == watches)

        configure(host, watch="off")
        eventually(lambda: daemon.inotify_watches() == [1] and not daemon.note())
        paths[10].write_text("wrong")
        configure(host, watch="repair", splay="true", splaylimit="1000y")
        eventually(lambda: content(paths[10]) == "right")

        daemon.process.send_signal(signal.SIGHUP)
        paths[11].write_text("wrong")
        eventually(lambda: content(paths[11]) == "right" and daemon.log().count("Starting Puppet client") == 2)
        daemon.settle()
        eventually(lambda: daemon.inotify_watches() == watches)
        assert len(daemon.full_runs()) == 1


def test_a_storm_that_overflows_the_queue_leads_to_a_full_check(host, mock_server):
    path = host.files / "a"
    with watching(host, mock_server, managed(path)) as daemon:
        watches = daemon.inotify_watches()
        # The kernel merges equal events in a row, so two files take turns.
        noise = [os.open(host.files / name, os.O_CREAT | os.O_WRONLY) for name in "xy"]
        os.kill(daemon.pid, signal.SIGSTOP)
        for number in range(100_000):
            os.pwrite(noise[number % 2], b"x", 0)
        path.write_text("wrong")
        os.kill(daemon.pid, signal.SIGCONT)
        for descriptor in noise:
            os.close(descriptor)
        daemon.settle()
        assert content(path) == "right" and "The kernel has dropped file events" in daemon.log()
        eventually(lambda: daemon.inotify_watches() == watches)


def test_a_fight_is_damped_and_named(host, mock_server):
    path, other = host.files / "a", host.files / "other"
    with watching(host, mock_server, managed(path), managed(other)) as daemon:
        for _ in range(5):
            path.write_text("wrong")
            eventually(lambda: content(path) == "right")
        [fight] = eventually(lambda: daemon.note()["fights"])
        assert fight["repairs"] == 5 and fight["next_repair"] >= daemon.repairs()[-1]["time"] + 4
        assert verdict(host, 1) == f"WARNING: another writer keeps changing File[{path}]"
        path.write_text("wrong")
        other.write_text("wrong")
        eventually(lambda: content(other) == content(path) == "right")
        sixth = [repair for repair in daemon.repairs() if str(path) in str(repair["changes"])][5:]
        assert all(repair["time"] >= fight["next_repair"] - 1 for repair in sixth)


@needs("unshare")
def test_with_too_few_watches_everything_is_checked_again_and_again(host, mock_server):
    path = host.files / "a"
    script = 'echo 2 >/proc/sys/user/max_inotify_watches && exec "$@"'
    prefix = ("unshare", "--map-root-user", "sh", "-c", script, "sh")
    with watching(host, mock_server, managed(path), prefix=prefix) as daemon:
        path.write_text("wrong")
        eventually(lambda: content(path) == "right")
        assert daemon.log().count("raise fs.inotify.max_user_watches") == 1
        assert "fs.inotify.max_user_watches" in host.run("status").expect(1).output


@pytest.mark.parametrize("name", ["catalog.json", "full_run.json"])
def test_a_damaged_catalog_leads_to_a_full_run(host, mock_server, name):
    path = host.files / "a"
    with watching(host, mock_server, managed(path)) as daemon:
        (daemon.own / "watch" / name).write_text('{"format": 1, "resou')
        path.write_text("wrong")
        daemon.wait_for_watches(runs=2)
        assert content(path) == "right" and not daemon.repairs()


def test_a_run_that_may_not_use_the_cache_ends_the_repairs(host, mock_server):
    with watching(host, mock_server, settings={"usecacheonfailure": "false"}) as daemon:
        del mock_server.catalogs["production"]
        daemon.process.send_signal(signal.SIGUSR1)
        eventually(lambda: daemon.note()["run"] is None)
        assert verdict(host, 2).startswith("CRITICAL: the last run failed")
