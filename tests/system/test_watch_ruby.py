"""Watching a catalog that needs Ruby."""

import os

from support.agent import DEBIAN_MODULES, res
from support.files import names
from support.mock_server import eventually
from support.plugins import TRIAL, deferred, synced
from support.watching import content, count, counter, watching


def test_ruby_is_only_started_for_a_repair_that_may_need_it(host, mock_server):
    mock_server.files["production"] = synced(TRIAL / "lib", DEBIAN_MODULES / "puppetlabs-inifile/lib")
    plain, later, first, second = (host.files / name for name in ("plain", "later", "first", "second"))
    tree, trace, broken = host.files / "tree", host.state / "trace", host.files / "broken"
    resources = [res("File", plain, content="right"), res("File", later, content=deferred("sprintf", "%s", "right"))]
    # Only the Ruby type's automatic edge has `second` wait for `first`.
    resources += [res("File", first, content="right", validate_cmd=f"/bin/sh -c 'test ! -e {broken}' %")]
    resources += [res("Trial_record", "between", ensure="absent", directory=first)]
    resources += [res("File", second, content="right", require="Trial_record[between]")]
    resources += [res("File", tree, ensure="directory", recurse=True, purge=True)]
    resources += [res("Trial_config", "a/b", ensure="present", value="1"), counter(host.files / "unrelated")]
    environment = os.environ | {"TRIAL_DIRECTORY": str(tree), "TRIAL_TRACE": str(trace)}
    with watching(host, mock_server, *resources, flags=["--debug"], env=environment) as daemon:
        assert daemon.full_runs()[0]["result"] == "changed"
        starts = daemon.log().count("Starting Ruby")
        plain.write_text("wrong")
        broken.touch()
        first.write_text("wrong")
        second.write_text("wrong")
        eventually(lambda: daemon.drift().get(f"File[{second}]") == "held_back")
        broken.unlink()
        eventually(lambda: content(plain) == content(second) == "right")
        daemon.settle()
        assert daemon.log().count("Starting Ruby") == starts > 0

        later.write_text("wrong")
        (tree / "stray").touch()
        eventually(lambda: content(later) == "right" and names(tree) == {"app.ini"})
        daemon.settle()
        (tree / "app.ini").write_text("[a]\nb = 2\n")
        eventually(lambda: "1" in content(tree / "app.ini"))
        assert count(host.files / "unrelated") == 1
