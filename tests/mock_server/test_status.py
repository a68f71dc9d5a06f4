"""The verdicts of `ragent status`."""

import datetime

import pytest

from support.agent import res
from support.history import age_runs, ask, until_released, verdict
from support.mock_server import ONCE, failure


def test_a_run_that_is_overdue(host, mock_server):
    host.run("--test", "--runinterval", "1h").expect(0)
    age_runs(host, 3 * 3600)
    assert verdict(host, 1) == "WARNING: no run for 3 hours"
    verdict(host, 0, "--warning", "4h")
    verdict(host, 2, "--critical", "2h")
    age_runs(host, 2 * 3600)
    verdict(host, 2)
    host.run("--disable", "a | b").expect(0)
    assert verdict(host, 1) == "WARNING: disabled: a / b; no run for 5 hours"


def test_a_cached_catalog_is_dated_from_the_first_fallback(host, mock_server):
    host.run(*ONCE).expect(0)
    mock_server.persistent["catalog"] = failure(500)
    host.run(*ONCE).expect(0)
    age_runs(host, 600)
    first = ask(host, "status", code=1)["last_run"]["time"]
    host.run("--test").expect(1)
    host.run(*ONCE).expect(0)
    assert ask(host, "status", code=1)["last_run"]["cached_since"] == first
    mock_server.persistent.clear()
    host.run(*ONCE).expect(0)
    assert ask(host, "status")["last_run"]["cached_since"] is None


def test_errors_around_the_run_are_told_but_a_notify_is_none(host, mock_server):
    mock_server.serve(res("Notify", "only words", loglevel="err"))
    host.run("--test").expect(2)
    assert ask(host, "status")["last_run"]["errors"] == []
    mock_server.persistent["report"] = failure(403, "Forbidden")
    host.run("--test").expect(2)
    assert "Could not send report: Error 403" in host.run("status").expect(1).output
    (host.state / "ssldir/certs/node.test.pem").unlink()
    host.run("--test").expect(1)
    assert "you might still need to sign" in host.run("status").expect(2).output


@pytest.mark.parametrize(("days", "code", "words"), [(3.5, 1, "expires in 3 days"), (-3.5, 2, "expired 3 days ago")])
def test_certificate_expiry(host, mock_server, days, code, words):
    host.run("--test").expect(0)
    end = mock_server.admit(host, days=(-9, days)).certificate.not_valid_after.replace(tzinfo=datetime.UTC)
    assert words in verdict(host, code)
    assert ask(host, "status", code=code)["certificate_expires"] == int(end.timestamp())


def test_a_run_that_timed_out_names_its_resource(host):
    host.apply(res("Exec", "slow", command=until_released(host)), flags=("--runtimeout", "2")).expect(1)
    assert "The run was on Exec[slow]" in host.run("status").expect(2).output
