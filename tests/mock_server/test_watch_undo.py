"""A repair can be undone and rolled back like any run, and keeps to the holds."""

from support.agent import res
from support.history import verdict
from support.mock_server import eventually
from support.undo import undo
from support.watching import content, started, watching


def test_an_undone_repair_is_not_made_again_and_holds_back_its_dependents(host, mock_server):
    first, second = host.files / "first", host.files / "second"
    resources = res("File", first, content="right"), res("File", second, content="right", require=f"File[{first}]")
    with watching(host, mock_server, *resources) as daemon:
        first.write_text("by hand")
        eventually(lambda: daemon.repairs() and not daemon.children())
        assert f"Run {daemon.repairs()[0]['number']}, " in host.run("undo", "--list").expect(0).output
        undo(host)
        eventually(lambda: daemon.drift() == {f"File[{first}]": "skipped"})
        second.write_text("by hand")
        eventually(lambda: daemon.drift().get(f"File[{second}]") == "held_back")
        daemon.settle()
        assert content(first) == content(second) == "by hand"
    assert "On hold until" in host.run("--test").output and content(first) == "by hand"


def test_a_repair_that_harms_the_host_is_rolled_back(host, mock_server):
    path, picky = host.files / "a", host.files / "picky"
    settings = {"rollback": "true", "rollback_timeout": 1, "health_command": f"[ ! -e {picky} ] || grep -q hand {path}"}
    with watching(host, mock_server, res("File", path, content="right"), settings=settings) as daemon:
        picky.touch()
        path.write_text("by hand")
        eventually(lambda: daemon.drift() == {f"File[{path}]": "failed"})
        assert content(path) == "by hand" and "was rolled back" in verdict(host, 2)


def test_a_run_that_was_rolled_back_leaves_nothing_to_watch(host, mock_server):
    path = host.files / "a"
    path.write_text("good")
    mock_server.serve(res("File", path, content="bad"))
    flags = "--watch=repair", "--rollback", "--rollback_timeout=1", f"--health_command=grep -q good {path}"
    with started(host, *flags) as daemon:
        eventually(lambda: daemon.full_runs() and not daemon.children())
        assert content(path) == "good" and not daemon.note().get("run")
