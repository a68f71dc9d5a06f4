"""`watch = report | repair`: what is seen, and what a repair may do."""

import json
import os
import shutil

from support.agent import res
from support.examples import Example
from support.files import mode_of, names
from support.history import ask, verdict
from support.mock_server import eventually
from support.watching import changed, configure, content, count, counter, watching


def managed(path, **parameters):
    return res("File", path, **{"content": "right", "mode": "0640"} | parameters)


def is_right(path):
    return content(path) == "right" and not path.is_symlink() and mode_of(path) == 0o640


def test_every_kind_of_edit_is_repaired_and_only_subscribers_follow(host, mock_server):
    directory = host.files / "etc"
    edited, moded, removed, renamed, linked = paths = [directory / name for name in "abcde"]
    reloads, unrelated, link = host.files / "reloads", host.files / "unrelated", host.files / "link"
    resources = [res("File", directory, ensure="directory"), *map(managed, paths[1:])]
    resources += [managed(edited, notify="Exec[reloads]"), res("File", link, target="etc")]
    resources += [counter(reloads, refreshonly=True), counter(unrelated, require=f"File[{edited}]")]
    with watching(host, mock_server, *resources) as daemon:
        asked = len(mock_server.log)
        edited.write_text("wrong")
        moded.chmod(0o666)
        removed.unlink()
        (directory / "new").write_text("right")
        (directory / "new").rename(renamed)
        linked.unlink()
        linked.symlink_to(moded)
        link.unlink()
        link.symlink_to("/")
        eventually(lambda: all(map(is_right, paths)) and count(reloads) == 2)
        daemon.settle()
        assert os.readlink(link) == "etc"

        directory.rename(host.files / "away")
        eventually(lambda: all(map(is_right, paths)) and count(reloads) == 3)
        daemon.settle()
        repairs = len(daemon.repairs())
        (host.files / "away/a").write_text("no longer managed")
        edited.touch()
        daemon.settle()
        assert len(daemon.repairs()) == repairs and content(host.files / "away/a") == "no longer managed"
        assert (count(reloads), count(unrelated), len(mock_server.log)) == (3, 1, asked)
        assert verdict(host, 0).startswith("OK")


def test_the_way_to_a_file_is_watched_through_links(host, mock_server):
    for release in "12":
        (host.files / "releases" / release).mkdir(parents=True)
    (host.files / "current").symlink_to("releases/1")
    path = host.files / "current/app.conf"
    with watching(host, mock_server, managed(path)) as daemon:
        (host.files / "next").symlink_to("releases/2")
        (host.files / "next").rename(host.files / "current")
        eventually(lambda: is_right(host.files / "releases/2/app.conf"))

        # No resource makes this directory, so the repair fails as a full run would.
        (host.files / "releases").rename(host.files / "old")
        eventually(lambda: daemon.drift() == {f"File[{path}]": "failed"})
        assert verdict(host, 2) == "CRITICAL: 1 resource could not be repaired"
        (host.files / "releases/2").mkdir(parents=True)
        eventually(lambda: is_right(path) and not daemon.drift())


def test_a_run_and_a_repair_set_nothing_off_themselves(host, mock_server):
    """The two resources of `contested` undo each other in every run."""
    mock_server.files["production"] = {"modules/m/tree/deep/a": b"a"}
    log, contested, hosts = host.files / "log", host.files / "contested", host.files / "hosts"
    resources = [res("File", host.files / "tree", source="puppet:///modules/m/tree", recurse=True, purge=True)]
    resources += [managed(host.files / "tree/own"), res("File", log, ensure="file", mode="0600")]
    resources += [res("Host", name, ip="192.0.2.1", target=hosts) for name in ("one", "two")]
    resources += [managed(contested, content="a\n"), res("File_line", "b", path=contested, line="b")]
    with watching(host, mock_server, *resources) as daemon:
        assert content(host.files / "tree/deep/a") == "a"
        log.write_text("a line of a log")
        daemon.settle()
        assert daemon.log().count("Applying configuration") == 3

        contested.write_text("c\n")
        eventually(lambda: content(contested) == "a\nb\n")
        daemon.settle()
        assert daemon.log().count("Applying configuration") == 6 and len(daemon.repairs()) == 1


def test_shared_files_and_concat(host, mock_server):
    hosts, ini, joined = host.files / "hosts", host.files / "app.ini", host.files / "joined"
    resources = [res("Host", name, ip="192.0.2.1", target=hosts) for name in ("one", "two")]
    resources += [res("Ini_setting", "port", path=ini, section="main", setting="port", value="80")]
    resources += [res("Concat_file", joined)]
    resources += [res("Concat_fragment", name, target=joined, content=name) for name in "ab"]
    with watching(host, mock_server, *resources) as daemon:
        hosts.write_text("192.0.2.9 mine\n" + hosts.read_text().splitlines(keepends=True)[0])
        ini.write_text("[main]\nport = 81\nmine = 1\n")
        joined.write_text("c")
        daemon.settle()
        assert hosts.read_text().split() == ["192.0.2.9", "mine", "192.0.2.1", "one", "192.0.2.1", "two"]
        assert (ini.read_text(), joined.read_text()) == ("[main]\nport = 80\nmine = 1\n", "ab")
        assert set().union(*map(changed, daemon.repairs())) == {"Host[two]", "Ini_setting[port]", f"File[{joined}]"}


def test_a_tree_is_mended_and_purged_of_nothing_that_is_managed(host, mock_server):
    mock_server.files["production"] = {"modules/m/tree/deep/a": b"a"}
    tree, old = host.files / "tree", host.files / "tidied/old"
    old.parent.mkdir()
    (tree / "held").mkdir(parents=True)
    source = "puppet:///modules/m/tree"
    resources = [res("File", tree, source=source, recurse=True, purge=True, force=True, ignore="*.local")]
    resources += [res("Host", "one", ip="192.0.2.1", target=tree / "hosts"), res("Tidy", old.parent, recurse=True)]
    resources += [res("Exec", "/bin/false"), res("File", tree / "held", ensure="directory", require="Exec[/bin/false]")]
    with watching(host, mock_server, *resources) as daemon:
        old.touch()
        (tree / "deep/a").write_text("wrong")
        (tree / "deep/strays").mkdir()
        (tree / "deep/strays" / os.fsdecode(b"\xff")).touch()
        (tree / "mine.local").touch()
        eventually(lambda: content(tree / "deep/a") == "a")
        daemon.settle()
        assert names(tree) == {"deep", "deep/a", "held", "hosts", "mine.local"}

        shutil.rmtree(tree / "deep")
        eventually(lambda: content(tree / "deep/a") == "a")
        daemon.settle()
        (tree / "deep/later").touch()
        eventually(lambda: not (tree / "deep/later").exists())
        assert old.exists()


def test_a_repair_takes_no_content_of_a_later_deploy(host, mock_server):
    mock_server.files["production"] = {"modules/m/a": b"first"}
    path = host.files / "a"
    with watching(host, mock_server, managed(path, content=None, source="puppet:///modules/m/a")) as daemon:
        mock_server.files["production"] = {"modules/m/a": b"second"}
        asked = len(mock_server.log)
        path.chmod(0o666)
        daemon.settle()
        assert (mode_of(path), content(path), len(mock_server.log)) == (0o640, "first", asked)

        path.write_text("wrong")
        daemon.wait_for_watches(runs=2)
        assert content(path) == "second" and changed(daemon.full_runs()[-1]) == {f"File[{path}]"}
        assert daemon.repairs()[-1]["result"] == "failed" and "a source has changed" in daemon.log()


def test_what_the_last_full_run_held_back_stays_so_and_status_stays_critical(host, mock_server):
    held, free, reloads = host.files / "held", host.files / "free", host.files / "reloads"
    resources = [res("Exec", "/bin/false"), managed(held, require="Exec[/bin/false]")]
    resources += [managed(free, notify="Exec[reloads]"), counter(reloads, refreshonly=True, require=f"File[{held}]")]
    with watching(host, mock_server, *resources) as daemon:
        summary = (host.state / "publicdir/last_run_summary.yaml").read_bytes()
        held.write_text("wrong")
        free.write_text("wrong")
        daemon.settle()
        assert (content(held), content(free), count(reloads)) == ("wrong", "right", 0)
        assert verdict(host, 2) == "CRITICAL: 1 resource failed"
        assert (host.state / "publicdir/last_run_summary.yaml").read_bytes() == summary
        assert ask(host, "why", held)["resources"][0]["outcome"] == "held_back"


def test_a_failed_repair_holds_back_later_ones(host, mock_server):
    first, second, broken = host.files / "first", host.files / "second", host.files / "broken"
    resources = [managed(first, validate_cmd=f"/bin/sh -c 'test ! -e {broken}' %")]
    resources += [res("Notify", "between", require=f"File[{first}]"), managed(second, require="Notify[between]")]
    with watching(host, mock_server, *resources) as daemon:
        broken.touch()
        first.write_text("wrong")
        eventually(lambda: daemon.drift() == {f"File[{first}]": "failed"})
        second.write_text("wrong")
        eventually(lambda: daemon.drift().get(f"File[{second}]") == "held_back")
        assert content(second) == "wrong"
        broken.unlink()
        eventually(lambda: is_right(first) and is_right(second) and not daemon.drift())
        assert not any("Notify[between]" in changed(repair) for repair in daemon.repairs())


def test_noop_schedules_and_tags_are_obeyed(host, mock_server):
    noop, daily, skipped = (host.files / name for name in ("noop", "daily", "skipped"))
    noop.write_text("right")
    probes = host.files / "probes"
    resources = [res("File", noop, content="right", noop=True, notify="Exec[probed]"), managed(skipped, tag="slow")]
    resources += [managed(daily, schedule="daily")]
    resources += [res("Exec", "probed", command="/bin/true", unless=f"/bin/sh -c 'echo >>{probes}'")]
    with watching(host, mock_server, *resources, settings={"skip_tags": "slow"}) as daemon:
        for path in (noop, daily, skipped):
            path.write_text("wrong")
        daemon.settle()
        assert [content(path) for path in (noop, daily, skipped)] == ["wrong"] * 3 and count(probes) == 1
        eventually(lambda: daemon.drift() == {f"File[{noop}]": "out_of_sync", f"File[{daily}]": "skipped"})


def test_a_catalog_that_was_only_tried_under_noop_is_never_enforced(host, mock_server):
    path = host.files / "a"
    with watching(host, mock_server, managed(path), settings={"noop": "true"}) as daemon:
        configure(host, noop="false")
        path.write_text("wrong")
        eventually(lambda: daemon.drift() == {f"File[{path}]": "out_of_sync"})
        assert content(path) == "wrong"


def test_runs_by_hand_replace_the_catalog_unless_they_are_noop_runs(host, mock_server):
    path = host.files / "a"
    with watching(host, mock_server, managed(path)) as daemon:
        mock_server.serve(managed(path, content="newer"))
        host.run("--noop").expect(0)
        path.write_text("wrong")
        eventually(lambda: is_right(path))

        host.run("--test").expect(2)
        daemon.wait_for_watches(runs=3)
        path.write_text("wrong")
        eventually(lambda: content(path) == "newer")

        mock_server.serve(managed(path, content="newest"))
        host.run("--test", "--watch=off").expect(2)
        eventually(lambda: daemon.note()["run"] is None)
        assert "Watching: nothing, until" in host.run("status").output and content(path) == "newest"
        assert not (daemon.own / "watch").exists()


def test_drift_while_disabled_waits_and_then_gets_a_new_catalog(host, mock_server):
    path = host.files / "a"
    with watching(host, mock_server, managed(path)) as daemon:
        host.run("--disable").expect(0)
        path.write_text("by hand")
        eventually(lambda: daemon.note()["waiting"] == "the agent is disabled")
        mock_server.serve(managed(path, content="by hand"))
        host.run("--enable").expect(0)
        daemon.wait_for_watches(runs=2)
        assert content(path) == "by hand" and not daemon.repairs()


def test_hooks_surround_a_repair_and_no_mere_check(host, mock_server):
    path, calls, closed = host.files / "a", host.files / "calls", host.files / "closed"
    hooks = {"prerun_command": f"test ! -e {closed}", "postrun_command": f"echo >>{calls}"}
    with watching(host, mock_server, managed(path), settings=hooks) as daemon:
        path.touch()
        eventually(lambda: daemon.log().count("Applying configuration") == 2 and not daemon.children())
        assert count(calls) == 1
        closed.touch()
        path.write_text("wrong")
        eventually(lambda: daemon.drift() == {f"File[{path}]": "failed"})
        assert content(path) == "wrong"
        closed.unlink()
        eventually(lambda: is_right(path))


def test_report_changes_nothing_and_names_each_path(host, mock_server):
    path, tree, reloads = host.files / "app.conf", host.files / "conf.d", host.files / "reloads"
    resources = [managed(path, notify="Exec[reloads]"), counter(reloads, refreshonly=True)]
    resources += [res("File", tree, ensure="directory", recurse=True, purge=True)]
    with watching(host, mock_server, *resources, watch="report") as daemon:
        path.write_text("wrong")
        (tree / "stray").touch()
        daemon.settle()
        assert (content(path), names(tree), count(reloads), daemon.repairs()) == ("wrong", {"stray"}, 1, [])
        found = ask(host, "status", code=1)
        assert [list(drift["paths"]) for drift in found["watch"]["drift"]] == [[str(path)], [str(tree / "stray")]]
        assert found["last_run"]["time"] <= found["watch"]["drift"][0]["paths"][str(path)]
        with Example(host, "watching.md", "report") as example:
            example.run("status", code=1)

        (tree / "stray").unlink()
        eventually(lambda: list(daemon.drift()) == [f"File[{path}]"])
        configure(host, watch="repair")
        eventually(lambda: is_right(path) and count(reloads) == 2 and not daemon.drift())


def test_a_repair_is_on_record_and_rides_with_the_next_report(host, mock_server):
    path, metrics = host.files / "app.conf", host.state / "ragent.prom"
    resources = [managed(path, notify="Exec[reload]"), res("Exec", "reload", command="/bin/true", refreshonly=True)]
    with watching(host, mock_server, *resources, settings={"prometheus_file": metrics}) as daemon:
        path.chmod(0o666)
        eventually(lambda: "ragent_repairs_since_last_run 1\n" in metrics.read_text())
        assert "ragent_last_repair_success 1\n" in metrics.read_text() and len(mock_server.reports()) == 1
        with Example(host, "watching.md", "repair") as example:
            example.run("history")
            example.run("why", path)
        for _ in range(2):
            host.run("--test").expect(0)
        daemon.wait_for_watches(runs=3)
    carrier, later = mock_server.reports()[1:]
    carried = [(log["source"], log["message"]) for log in carrier["logs"] if "repair" in log["tags"]]
    assert carried[0] == (f"File[{path}]", "Repair 2: mode changed '0666' to '0640' (corrective)") and len(carried) == 2
    assert carrier["status"] == "unchanged" and "Repair" not in json.dumps(later)
    assert verdict(host, 1) == "WARNING: watch is set, but no daemon is watching"


def test_secrets_stay_out_of_what_watching_leaves_for_others(host, mock_server):
    path = host.files / "a"
    secret = managed(path, content="hunter2-hunter2", sensitive=["content"])
    with watching(host, mock_server, secret, settings={"show_diff": "true"}) as daemon:
        path.write_text("wrong")
        daemon.settle()
        assert content(path) == "hunter2-hunter2" and mode_of(daemon.own / "watch") == 0o700
        assert "hunter2" not in daemon.log() + json.dumps([daemon.records(), daemon.note()])
