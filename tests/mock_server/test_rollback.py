"""With `rollback`, a run after which the host is cut off or unhealthy takes itself back."""

import pytest

from support.agent import res
from support.history import verdict
from support.mock_server import eventually, failure, running
from support.undo import is_kept, records, undo


class Site:
    """The host is healthy while its `conf` does not say `bad`."""

    def __init__(self, host, server):
        self.host, self.server = host, server
        self.conf, self.checks = host.files / "conf", host.files / "checks"
        self.conf.write_text("good")
        self.checks.touch()
        self.settings = host.state / "confdir/puppet.conf"
        self.health = f"echo >>{self.checks}; ! grep -q bad {self.conf}"
        with self.settings.open("a") as settings:
            settings.write(f"rollback = true\nrollback_timeout = 1\nhealth_command = {self.health}\n")
        self.version = 0

    def run(self, content, *more, flags=(), **parameters):
        self.version += 1
        self.server.serve(res("File", self.conf, content=content, **parameters), *more, version=self.version)
        return self.host.run("--test", *flags)

    def statuses(self):
        return [report["status"] for report in self.server.reports()]


@pytest.fixture
def site(host, mock_server):
    return Site(host, mock_server)


def killer(site):
    """It kills the first run that comes to it."""
    mark = site.host.files / "killed"
    return res("Exec", "kill", command=f"touch {mark}; kill -9 $PPID", provider="shell", creates=mark)


def test_failures_never_alternate(site):
    assert "Rolling back" in site.run("bad").expect(6).output
    assert "was rolled back" in verdict(site.host, 2)
    for _ in range(2):
        assert "On hold until" in site.run("bad").expect(4).output
        assert site.conf.read_text() == "good" and "was rolled back (health_command fails" in verdict(site.host, 2)
    site.run("mended").expect(2)
    assert site.conf.read_text() == "mended" and site.statuses() == ["failed"] * 3 + ["changed"]
    verdict(site.host, 0)


def test_a_run_that_stands_can_still_be_undone_and_one_without_changes_checks_nothing(site):
    site.run("better").expect(2)
    site.run("better").expect(0)
    site.run("bad", flags=["--noop"]).expect(0)
    assert site.checks.read_text() == "\n\n"
    undo(site.host)
    assert site.conf.read_text() == "good"


def test_a_check_may_take_until_the_timeout_to_pass(site):
    third_check = f"echo >>{site.checks}; [ $(wc -l <{site.checks}) != 2 ]"
    site.run("better", flags=["--rollback_timeout=60", f"--health_command={third_check}"]).expect(2)
    assert site.checks.read_text() == "\n\n\n"


def test_a_check_that_hangs_has_failed(site):
    site.run("bad", flags=[f"--health_command=! grep -q bad {site.conf} || sleep 600", "--rollback_timeout=3"]).expect(
        6
    )
    assert site.conf.read_text() == "good"


def test_a_check_that_failed_before_the_run_is_not_blamed_on_it(site):
    site.conf.write_text("bad already")
    assert "can't be blamed" in site.run("bad still").expect(2).output
    assert site.conf.read_text() == "bad still"


def test_nor_is_a_server_that_was_away_or_is_only_busy(site):
    site.server.persistent["simple"] = failure(503)
    site.run("better").expect(2)
    site.conf.write_text("drift")
    site.host.run("--test", "--usecacheonfailure", "--serverport=1").expect(2)
    assert site.conf.read_text() == "better"


@pytest.mark.parametrize("harm", ["serverport = 1\n", "runinterval = never\n"], ids=["wrong_port", "unreadable"])
def test_a_run_that_breaks_the_agents_own_settings_is_taken_back(site, harm):
    before = site.settings.read_text()
    output = site.run("good", res("File", site.settings, content=harm + before)).expect(6).output
    assert "the server can't be reached" in output and site.settings.read_text() == before
    assert site.statuses() == ["failed"]


def test_the_failure_is_reported_once_the_server_takes_it(site):
    site.server.persistent["report"] = failure(500)
    site.run("bad").expect(6)
    site.server.persistent.clear()
    site.server.log.clear()
    site.run("mended").expect(2)
    assert sorted(site.statuses()) == ["changed", "failed"]


def test_a_secret_is_kept_until_the_verdict_and_no_longer(site):
    site.run("first-secret", sensitive=["content"]).expect(2)
    site.run("bad-secret", sensitive=["content"]).expect(6)
    assert site.conf.read_text() == "first-secret"
    site.run("bad and plain").expect(6)
    assert "first-secret" not in site.run("plain").expect(2).output
    site.run("second-secret", sensitive=["content"]).expect(2)
    assert records(site.host) and not is_kept(site.host, "-secret")


def test_the_next_start_takes_back_a_run_that_was_killed(site):
    site.run("bad", killer(site)).expect(-9)
    site.run("bad", killer(site), flags=["--noop"])
    assert site.conf.read_text() == "bad"
    assert "Rolling back" in site.run("bad", killer(site), flags=["--no-rollback"]).expect(4).output
    site.run("bad", killer(site)).expect(4)
    assert site.conf.read_text() == "good" and site.statuses()[-2:] == ["failed", "failed"]


@pytest.mark.parametrize("is_restarted", [False, True], ids=["its_own_run", "before_it_started"])
def test_a_daemon_does_not_wait_for_its_next_run(site, is_restarted):
    if is_restarted:
        site.run("bad", killer(site)).expect(-9)
    site.server.serve(res("File", site.conf, content="bad"), killer(site))
    with running(site.host, "--no-daemonize", "--runinterval=100d", f"--splay={is_restarted}"):
        eventually(lambda: "Rollback[" in str(site.server.reports()))
    assert site.conf.read_text() == "good"


def test_the_next_start_lets_a_sound_run_stand_and_goes_on(site):
    site.run("better", killer(site)).expect(-9)
    site.run("best", killer(site)).expect(2)
    assert not [record for record in records(site.host) if record.suffix == ".probation"]


def test_harm_that_only_a_later_run_loads_is_taken_back_too(site):
    source = site.host.files / "source"
    source.write_text("good")
    resources = [
        res("File", source, content="bad", notify="Exec[load]"),
        killer(site),
        res("Exec", "load", command=f"/bin/cp {source} {site.conf}", refreshonly=True),
    ]
    site.run(None, *resources).expect(-9)
    assert "Also rolling back" in site.run(None, *resources).expect(6).output
    assert site.conf.read_text() == source.read_text() == "good"
    site.run(None, *resources).expect(4)


def test_a_killed_run_that_broke_the_agents_key_is_taken_back(site):
    key = site.host.state / "ssldir/private_keys/node.test.pem"
    before = key.read_bytes()
    site.run("good", res("File", key, content="broken"), killer(site)).expect(-9)
    site.host.run("--test").expect(4)
    assert key.read_bytes() == before


def test_runs_go_on_failing_even_if_nothing_could_be_taken_back(site):
    mark = site.host.files / "mark"
    harm = res("Exec", "harm", command=f"touch {mark}; echo bad >{site.conf}", provider="shell", creates=mark)
    assert "Even after the rollback" in site.run(None, harm).expect(6).output
    site.run(None, harm).expect(4)


def test_a_plan_does_not_free_the_bad_catalog(site, tmp_path):
    site.run("bad").expect(6)
    site.run("mended", flags=["--noop", "--save-plan", tmp_path / "plan"]).expect(0)
    site.host.run("--test", "--plan", tmp_path / "plan").expect(2)
    site.run("bad").expect(4)


def test_a_mended_file_on_the_server_counts_as_a_new_catalog(site):
    site.server.files["production"] = {"modules/m/conf": b"bad"}
    for code in (6, 4):
        site.run(None, source="puppet:///modules/m/conf").expect(code)
    site.server.files["production"] = {"modules/m/conf": b"mended"}
    site.run(None, source="puppet:///modules/m/conf").expect(2)
    assert site.conf.read_text() == "mended"


def test_a_fix_that_is_tried_in_another_environment_does_not_free_the_bad_catalog(site):
    site.run("bad").expect(6)
    site.server.serve(res("File", site.conf, content="mended"), environment="fix")
    site.host.run("--test", "--environment=fix").expect(2)
    verdict(site.host, 0)
    site.run("bad", flags=["--environment=production"]).expect(4)
    assert site.conf.read_text() == "mended"


def test_apply_has_only_the_health_command(site):
    site.host.apply(res("File", site.conf, content="bad")).expect(6)
    site.host.apply(res("File", site.conf, content="bad")).expect(4)
    assert site.conf.read_text() == "good" and site.server.connections == 0
