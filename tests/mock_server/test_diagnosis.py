"""The cause of each of five well-known faults can be read off `status`, `why` or a run's last lines.

The text is held by the examples in docs/troubleshooting.md.
"""

from support.agent import res
from support.examples import Example
from support.mock_server import failure
from support.scenarios import create_files

NO_CLASS = "Server Error: Could not find class ::users::ops for node.test"
QUIETLY = ("--onetime", "--no-daemonize")
LATE = (res("Stage", "late", within=None, require="Stage[main]"), res("Class", "Late", within="Stage[late]"))


def example(host, name):
    return Example(host, "troubleshooting.md", name)


def test_a_compile_that_fails_once_or_for_good(host, mock_server):
    mock_server.transient["catalog"] = [failure(500, NO_CLASS)]
    host.run(*QUIETLY).expect(0)
    with example(host, "compile-once") as page:
        assert NO_CLASS in page.run("status")

    mock_server.persistent["catalog"] = failure(500, NO_CLASS)
    with example(host, "compile") as page:
        assert NO_CLASS in page.run("--test", code=1, last_lines=2).splitlines()[-2]
    assert NO_CLASS in host.run("status").expect(2).output
    assert NO_CLASS in host.run("why", "Class[Main]").expect(0).output


def test_a_cached_catalog_whose_sources_are_gone(host, mock_server):
    mock_server.files["ops"] = {"modules/sudo/ops": b"a"}
    sourced = res("File", host.files / "sudoers", source="puppet:///modules/sudo/ops")
    mock_server.serve(sourced, environment="ops", version="v7")
    host.run("--test", "--environment", "ops").expect(2)
    mock_server.files.clear()
    mock_server.persistent["catalog"] = failure(500, NO_CLASS)
    with example(host, "cached") as page:
        page.run(*QUIETLY, "--environment", "ops", unseen=("--server_retries", "0"), last_lines=4)
        assert "a cached catalog is in use" in page.run("status", code=2)
    assert "Using cached catalog from environment 'ops'" in host.run("why", host.files / "sudoers").output


def test_another_environments_cached_catalog(host, mock_server):
    host.run("--test").expect(0)
    mock_server.serve(environment="ops")
    mock_server.persistent["catalog"] = failure(500, NO_CLASS)
    with example(host, "foreign") as page:
        page.run(*QUIETLY, "--environment", "ops", code=1, last_lines=3)


def test_a_mount_that_fails_and_holds_back_a_repository(host, mock_server):
    fstab = host.files / "fstab"
    fstab.mkdir()
    mock_server.serve(
        res("Mount", host.files / "mirror", ensure="defined", device="nas:/mirror", fstype="nfs", target=fstab),
        res("Class", "Repos", within="Stage[main]", require=f"Mount[{host.files}/mirror]"),
        res("Yumrepo", "internal", within="Class[Repos]", baseurl="file:///mirror", target=host.files / "a.repo"),
        res("Exec", "makecache", command="/bin/true", require="Yumrepo[internal]"),
    )
    with example(host, "held-back") as page:
        page.run("--test", code=4, last_lines=3)
        page.run("why", "Exec[makecache]")


def test_an_error_about_an_environment_that_was_not_asked_for(host, mock_server):
    mock_server.serve(environment="debug")
    mock_server.transient["catalog"] = [failure(500, "Could not parse for environment production")]
    with example(host, "environment") as page:
        page.run(*QUIETLY, "--environment", "debug", last_lines=4)
    assert "'debug' (set on the command line); the server used 'debug'" in host.run("status").expect(0).output


def test_an_automatic_edge_that_would_close_a_cycle(host, mock_server):
    cron = host.files / "cron.d"
    create_files(cron, "stray")
    mock_server.serve(
        *LATE,
        res("Tidy", cron, recurse=1, matches="*"),
        res("File", cron, within="Class[Late]", ensure="directory"),
    )
    host.run("--test").expect(2)
    with example(host, "dropped") as page:
        assert "would close a cycle" in page.run("why", cron / "stray")
    assert "Skipping automatic relationship" in host.run("status").expect(0).output


def test_a_real_cycle(host, mock_server):
    mock_server.serve(
        *LATE, res("Notify", "early", require="Notify[late]"), res("Notify", "late", within="Class[Late]")
    )
    with example(host, "cycle") as page:
        page.run("--test", code=1, last_lines=10)
    for told in host.run("status").expect(2), host.run("why", "Notify[late]").expect(0):
        assert "Notify[late] -> Notify[early]: require on Notify[early] (file: /code/site.pp, line: 3)" in told.output
