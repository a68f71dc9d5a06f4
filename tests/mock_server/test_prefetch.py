"""Sources fetched ahead of their turn, and files written together: neither may change a result."""

import pytest

from support.agent import res
from support.mock_server import ONCE, failure

COUNT = 40


def serve(host, mock_server, *first):
    mock_server.files["production"] = {f"modules/m{number}/a": b"%d" % number for number in range(COUNT)}
    files = (res("File", host.files / str(n), source=f"puppet:///modules/m{n}/a") for n in range(COUNT))
    mock_server.serve(*first, *files)


def written(host):
    return {path.name: path.read_text() for path in host.files.iterdir()}


def test_connections_are_bounded_and_noop_downloads_nothing(host, mock_server):
    serve(host, mock_server)
    host.run(*ONCE, "--noop").expect(0)
    assert not mock_server.asked("file_content")
    mock_server.connections, mock_server.log = 0, []
    host.run(*ONCE, "--http_concurrency=3", "--http_keepalive_timeout=60").expect(2)
    assert written(host) == {str(n): str(n) for n in range(COUNT)}
    assert len(mock_server.asked("file_metadata")) == len(mock_server.asked("file_content")) == COUNT
    assert 1 < mock_server.connections <= 5


def test_a_server_in_trouble_gets_one_request_at_a_time(host, mock_server):
    serve(host, mock_server)
    mock_server.persistent["file_metadata"] = failure(500)
    host.run(*ONCE).expect(4)
    assert len(mock_server.asked("file_metadata")) <= COUNT + 12 and not written(host)
    mock_server.persistent.clear()
    mock_server.transient["file_content"] = [failure(503)] * 2
    host.run(*ONCE).expect(2)
    assert len(written(host)) == COUNT


class FromDisk(dict):
    """Files that the mock server reads anew for each request."""

    def __init__(self, directory):
        self.directory = directory

    def get(self, *_):
        return {f"modules/m/{path.name}": path.read_bytes() for path in self.directory.iterdir()}


@pytest.mark.parametrize("way", ["file", "line", "guard"])
@pytest.mark.parametrize("is_copied", [False, True])
def test_a_source_that_the_run_itself_changes_is_asked_for_again(host, mock_server, way, is_copied):
    (served := host.files / "served").mkdir()
    for name in "abc":
        (served / name).write_text("old\n")
        if is_copied:
            (host.files / name).write_text("old\n")
    mock_server.files = FromDisk(served)
    change = {
        "file": res("File", served / "c", content="old\nnew\n"),
        "line": res("File_line", "new", path=served / "c", line="new"),
        "guard": res("Exec", "true", unless=f"echo new >>{served}/c", provider="shell"),
    }
    a, b, c = (res("File", host.files / name, source=f"puppet:///modules/m/{name}") for name in "abc")
    mock_server.serve(a, change[way], b, c)
    host.run("--test").expect(2)
    assert (host.files / "c").read_text() == "old\nnew\n"


def test_a_file_that_fails_among_others_fails_alone(host):
    d = host.files
    files = [res("File", d / name, content=name) for name in ("a", "b", "nowhere/c", "d")]
    host.apply(*files, res("File", d / "e", content="", require=f"File[{d}/nowhere/c]")).expect(6)
    assert written(host) == {name: name for name in "abd"}
    outcomes = {reference: [event["status"] for event in events] for reference, events in host.events().items()}
    assert outcomes == {f"File[{d}/{name}]": ["success"] for name in "abd"} | {f"File[{d}/nowhere/c]": ["failure"]}


def test_a_file_sees_what_its_unrelated_neighbours_wrote(host):
    d = host.files
    for name in ("a", "copy"):
        (d / name).write_text("old")
    (d / "directory").mkdir()
    resources = [res("File", d / name, content="new") for name in "ab"]
    resources += [res("File", d / "directory", ensure="absent"), res("File", d / "copy", source=d / "a")]
    output = host.apply(*resources).expect(2).output
    assert (d / "copy").read_text() == "new" and output.count("Not removing directory") == 1
